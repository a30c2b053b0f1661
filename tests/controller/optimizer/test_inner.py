"""The search over q, against SLSQP, brute force and closed forms."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks._optimizer_instances import (
    brute_force_reference,
    inner_instance,
    make_problem,
    paper_objective,
    slsqp_reference,
)
from pinchlab._errors import InputError
from pinchlab.controller.optimizer.dedicated.inner import best_sampling, nearest_sampling
from tests.controller.optimizer.conditions import kkt_residual


def solved(t, c, **changes):
    problem = make_problem(None, c, **changes)
    q, value = best_sampling(problem, np.array([t], float))
    return q[0], value[0]


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(30))
def test_never_worse_than_slsqp_or_brute_force(seed):
    problem, t = inner_instance(seed)
    (q,), (value,) = best_sampling(problem, t[None])
    assert q.sum() == pytest.approx(1, abs=1e-12)
    assert (q >= problem.floor).all()
    assert value == pytest.approx(paper_objective(problem, t, q), rel=1e-9)
    assert value <= slsqp_reference(problem, t) * (1 + 1e-6)
    if len(t) <= 4:
        assert value <= brute_force_reference(problem, t) * (1 + 1e-6)
    assert kkt_residual(problem, t, q) < 1e-4


@pytest.mark.parametrize("coverage", [0, 0.001])
def test_finds_a_minimum_that_lies_between_two_others(coverage):
    """Three minima: keep every client, starve the slowest, or starve the two slowest."""
    t = np.array([1.0, 5.0, 7.5])
    problem = make_problem(None, [1, 0.3, 0.05], sample_size=100, nu=70.0, coverage=coverage)
    starts = np.array([[0.56, 0.31, 0.13], [0.64, 0.355, 0.005], [0.998, 1e-3, 1e-3]])
    local = [nearest_sampling(problem, t[None], start)[1][0] for start in starts]
    value = best_sampling(problem, t[None])[1][0]
    assert value <= brute_force_reference(problem, t) * (1 + 1e-9)
    assert value == pytest.approx(local[1])
    assert value < 0.99 * min(local[0], local[2])


def test_equal_latencies_give_the_square_root_rule():
    q, value = solved([2, 2, 2], [1, 4, 9], nu=4.0)
    assert q == pytest.approx([1 / 6, 2 / 6, 3 / 6])
    assert value == pytest.approx(2 * (36 + 4))


def test_one_draw_and_no_nu_has_a_closed_form():
    t, c = np.array([0.01, 3, 100, 7]), np.array([1e-12, 1, 1e-3, 0.5])
    q, value = solved(t, c, sample_size=1, nu=0.0)
    assert value == pytest.approx(np.sqrt(c * t).sum() ** 2, rel=1e-9)
    assert q == pytest.approx(np.sqrt(c / t) / np.sqrt(c / t).sum(), rel=1e-4)


def test_one_client_and_full_coverage_leave_no_choice():
    assert solved([3], [2], nu=1.0) == ([1], 9)
    assert solved([1, 50], [1, 1], p=[3, 1], coverage=1.0)[0].tolist() == [0.75, 0.25]


def test_with_no_heterogeneity_all_free_mass_goes_to_the_fastest():
    q, value = solved([5, 1, 9], [0, 0, 0], nu=2.0, coverage=0.3, sample_size=1)
    assert q == pytest.approx([0.1, 0.8, 0.1])
    assert value == pytest.approx(2 * (0.5 + 0.8 + 0.9))


def test_a_fast_client_with_no_c_can_take_nearly_everything():
    t = np.array([1.0, 100.0])
    problem = make_problem(None, [0, 1], nu=1e6, sample_size=20)
    (q,), (value,) = best_sampling(problem, t[None])
    assert q[0] > 0.999
    assert value == pytest.approx(brute_force_reference(problem, t), rel=1e-7)


@pytest.mark.slow
@given(st.integers(0, 10**6), st.floats(1e-3, 1e3))
def test_order_and_units_do_not_matter_and_slower_is_never_better(seed, scale):
    problem, t = inner_instance(seed)
    rng = np.random.default_rng(seed)
    order = rng.permutation(len(t))
    slower = t * (1 + rng.random(len(t)) * 0.01)
    value, slower_value = best_sampling(problem, np.array([t, slower]))[1]
    keys = {key: getattr(problem, key) for key in ("sample_size", "omega", "nu", "coverage")}
    shuffled = solved(t[order] * scale, problem.c[order], p=problem.p[order], **keys)[1]
    assert shuffled == pytest.approx(value * scale, rel=1e-8)
    assert slower_value >= value * (1 - 1e-9)


def test_rows_solved_together_match_rows_solved_alone():
    rng = np.random.default_rng(1)
    problem = make_problem(None, rng.random(100) ** 4, coverage=0.1)
    t = rng.lognormal(0, 0.5, (700, 100))
    together = best_sampling(problem, t)[1]
    for row in (0, 350, 699):
        assert together[row] == pytest.approx(best_sampling(problem, t[[row]])[1][0], rel=1e-9)


@pytest.mark.parametrize(
    ("changes", "key"),
    [
        ({"c": [1, -1]}, "c"),
        ({"c": [1, np.nan]}, "c"),
        ({"names": ["a", "a"]}, "names"),
        ({"p": [0, 0]}, "p"),
        ({"coverage": 1.1}, "coverage"),
        ({"sample_size": 0}, "sample_size"),
        ({"omega": 0}, "omega"),
        ({"c": [0, 0]}, "nu"),
        ({"allowed": ()}, "allowed"),
        ({"allowed": ((5, 11),)}, "allowed"),
    ],
)
def test_an_impossible_problem_is_refused_by_key(changes, key):
    with np.errstate(invalid="ignore"), pytest.raises(InputError, match=f"^{key}: "):
        make_problem(None, **({"c": [1, 1]} | changes))
