"""Faults, through the real drivers and on the simulated rig, which must agree."""

import json

import numpy as np
import psutil
import pytest

from pinchlab._errors import HardwareError, InputError
from pinchlab._settings import load_yaml
from pinchlab.controller.rig.opening import open_rig
from pinchlab.controller.settings.rig import RigSettings, load_rig
from pinchlab.drivers.radio import radios

both_ways = pytest.mark.parametrize("simulated", [False, True], ids=["wire", "simulated"])


@pytest.mark.slow
@both_ways
def test_carriage_faults_from_the_physics_file(mock_settings, simulated):
    kinds = ["stall", "limit_switch", "brown_out", "unplug"]
    faults = [{"kind": kind, "at_move": 2 * number} for number, kind in enumerate(kinds, 1)]
    with open_rig(mock_settings(preset="bench", faults=faults), simulated=simulated) as rig:
        for kind in kinds:
            rig.home()
            rig.move_to(0.2)
            assert rig.mock.true_position_m == pytest.approx(0.2, abs=2e-4)
            if kind == "stall":
                assert rig.move_to(1.2) == pytest.approx(1.2)
                assert rig.mock.true_position_m < 1.1
                continue
            with pytest.raises(HardwareError):
                rig.move_to(1.2)
            assert rig.position_m is None
            with pytest.raises(HardwareError, match="home"):
                rig.move_to(0.1)
        with pytest.raises(HardwareError):
            rig.home()
        rig.mock.clear_faults()
        rig.home()
        assert rig.move_to(0.1) == pytest.approx(0.1)


@both_ways
def test_a_wrong_offset_and_backlash_show_in_the_true_position(mock_settings, simulated):
    wrong = {"carriage": {"offset_m": 0.1}}
    settings = mock_settings(wrong, preset="bench", carriage={"backlash_m": 0.001})
    with open_rig(settings, simulated=simulated) as rig:
        rig.home()
        for x_m, true_m in ((0.5, 0.3995), (0.3, 0.2005)):
            rig.move_to(x_m)
            assert rig.mock.true_position_m == pytest.approx(true_m, abs=2e-5)


@pytest.mark.slow
@both_ways
def test_radio_faults_on_the_callers_clock(mock_settings, simulated):
    faults = [
        {"kind": "blockage", "at_s": 1000, "for_s": 1000, "clients": ["c01"], "db": 8},
        {"kind": "blockage", "at_s": 1000, "for_s": 1000, "clients": ["c02"], "db": 60},
        {"kind": "clipping", "at_s": 1000, "for_s": 1000, "radio": "sdr3"},
        {"kind": "dead_radio", "at_s": 3000, "radio": "sdr2"},
    ]
    hasty = {"radios": {"sdr2": {"timeout_s": 2}}}
    settings = mock_settings(hasty, preset="bench", scatter_db=0, faults=faults)
    with open_rig(settings, simulated=simulated) as rig:
        clear, clear_s = rig.read_snr(), rig.mock.upload_s("c01", 10**6)
        rig.mock.set_clock(1500)
        spoiled = rig.read_snr()
        assert [reading.status for reading in spoiled.values()] == ["ok", "no_signal", "clipped"]
        assert spoiled["c01"].snr_db == pytest.approx(clear["c01"].snr_db - 8, abs=0.3)
        assert spoiled["c02"].snr_db - 1.5 == pytest.approx(-26.5, abs=1.5)
        assert rig.mock.upload_s("c01", 10**6) > 1.3 * clear_s
        rig.mock.set_clock(2500)
        assert rig.mock.upload_s("c01", 10**6) == clear_s
        rig.mock.set_clock(3000)
        with pytest.raises(HardwareError, match="sdr2"):
            rig.read_snr()


