"""A route's time and its choice, against integration, closed forms and brute force."""

from itertools import permutations, product

import numpy as np
import pytest

from benchmarks._following_instances import airtimes_of, mock_planner, now_of
from pinchlab.controller.optimizer.following.choice import FollowingRule
from pinchlab.controller.optimizer.following.limit import least_round_s
from pinchlab.controller.optimizer.following.route import Airtimes, Turn
from pinchlab.controller.policies.follow import follow
from pinchlab.drivers.carriage.settings import Motion
from pinchlab.drivers.carriage.track import Track

NAMES = "abcd"


def integrated_s(route, track, compute_s, upload_s, shared, step_s=0.004):
    """Each client that may send does so for a step, at the rate where the antenna then is."""
    left, turns, now_s = {turn.client: 1.0 for turn in route}, list(route), 0.0
    while turns := [turn for turn in turns if left[turn.client] > 0]:
        track.head_for(turns[0].x_m, now_s)
        times_s = dict(zip(NAMES, upload_s(np.array([track.at(now_s)]))[0], strict=True))
        for turn in turns:
            released = turn is turns[0] or not (shared or turn.waits)
            if released and now_s >= compute_s[turn.client]:
                left[turn.client] -= step_s / times_s[turn.client]
        now_s += step_s
    return now_s


@pytest.mark.parametrize(
    ("seed", "shared", "length_m"), [*product(range(4), [True, False], [10, 0.5])]
)
def test_a_routes_time_agrees_with_integration(seed, shared, length_m):
    rng = np.random.default_rng(seed)
    u, r = rng.uniform(0, 1, 4), rng.uniform(0.1, 0.3, 4)
    compute_s = dict(zip(NAMES, rng.uniform(0, 6, 4), strict=True))

    def upload_s(x_m):
        return 12 / np.log2(1 + 1 / ((x_m[:, None] / length_m - u) ** 2 + r**2))

    motion = Motion(speed_m_per_s=0.1 * length_m, acceleration_m_per_s2=0.1 * length_m)
    route = [
        Turn(n, rng.uniform(0, length_m), rng.random() < 0.3) for n in rng.permutation([*NAMES])
    ]
    airtimes = Airtimes(compute_s, upload_s, ((0, length_m),), shared)
    expected_s = integrated_s(route, Track(motion, length_m / 2), compute_s, upload_s, shared)
    assert airtimes.route_s(route, Track(motion, length_m / 2)) == pytest.approx(expected_s, 0.01)


@pytest.mark.parametrize(("shared", "expected_s"), [(True, 1 + 3 + 4), (False, 2 + 4)])
@pytest.mark.parametrize("allowed", [((0, 10),), ((2, 2),)])
def test_a_route_that_stays_takes_a_parked_rounds_time(shared, expected_s, allowed):
    airtimes = Airtimes({"a": 1, "b": 2}, lambda x: np.tile([3, 4], (len(x), 1)), allowed, shared)
    route = [Turn("a", 2, False), Turn("b", 2, False)]
    assert airtimes.route_s(route, Track(Motion(), 2)) == pytest.approx(expected_s)


def test_a_rate_that_grows_with_the_place_has_a_closed_form():
    """At 1 m/s from x = 0, with a rate of (1 + x) / 12: t + t^2 / 2 = 12, so t = 4."""
    airtimes = Airtimes({"a": 0}, lambda x: 12 / (1 + x[:, None]), ((0, 10),), True)
    track = Track(Motion(speed_m_per_s=1, acceleration_m_per_s2=1000), 0)
    assert airtimes.route_s([Turn("a", 10)], track) == pytest.approx(4, 1e-3)


def test_the_limit_on_dedicated_bands_splits_a_round_between_places():
    """Half of the round at each end gives each client a mean rate of (1/2 + 1/6) / 2."""
    upload_s = np.repeat([[2.0, 6.0], [4.0, 4.0], [6.0, 2.0]], 16, axis=0)
    assert least_round_s(np.ones(2), upload_s) == pytest.approx(1 + 3)
    assert least_round_s(np.array([0.0, 10.0]), upload_s) == pytest.approx(10 + 2)


def situation(seed, speed_m_per_s, x_m=5.0, **keys):
    planner = mock_planner(seed, speed_m_per_s, **keys)
    return now_of(planner.plan(), airtimes_of(planner), Track(planner.follower, x_m))


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_the_route_is_near_the_best_of_all_orders(seed):
    now, rng, excess = situation(seed, 0.5), np.random.default_rng(seed), []
    for _ in range(8):
        drawn = rng.choice(now.clients, 5, replace=False).tolist()
        route, best_m = follow(now, drawn), now.plan.following.best_m
        rivals = [*permutations(route), *permutations([(name, best_m[name]) for name in drawn])]
        excess.append(now.route_s(route) / min(map(now.route_s, rivals)))
    assert np.mean(excess) < 1.03


@pytest.mark.slow
def test_a_sweep_begins_at_the_nearer_end():
    for x_m, direction in (0.0, 1), (10.0, -1):
        now = situation(0, 0.1, x_m)
        places = [now.plan.following.best_m[turn.client] for turn in follow(now, now.clients)]
        assert places == sorted(places)[::direction]


@pytest.mark.slow
def test_a_sweep_passes_clients_that_are_still_computing():
    now = situation(0, 0.5, compute_s=(0, 50))
    plan, following = now.plan, now.plan.following
    late = dict.fromkeys(now.clients, 0.0) | {"c06": 70.0}
    clients = {n: c.model_copy(update={"latency_s": late[n] + 8}) for n, c in plan.clients.items()}
    follower = FollowingRule(
        plan.model_copy(update={"clients": clients}), following.best_m, late, following.style
    )
    airtimes = Airtimes(late, lambda x_m: np.full((len(x_m), 12), 8.0), plan.allowed_m, True)

    def time_s(route):
        return airtimes.route_s(route, Track(Motion(), 5.0))

    assert time_s(follower.route(now.clients, time_s)) == pytest.approx(12 * 8)


@pytest.mark.slow
@pytest.mark.parametrize("shared", [True, False])
def test_each_drawn_client_has_one_turn_at_an_allowed_place(shared):
    allowed = ((1.0, 3.0), (4.5, 4.5), (6.0, 9.0))
    now = situation(1, 1.0, 4.5, bits=4e9, shared=shared, clients=20, allowed=allowed)
    rng = np.random.default_rng(0)
    for size in (1, 2, 5, 10, 60):
        drawn = rng.choice(now.clients, size).tolist()
        route = follow(now, [*drawn, "stranger"])
        assert sorted(turn.client for turn in route) == sorted(set(drawn))
        assert route == follow(now, drawn[::-1])
        for turn in route:
            assert turn.waits == shared
            assert any(low <= turn.x_m <= high for low, high in allowed)
    assert follow(now, []) == []


def test_a_plan_that_parks_has_no_route():
    now = situation(0, 1e-4)
    assert follow(now, now.clients) == []
