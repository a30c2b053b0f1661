"""Seeded problems on a shared band, and references that share no code with the solver."""

import itertools
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.optimize import minimize

from benchmarks._optimizer_instances import guided_snr, make_problem
from pinchlab._arrays import Floats
from pinchlab.calibration.link.model import Link
from pinchlab.controller.optimizer.problem import Problem

REGIMES = ("uploads dominate", "between", "compute dominates")
_LINK = Link(1e7, shared=True)
_THRESHOLDS_DB = np.array([-1.9, 0.3, 5.5, 9.5, 12.8, 15.8, 20.9])
_BITS_PER_HZ = np.array([0.1, 0.42, 0.62, 1.21, 1.8, 2.33, 2.79, 3.49])


def staircase_bps(snr_db: Floats) -> Floats:
    """A table of rates, each reached by a ramp over the 0.1 dB below its threshold."""
    corners_db = np.add.outer(_THRESHOLDS_DB, [-0.1, 0]).ravel()
    return _LINK.bandwidth_hz * np.interp(snr_db, corners_db, np.repeat(_BITS_PER_HZ, 2)[1:-1])


def capped_bps(snr_db: Floats) -> Floats:
    return np.minimum(_LINK.rate_bps(snr_db), 2 * _LINK.bandwidth_hz)


def small_problem(seed: int, rate_bps: Any = _LINK.rate_bps) -> Problem:
    """Two to seven clients, whose uploads take from a hundredth to a hundred of their compute."""
    rng = np.random.default_rng(seed)
    count = int(rng.integers(2, 8))
    u_m, r_m = rng.uniform(-1, 11, count), rng.uniform(0.5, 3, count)
    snr_db = guided_snr(u_m, r_m, rng.uniform(12, 28, count), rng.choice([0, 0.5, 1]))
    ready_s = 0.1 * rng.lognormal(0, rng.choice([0.1, 0.5, 1]), count)
    bits = 10 ** rng.uniform(4, 8)
    c = 10 ** rng.uniform(-rng.choice([0.5, 2, 4]), 0, count)
    return make_problem(
        lambda x_m: ready_s + bits / rate_bps(snr_db(x_m)),
        c,
        ready_s=ready_s,
        u_m=u_m,
        p=rng.dirichlet(np.full(count, 3)),
        sample_size=int(rng.choice([1, 2, 3, 5, 10, 10, 20, 50])),
        nu=np.sqrt(c).sum() ** 2 * rng.choice([0, 0.1, 1, 1, 10, 100]),
        coverage=rng.choice([0, 0, 0.1, 0.3, 0.7]),
        allowed=((0.0, 10.0),) if seed % 4 else ((0.5, 3.0), (4.0, 4.0), (6.5, 9.0)),
    )


def large_problem(count: int, seed: int, bits: float, rate_bps: Any = _LINK.rate_bps) -> Problem:
    """Clients along the guide at about 0 to 20 dB, which compute for 0.05 to 0.15 s."""
    rng = np.random.default_rng(seed)
    u_m, ready_s = rng.uniform(0, 10, count), rng.uniform(0.05, 0.15, count)
    snr_db = guided_snr(u_m, rng.uniform(1, 3, count), 20, 0.5)
    c = (rng.uniform(0.3, 1, count) / count) ** 2
    return make_problem(
        lambda x_m: ready_s + bits / rate_bps(snr_db(x_m)), c, ready_s=ready_s, u_m=u_m
    )


def dedicated(problem: Problem) -> Problem:
    return replace(problem, ready_s=None)


def regime(problem: Problem) -> str:
    """By the mean upload from the guide's centre over the mean compute time: 1 and 0.1 divide."""
    ratio = problem.times([problem.length_m / 2]).mean() / np.mean(problem.ready_s) - 1
    return REGIMES[int(ratio < 1) + int(ratio < 0.1)]


