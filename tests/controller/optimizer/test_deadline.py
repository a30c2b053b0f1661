"""Plans under a deadline or a time-out, and baselines that a client cannot reach."""

import itertools
import json
from dataclasses import replace

import numpy as np
import pytest

from pinchlab._settings import validate
from pinchlab.controller.optimizer.asynchronous import place_for_influence
from pinchlab.controller.optimizer.band import band_of
from pinchlab.controller.optimizer.deadline import MARGIN
from pinchlab.controller.optimizer.gains import Gains
from pinchlab.controller.optimizer.problem_file import pose, solve_posed
from pinchlab.controller.optimizer.reach_notes import late_notes
from pinchlab.controller.optimizer.solve import solve
from pinchlab.controller.settings.problem import ProblemSettings
from pinchlab.fl_runtime.settings import StrategySettings
from tests.support import run_cli

GRID_M = np.linspace(0, 10, 2001)
CLUSTER = [
    {"name": f"near{i}", "u_m": u_m, "r_m": 1, "snr_at_1m_db": 15, "c": 0.1}
    for i, u_m in enumerate((1, 1.5, 2))
]
LONER = {"name": "far", "u_m": 9, "r_m": 1, "snr_at_1m_db": 15, "c": 1e-6}


def posed(clients, access="dedicated", **keys):
    given = {"waveguide": {"length_m": 10}, "link": {"bandwidth_hz": 1e7, "access": access}}
    given |= {"clients": clients, "sample_size": 3}
    return pose(validate(given | keys, ProblemSettings, "problem"))


def random_clients(seed):
    rng = np.random.default_rng(seed)
    return [
        {
            "name": f"c{i}",
            "u_m": rng.uniform(0, 10),
            "r_m": rng.uniform(0.5, 2),
            "snr_at_1m_db": rng.uniform(10, 20),
            "compute_s": rng.uniform(0.05, 0.3),
            "p": p,
            "c": 10 ** rng.uniform(-5, -1),
        }
        for i, p in enumerate(rng.dirichlet(np.full(4, 2.0)).tolist())
    ]


@pytest.mark.parametrize("access", ["dedicated", "shared"])
@pytest.mark.parametrize(
    ("seed", "tightness"), [(0, 1.02), (1, 1.15), (2, 0.9), (3, 0.6), (4, 1.3)]
)
def test_the_plan_is_the_best_of_the_places_where_the_most_data_arrives(access, seed, tightness):
    free = posed(random_clients(seed), access).problem
    t = free.times(GRID_M)
    deadline_s = tightness * t.max(1).min()
    problem = replace(free, deadline_s=deadline_s)
    plan = solve(problem)

    lost = (t > deadline_s) @ problem.p
    assert sum(plan.clients[name].p for name in plan.late) == pytest.approx(lost.min())
    assert bool(late_notes(plan)) == bool(plan.late) == (tightness < 1)
    assert not plan.on_time_m
    slowest_s = np.where(t <= deadline_s, t, 0).max(1)
    safe = (lost <= lost.min()) & (slowest_s <= (1 - MARGIN) * deadline_s)
    if safe.any():
        best = band_of(problem).sample(t[safe][::10], "optimal")[1].min()
        assert plan.objective <= 1.005 * best


@pytest.mark.parametrize("access", ["dedicated", "shared"])
def test_a_round_is_cut_short_as_enumeration_says(access):
    problem = posed(random_clients(7), access, deadline_s=1.0).problem
    ready_s = np.array([client["compute_s"] for client in random_clients(7)])
    t, q, mean_s = problem.times([4.0])[0], np.array([0.1, 0.2, 0.3, 0.4]), 0.0
    for draws in itertools.product(range(4), repeat=3):
        ends_s = [0.0]
        for i in sorted(set(draws), key=ready_s.__getitem__):
            start_s = max(ready_s[i], ends_s[-1]) if access == "shared" else ready_s[i]
            ends_s.append(start_s + t[i] - ready_s[i])
        mean_s += q[list(draws)].prod() * min(max(ends_s), 1.0)
    assert mean_s < 0.97 * band_of(replace(problem, deadline_s=np.inf)).round_time(t, q)
    assert band_of(problem).round_time(t, q) == pytest.approx(mean_s, rel=0.005)


