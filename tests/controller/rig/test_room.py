"""A rig file and a problem file describe a room in the same words."""

import math

import numpy as np
import pytest

from pinchlab._errors import InputError
from pinchlab._settings import validate, with_changes
from pinchlab.calibration.link.fit import LatencyFit
from pinchlab.calibration.result import Calibration
from pinchlab.controller.optimizer.problem_file import pose
from pinchlab.controller.rig.checks import check_rig
from pinchlab.controller.rig.opening import open_rig
from pinchlab.controller.rig.room import room_of
from pinchlab.controller.settings.problem import ProblemSettings
from pinchlab.controller.settings.rig import RigSettings, load_rig
from pinchlab.controller.settings.room import LinkSettings

ROOM = {
    "waveguide": {
        "length_m": 10,
        "height_m": 3,
        "loss_db_per_m": 0.2,
        "coupling_loss_db": 6,
        "gain_dbi": 2,
        "allowed_m": [[0, 9]],
        "no_parking_m": [[4, 5]],
    },
    "link": {
        "bandwidth_hz": 1e7,
        "access": "shared",
        "gap_db": 4,
        "max_rate_bps": 6e7,
        "overhead_s": 0.01,
        "carrier_hz": 28e9,
        "power_dbm": -10,
        "noise_figure_db": 7,
    },
    "clients": [
        {"name": "a", "position_m": [2, 4], "gain_dbi": 5},
        {"name": "b", "position_m": [7, -1.5, 1], "power_dbm": 0},
        {"name": "c", "u_m": 9, "r_m": 2, "snr_at_1m_db": 20},
    ],
}


def rig(changes=None, base=ROOM):
    return validate(with_changes(base, changes or {}), RigSettings, "rig")


def test_the_link_budget_adds_up():
    snr_db = room_of(rig()).channel.snr_db(2.0)[0]
    noise_dbm = -174 + 70 + 7

    def path_db(distance_m):
        return 20 * math.log10(4 * math.pi * distance_m * 28e9 / 299_792_458)

    assert snr_db[0] == pytest.approx(-10 + 5 + 2 - 6 - 0.4 - path_db(5) - noise_dbm, abs=0.01)
    far_m = math.dist((2, 0, 3), (7, -1.5, 1))
    assert snr_db[1] == pytest.approx(0 + 2 - 6 - 0.4 - path_db(far_m) - noise_dbm, abs=0.01)


def test_both_files_give_one_room():
    room, x_m = room_of(rig()), np.linspace(0, 10, 21)
    tasks = {"link.upload_bits": 1e6} | {f"clients.{i}.compute_s": 0 for i in range(3)}
    problem = pose(validate(with_changes(ROOM, tasks), ProblemSettings, "problem")).problem
    assert problem.allowed == room.allowed == ((0, 4), (5, 9))
    assert problem.times(x_m) == pytest.approx(room.link.upload_s(1e6, room.channel.snr_db(x_m)))
    assert room.link.shared


def test_a_carriage_crosses_the_guides_zones_and_never_stands_in_one():
    zones = {key: ROOM["waveguide"][key] for key in ("allowed_m", "no_parking_m")}
    settings = rig(base={"mock": True, "waveguide": zones})
    assert rig(base=settings.model_dump(mode="json")) == settings
    freed = rig({"waveguide.allowed_m": None}, base=settings.model_dump(mode="json"))
    assert freed.parking[-1][1] > 9.5
    with open_rig(settings, simulated=True) as opened:
        opened.home()
        assert opened.move_to(8) == 8
        for x_m in (4.5, 9.5):
            with pytest.raises(InputError, match="no-parking"):
                opened.move_to(x_m)


@pytest.mark.parametrize(
    "rates",
    [
        "rates.csv",
        "[[10, 3.0e+6], [5, 1.0e+6], [0, 0]]",
        "{5: 1.0e+6, 10: 3.0e+6}",
        "[{snr_db: 5, rate_bps: 1.0e+6}, {snr_db: 10, rate_bps: 3.0e+6}]",
    ],
)
def test_a_table_is_a_file_or_inline_and_a_mock_takes_it_up(tmp_path, rates):
    (tmp_path / "rates.csv").write_text("snr_db,rate_mbps\n5,1\n10,3\n")
    (path := tmp_path / "rig.yaml").write_text(f"mock: true\nlink: {{rates: {rates}}}")
    settings = load_rig(path)
    assert settings.link.rates == settings.physics.rates == ((5, 1e6), (10, 3e6))


def test_a_mock_keeps_a_modem_of_its_own():
    settings = rig(base={"mock": True, "physics": {"rates": "staircase"}, "link": {"gap_db": 3}})
    assert (settings.physics.rates, settings.physics.gap_db) == ("staircase", None)


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"waveguide.keep_out_m": [[4, 5]]}, "ambiguous.*no_parking_m.*carriage.keep_out_m"),
        ({"waveguide.height_m": None}, "give waveguide.height_m"),
        ({"waveguide.no_parking_m": [[0, 9]]}, "no_parking_m: leaves the antenna nowhere"),
        ({"waveguide.allowed_m": [[0, 11]]}, "not within the guide"),
        ({"clients.0.u_m": 1}, "position_m or u_m, not both"),
        ({"clients.0.position_m": [1, 0, 3]}, "inside the guide"),
        ({"clients.2.gain_dbi": 3}, "snr_at_1m_db or gain_dbi, not both"),
        ({"link.rates": [[5, 1e6]]}, "gap_db or rates, not both"),
        ({"link.gap_db": None, "link.rates": []}, "needs a rate"),
        ({"link.gap_db": None, "link.rates": "missing.csv"}, "missing.csv"),
        ({"link.access": "tdma"}, "'dedicated' or 'shared'"),
    ],
)
def test_a_room_that_is_unclear_is_refused(changes, words):
    with pytest.raises(InputError, match=words):
        rig(changes)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("changes", "noted"),
    [({}, True), ({"link.access": "dedicated"}, False), ({"physics.preset": "bench"}, False)],
)
def test_clients_on_one_radio_get_a_note_unless_access_is_given(changes, noted):
    findings = check_rig(rig({"physics.clients": 3} | changes, base={"mock": True}))
    assert any("link.access" in finding.message for finding in findings) == noted


@pytest.mark.parametrize(
    ("typed", "mbps"),
    [({}, 2.4), ({"max_rate_bps": 2e6}, 2), ({"efficiency": 0.5}, 4), ({"rates": [[0, 5e6]]}, 5)],
)
def test_a_typed_modem_replaces_a_saved_one_whole_and_a_ceiling_only_caps_it(typed, mbps):
    fit = LatencyFit(efficiency=0.8, overhead_s=0.02, rates=((0, 1.5e6),), bandwidth_hz=1e6)
    link = LinkSettings(**typed).link(2e6, Calibration(model="friis", clients={}, latency=fit))
    assert link.rate_bps(10 * math.log10(15)) == pytest.approx(mbps * 1e6)
    assert link.law.overhead_s == 0.02


@pytest.mark.parametrize(("row", "noted"), [([5, 6e6], False), ([5, 6], True), ([-82, 6e6], True)])
def test_a_table_in_the_wrong_units_gets_a_note(row, noted):
    changes = {"link.gap_db": None, "link.rates": [row]}
    problem = validate(with_changes(ROOM, changes), ProblemSettings, "problem")
    for notes in (rig(changes).link_notes, pose(problem).notes):
        assert any("Check the table's units" in note for note in notes) == noted
