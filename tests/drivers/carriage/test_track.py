"""A carriage's track, against a motor that is stepped through time."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pinchlab.drivers.carriage.settings import Motion
from pinchlab.drivers.carriage.track import Track, travel_s

STEP_S = 5e-4
MOTION = Motion(speed_m_per_s=0.5, acceleration_m_per_s2=0.25)

motions = st.builds(
    Motion, speed_m_per_s=st.floats(0.05, 2), acceleration_m_per_s2=st.floats(0.1, 5)
)
orders = st.lists(st.tuples(st.floats(0, 6), st.floats(0, 3)), min_size=1, max_size=6)
"""Each is a wait, and then a target."""


def commanded(motion, orders, x_m=1.0):
    track, now_s = Track(motion, x_m), 0.0
    for wait_s, target_m in orders:
        track.head_for(target_m, now_s := now_s + wait_s)
    return track, now_s


def stepped(motion, x_m, targets, until_s):
    """The place at each step. A move on the way to a new target is finished; another is braked."""
    top, rate = motion.speed_m_per_s, motion.acceleration_m_per_s2
    targets, places = sorted(targets.items()), []
    speed, heading, stop_m, next_m = 0.0, 0.0, x_m, x_m
    for step in range(round(until_s / STEP_S)):
        places.append(x_m)
        if targets and targets[0][0] <= step * STEP_S:
            next_m = targets.pop(0)[1]
            if (next_m - stop_m) * heading < 0:
                stop_m = x_m + heading * speed**2 / (2 * rate)
        if not heading and next_m != x_m:
            heading, stop_m = math.copysign(1, next_m - x_m), next_m
        left_m = (stop_m - x_m) * heading
        was, speed = speed, min(top, speed + rate * STEP_S, math.sqrt(2 * rate * max(left_m, 0)))
        x_m += heading * (was + speed) / 2 * STEP_S
        if (stop_m - x_m) * heading <= 0:
            x_m, speed, heading = stop_m, 0.0, 0.0
    return np.array(places)


@pytest.mark.parametrize(("distance_m", "time_s"), [(0, 0), (0.25, 2), (1, 4), (5, 12)])
def test_travel_times_in_closed_form(distance_m, time_s):
    assert travel_s(MOTION, distance_m) == pytest.approx(time_s)


@pytest.mark.parametrize("seed", range(12))
def test_it_goes_where_a_stepped_motor_goes(seed):
    rng = np.random.default_rng(seed)
    motion = Motion(speed_m_per_s=rng.uniform(0.2, 1), acceleration_m_per_s2=rng.uniform(0.2, 2))
    targets = dict(zip(np.cumsum(rng.uniform(0, 4, 6)), rng.uniform(0, 4, 6), strict=True))
    track = Track(motion, 2.0)
    for now_s, x_m in targets.items():
        track.head_for(x_m, now_s)
    expected = stepped(motion, 2.0, targets, track.rest_s + 1)[::100]
    found = [track.at(100 * STEP_S * step) for step in range(len(expected))]
    assert found == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize(("at_s", "rest_s", "x_m"), [(1, 2, 0.25), (5, 7, 2.5), (11, 12, 5)])
def test_braking_while_speeding_up_cruising_and_slowing(at_s, rest_s, x_m):
    track = Track(MOTION, 0.0)
    track.head_for(5.0, 0.0)
    track.brake(at_s)
    assert (track.rest_s, track.target_m) == pytest.approx((rest_s, x_m))


def test_the_same_target_again_does_not_slow_it():
    track, _ = commanded(MOTION, [(0, 5.0), (3, 5.0), (3, 5.0)], 0.0)
    assert track.legs == [(0, 12, 0, 5)]


@given(motions, orders)
def test_it_keeps_to_its_limits_and_ends_on_the_last_target(motion, orders):
    track, now_s = commanded(motion, orders)
    times_s, step_s = np.linspace(0, max(track.rest_s, now_s) + 1, 600, retstep=True)
    x_m = np.array([track.at(each) for each in times_s])
    ends_m = [1.0, *(target_m for _, target_m in orders)]
    assert x_m[-1] == orders[-1][1]
    assert min(ends_m) - 1e-9 <= x_m.min() <= x_m.max() <= max(ends_m) + 1e-9
    assert abs(np.diff(x_m)).max() <= motion.speed_m_per_s * step_s + 1e-9
    assert abs(np.diff(x_m, 2)).max() <= motion.acceleration_m_per_s2 * step_s**2 + 1e-9


@given(motions, orders, st.floats(0, 3))
def test_a_new_target_leaves_the_past_alone(motion, orders, target_m):
    track, now_s = commanded(motion, orders)
    times_s = np.linspace(0, now_s + 0.5, 50)
    before = [track.at(each) for each in times_s]
    track.head_for(target_m, now_s + 0.5)
    assert [track.at(each) for each in times_s] == pytest.approx(before, abs=1e-9)


@pytest.mark.slow
@given(motions, orders, st.floats(0, 10))
def test_a_copy_and_a_pruned_track_have_the_same_future(motion, orders, later_s):
    track, now_s = commanded(motion, orders)
    now_s, ahead_s = now_s + later_s, np.linspace(0, 20, 40)
    future = pytest.approx([track.at(now_s + each) for each in ahead_s], abs=1e-9)
    copy, legs = track.since(now_s), list(track.legs)
    assert [copy.at(each) for each in ahead_s] == future
    copy.head_for(9.0, 0.0)
    ended = track.take_ended(now_s)
    assert ended + track.legs == legs
    assert ended == [leg for leg in legs if leg.ended_s <= now_s]
    assert [track.at(now_s + each) for each in ahead_s] == future


@given(motions, orders, st.floats(0, 10))
def test_slices_stand_for_the_track(motion, orders, from_s):
    track, _ = commanded(motion, orders)
    *moving, last = track.slices(from_s)
    assert last == (math.inf, track.target_m)
    for until_s, x_m in moving:
        assert until_s > from_s
        assert x_m == pytest.approx(track.at((from_s + until_s) / 2), abs=1e-9)
        assert abs(track.at(until_s) - track.at(from_s)) <= 0.2 + 1e-9
        from_s = until_s
    assert track.at(from_s) == pytest.approx(track.target_m, abs=1e-9)


@pytest.mark.parametrize("distance_m", [5e-324, 1e-200, 1e6])
def test_the_shortest_and_longest_legs_have_few_slices(distance_m):
    track, _ = commanded(MOTION, [(10, distance_m)], 0.0)
    assert len([*track.slices(0)]) < 500
