"""The paper's Algorithm 1, as the reference: breakpoints, envelope roots and multi-start SLSQP."""

import warnings
from functools import cache
from itertools import pairwise

import numpy as np
from scipy.optimize import brentq, minimize

from pinchlab._arrays import Floats
from pinchlab._errors import InputError
from pinchlab.controller.optimizer.objective import Design, objectives, straggler_probabilities
from pinchlab.controller.optimizer.problem import Problem

MAX_CLIENTS = 100
_STARTS = 8
_CROSSING_POINTS = 2001
_LEAST_Q = 1e-9
_ROOT_TOLERANCE_M = 1e-7
# The ends of an interval are the only bracket unless it is longer than this share of the guide.
_BRACKET = 0.02


def algorithm_1(problem: Problem) -> Design:
    """The best design among the stretches' ends, the breakpoints and the roots of dJ*/dx."""
    if len(problem.names) > MAX_CLIENTS:
        raise InputError(f"method: algorithm_1 would take days beyond {MAX_CLIENTS} clients")

    @cache
    def design_at(x_m: float) -> Design:
        t = problem.times([x_m])[0]
        q = multi_start_sampling(problem, t)
        return Design(x_m, q, float(objectives(problem, t, q)))

    def phi(x_m: float, ranks: Floats) -> float:
        straggles = straggler_probabilities(ranks, design_at(x_m).q, problem.sample_size)
        return float(straggles @ latency_slopes(problem, x_m))

    crossings = breakpoints(problem)
    candidates = []
    for low_m, high_m in problem.allowed:
        edges = [low_m, *crossings[(crossings > low_m) & (crossings < high_m)].tolist(), high_m]
        candidates += edges
        for left_m, right_m in pairwise(edges):
            ranks = problem.times([(left_m + right_m) / 2])[0]
            count = 2 + int((right_m - left_m) / (_BRACKET * problem.length_m))
            candidates += [
                brentq(phi, a, b, args=(ranks,), xtol=_ROOT_TOLERANCE_M)
                for a, b in pairwise(np.linspace(left_m, right_m, count).tolist())
                if phi(a, ranks) * phi(b, ranks) < 0
            ]
    return min(map(design_at, candidates), key=lambda design: design.objective)


def multi_start_sampling(problem: Problem, t: Floats) -> Floats:
    """Lines 11 and 12: SLSQP from the square-root rule and from perturbed copies of it."""
    if problem.coverage:
        # A floor breaks the square-root law within a class, so ties stay apart.
        order = t.argsort()
        q = np.empty(len(t))
        q[order] = _multi_start(problem, t[order], problem.c[order], problem.floor[order])
        return q
    # Lemma 3: clients of equal latency act as one (25), and split its mass by square roots (24).
    times, member_of = np.unique(t, return_inverse=True)
    root_c = np.maximum(np.sqrt(problem.c), 1e-150)
    totals = np.bincount(member_of, root_c).astype(float)
    masses = _multi_start(problem, times, totals**2, np.zeros(len(times)))
    return np.asarray(masses[member_of] * (root_c / totals[member_of]))


def _multi_start(problem: Problem, t: Floats, c: Floats, floor: Floats) -> Floats:
    size, gaps, slack = problem.sample_size, np.diff(t), 1 - problem.coverage

    def log_objective(q: Floats) -> tuple[float, Floats]:
        """The logarithm makes SLSQP's tolerance relative, whatever the units."""
        below = np.minimum(q[:-1].cumsum(), 1)
        powers = gaps * below ** (size - 1)
        f = max(t[-1] - powers @ below, t[0])
        g = problem.omega * (c / q).sum() + problem.nu
        sensitivity = np.append(size * powers[::-1].cumsum()[::-1], 0)
        return np.log(f * g), -sensitivity / f - problem.omega * c / (g * q**2)

    def feasible(spare: Floats) -> Floats:
        spare = np.maximum(spare, _LEAST_Q * spare.max(initial=_LEAST_Q))
        q: Floats = floor + slack * spare / spare.sum()
        return np.maximum(q, 1e-150)

    rng = np.random.default_rng(0)
    results = []
    for start in range(_STARTS):
        with warnings.catch_warnings():
            # Before SciPy 1.16, a step can pass a bound by a rounding error, and is clipped.
            warnings.filterwarnings("ignore", "Values in x were outside bounds", RuntimeWarning)
            found = minimize(
                log_objective,
                feasible(np.sqrt(c) * rng.lognormal(0, min(start, 1), len(c))),
                jac=True,
                method="SLSQP",
                bounds=[(max(least, _LEAST_Q), 1) for least in floor],
                constraints={"type": "eq", "fun": lambda q: q.sum() - 1, "jac": np.ones_like},
                options={"maxiter": 200, "ftol": 1e-10},
            )
        results.append(feasible(found.x - floor))
    return min(results, key=lambda q: log_objective(q)[0])


def breakpoints(problem: Problem) -> Floats:
    """Lemma 4: the allowed positions at which two latencies cross, in order.

    Two crossings of one pair within a 2,000th of the allowed length can be missed.
    """

    def difference(x_m: float, i: int, j: int) -> float:
        t = problem.latency(np.array([x_m]))[0]
        return float(t[i] - t[j])

    roots = []
    for x_m in problem.grid(_CROSSING_POINTS):
        t = problem.times(x_m)
        for i in range(1, t.shape[1]):
            cells, others = np.nonzero(np.diff(t[:, :i] > t[:, [i]], axis=0))
            roots += [
                brentq(difference, x_m[cell], x_m[cell + 1], args=(i, j))
                for cell, j in zip(cells, others, strict=True)
            ]
    return np.unique(np.array(roots, float))


def latency_slopes(problem: Problem, x_m: float) -> Floats:
    """t_i'(x), by a central difference: (33) for the paper's link, and good for any other."""
    step_m = 1e-7 * problem.length_m
    low_m, high_m = max(x_m - step_m, 0), min(x_m + step_m, problem.length_m)
    before, after = problem.times([low_m, high_m])
    slopes: Floats = (after - before) / (high_m - low_m)
    return slopes
