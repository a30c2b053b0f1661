"""The size of a slip, estimated from a mock's true levels at shifted places."""

from functools import cache

import numpy as np
import pytest

from pinchlab import calibrate, sweep
from pinchlab.controller.measuring.levels import Levels
from pinchlab.controller.measuring.slips import estimate_slip, least_visible_slip_m
from pinchlab.controller.rig.opening import open_rig
from tests.support import complete_rig

PLACES_M = np.linspace(2.5, 7.5, 5).tolist()


@cache
def room(clients):
    settings = complete_rig({"mock": True, "physics": {"clients": clients}}, "test")
    rig = open_rig(settings, simulated=True)
    return rig, calibrate(sweep(rig), model="guided")


def visits(rig, rng, slip_m=0.0, loss_db=0.0):
    """Means of 32 readings, each with 0.3 dB of scatter, and with the ripple."""
    levels = {}
    for x_m in PLACES_M:
        true_db = rig.mock.snr_db(x_m + slip_m)[0] - loss_db
        read_db = dict(zip(rig.settings.names, rng.normal(true_db, 0.3 / 32**0.5), strict=True))
        levels[x_m] = Levels(snr_db=read_db, readings=32, scatter_db=0.3)
    return levels


@pytest.mark.parametrize("seed", range(10))
def test_a_slip_is_measured_whatever_the_room_has_done_meanwhile(seed):
    (rig, calibration), rng = room(6), np.random.default_rng(seed)
    slip_m, loss_db = rng.choice([-1, 1]) * rng.uniform(0.15, 1.5), rng.uniform(0, 10, 6)
    before, now = visits(rig, rng), visits(rig, rng, slip_m, loss_db)
    estimate = estimate_slip(before, now, calibration, rig.settings)
    assert estimate.explained
    assert estimate.slip_m == pytest.approx(slip_m, rel=0.15, abs=0.05)


@pytest.mark.parametrize("clients", [1, 2, 6])
@pytest.mark.parametrize("slip_m", [0.0, 0.002])
def test_a_blockage_or_another_part_of_the_ripple_is_no_slip(clients, slip_m):
    (rig, calibration), rng = room(clients), np.random.default_rng(0)
    for _ in range(10):
        before, now = visits(rig, rng), visits(rig, rng, slip_m, rng.uniform(0, 10, clients))
        assert estimate_slip(before, now, calibration, rig.settings) == (0.0, True)


def test_a_blockage_in_the_middle_of_the_tour_is_not_explained():
    (rig, calibration), rng = room(6), np.random.default_rng(0)
    before, now = visits(rig, rng), visits(rig, rng)
    now[PLACES_M[2]] = visits(rig, rng, loss_db=np.array([0, 0, 9, 0, 0, 0]))[PLACES_M[2]]
    assert not estimate_slip(before, now, calibration, rig.settings).explained


@pytest.mark.parametrize("clients", [2, 3, 6])
def test_a_slip_of_the_size_that_is_said_to_show_does_show(clients):
    (rig, calibration), rng = room(clients), np.random.default_rng(0)
    before = visits(rig, rng)
    least_m = least_visible_slip_m(before, calibration, rig.settings)
    for slip_m in (-1.1 * least_m, 1.1 * least_m):
        estimate = estimate_slip(before, visits(rig, rng, slip_m), calibration, rig.settings)
        assert estimate.slip_m * slip_m > 0
