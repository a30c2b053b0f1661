"""`Rig.scan` on the simulated rig, against the trapezoid's formulas and the mock's truth."""

from threading import Event

import numpy as np
import pytest

from pinchlab._errors import HardwareError, InputError, Interrupted
from pinchlab.controller.rig.opening import open_rig
from pinchlab.controller.rig.scan import Scan
from pinchlab.controller.settings.rig import RigSettings
from tests.controller.rig.positions import positions_m

QUIET = {"preset": "lab", "clients": 2, "snr_at_1m_db": 70, "scatter_db": 0, "radio_lag_s": 0.08}
QUIET |= {"carriage": {"backlash_m": 0, "start_m": 0}}


def homed(*faults, cancel=None, rig=None, **physics):
    keys = {"mock": True, "physics": QUIET | {"faults": faults} | physics} | (rig or {})
    opened = open_rig(RigSettings.model_validate(keys), simulated=True, cancel=cancel)
    opened.home()
    return opened


def scanned(rig, to_m=1.0, step_m=0.001):
    return Scan.join(list(rig.scan(to_m, 0.1, step_m, 0.2)))


def errors_db(rig, scan, radio="feed"):
    """Each reading less the faultless truth at the place where it was taken."""
    return scan.radios[radio].snr_db - rig.mock.world.snr_db(positions_m(scan, radio, 0.08))


def test_the_path_is_the_trapezoid_and_the_parts_cover_their_readings():
    rig = homed()
    began_s = rig.stopwatch.elapsed_s
    parts = list(rig.scan(1.0, 0.1, 0.001, 0.2))
    scan, t_s = Scan.join(parts), np.linspace(0, 10.4, 10_001)
    speeding_m = 0.25 * (np.clip(t_s, 0, 0.2) ** 2 - np.clip(t_s - 10, 0, 0.2) ** 2)
    expected_m = speeding_m + 0.1 * (np.clip(t_s, 0.2, 10.2) - 0.2)
    assert np.interp(began_s + t_s, scan.path_s, scan.path_m) == pytest.approx(expected_m, abs=2e-5)
    assert np.diff(scan.radios["feed"].t_s) == pytest.approx(0.01)
    for part in parts:
        assert np.ptp(part.path_m) < 0.251
        assert part.path_s[0] <= part.radios["feed"].t_s.min()
        assert part.radios["feed"].t_s.max() <= part.path_s[-1]
    assert rig.stopwatch.elapsed_s - began_s == pytest.approx(10.4)
    assert rig.position_m == rig.antenna.setting == rig.mock.true_position_m == 1.0


@pytest.mark.parametrize("step_m", [0.001, 0.02])
def test_a_reading_is_the_mean_power_over_its_time_and_comes_late(step_m):
    rig = homed()
    rig.move_to(9.0)
    scan = scanned(rig, 8.5, step_m)
    readings = scan.radios["feed"]
    times_s = readings.t_s[:, None] - 0.08 + (np.arange(100) - 49.5) * step_m / 10
    truth_db = rig.mock.snr_db(np.interp(times_s, scan.path_s, scan.path_m))
    mean_db = 10 * np.log10((10 ** (truth_db / 10)).reshape(-1, 100, 2).mean(axis=1))
    assert np.std(readings.snr_db - mean_db) < 0.02 + 5 / np.sqrt(step_m * 5e6)
    assert abs(np.mean(readings.snr_db - mean_db)) < 0.02


def test_scatter_is_white_and_a_lost_signal_reads_as_the_floor():
    rig = homed({"kind": "blockage", "clients": ["c02"], "db": 150}, preset="default", scatter_db=1)
    scan = scanned(rig)
    error_db, readings = errors_db(rig, scan)[:, 0], scan.radios["feed"]
    assert error_db.std() == pytest.approx(1, abs=0.1)
    assert abs(np.corrcoef(error_db[1:], error_db[:-1])[0, 1]) < 0.1
    assert (readings.snr_db[:, 1] == readings.floor_db[1]).all()


def test_the_rigs_own_clients_get_their_uplink_offsets():
    clients = [{"name": "mine", "radio": "sdr2", "tone_hz": 100e3, "uplink_offset_db": 11.5}]
    rig = homed(preset="bench", rig={"clients": clients})
    scan = scanned(rig)
    assert {name: each.clients for name, each in scan.radios.items()} == {"sdr2": ("mine",)}
    assert errors_db(rig, scan, "sdr2")[:, 1].mean() == pytest.approx(10, abs=0.02)


