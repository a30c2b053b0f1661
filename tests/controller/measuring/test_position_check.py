"""Sweeps on a rig with faults, graded by the mock's truth."""

import logging
from dataclasses import replace

import numpy as np
import pytest

from pinchlab import HardwareError, calibrate, sweep
from pinchlab._warnings.readings import LevelUnsteady, SamplesAllZero
from pinchlab.calibration.files.saved_sweep import load_sweep
from pinchlab.calibration.sweep import Sweep
from pinchlab.controller.experiment.lone_sweep import sweep_rig, sweep_settings
from pinchlab.controller.measuring.apparatus import Apparatus
from pinchlab.controller.measuring.meter import Meter
from pinchlab.controller.measuring.spot_check import spot_check
from pinchlab.controller.records.recorder import Recorder
from pinchlab.controller.rig.opening import open_rig
from pinchlab.controller.settings.sweep import SweepSettings
from tests.support import complete_rig

BY_HAND = {"homing": "by_hand"}


def rig_with(*faults, homing=None, simulated=True, **physics):
    given = {"mock": True, "physics": {"clients": 6, "faults": faults, **physics}}
    return open_rig(complete_rig(given | {"carriage": homing or {}}, "test"), simulated=simulated)


def stall(move):
    return {"kind": "stall", "at_move": move}


def worst_error_db(rig, readings):
    """Scatter and ripple alone stay under 1.3 dB."""
    names = rig.settings.names
    true_db = rig.mock.snr_db(readings.x_m[:: len(names)], names, ripple=False).ravel()
    return abs(readings.levels_in(rig.settings.link.bandwidth_hz) - true_db).max()


def swept(rig, earlier=None, stops=10, **settings):
    events = []
    wanted = sweep_settings(rig.settings, stops, None).model_copy(update=settings)
    readings, _ = sweep_rig(rig, wanted, None, lambda _, fields: events.append(fields), earlier)
    return readings, [event["message"] for event in events if "message" in event]


@pytest.mark.slow
@pytest.mark.parametrize("clients", [1, 2, 6])
@pytest.mark.parametrize("move", [2, 5, 10, 11, 13])
def test_a_stall_in_a_sweep_or_in_its_proof_is_found_and_mended(clients, move):
    rig = rig_with(stall(move), clients=clients)
    readings, [warning] = swept(rig)
    assert "slipped" in warning
    assert worst_error_db(rig, readings) < 1.3
    assert rig.mock.true_position_m == pytest.approx(rig.position_m, abs=0.001)


@pytest.mark.slow
def test_the_function_logs_a_stall_and_sets_the_spoiled_rows_aside(tmp_path, caplog):
    rig = rig_with(stall(3))
    with caplog.at_level(logging.WARNING, "pinchlab"):
        sweep(rig, out=tmp_path / "sweep.csv", stops=10)
    assert "slipped" in caplog.text
    assert worst_error_db(rig, load_sweep(tmp_path / "sweep.csv")) < 1.3
    assert worst_error_db(rig, load_sweep(tmp_path / "sweep.1.csv")) > 2


@pytest.mark.slow
def test_a_rig_that_homes_at_the_far_end_is_swept_from_there():
    rig = rig_with(stall(2), carriage={"grbl_settings": {23: 0}})
    readings, warnings = swept(rig)
    assert (len(warnings), readings.x_m[0] > readings.x_m[-1]) == (1, True)
    assert worst_error_db(rig, readings) < 1.3


@pytest.mark.slow
def test_added_stops_never_drive_a_slipped_carriage_into_its_switch():
    rig = rig_with(stall(5), clients=3)
    readings, warnings = swept(rig, max_stops=22, precision_db=0.1)
    assert ["slipped" in warning for warning in warnings].count(True) == 1
    assert worst_error_db(rig, readings) < 1.3


@pytest.mark.slow
def test_a_motor_that_keeps_stalling_ends_the_sweep():
    rig = rig_with(*(stall(move) for move in range(5, 90, 12)))
    with pytest.raises(HardwareError, match=r"time after time.*stalls or slips"):
        swept(rig)
    assert rig.position_m is None


@pytest.mark.slow
def test_a_drifting_room_is_not_blamed_on_the_motor():
    rig = rig_with({"kind": "drift", "clients": ["c02"], "db": 40, "over_s": 2000})
    assert "even at rest" in swept(rig)[1][-1]


