"""A recorded room as the mock's truth, and the reader of its tables."""

import numpy as np
import pytest

import pinchlab
from pinchlab._errors import InputError
from pinchlab._settings import validate
from pinchlab.calibration.files.saved_sweep import write_sweep
from pinchlab.calibration.sweep import Reading, Sweep
from pinchlab.mocks.physics import World
from pinchlab.mocks.settings import MockSettings
from pinchlab.mocks.tables import read_pattern

CLEAN = "x_m,client,snr_db\n0,a,10\n2,a,20\n0,b,5.5\n2,b,1.5\n"


def world_of(tmp_path, text=None, **keys):
    if text is not None:
        (tmp_path / "room.csv").write_text(text, newline="")
    keys = {"recorded": "room.csv", "length_m": 2} | keys
    return World(validate(keys, MockSettings, "physics", tmp_path))


@pytest.mark.parametrize("preset", ["default", "lab"])
def test_the_file_is_the_truth_in_db_with_nothing_added(tmp_path, preset):
    world, x_m = world_of(tmp_path, CLEAN, preset=preset), np.linspace(0, 2, 999)
    assert world.names == ("a", "b")
    assert world.snr_db(x_m) == pytest.approx(np.c_[10 + 5 * x_m, 5.5 - 2 * x_m])
    assert abs(world.field(1, np.array([28e9]))[0]) ** 2 == pytest.approx([10**1.5, 10**0.35])


def test_pinchlabs_own_sweep_is_converted_averaged_and_cleared_of_clipping(tmp_path):
    readings = [
        Reading(0.5, "=a", 10, 2e7),
        Reading(0.5, "=a", 12, 2e7),
        Reading(0.75, "=a", 3, 2e7, "clipped"),
        Reading(1.0, "=a", -9, 2e6, "no_signal"),
        Reading(1.2, "=a", 4),
        Reading(1.5, "=a", np.nan, None, "no_signal"),
    ]
    write_sweep(tmp_path / "room.csv", Sweep.of(readings))
    world = world_of(tmp_path)
    assert world.names == ("=a",)
    assert world.snr_db([0, 0.5, 0.75, 1, 1.2, 1.5])[:, 0] == pytest.approx([21, 21, 6, -9, 4, -9])
    assert world_of(tmp_path, bandwidth_hz=2e7).snr_db(0.5)[0, 0] == pytest.approx(11)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", "\t").replace("\n", "\r\n"),
        CLEAN.replace(",", " , ").replace("x_m", '"X (m)"'),
        "Room 2, on Monday\n\n" + CLEAN.replace("\n", ",\n,,,\n"),
    ],
)
def test_a_file_as_people_save_it_reads_as_the_clean_one(tmp_path, text):
    assert world_of(tmp_path, text).snr_db(1).tolist() == [[15, 3.5]]


@pytest.mark.parametrize(
    ("text", "keys", "cause"),
    [
        (None, {}, "room.csv: No such file"),
        (CLEAN.replace("snr_db", "level_dbm"), {}, "no line has the headings x_m, client, snr_db"),
        ("title\n" + CLEAN.replace("5.5", "5,5"), {}, "line 5: expected 3 cells, got 4"),
        (CLEAN.replace("5.5", '"5,5"'), {}, "line 4: snr_db: expected a number with a decimal"),
        (CLEAN.replace("20", "nan"), {}, "line 3: snr_db: expected -300 to 300"),
        (CLEAN.replace("0,b", "0,"), {}, "line 4: client: expected a name"),
        ("x_m,client,snr_db\n", {}, "no readings"),
        ("x_m,client,snr_db,status\n0,a,1,clipped\n", {}, "a has no reading"),
        ("x_m,client,snr_db,status\n0,a,1,bad\n", {}, "line 2: status: expected one of"),
        (CLEAN.replace("2,", "2000,"), {}, "a at x = 2000 m, which is not on a guide"),
        (CLEAN, {"length_m": None}, "recorded needs length_m"),
        (CLEAN, {"clients": 2}, "clients contradicts recorded"),
        (CLEAN, {"reflection_db": 26}, "reflection_db contradicts recorded"),
        (CLEAN, {"snr_at_1m_db": 0}, "snr_at_1m_db contradicts recorded"),
        (CLEAN, {"faults": [{"kind": "moved"}]}, "a recorded room has only levels"),
    ],
)
def test_what_is_wrong_is_named(tmp_path, text, keys, cause):
    with pytest.raises(InputError, match=cause):
        world_of(tmp_path, text, **keys)


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ("-10,0\n10,0\n", "line 2: angle_deg: expected 0 to 180"),
        ("10,0\n10,1\n", "line 3: the angle 10 has two gains"),
        ("10,0\n", "at least two angles"),
    ],
)
def test_a_pattern_that_is_no_curve_is_refused(tmp_path, rows, cause):
    (tmp_path / "pinch.csv").write_text("angle_deg,gain_db\n" + rows)
    with pytest.raises(InputError, match=cause):
        read_pattern(tmp_path / "pinch.csv")


@pytest.mark.slow
def test_the_real_drivers_read_a_recorded_room_that_a_rig_file_names(tmp_path):
    (tmp_path / "room.csv").write_text(CLEAN)
    (tmp_path / "rig.yaml").write_text(
        "mock: true\nphysics: {recorded: room.csv, length_m: 2, scatter_db: 0}\n"
    )
    with pinchlab.open_rig(tmp_path / "rig.yaml") as rig:
        rig.home()
        rig.move_to(1.0)
        # The radio's band is half of the link's.
        heard_db = {name: each.snr_db - 3.01 for name, each in rig.read_snr().items()}
    assert heard_db == pytest.approx({"a": 15, "b": 3.5}, abs=0.3)
