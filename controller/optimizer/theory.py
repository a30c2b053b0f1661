"""The results of "Tail-Latency-Aware Federated Learning with Pinching Antenna", as functions.

Numbers in brackets are the paper's equations. Clients may be in any order unless that is said.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.optimize import brentq

from pinchlab._arrays import Floats
from pinchlab.controller.optimizer.inner import best_sampling
from pinchlab.controller.optimizer.objective import (
    convergence_factor,
    log_cumulative,
    round_time,
    straggler_probabilities,
)
from pinchlab.controller.optimizer.problem import Problem

_CROSSING_POINTS = 2001


def round_time_tail(t: Floats, q: Floats, sample_size: int, times_s: ArrayLike) -> Floats:
    """P(a round takes longer than each of `times_s`)."""
    slower = np.minimum((t > np.asarray(times_s, float)[..., None]) @ q, 1 - 2**-53)
    chance: Floats = -np.expm1(sample_size * np.log1p(-slower))
    return chance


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


class Classes(NamedTuple):
    """Lemma 3: clients of equal latency, with the fastest class first."""

    t: Floats
    c: Floats
    """C_m^2 of (25): with it, a class behaves as one client."""
    member_of: NDArray[np.intp]
    shares: Floats
    """Each client's part of its class's mass, by the square-root law (24)."""

    def spread(self, masses: Floats) -> Floats:
        q: Floats = masses[self.member_of] * self.shares
        return q


def latency_classes(t: Floats, c: Floats) -> Classes:
    times, member_of = np.unique(t, return_inverse=True)
    root_c = np.maximum(np.sqrt(c), 1e-150)
    totals = np.bincount(member_of, root_c).astype(float)
    return Classes(times, totals**2, member_of, root_c / totals[member_of])


@dataclass(frozen=True)
class TwoClasses:
    """Definition 1. `root_c_fast` and `root_c_slow` are C_f and C_s, the sums of sqrt(c_i)."""

    fast_s: float
    slow_s: float
    root_c_fast: float
    root_c_slow: float
    sample_size: int
    omega: float = 1.0
    nu: float = 0.0

    def objective(self, slow_mass: Floats) -> Floats:
        """(28)."""
        f = self.slow_s - (self.slow_s - self.fast_s) * (1 - slow_mass) ** self.sample_size
        penalty = self.root_c_fast**2 / (1 - slow_mass) + self.root_c_slow**2 / slow_mass
        return f * (self.omega * penalty + self.nu)

    def best_slow_mass(self) -> float:
        """The global minimiser of (28)."""
        t = np.array([[self.fast_s, self.slow_s]])
        problem = Problem(
            names=("fast", "slow"),
            latency=lambda x_m: t.repeat(len(x_m), 0),
            c=np.array([self.root_c_fast, self.root_c_slow]) ** 2,
            p=np.ones(2),
            sample_size=self.sample_size,
            omega=self.omega,
            nu=self.nu,
            coverage=0.0,
            allowed=((0.0, 0.0),),
            length_m=1.0,
        )
        return float(best_sampling(problem, t)[0][0, 1])

    def statistical_slow_mass(self) -> float:
        """The optimum if latency did not count."""
        return self.root_c_slow / (self.root_c_fast + self.root_c_slow)

    def collapse_threshold(self, rho: float = 1.0, margin: float = 0.0) -> float:
        """Theorem 3 (32): with C_s^2 under this as K grows, the slow class's mass is O(1 / K)."""
        size = self.sample_size
        saved_s = (self.slow_s - self.fast_s) * max(1 - rho / size, 0) ** size
        statistics = self.root_c_fast**2 + self.nu / self.omega
        return (1 - margin) * rho / size * saved_s / (self.slow_s - saved_s) * statistics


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


def envelope_derivative(problem: Problem, x_m: float) -> float:
    """(34): dJ*/dx, away from breakpoints."""
    t = problem.times([x_m])
    q = best_sampling(problem, t)[0][0]
    straggles = straggler_probabilities(t[0], q, problem.sample_size)
    return float(convergence_factor(problem, q) * straggles @ latency_slopes(problem, x_m))
