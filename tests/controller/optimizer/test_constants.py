"""Convergence constants, starvation warnings and placement for FedRAW."""

import numpy as np
import pytest

from benchmarks._optimizer_instances import guided_snr, make_problem, task_times
from pinchlab._errors import InputError
from pinchlab.controller.optimizer.asynchronous import place_for_influence
from pinchlab.controller.optimizer.constants import (
    TrialRuns,
    c_from_gradients,
    c_from_labels,
    default_nu_over_omega,
    estimate_nu_over_omega,
    starvation_warnings,
    starved_label_warnings,
    trial_samplings,
)
from pinchlab.controller.optimizer.fixed_antenna import fixed_antenna_notes
from pinchlab.fl_runtime.settings import StrategySettings

C = np.linspace(0.5, 1.5, 10) / 100
DEFAULT = default_nu_over_omega(C)


def pilots(ratio, noise, rng, seeds=5):
    """Curves that obey the bound: the loss depends on rounds / (sum c / q + ratio) alone."""
    for q in trial_samplings(C):
        progress = np.arange(1, 61) / ((C / q).sum() + ratio) * (DEFAULT + ratio) / 10
        speed = rng.lognormal(0, noise, (seeds, 1))
        yield TrialRuns(
            q, 0.5 + 2 / (1 + speed * progress) + rng.normal(0, noise / 10, (seeds, 60))
        )


def test_c_from_labels_and_gradients():
    c = c_from_labels([[10, 0], [0, 10], [10, 10]])
    assert c == pytest.approx([0.5 / 16, 0.5 / 16, (0.5 * 0.1) ** 2])
    assert c_from_gradients([0.25, 0.75], [4, 2]).tolist() == [1, 2.25]
    with pytest.raises(InputError, match="diverged"):
        c_from_gradients([0.5, 0.5], [1, np.nan])


def test_the_pilots_differ_by_the_contrast_asked_for():
    even, skewed = trial_samplings(C, contrast=4)
    assert (C / even).sum() == pytest.approx(DEFAULT)
    assert (C / skewed).sum() == pytest.approx(4 * DEFAULT)


@pytest.mark.parametrize("ratio", [0.5, 3, 20])
def test_clean_pilots_give_the_ratio_back(ratio):
    estimate = estimate_nu_over_omega(C, *pilots(ratio, 0, np.random.default_rng(0)))
    assert estimate.trusted
    assert estimate.nu_over_omega == pytest.approx(ratio, rel=0.02)


@pytest.mark.slow
def test_the_interval_mostly_holds_the_truth():
    rng = np.random.default_rng(0)
    intervals = [estimate_nu_over_omega(C, *pilots(3, 0.1, rng)).interval for _ in range(60)]
    assert sum(low < 3 < high for low, high in intervals) >= 48
    assert np.median([high / low for low, high in intervals]) < 3


def test_pilots_that_cannot_tell_give_the_safe_default_and_say_why():
    even, skewed = pilots(3, 0.1, np.random.default_rng(0))
    cases = {
        "too alike": TrialRuns(even.q, skewed.losses),
        "at least 3 seeds": TrialRuns(skewed.q, skewed.losses[:1]),
        "diverged": TrialRuns(skewed.q, skewed.losses * np.inf),
        "did not fall": TrialRuns(skewed.q, np.full((3, 60), 2.3)),
        "not clearly slower": TrialRuns(skewed.q, even.losses),
        "negative": TrialRuns(skewed.q, np.repeat(even.losses, 8, axis=1)),
    }
    for cause, second in cases.items():
        estimate = estimate_nu_over_omega(C, even, second)
        assert (estimate.trusted, estimate.nu_over_omega) == (False, DEFAULT)
        assert cause in estimate.note


def test_warns_of_starved_clients_and_labels_only():
    counts, p = [[9, 1, 0], [1, 9, 0], [0, 0, 10]], np.full(3, 1 / 3)
    [client] = starvation_warnings("abc", [0.49, 0.49, 0.02], p)
    [label] = starved_label_warnings([0.49, 0.49, 0.02], p, counts)
    assert "starves c (6.0%)" in client
    assert "starves label 2" in label
    assert starvation_warnings("abc", [0.45, 0.45, 0.1], p) == []
    assert starved_label_warnings([0.45, 0.45, 0.1], p, counts) == []


@pytest.fixture
def rare_at_the_far_end():
    u_m = np.append(np.linspace(0, 6, 26), np.linspace(8.5, 10, 4))
    snr_db = guided_snr(u_m, 1.5, 20, 0.5)
    latency = task_times(snr_db, upload_bits=1.6e7, compute_s=0.1, bandwidth_hz=1e7)
    counts = np.tile([20, 20, 20, 0, 0], (30, 1))
    counts[26:, 3] = 20
    return make_problem(latency, np.ones(30), u_m=u_m), counts, StrategySettings(name="fedraw")


@pytest.mark.slow
def test_fedraw_moves_towards_rare_labels_as_far_as_the_arrival_floor_lets_it(rare_at_the_far_end):
    problem = rare_at_the_far_end[0]
    best_rate = (1 / problem.times(np.linspace(0, 10, 401))).sum(1).max()
    strict, usual, loose = (
        place_for_influence(*rare_at_the_far_end, min_arrival_share=share, seed=0)
        for share in (1, 0.6, 0)
    )
    assert strict.x_m < 5 < usual.x_m < loose.x_m
    assert strict.arrivals_per_s == pytest.approx(best_rate)
    assert usual.arrivals_per_s >= 0.6 * best_rate
    assert usual.least_influence == pytest.approx(usual.label_influence[3])
    assert usual.least_influence > 1.2 * usual.baselines["centre"].least_influence


@pytest.mark.slow
def test_a_rare_label_that_weighs_much_but_seldom_still_draws_the_antenna(rare_at_the_far_end):
    problem, _, strategy = rare_at_the_far_end
    counts = np.tile([1] * 8 + [0, 0], (30, 1))
    counts[26:28, 8] = counts[28:, 9] = 12
    centre = place_for_influence(problem, counts, strategy, placement="centre", seed=0)
    assert min(centre.label_influence[8:]) > max(centre.label_influence[:8])
    assert place_for_influence(problem, counts, strategy, seed=0).x_m > 6


def test_fedraw_stays_fast_when_every_client_holds_every_label(rare_at_the_far_end):
    problem, _, strategy = rare_at_the_far_end
    plan = place_for_influence(problem, np.ones((30, 4)), strategy, seed=0)
    assert plan.arrivals_per_s == pytest.approx(max(plan.profile.arrivals_per_s), rel=1e-3)
    assert "not worth it" in fixed_antenna_notes(plan, problem, "optimal")[0]


@pytest.mark.slow
def test_fedraw_describes_a_pinned_or_measured_place(rare_at_the_far_end):
    pinned = place_for_influence(*rare_at_the_far_end, placement="centre", seed=0)
    assert (pinned.x_m, pinned.objective) == (5, pinned.baselines["centre"].objective)
    measured = place_for_influence(*rare_at_the_far_end, measured=(2.0, np.full(30, 2.0)), seed=0)
    assert (measured.x_m, measured.arrivals_per_s) == (2, 15)