@pytest.mark.slow
def test_the_proof_can_be_turned_off():
    proved, trusted = rig_with(), rig_with()
    assert swept(proved)[1] == swept(trusted, prove_position=False)[1] == []
    assert trusted.stopwatch.elapsed_s < 110 < 150 < proved.stopwatch.elapsed_s


@pytest.mark.slow
@pytest.mark.parametrize("clients", [2, 6])
def test_a_rig_zeroed_by_hand_cannot_mend_a_stall_and_says_so(clients):
    [first_move] = swept(rig_with(homing=BY_HAND, clients=clients))[1]
    assert "from 0.00 to 2.51 m" in first_move
    _, warning = swept(rig_with(stall(6), homing=BY_HAND, clients=clients))[1]
    assert "Measure where it stands" in warning


@pytest.mark.slow
@pytest.mark.parametrize(("faults", "kept"), [((), True), ((stall(3),), False)])
def test_a_resumed_sweep_keeps_no_row_from_after_a_stall(faults, kept):
    rig = rig_with(*faults)
    earlier = Sweep.of(swept(rig, prove_position=False)[0].readings()[: 6 * 5])
    readings, warnings = swept(rig, earlier)
    assert (readings.readings()[:30] == earlier.readings(), not warnings) == (kept, kept)
    assert len(readings) == 6 * 10
    assert worst_error_db(rig, readings) < 1.3


@pytest.mark.slow
def test_a_resumed_sweep_makes_its_clipped_stops_again():
    rig = rig_with()
    made = swept(rig, prove_position=False)[0].readings()
    clipped = [replace(each, status="clipped") for each in made[12:]]
    readings, warnings = swept(rig, Sweep.of(made[:12] + clipped))
    assert (readings.readings()[:12], warnings) == (made[:12], [])
    assert (len(readings), "clipped" in readings.status) == (60, False)


@pytest.mark.slow
@pytest.mark.parametrize("move", [2, 5])
def test_a_calibration_taken_after_a_stall_fails_the_spot_check(move):
    spoiled = calibrate(swept(rig_with(stall(move)), prove_position=False)[0])
    healthy = rig_with()
    healthy.home()
    assert spot_check(Apparatus.of(healthy, Recorder(), SweepSettings()), spoiled, 0)[1]


@pytest.mark.slow
@pytest.mark.parametrize("simulated", [False, True], ids=["wire", "simulated"])
def test_a_radio_with_a_deep_buffer_is_read_where_the_antenna_is(simulated):
    with rig_with({"kind": "stale_samples", "samples": 30_000}, simulated=simulated) as rig:
        assert worst_error_db(rig, swept(rig)[0]) < 1.5
        rig.move_to(9.0)
        stale, fresh = (rig.read_snr()["c06"].snr_db for _ in range(2))
        assert fresh > stale + 3


def test_a_sweep_waits_for_a_dropout_to_end():
    rig = rig_with({"kind": "blockage", "at_move": 4, "for_s": 20, "db": 60})
    readings, warnings = swept(rig)
    assert (set(readings.status), warnings) == ({"ok"}, [])


def test_clipped_readings_are_low_and_so_are_left_out_with_one_warning():
    rig, events = rig_with({"kind": "clipping", "radio": "sdr2"}, preset="bench", clients=3), []
    rig.home()
    meter = Meter(rig, Recorder(lambda *event: events.append(event)))
    assert [list(meter.levels("watch", 2).snr_db) for _ in range(3)] == [["c01", "c03"]] * 3
    [warning] = [fields["message"] for kind, fields in events if kind == "warning"]
    assert "c02: the receiver is clipping" in warning
    clipped_db = rig.read_snr()["c02"].snr_db
    rig.mock.clear_faults()
    assert clipped_db < rig.read_snr()["c02"].snr_db - 2


def test_a_sweep_that_clipping_has_spoiled_names_the_cause():
    with pytest.raises(HardwareError, match="48 of the sweep's 60 readings were clipped"):
        swept(rig_with({"kind": "clipping", "at_move": 3}))


def test_a_drivers_warning_is_given_once_whatever_its_numbers(monkeypatch):
    rig, rng = rig_with(clients=2), np.random.default_rng(0)
    read_snr = rig.read_snr

    def doubtful():
        doubts = (LevelUnsteady(rng.normal()), SamplesAllZero())
        return {name: replace(reading, warnings=doubts) for name, reading in read_snr().items()}

    monkeypatch.setattr(rig, "read_snr", doubtful)
    changed, zero = swept(rig)[1]
    assert changed.startswith("reading c01 and c02: the level changed by")
    assert "every sample is zero" in zero
