"""The paper's results, against simulation, finite differences and its closed forms."""

from dataclasses import replace

import numpy as np
import pytest

from benchmarks._optimizer_instances import guided_snr, make_problem, task_times, typical_placement
from pinchlab.controller.optimizer.dedicated import algorithm_1
from pinchlab.controller.optimizer.dedicated.inner import best_sampling
from pinchlab.controller.optimizer.objective import round_time, straggler_probabilities
from pinchlab.controller.settings.room import LinkSettings, PlacedClient, Waveguide
from pinchlab.controller.studies.papers import theory
from tests.controller.optimizer import conditions

T = np.array([2.0, 0.5, 1.0, 4.0, 1.0])
Q = np.array([0.1, 0.4, 0.15, 0.05, 0.3])
C = np.array([0.3, 0.1, 0.04, 0.2, 0.16])


def equation_28(classes, slow_mass):
    f = classes.slow_s - (classes.slow_s - classes.fast_s) * (1 - slow_mass) ** classes.sample_size
    penalty = classes.root_c_fast**2 / (1 - slow_mass) + classes.root_c_slow**2 / slow_mass
    return f * (classes.omega * penalty + classes.nu)


def test_round_times_and_stragglers_match_simulated_rounds():
    draws = np.random.default_rng(0).choice(5, (200_000, 4), p=Q)
    rounds_s = T[draws].max(1)
    slowest = draws[np.arange(len(draws)), T[draws].argmax(1)]
    assert round_time(T, Q, 4) == pytest.approx(rounds_s.mean(), rel=5e-3)
    times_s = np.array([0.1, 0.5, 1.5, 3, 4])
    tail = (rounds_s > times_s[:, None]).mean(1)
    assert theory.round_time_tail(T, Q, 4, times_s) == pytest.approx(tail, abs=4e-3)
    shares = np.bincount(slowest) / len(slowest)
    assert straggler_probabilities(T, Q, 4) == pytest.approx(shares, abs=4e-3)


def test_a_rare_and_very_slow_client_costs_no_digits():
    assert round_time(np.array([1, 1e18]), np.array([1, 1e-20]), 10) == pytest.approx(1.1)


def test_the_optimum_obeys_the_premium_recursion_and_other_points_do_not():
    problem = make_problem(None, C, omega=2.0, sample_size=4)
    q = best_sampling(problem, T[None])[0][0]
    psi = (C / q**2)[T.argsort()]
    assert np.diff(psi) == pytest.approx(conditions.tail_latency_premium(problem, T, q), rel=1e-5)
    assert conditions.kkt_residual(problem, T, q) < 1e-6
    assert conditions.kkt_residual(problem, T, Q) > 0.1
    floored = replace(problem, coverage=0.9)
    assert conditions.kkt_residual(floored, T, best_sampling(floored, T[None])[0][0]) < 1e-6
    assert conditions.kkt_residual(floored, T, np.array([0.18, 0.18, 0.18, 0.28, 0.18])) > 0.1


def test_classes_reduce_the_problem_without_changing_its_answer():
    problem = make_problem(None, C, nu=1.0)
    assert len(set(T)) < len(T)
    q = best_sampling(problem, T[None])[0][0]
    assert algorithm_1.multi_start_sampling(problem, T) == pytest.approx(q, rel=1e-3)


@pytest.mark.parametrize("size", [1, 10, 100, 1000])
@pytest.mark.parametrize("root_c_slow", [0.01, 0.2, 1])
def test_the_two_class_optimum_is_the_least_of_equation_28(size, root_c_slow):
    classes = theory.TwoClasses(1, 3, 1, root_c_slow, size, nu=1.0)
    grid = np.geomspace(1e-6, 0.999, 100_000)
    assert classes.best_slow_mass() == pytest.approx(
        grid[equation_28(classes, grid).argmin()], rel=1e-3
    )


def test_the_slow_class_collapses_under_the_threshold_and_not_far_above_it():
    for size in (30, 300, 3000):
        classes = theory.TwoClasses(1, 3, 1, 1, size, nu=1.0)
        threshold = classes.collapse_threshold(rho=1)
        # At the threshold, a mass of rho / K does as well as a slow class that costs nothing in g.
        edge = replace(classes, root_c_slow=np.sqrt(threshold))
        assert equation_28(edge, 1 / size) == pytest.approx(3 * (1 + 1), rel=1 / size)
        small = replace(classes, root_c_slow=np.sqrt(classes.collapse_threshold(1, margin=0.5)))
        assert size * small.best_slow_mass() < 1
        assert classes.best_slow_mass() == pytest.approx(classes.statistical_slow_mass(), rel=1e-3)


def test_breakpoints_of_equal_links_are_the_midpoints():
    snr_db = guided_snr([1, 4.003, 8.001], 2, 20)
    latency = task_times(snr_db, upload_bits=1e7, compute_s=0, bandwidth_hz=1e7)
    problem = make_problem(latency, [1, 1, 1])
    assert algorithm_1.breakpoints(problem) == pytest.approx([2.5015, 4.5005, 6.002])

    distance_squared = (3 - np.array([1, 4.003, 8.001])) ** 2 + 4
    snr = 100 / distance_squared
    equation_33 = snr / (np.log(2) * (1 + snr) * np.log2(1 + snr) ** 2)
    equation_33 *= 2 * (3 - np.array([1, 4.003, 8.001])) / distance_squared
    assert algorithm_1.latency_slopes(problem, 3.0) == pytest.approx(equation_33, rel=1e-7)


@pytest.mark.parametrize("x_m", [1.3, 5.2, 8.8])
def test_the_envelope_derivative_is_the_slope_of_the_best_objective(x_m):
    problem = typical_placement(8, 0, coverage=0.2)
    before, after = best_sampling(problem, problem.times([x_m - 1e-4, x_m + 1e-4]))[1]
    slope = (after - before) / 2e-4
    assert conditions.envelope_derivative(problem, x_m) == pytest.approx(slope, rel=1e-4)


def test_the_papers_link_budget():
    # 23 dBm, less 61.4 dB over the first metre at 28 GHz, against -104 dBm of noise.
    link = LinkSettings(carrier_hz=28e9, power_dbm=23, noise_dbm_per_hz=-174)
    typed = PlacedClient(name="a", u_m=0, r_m=1).typed(Waveguide(), link, 1e7)
    assert typed.snr_at_1m_db == pytest.approx(65.61, abs=0.01)
