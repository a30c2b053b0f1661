"""Planning on a map, against a search of every position."""

from dataclasses import replace

import numpy as np
import pytest

from pinchlab.controller.optimizer.band import band_of
from pinchlab.controller.optimizer.solve import solve
from tests.controller.optimizer.maps import mapped, problem_in, room_on

pytestmark = pytest.mark.slow


def brute_force(problem, sampling="optimal"):
    """J at every allowed half millimetre, and then at every 0.05 mm round the best."""
    x_m = np.concatenate([np.arange(low, high, 0.0005) for low, high in problem.allowed])
    for _ in range(2):
        values = band_of(problem).sample(problem.times(x_m), sampling)[1]
        best = x_m[values.argmin()], values.min()
        x_m = (x_m[values.argsort()[:20], None] + np.linspace(-3e-4, 3e-4, 13)).ravel()
        x_m = x_m[[problem.allows(each) for each in x_m]]
    return best


@pytest.mark.parametrize("shared", [False, True])
@pytest.mark.parametrize("sampling", ["optimal", "uniform", "data"])
def test_the_plan_is_the_best_on_the_map(shared, sampling):
    problem = problem_in(room_on(mapped(seed=11), shared=shared))
    plan, (x_m, least) = solve(problem, sampling=sampling), brute_force(problem, sampling)
    assert plan.objective == pytest.approx(least, rel=0.002)
    assert plan.x_m == pytest.approx(x_m, abs=2e-4)
    assert plan.gap is None
    assert not any("too rough" in note for note in plan.notes)


@pytest.mark.parametrize("allowed", [((0.3, 0.34),), ((0.0, 0.2), (1.7001, 1.9), (2.0, 2.0))])
def test_the_plan_keeps_to_the_allowed_stretches(allowed):
    problem = problem_in(room_on(mapped(seed=12), allowed=allowed))
    plan = solve(problem)
    assert problem.allows(plan.x_m)
    assert plan.objective == pytest.approx(brute_force(problem)[1], rel=0.002)


def test_the_smooth_model_fills_in_where_there_is_no_map():
    calibration = mapped(seed=13)
    maps = {
        name: replace_levels(fit.map, fit.map.level_db[:400] - 10)
        for name, fit in calibration.clients.items()
    }
    plan = solve(problem_in(room_on(calibration.with_maps(maps))))
    smooth = solve(problem_in(room_on(calibration.without_maps())))
    assert smooth.x_m > 0.4
    assert plan.objective == pytest.approx(smooth.objective, rel=1e-4)


def replace_levels(level_map, level_db):
    return level_map.of(level_map.start_m, level_map.step_m, level_db, level_map.sd_db)


def test_a_coarse_carriage_gives_up_a_narrow_crest_for_a_wide_one():
    calibration = mapped(clients=1)
    level_map = calibration.clients["c0"].map
    x_m = level_map.x_m
    level_db = (
        5 + 6 * np.exp(-(((x_m - 0.5) / 0.002) ** 2)) + 3 * np.exp(-((x_m - 1.5) ** 2) / 0.01)
    )
    room = room_on(calibration.with_maps({"c0": replace_levels(level_map, level_db)}))
    assert solve(problem_in(room)).x_m == pytest.approx(0.5, abs=1e-4)
    assert solve(problem_in(replace(room, repeatability_m=0.01))).x_m == pytest.approx(
        1.5, abs=0.005
    )


@pytest.mark.parametrize("shared", [False, True])
def test_a_deadline_that_few_crests_meet_is_met(shared):
    room = room_on(mapped(seed=14), shared=shared)
    slowest_s = problem_in(room).times(np.arange(0, 2, 0.001)).max(1)
    plan = solve(problem_in(room, deadline_s=1.03 * slowest_s.min()))
    assert plan.late == []
    assert plan.baselines["centre"].late