class Enumeration:
    """J over every set of clients that can be drawn, on either kind of band."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.sets = np.array(list(itertools.product([0.0, 1.0], repeat=len(problem.names))))
        # The chance of exactly a set, by inclusion and exclusion over the sets within it.
        within = self.sets @ (1 - self.sets).T == 0
        sizes = self.sets.sum(1)
        drawable = sizes <= problem.sample_size
        self.signs = within * drawable * (-1.0) ** np.add.outer(sizes, sizes)

    def coefficients(self, t: Floats) -> Floats:
        """E[T] is the sum, over sets, of these times (the set's total q)^K: (X, sets)."""
        ready_s = self.problem.ready_s
        if ready_s is None:
            return (t[:, None] * self.sets).max(2) @ self.signs.T
        end_s = np.zeros((len(t), len(self.sets)))
        for i in np.argsort(ready_s):
            served_s = np.maximum(end_s, ready_s[i]) + t[:, [i]] - ready_s[i]
            end_s = np.where(self.sets[:, i], served_s, end_s)
        return end_s @ self.signs.T

    def round_time(self, t: Floats, q: Floats) -> Floats:
        return self.coefficients(t) @ (self.sets @ q) ** self.problem.sample_size

    def objective(self, t: Floats, q: Floats) -> Floats:
        problem = self.problem
        return self.round_time(t, q) * (problem.omega * (problem.c / q).sum() + problem.nu)

    def minima(self, t: Floats, starts: Floats) -> list[tuple[float, Floats]]:
        """J and q at the end of L-BFGS from each start, over the logarithms of the free mass."""
        problem, size = self.problem, self.problem.sample_size
        coefficients = self.coefficients(t[None])[0]

        def q_of(logs: Floats) -> Floats:
            return problem.floor + (1 - problem.coverage) * np.exp(logs) / np.exp(logs).sum()

        def log_objective(logs: Floats) -> tuple[float, Floats]:
            q = q_of(logs)
            mass = self.sets @ q
            terms = coefficients * mass ** (size - 1)
            f, g = terms @ mass, problem.omega * (problem.c / q).sum() + problem.nu
            slope = size * terms @ self.sets / f - problem.omega * problem.c / q**2 / g
            free = q - problem.floor
            return np.log(f * g), free * (slope - free @ slope / free.sum())

        bounds = [(-12, 12)] * len(t)
        ends = (minimize(log_objective, start, jac=True, bounds=bounds) for start in starts)
        return [(float(np.exp(end.fun)), q_of(end.x)) for end in ends]

    def best(self, places: int = 11, starts: int = 6, points: int = 4001) -> float:
        """Random starts at even places; then the best q found take turns with a dense grid of x."""
        problem, rng = self.problem, np.random.default_rng(0)
        count = len(problem.names)
        dense = problem.times(np.concatenate(problem.grid(points)))

        def many(t: Floats) -> list[tuple[float, Floats]]:
            logs = np.concatenate([4 * np.eye(count), rng.normal(0, 2, (starts, count))])
            return self.minima(t, logs + np.log(problem.c) / 2)

        found = [
            each for t in problem.times(np.concatenate(problem.grid(places))) for each in many(t)
        ]
        distinct = {round(np.log(value), 4): q for value, q in found}
        coefficients, ends = self.coefficients(dense), []
        for q in distinct.values():
            for _ in range(3):
                t = dense[(coefficients @ (self.sets @ q) ** problem.sample_size).argmin()]
                value, q = self.minima(t, np.log(q - problem.floor + 1e-5)[None])[0]
            ends.append((value, t))
        value, t = min(ends, key=lambda end: end[0])
        return min(value, *(each[0] for each in many(t)))


def simulated_rounds(problem: Problem, t: Floats, q: Floats, rounds: int) -> Floats:
    """The times of rounds drawn at random, for problems too large to enumerate."""
    ready_s = np.asarray(problem.ready_s)
    order = ready_s.argsort()
    draws = np.random.default_rng(0).choice(len(q), (rounds, problem.sample_size), p=q[order])
    end_s, before = np.zeros(rounds), -1
    for client in order[np.sort(draws)].T:
        served_s = np.maximum(end_s, ready_s[client]) + (t - ready_s)[client]
        end_s, before = np.where(client == before, end_s, served_s), client
    return end_s
