"""Planning on a map, against a search of every position."""

import json
from dataclasses import replace

import numpy as np
import pytest

from pinchlab._words import times
from pinchlab.controller.optimizer.asynchronous import place_for_influence
from pinchlab.controller.optimizer.band import band_of
from pinchlab.controller.optimizer.baselines import centre_for
from pinchlab.controller.optimizer.solve import solve, with_profile, with_uncertainty
from pinchlab.fl_runtime.settings import StrategySettings
from tests.controller.optimizer.maps import mapped, problem_in, room_on
from tests.support import run_cli, run_json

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


def test_a_q_that_leans_on_one_client_finds_that_client_s_crest():
    room = room_on(mapped(seed=12, clients=12), shared=True)
    problem = problem_in(room, bits=2e7, sample_size=10, nu=30.0)
    plan = solve(problem, baselines=False)
    assert max(plan.q.values()) > 0.9
    assert plan.objective == pytest.approx(brute_force(problem)[1], rel=0.002)


def test_short_uploads_that_leave_a_shared_band_idle_are_planned_as_well():
    room = room_on(mapped(seed=15), shared=True, allowed=((0.5, 1.0),))
    problem = problem_in(room, bits=5e4)
    plan = solve(problem, sampling="uniform", baselines=False)
    assert plan.objective == pytest.approx(brute_force(problem, "uniform")[1], rel=0.002)


def rank_nearby(problem, x_m, nominal_m, sampling):
    """The share of the spots within 5 cm of `nominal_m` that are better than `x_m`."""
    spots_m = np.linspace(max(nominal_m - 0.05, 0), nominal_m + 0.05, 401)
    values = band_of(problem).sample(problem.times([x_m, *spots_m]), sampling)[1]
    assert abs(x_m - nominal_m) <= 0.0501
    return np.mean(values[1:] < values[0])


@pytest.mark.parametrize("shared", [False, True])
def test_each_simple_baseline_is_the_median_spot_nearby_under_its_own_q(shared):
    calibration = mapped(seed=16)
    problem = problem_in(room_on(calibration, shared=shared))
    plan = solve(problem)
    smooth = solve(problem_in(room_on(calibration.without_maps(), shared=shared)))
    assert plan.smooth.objective == pytest.approx(smooth.objective, rel=1e-3)
    assert plan.smooth.q == pytest.approx(smooth.q, abs=0.005)
    for name, nominal_m, sampling in [
        ("feed", 0.0, "uniform"),
        ("centre", 1.0, "uniform"),
        ("centre_data", 1.0, "data"),
        ("smooth", plan.smooth.x_m, "optimal"),
    ]:
        baseline = plan.baselines[name]
        assert 0.4 < rank_nearby(problem, baseline.x_m, nominal_m, sampling) < 0.6
        own = band_of(problem).sample(problem.times([baseline.x_m]), sampling)[1][0]
        assert baseline.objective == pytest.approx(own)
    assert 0.4 < rank_nearby(problem, centre_for(problem, plan), 1.0, plan.q) < 0.6
    assert solve(problem, placement="centre").x_m == 1.0
    assert (smooth.smooth, smooth.baselines["centre"].x_m) == (None, 1.0)


def test_the_profile_is_short_and_reaches_down_to_the_plan():
    problem = problem_in(room_on(mapped(seed=16)))
    plan = with_profile(problem, solve(problem))
    best, typical = np.array([plan.profile.objective, plan.profile.typical_objective])
    assert len(best) == 40
    assert best.min() == pytest.approx(plan.objective, rel=0.02)
    assert (typical > 1.02 * best).all()


def test_a_noisier_map_has_more_regret():
    def regret(sd_db):
        problem = problem_in(room_on(mapped(seed=17, echo=0.05, sd_db=sd_db)))
        return with_uncertainty(solve(problem), problem, "optimal").expected_regret

    assert regret(0.0) < 0.002 < 0.02 < regret(1.0) < 0.2


@pytest.mark.parametrize(
    ("echo", "hz", "noted"), [(0.4, 2e6, False), (0.4, 1e8, True), (0.0, 1e9, False)]
)
def test_only_a_wide_band_among_echoes_gets_a_note(echo, hz, noted):
    plan = solve(problem_in(room_on(mapped(echo=echo), hz=hz)), baselines=False)
    assert any("too wide" in note for note in plan.notes) == noted


@pytest.mark.parametrize("shared", [False, True])
def test_arrivals_are_planned_as_well_as_by_replaying_each_millimetre(shared):
    problem = problem_in(room_on(mapped(seed=18), shared=shared, allowed=((0.9, 1.05),)))
    counts = [[0, 100]] + [[100, 0]] * 5
    strategy = StrategySettings(name="fedraw", sample_size=3)

    def placed(placement, baselines=False):
        keys = {"seed": 0, "compute_s": np.zeros(6), "baselines": baselines}
        return place_for_influence(problem, counts, strategy, placement=placement, **keys)

    plan, others = placed("optimal", True), [placed(x) for x in np.linspace(0.9, 1.05, 151)]
    influence, rate = np.array([(p.least_influence, p.arrivals_per_s) for p in others]).T
    most = influence[rate >= 0.6 * rate.max()].max()
    assert plan.least_influence >= 0.93 * most
    assert plan.arrivals_per_s >= 0.99 * rate[influence >= max(most, plan.least_influence)].max(
        initial=0.6 * rate.max()
    )
    assert plan.baselines.keys() == {"feed", "centre", "centroid", "smooth"}


def test_optimize_plans_on_a_client_s_curve_and_gives_the_smooth_answer(tmp_path):
    mapped(seed=16).save(tmp_path / "map.json")
    clients = [{"name": f"c{index}", "curve": "map.json"} for index in range(6)]
    file = tmp_path / "problem.yaml"
    file.write_text(json.dumps({"link": {"bandwidth_hz": 2e6}, "clients": clients}))
    plan = run_json("optimize", file)
    gain = plan["baselines"]["smooth"]["objective"] / plan["objective"]
    assert gain > 1.1
    text = " ".join(run_cli("optimize", file, "--plot", tmp_path / "plan.svg").stdout.split())
    assert f"would park at {plan['smooth']['x_m']:.3f} m" in text
    assert f"a gain of {times(gain)}" in text


@pytest.mark.slow
def test_the_place_to_park_is_never_rounded_off_its_crest(tmp_path):
    mapped(seed=16, clients=2, length_m=0.5).save(tmp_path / "map.json")
    command = "optimize", "--calibration", tmp_path / "map.json"
    place = f"{run_json(*command)['x_m']:.4f}"
    assert place in run_cli(*command, "--vary", "sample_size=10").stdout
    text = run_cli(*command, "--set", "carriage.speed_m_per_s=0.1").stdout
    assert f"parked at {place} m" in text
