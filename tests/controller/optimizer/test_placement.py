"""The search over x: its bounds, its gap, its baselines and Algorithm 1."""

from dataclasses import replace

import numpy as np
import pytest

from benchmarks._optimizer_instances import (
    guided_snr,
    hard_placement,
    make_problem,
    paper_objective,
    task_times,
    typical_placement,
)
from benchmarks.optimizer_accuracy import placement_result
from pinchlab._errors import InputError
from pinchlab.controller.optimizer.dedicated import outer
from pinchlab.controller.optimizer.dedicated.bounds import lower_latencies
from pinchlab.controller.optimizer.dedicated.inner import best_sampling
from pinchlab.controller.optimizer.fixed_antenna import fixed_antenna_notes
from pinchlab.controller.optimizer.plan import Plan
from pinchlab.controller.optimizer.solve import plan_at, solve, with_profile


def link(snr_db):
    return task_times(snr_db, upload_bits=1e7, compute_s=0.1, bandwidth_hz=1e7)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(12))
def test_never_worse_than_a_grid_by_more_than_the_gap(seed):
    excess, gap = placement_result(seed)
    assert excess <= gap <= 1e-4


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("width_m", [0.003, 0.3])
def test_both_bounds_lie_under_the_objective(seed, width_m):
    problem = hard_placement(seed)
    low_m = np.linspace(0.2, 9.5, 5)
    under = lower_latencies(problem, low_m, low_m + width_m)
    bounds = best_sampling(problem, np.concatenate(under))[1].reshape(3, -1)
    inside = problem.times((low_m[:, None] + np.linspace(0, width_m, 20)).ravel())
    least = best_sampling(problem, inside)[1].reshape(5, -1).min(1) * (1 + 1e-9)
    assert (bounds[0] <= least).all()
    assert (bounds[1:].min(0) <= least).all()


def test_the_second_bound_is_far_tighter_near_the_optimum():
    problem = typical_placement(10, 1)
    edges_m = solve(problem).x_m + np.linspace(-0.2, 0.2, 21)
    at_edges = best_sampling(problem, problem.times(edges_m))[1]
    under = np.concatenate(lower_latencies(problem, edges_m[:-1], edges_m[1:]))
    bounds = best_sampling(problem, under)[1].reshape(3, -1)
    losses = np.minimum(at_edges[:-1], at_edges[1:]) - bounds
    assert np.median(losses[1:].max(0)) < np.median(losses[0]) / 20


def test_one_client_is_served_from_where_calculus_says():
    slope = 0.5 * np.log(10) / 20
    offset_m = (1 - np.sqrt(1 - 4 * (slope * 2) ** 2)) / (2 * slope)
    plan = solve(make_problem(link(guided_snr([6], [2], [20], 0.5)), [1]))
    assert plan.x_m == pytest.approx(6 - offset_m, abs=1e-5)


def test_a_narrow_valley_between_the_first_grid_points_is_found():
    x_m, level_db = [0, 3, 7.02, 7.04, 7.06, 10], [0, 10, 0, 11, 0, 0]
    plan = solve(make_problem(link(lambda x: np.interp(x, x_m, level_db)[:, None]), [1]))
    assert plan.x_m == pytest.approx(7.04, abs=1e-6)


def test_the_answer_stays_where_the_carriage_may_go():
    problem = make_problem(link(guided_snr([5.2], [1], [20])), [1], allowed=((1, 4), (6, 9)))
    plan = solve(problem)
    assert plan.x_m == 6
    places = {name: baseline.x_m for name, baseline in plan.baselines.items()}
    assert places == {"feed": 1, "centre": 4, "centre_data": 4, "centroid": 6, "best_x": 6}
    assert solve(problem, placement="feed").x_m == 1
    with pytest.raises(InputError, match="placement: the antenna may go to 1 to 4 m, 6 to 9 m"):
        solve(problem, placement=5.0)


def test_a_very_small_gap_is_reached():
    assert solve(typical_placement(10, 0), gap=1e-8).gap <= 1e-8


def test_a_search_cut_short_says_so_and_reports_its_true_gap(monkeypatch):
    monkeypatch.setattr(outer, "_MAX_OPEN_STRETCHES", 1)
    plan = solve(typical_placement(10, 0))
    assert plan.gap > 1e-4
    assert any("stopped at a gap" in note for note in plan.notes)


def test_baselines_are_uniform_designs():
    problem = typical_placement(12, 3, coverage=0.3)
    plan, uniform = solve(problem), np.full(12, 1 / 12)
    places = {"feed": 0, "centre": 5, "centroid": problem.u_m.mean()}
    for name, x_m in places.items():
        expected = paper_objective(problem, problem.times([x_m])[0], uniform)
        assert plan.baselines[name].objective == pytest.approx(expected)
    grid = [paper_objective(problem, t, uniform) for t in problem.times(np.linspace(0, 10, 501))]
    assert plan.objective < plan.baselines["best_x"].objective <= min(grid)
    assert solve(problem, sampling="uniform").objective == plan.baselines["best_x"].objective


def test_says_when_moving_is_not_worth_it():
    problems = [make_problem(link(guided_snr(u_m, 1, 20)), [1, 1]) for u_m in ([4, 6.1], [8, 9])]
    central, lopsided = (fixed_antenna_notes(solve(each), each, "optimal") for each in problems)
    assert "not worth it" in central[0]
    assert "centre" in central[0]
    assert not lopsided


@pytest.mark.slow
@pytest.mark.parametrize("coverage", [0, 0.8])
def test_algorithm_1_finds_the_same_design_and_no_better(coverage):
    problem = typical_placement(4, 2, coverage=coverage)
    ours, theirs = solve(problem), solve(problem, method="algorithm_1")
    assert theirs.gap is None
    assert theirs.x_m == pytest.approx(ours.x_m, abs=1e-3)
    assert theirs.objective * (1 - 1e-7) <= ours.objective <= theirs.objective * (1 + 1e-12)


@pytest.mark.slow
def test_algorithm_1_solves_tied_clients_as_a_class():
    problem = make_problem(link(guided_snr([2, 2, 9], 1, 20)), [1, 4, 1])
    plan = solve(problem, method="algorithm_1")
    assert plan.q["c1"] == pytest.approx(2 * plan.q["c0"], rel=1e-12)
    assert plan.objective == pytest.approx(solve(problem).objective, rel=1e-7)


def test_measured_latencies_replace_the_models(tmp_path):
    problem = typical_placement(5, 0)
    t = np.array([1, 1, 1, 1, 30.0])
    plan = with_profile(problem, plan_at(problem, 4.0, t))
    assert plan.objective == pytest.approx(best_sampling(problem, t[None])[1][0])
    assert plan.baselines == solve(problem).baselines
    assert "q starves c4" in plan.notes[0]
    plan.save(tmp_path / "plan.json")
    assert Plan.load(tmp_path / "plan.json") == plan


def test_a_latency_model_that_gives_nan_is_refused_with_the_client():
    problem = typical_placement(2, 0)
    broken = replace(problem, latency=lambda x_m: problem.latency(x_m) * [1, np.nan])
    with pytest.raises(InputError, match="client c1: the latency at x = 0 m is nan"):
        solve(broken)