def test_a_deadline_that_never_binds_changes_no_number():
    free, loose = (solve_posed(posed([*CLUSTER, LONER], deadline_s=s)) for s in (None, 1e4))
    assert loose.model_copy(update={"deadline_s": None}) == free


def test_a_pinned_place_that_loses_a_client_names_the_places_that_do_not():
    each = posed([*CLUSTER, LONER], deadline_s=1.5, placement=1.0)
    plan = solve_posed(each)
    fine_m = GRID_M[each.problem.times(GRID_M).max(1) <= 1.5 * (1 - MARGIN)]
    assert plan.late == ["far"]
    assert plan.on_time_m == [pytest.approx((fine_m[0], fine_m[-1]), abs=0.02)]


def test_a_client_that_is_never_drawn_does_not_hold_the_antenna():
    q = {"near0": 0.3, "near1": 0.4, "near2": 0.3, "far": 0}
    plan = solve_posed(posed([*CLUSTER, LONER], deadline_s=1.5, sampling=q))
    assert (plan.late, plan.x_m) == ([], pytest.approx(1.5, abs=0.01))


def test_where_compute_times_vary_the_upload_alone_must_fit():
    problem = posed([client | {"compute_s": 2} for client in [*CLUSTER, LONER]]).problem
    plan = solve(replace(problem, deadline_s=1.5, varying_s=np.full(4, 2.0)))
    assert max(plan.latency_s.values()) - 2 <= 1.5


@pytest.mark.slow
def test_an_asynchronous_plan_parks_where_no_client_times_out():
    problem = posed([*CLUSTER, LONER]).problem
    given = np.ones((4, 2)), StrategySettings(name="fedfa", sample_size=2)
    free = place_for_influence(problem, *given, seed=0)
    plan = place_for_influence(replace(problem, timeout_s=1.5), *given, seed=0)
    assert free.latency_s["far"] > 1.5 > max(plan.latency_s.values())


def test_a_label_that_never_arrives_at_the_centre_gives_no_ratio_of_influence():
    slow = LONER | {"upload_bits": 4e10}
    problem = posed([*CLUSTER, slow]).problem
    counts, strategy = [[1, 0]] * 3 + [[0, 1]], StrategySettings(name="fedfa", sample_size=2)
    plan = place_for_influence(problem, counts, strategy, placement=9.0, seed=0, compute_s=0.1)
    centre = plan.baselines["centre"]
    assert plan.least_influence > 1000 * centre.least_influence
    assert plan.compares_times_with(centre) and not plan.compares_objectives_with(centre)


@pytest.mark.slow
def test_following_is_chosen_where_it_alone_brings_every_client_in():
    ends = [{**LONER, "name": name, "u_m": u_m, "c": 0.1} for name, u_m in (("a", 0), ("b", 10))]
    carriage = {"speed_m_per_s": 10, "acceleration_m_per_s2": 1000}
    plan = solve_posed(posed(ends, sample_size=1, deadline_s=1.3, carriage=carriage))
    assert len(plan.late) == 1
    assert (plan.following.follows, plan.following.late, late_notes(plan)) == (True, [], [])
    assert max(plan.following.step_s, plan.following.centre_step_s) <= 1.3 + 1e-9


@pytest.mark.slow
def test_a_client_out_of_reach_of_the_centre_gives_no_ratio(tmp_path):
    keys = {"waveguide": {"length_m": 10, "loss_db_per_m": 15}, "carriage": {"speed_m_per_s": 1}}
    each = posed(CLUSTER[:2], **keys)
    plan = solve_posed(each)
    gains = Gains.of(each, plan)
    assert plan.baselines["centre"].out_of_reach == ["near0", "near1"]
    assert plan.compares_times_with(plan.baselines["best_x"])
    assert gains.parking_gain is gains.following_gain is gains.centre_own_q_gain is None
    assert plan.model_dump()["following"]["parking_gain"] is None

    (path := tmp_path / "problem.yaml").write_text(json.dumps(keys | {"clients": CLUSTER[:2]}))
    shown = run_cli("optimize", path, "--plot", tmp_path / "plan.svg").stdout
    assert "out of reach" in shown
    assert "\N{MULTIPLICATION SIGN}" not in shown
