"""The paper's conditions for an optimum, which the solver's answers must meet."""

import numpy as np

from pinchlab._arrays import Floats
from pinchlab.controller.optimizer.dedicated.algorithm_1 import latency_slopes
from pinchlab.controller.optimizer.dedicated.inner import best_sampling
from pinchlab.controller.optimizer.objective import (
    convergence_factor,
    log_cumulative,
    round_time,
    straggler_probabilities,
)
from pinchlab.controller.optimizer.problem import Problem


def tail_latency_premium(problem: Problem, t: Floats, q: Floats) -> Floats:
    """(22): the rise in c / q^2 across each of the N - 1 gaps, from the fastest client up."""
    size, order = problem.sample_size, t.argsort(kind="stable")
    beta = convergence_factor(problem, q) / (problem.omega * round_time(t, q, size))
    premium: Floats = (
        beta * size * np.diff(t[order]) * np.exp((size - 1) * log_cumulative(q[order]))
    )
    return premium


def kkt_residual(problem: Problem, t: Floats, q: Floats) -> float:
    """(20): how far the clients are from one multiplier, relative to it; 0 at a KKT point.

    A client on the floor may fall short of the multiplier, but not pass it.
    """
    order = t.argsort(kind="stable")
    sensitivity = np.append(tail_latency_premium(problem, t, q)[::-1].cumsum()[::-1], 0)
    q, c, floor = q[order], problem.c[order], problem.floor[order]
    gain = c / np.maximum(q, 1e-150) ** 2 + sensitivity
    free = q > floor * (1 + 1e-7) + 1e-12 * (c == 0)
    return float(1 - gain[free].min(initial=gain.max()) / (gain.max() or 1)) if gain.any() else 0.0


def envelope_derivative(problem: Problem, x_m: float) -> float:
    """(34): dJ*/dx, away from breakpoints."""
    t = problem.times([x_m])
    q = best_sampling(problem, t)[0][0]
    straggles = straggler_probabilities(t[0], q, problem.sample_size)
    return float(convergence_factor(problem, q) * straggles @ latency_slopes(problem, x_m))