@pytest.mark.slow
def test_no_reading_holds_a_sample_from_before_the_move(mock_settings, monkeypatch):
    """The tone is 60 dB stronger before each move, so every sample shows where it was taken."""
    captures, estimate_snr = [], radios.estimate_snr

    def spy(samples, *arguments, **options):
        captures.append(np.abs(samples[:]))
        return estimate_snr(samples, *arguments, **options)

    def old_samples():
        rig.move_to(0.1)
        rig.read_snr()
        rig.move_to(1.1)
        rig.read_snr()
        return np.count_nonzero(captures[-1] > np.median(captures[-2]) / 10)

    monkeypatch.setattr(radios, "estimate_snr", spy)
    client = {"name": "a", "u_m": 0.1, "r_m": 0.001, "snr_at_1m_db": 0}
    with open_rig(mock_settings(clients=[client])) as rig:
        rig.home()
        assert [old_samples() for _ in range(4)] == [0] * 4
        discard = rig.settings.radios["feed"].discard
        # A radio that buffers more than `discard` must show, or this test could not fail.
        for buffered, old in ((discard, 0), (discard + 1, 1)):
            rig.mock.inject("stale_samples", samples=buffered)
            assert old_samples() == old


@pytest.mark.mock_rig(preset="bench")
def test_a_failed_opening_moves_nothing_and_frees_the_rig(mock_rig, tmp_path):
    settings = load_rig(mock_rig.rig_file)
    with open_rig(settings), pytest.raises(HardwareError, match="in use"):
        open_rig(settings)
    mock_rig.inject("dead_radio", radio="sdr3")
    hasty = settings.radios["sdr3"].model_copy(update={"timeout_s": 0.2})
    with pytest.raises(HardwareError, match="sdr3"):
        open_rig(settings.model_copy(update={"radios": settings.radios | {"sdr3": hasty}}))
    mock_rig.clear_faults()
    open_rig(settings, serial_log=tmp_path / "serial.log").close()
    assert "Grbl 1.1" in (tmp_path / "serial.log").read_text()
    assert mock_rig.true_position_m == 0.25


@pytest.mark.mock_rig(preset="bench")
def test_the_physics_of_a_mock_that_is_up_cannot_be_changed_on_paper(mock_rig):
    settings = load_yaml(mock_rig.rig_file, RigSettings, ["physics.seed=9"])
    with pytest.raises(InputError, match=r"physics\.seed differs"):
        open_rig(settings)


@pytest.mark.slow
def test_closing_a_rig_ends_the_mock_that_it_started(mock_settings, true_children):
    before = set(psutil.Process().children())
    with open_rig(mock_settings(preset="bench")):
        [child] = set(psutil.Process().children()) - before
    assert not child.is_running()


def test_a_simulated_rig_goes_on_from_a_saved_state_exactly(mock_settings):
    faults = [{"kind": "stall", "at_move": 5}, {"kind": "drift", "at_move": 2, "over_s": 9}]

    def visit(rig, stops):
        for stop in stops:
            rig.mock.set_clock(stop)
            yield (
                rig.move_to(stop),
                rig.read_snr(),
                rig.stopwatch.elapsed_s,
                rig.mock.upload_s("c05", 999),
            )

    whole, first, second = (open_rig(mock_settings(faults=faults), simulated=True) for _ in "abc")
    whole.home()
    first.home()
    pieces = list(visit(first, range(1, 4)))
    second.restore(json.loads(json.dumps(first.state())))
    assert pieces + list(visit(second, range(4, 9))) == list(visit(whole, range(1, 9)))


@pytest.mark.parametrize("scatter_db", [0, 0.5])
def test_simulated_readings_scatter_as_stated(mock_settings, scatter_db):
    rig = open_rig(mock_settings(scatter_db=scatter_db, snr_at_1m_db=5), simulated=True)
    readings = [rig.read_snr()["c12"] for _ in range(500)]
    errors_db = np.array([each.snr_db - 3.01 for each in readings]) - rig.mock.true_snr_db()["c12"]
    assert errors_db.mean() == pytest.approx(0, abs=0.07)
    assert errors_db.std() == pytest.approx(np.hypot(readings[0].sd_db, scatter_db), rel=0.12)


@pytest.mark.parametrize(
    ("kind", "options", "words"),
    [
        ("flood", {}, "not one of"),
        ("blockage", {"client": "c01"}, "did you mean clients"),
        ("blockage", {"clients": ["nobody"]}, "the mock has c01"),
    ],
)
def test_a_bad_injection_is_refused(mock_settings, kind, options, words):
    with pytest.raises(InputError, match=words):
        open_rig(mock_settings(), simulated=True).mock.inject(kind, **options)