def test_a_timed_fault_begins_and_ends_at_its_own_reading():
    rig = homed({"kind": "blockage", "at_move": 2, "after_s": 3.3, "for_s": 1.5}, preset="default")
    assert abs(errors_db(rig, scanned(rig))).max() < 1
    scan = scanned(rig, 0.0)
    blocked_s = scan.radios["feed"].t_s[errors_db(rig, scan)[:, 0] < -5] - scan.path_s[0] - 0.08
    assert blocked_s == pytest.approx(np.arange(3.305, 4.8, 0.01))


def test_a_moved_client_reaches_the_readings_and_the_handle():
    rig = homed({"kind": "moved", "at_move": 1})
    scan = scanned(rig)
    truth_db = rig.mock.snr_db(positions_m(scan, "feed", 0.08))
    assert errors_db(rig, scan).std() > 1
    assert np.median(abs(scan.radios["feed"].snr_db - truth_db)) < 0.1
    assert rig.mock.upload_s("c01", 10**6) == rig.mock.world.upload_s(10**6, truth_db[-1, 0])


def test_a_stall_halves_the_rest_of_the_move_and_backlash_trails_it():
    mechanics = {"backlash_m": 0.001, "start_m": 0}
    rig = homed({"kind": "stall", "at_move": 1, "after_s": 6.1}, carriage=mechanics)
    scan = scanned(rig)
    assert (rig.position_m, rig.mock.true_position_m) == pytest.approx((1.0, 0.7995))
    x_m = positions_m(scan, "feed", 0.08)
    true_db = rig.mock.snr_db(np.maximum(np.minimum(x_m, 0.3 + x_m / 2) - 0.0005, 0))
    assert np.std(scan.radios["feed"].snr_db - true_db) < 0.15


def test_a_carriage_that_homes_at_the_far_end_reads_the_same_room():
    rig = homed(preset="default", carriage={"grbl_settings": {23: 0}})
    assert abs(errors_db(rig, scanned(rig, 9.0))).max() < 0.4
    assert rig.mock.true_position_m == pytest.approx(9, abs=1e-4)


def test_a_fault_that_the_carriage_notices_loses_its_position():
    rig = homed({"kind": "limit_switch", "at_move": 1, "after_s": 3})
    with pytest.raises(HardwareError, match="limit_switch"):
        scanned(rig)
    assert rig.position_m is None
    with pytest.raises(HardwareError, match="must be homed"):
        scanned(rig)


def test_a_target_off_the_guide_is_refused():
    with pytest.raises(InputError, match="outside the travel limits"):
        scanned(homed(), 11)


@pytest.mark.parametrize("cancelled", [False, True])
def test_stopping_early_brakes_at_a_known_place(cancelled):
    cancel = Event()
    rig = homed(cancel=cancel)
    parts = rig.scan(5, 0.1, 0.001, 0.2)
    reached_m = next(parts).path_m[-1]
    if cancelled:
        cancel.set()
        with pytest.raises(Interrupted):
            next(parts)
    parts.close()
    assert rig.position_m == rig.antenna.setting == rig.mock.true_position_m
    assert rig.position_m == pytest.approx(reached_m + 0.1**2 / (2 * 0.5))


@pytest.mark.parametrize(("to_m", "stopped_m"), [(5, 0.6), (0.2, 0.2)])
def test_a_dead_radio_stops_the_scan_after_its_time_out(to_m, stopped_m):
    rig = homed({"kind": "dead_radio", "at_move": 1, "after_s": 1})
    with pytest.raises(HardwareError, match="radio feed: no samples"):
        scanned(rig, to_m)
    assert rig.position_m == rig.antenna.setting == pytest.approx(stopped_m)


@pytest.mark.parametrize(
    ("fault", "gaps_s"),
    [
        ({"kind": "dead_radio", "at_move": 1, "after_s": 1, "for_s": 2}, [2.01]),
        ({"kind": "dropped_samples", "samples": 25_000, "every_s": 4}, [0.04, 0.04]),
    ],
)
def test_lost_samples_leave_gaps(fault, gaps_s):
    steps_s = np.diff(scanned(homed(fault)).radios["feed"].t_s)
    assert steps_s[steps_s > 0.011] == pytest.approx(gaps_s)


def test_clipping_gives_nan_while_it_lasts():
    rig = homed({"kind": "clipping", "at_move": 1, "after_s": 1, "for_s": 2})
    assert np.isnan(scanned(rig).radios["feed"].snr_db).sum(axis=0).tolist() == [200, 200]


def test_stale_samples_come_from_the_place_that_was_last_read():
    rig = homed({"kind": "stale_samples", "samples": 34_096}, preset="default")
    rig.read_snr()
    rig.move_to(9)
    first_db = scanned(rig, 9.1).radios["feed"].snr_db[:5, 0]
    assert first_db == pytest.approx(rig.mock.snr_db([0, 0, 0, 9, 9])[:, 0], abs=0.3)
