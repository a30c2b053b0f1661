import numpy as np
import pytest

from pinchlab.controller.measuring.mapping.agreement import Agreement
from pinchlab.controller.measuring.mapping.lag import measure_lags
from pinchlab.controller.measuring.mapping.matching import find_in_map
from pinchlab.controller.measuring.mapping.stretch import CLIPPED, ScannedStretch
from pinchlab.controller.rig.scan import RadioScan, Scan
from tests.controller.measuring.mapping.scans import STEP_M, map_of, room, scan, stretch
from tests.controller.rig.positions import positions_m


def lags_in(level_db, lag_s, seed=0, **keys):
    there = scan(level_db, 1.0, 1.15, lag_s, seed, **keys)
    return measure_lags(there, scan(level_db, 1.15, 1.075, lag_s, seed + 1, **keys), STEP_M)


def found(mapped, now, from_m=2.0, length_m=0.06, **keys):
    known = map_of(mapped)
    read = stretch(now, from_m + length_m, from_m, **keys)
    return find_in_map(read, known, known.cells(from_m, from_m + length_m))


@pytest.mark.parametrize("lag_s", [-0.02, 0.0, 0.037, 0.1, 0.45])
@pytest.mark.parametrize("echo", [0.0, 0.4])
def test_the_lag_is_measured_to_a_fifth_of_a_millimetre(lag_s, echo):
    assert lags_in(room(1, 12, echo), lag_s)["feed"] == pytest.approx(lag_s, abs=0.002)


def test_each_radio_has_its_own_lag():
    def two_radios(from_m, to_m):
        slow, quick = (scan(room(2), from_m, to_m, lag_s) for lag_s in (0.08, 0.01))
        return Scan(slow.path_s, slow.path_m, {"a": slow.radios["feed"], "b": quick.radios["feed"]})

    lags = measure_lags(two_radios(1.0, 1.15), two_radios(1.15, 1.075), STEP_M)
    assert lags == pytest.approx({"a": 0.08, "b": 0.01}, abs=0.002)


@pytest.mark.parametrize("seed", range(5))
def test_a_room_with_no_fine_structure_shows_no_lag(seed):
    assert lags_in(room(seed, echo=0, ripple=0), 0.05, seed) == {}


def test_levels_between_the_readings_follow_the_fades():
    x_m = np.arange(1.02, 1.28, 0.00025)
    error_db = stretch(room(3), 1.3, 1.0, 0.06, scatter_db=0).level_db(x_m) - room(3)(x_m)
    assert np.median(abs(error_db)) < 0.03


def test_lost_readings_leave_a_gap_and_clipped_ones_are_marked():
    whole = stretch(room(3), 1.0, 1.3)
    radio, read_m = whole.scan.radios["feed"], positions_m(whole.scan, "feed", 0)
    snr_db = np.where((abs(read_m - 1.2) < 0.01)[:, None], np.nan, radio.snr_db)
    kept = abs(read_m - 1.1) > 0.01
    damaged = RadioScan(radio.clients, radio.t_s[kept], snr_db[kept], radio.floor_db)
    spoiled = Scan(whole.scan.path_s, whole.scan.path_m, {"feed": damaged})
    level_db = ScannedStretch(spoiled, {}, whole.names, STEP_M).level_db(np.array([1.1, 1.15, 1.2]))
    assert np.isnan(level_db[0]).all()
    assert np.isfinite(level_db[1]).all()
    assert (level_db[2] == CLIPPED).all()


@pytest.mark.parametrize("slip_m", [-1.5, -0.012, 0.004, 0.3, 1.7])
@pytest.mark.parametrize("clients", [3, 12])
def test_a_slip_is_found_with_its_size(slip_m, clients):
    match = found(room(4, clients), lambda x_m: room(4, clients)(x_m + slip_m), length_m=0.25)
    assert (match.verdict, match.shift_m) == ("slipped", pytest.approx(slip_m, abs=0.0003))


def test_a_slip_in_an_empty_room_is_found_by_the_slopes():
    empty = room(5, 12, echo=0)
    match = found(empty, lambda x_m: empty(x_m - 0.4))
    assert (match.verdict, match.shift_m) == ("slipped", pytest.approx(-0.4, abs=0.03))


def test_backlash_is_no_slip():
    match = found(room(6), lambda x_m: room(6)(x_m + 0.001))
    assert (match.verdict, match.shift_m) == ("holds", pytest.approx(0.001, abs=0.0003))
    assert match.agreement.same.all()


def test_a_blockage_moves_levels_and_leaves_the_fades():
    match = found(room(7), lambda x_m: room(7)(x_m) - [0, 6, 9, 0])
    assert match.verdict == "holds"
    assert match.agreement.same_fades.all()
    assert match.agreement.same_level.tolist() == [True, False, False, True]
    assert match.agreement.offset_db == pytest.approx([0, -6, -9, 0], abs=0.2)


def test_clients_that_were_moved_alike_are_no_slip_while_another_stays():
    match = found(room(8, 3), lambda x: np.c_[room(8, 3)(x)[:, 0], room(8, 3)(x + 0.02)[:, 1:]])
    assert match.verdict != "slipped"
    assert match.agreement.same_fades.tolist() == [True, False, False]


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("drift_db", [-2.0, -0.4, 0.7])
def test_a_drift_of_all_clients_near_an_end_is_no_slip(seed, drift_db):
    empty = room(seed, 6, echo=0)
    assert found(empty, lambda x_m: empty(x_m) + drift_db, from_m=3.7).verdict != "slipped"


def test_new_fades_that_fit_one_slow_period_further_on_are_no_slip():
    def slow_fades(x_m, moved_m=0.0):
        return 4 * np.sin(2 * np.pi * (x_m[:, None] + moved_m) / [0.068, 0.05, 0.043])

    match = found(slow_fades, lambda x_m: slow_fades(x_m, np.array([0, 0.071, 0.071])))
    assert match.verdict != "slipped"


def test_new_fades_of_every_client_about_the_old_means_are_no_slip():
    match = found(room(8, 6), lambda x_m: room(8, 6)(x_m, moved=True), length_m=0.25)
    assert (match.verdict, match.shift_m) == ("holds", 0)
    assert not match.agreement.same_fades.any()


def test_a_motor_that_loses_half_its_steps_is_lost():
    assert found(room(9), lambda x_m: room(9)(x_m / 2), 3.5, 0.25).has_new_fades


@pytest.mark.parametrize("scatter_db", [0.1, 0.3, 1.0, 2.0])
@pytest.mark.parametrize("echo", [0.0, 0.4])
def test_noise_alone_never_makes_two_passes_disagree(scatter_db, echo):
    level_db, x_m = room(10, 200, echo), np.arange(1.02, 1.27, STEP_M)
    first, second = (
        stretch(level_db, *ends, seed=seed, scatter_db=scatter_db)
        for seed, ends in enumerate([(1.0, 1.3), (1.3, 1.0)])
    )
    assert Agreement.of(first.level_db(x_m), second.level_db(x_m), first.floor_db).same.all()
