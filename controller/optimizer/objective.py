"""J = f g: the expected time of a round, times the factor that bounds the number of rounds.

Latencies `t` and probabilities `q` are in any client order, with clients on the last axis.
The f here is that of dedicated bands; a shared band's is in `shared.round_time`.
"""

from typing import NamedTuple

import numpy as np

from pinchlab._arrays import Floats
from pinchlab.controller.optimizer.problem import Problem


class Design(NamedTuple):
    """A position and a sampling distribution, with their J."""

    x_m: float
    q: Floats
    objective: float

    @classmethod
    def best_of(cls, x_m: Floats, q: Floats, values: Floats) -> "Design":
        at = values.argmin()
        return cls(float(x_m[at]), q[at], float(values[at]))


def log_cumulative(sorted_q: Floats) -> Floats:
    """log Q_i for i < N, from the tail's mass, which keeps its digits where Q is near 1."""
    tail = sorted_q[..., :0:-1].cumsum(-1)[..., ::-1]
    log_q: Floats = np.log1p(-np.minimum(tail, 1 - 2**-53))
    return log_q


def round_time(t: Floats, q: Floats, sample_size: int) -> Floats:
    """f: the expected latency of the slowest of K draws, by the paper's equation (17)."""
    t, q = np.broadcast_arrays(t, q)
    order = t.argsort(-1)
    t, q = np.take_along_axis(t, order, -1), np.take_along_axis(q, order, -1)
    f: Floats = t[..., 0] - np.vecdot(np.diff(t), np.expm1(sample_size * log_cumulative(q)))
    return f


def convergence_factor(problem: Problem, q: Floats) -> Floats:
    """g. A client with c = 0 costs nothing even if it is never drawn."""
    counted = problem.c > 0
    with np.errstate(divide="ignore"):
        g: Floats = problem.omega * (problem.c[counted] / q[..., counted]).sum(-1) + problem.nu
    return g


def objectives(problem: Problem, t: Floats, q: Floats) -> Floats:
    """J for many rows at once."""
    return round_time(t, q, problem.sample_size) * convergence_factor(problem, q)


def straggler_probabilities(t: Floats, q: Floats, sample_size: int) -> Floats:
    """The chance that each client is the slowest drawn. Tied clients share theirs by q."""
    order = t.argsort()
    group = np.empty_like(order)
    # x* is often where two latencies cross, and rounding must not decide which is the slower.
    group[order] = np.cumsum(np.diff(t[order], prepend=t.min()) > 1e-8 * t[order])
    mass = np.bincount(group, q).astype(float)
    beyond = -np.expm1(sample_size * log_cumulative(mass))
    chance = -np.diff(beyond, prepend=1.0, append=0.0)
    shares: Floats = chance[group] * q / np.maximum(mass[group], np.finfo(float).tiny)
    return shares
