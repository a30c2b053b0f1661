"""Both searches, when the rate is a staircase in the SNR or has a ceiling."""

import numpy as np
import pytest

from benchmarks._optimizer_instances import guided_snr, make_problem
from benchmarks._shared_instances import capped_bps, dedicated, small_problem, staircase_bps
from benchmarks.optimizer_shared import against_enumeration
from pinchlab.controller.optimizer.asynchronous import place_for_influence
from pinchlab.controller.optimizer.solve import solve
from pinchlab.fl_runtime.settings import StrategySettings

ACCESS = pytest.mark.parametrize("ready_s", [None, np.full(2, 0.1)], ids=["dedicated", "shared"])


def pair(u_m, rate_bps, ready_s, **changes):
    snr_db = guided_snr(u_m, 1, 20)
    return make_problem(
        lambda x_m: 0.1 + 1e7 / rate_bps(snr_db(x_m)), [1, 1], ready_s=ready_s, **changes
    )


@pytest.mark.slow
@pytest.mark.parametrize("rate_bps", [staircase_bps, capped_bps])
@pytest.mark.parametrize("seed", range(4))
def test_both_searches_match_brute_force_and_the_gap_is_true(seed, rate_bps):
    problem = small_problem(seed, rate_bps)
    assert abs(against_enumeration(problem).excess) < 1e-3
    result = against_enumeration(dedicated(problem))
    assert result.excess <= result.gap <= 1e-4


@ACCESS
def test_a_plateau_two_centimetres_wide_is_found(ready_s):
    reach_m = np.sqrt(10 ** ((20 - 12.8) / 10) - 1) - 0.01
    plan = solve(pair([4.2 - reach_m, 4.2 + reach_m], staircase_bps, ready_s), sampling="uniform")
    assert plan.x_m == pytest.approx(4.2, abs=0.005)
    assert [*plan.latency_s.values()] == pytest.approx([0.1 + 1 / 2.33] * 2)


@ACCESS
@pytest.mark.parametrize("rate_bps", [staircase_bps, capped_bps])
def test_the_antenna_parks_in_the_middle_of_a_plateau(ready_s, rate_bps):
    problem = pair([3.6, 4.6], rate_bps, ready_s)
    plan = solve(problem)
    middle_m = 4.1 if rate_bps is staircase_bps else (4.6 + np.sqrt(100 / 3 - 1) - 1) / 2
    assert plan.x_m == pytest.approx(middle_m, abs=0.005)
    assert plan.baselines["best_x"].x_m == pytest.approx(middle_m, abs=0.005)


@ACCESS
def test_a_plateau_ends_where_the_carriage_may_not_go(ready_s):
    problem = pair([3.6, 4.6], capped_bps, ready_s, allowed=((1.0, 2.0),))
    assert solve(problem).x_m == pytest.approx(1.5)


@pytest.mark.slow
@ACCESS
def test_fedraw_parks_in_the_middle_of_a_plateau(ready_s):
    problem, strategy = pair([3.6, 4.6], staircase_bps, ready_s), StrategySettings(name="fedfa")
    plan = place_for_influence(problem, np.ones((2, 2)), strategy, seed=0)
    assert plan.x_m == pytest.approx(4.1, abs=0.005)
