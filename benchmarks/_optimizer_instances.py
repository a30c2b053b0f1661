"""Seeded optimizer problems, easy and hard, and references that share no code with the solver."""

import itertools
from typing import Any

import numpy as np
from scipy.optimize import minimize

from pinchlab._arrays import Floats
from pinchlab.calibration.channel.model import Channel, GeometricSource
from pinchlab.calibration.link.model import Link
from pinchlab.controller.optimizer.problem import Problem

_SAMPLE_SIZES = (1, 2, 3, 5, 10, 10, 20, 50, 100, 300, 1000)


def guided_snr(*geometry: Any) -> Any:
    """The curves of typed clients. Each of u, r, the level and the loss is one number or a list."""
    clients = zip(*np.broadcast_arrays(*geometry), strict=True)
    return Channel(1.0, {str(i): GeometricSource(*each) for i, each in enumerate(clients)}).snr_db


def task_times(snr_db: Any, *, upload_bits: float, compute_s: Any, bandwidth_hz: float) -> Any:
    link = Link(bandwidth_hz)
    return lambda x_m: compute_s + link.upload_s(upload_bits, snr_db(x_m))


def make_problem(latency: Any, c: Any, **changes: Any) -> Problem:
    """A problem on a 10 m guide, with defaults for all that `changes` leaves out."""
    c = np.asarray(c, float)
    defaults = {
        "names": [f"c{i}" for i in range(len(c))],
        "p": np.ones(len(c)),
        "sample_size": 10,
        "omega": 1.0,
        "nu": np.sqrt(c).sum() ** 2,
        "coverage": 0.0,
        "allowed": ((0.0, 10.0),),
        "length_m": 10.0,
    }
    return Problem(latency=latency, c=c, **(defaults | changes))


def _constants(rng: np.random.Generator, count: int) -> dict[str, Any]:
    c = 10 ** rng.uniform(-rng.choice([1, 3, 6, 12]), 0, count)
    if rng.random() < 0.1:
        c[1:][rng.random(count - 1) < 0.3] = 0
    omega = 10 ** rng.uniform(-1, 1)
    return {
        "c": c,
        "p": rng.dirichlet(np.full(count, rng.choice([0.5, 5, 1e6]))),
        "sample_size": int(rng.choice(_SAMPLE_SIZES)),
        "omega": omega,
        "nu": omega * np.sqrt(c).sum() ** 2 * rng.choice([0, 0.1, 1, 1, 10, 100, 1e4]),
        "coverage": rng.choice([0, 0, 0, 0, 0.001, 0.02, 0.1, 0.3, 0.3, 0.7, 0.99]),
    }


def inner_instance(seed: int) -> tuple[Problem, Floats]:
    """Latencies that are even, clustered, heavy-tailed, spread over four orders, or tied."""
    rng = np.random.default_rng(seed)
    count = int(rng.integers(1, 5) if rng.random() < 0.25 else rng.integers(5, 31))
    classes = rng.choice(10 ** rng.uniform(0, 2, rng.integers(2, 5)), count)
    t = (
        rng.uniform(0.2, 3, count),
        classes * rng.lognormal(0, 0.02, count),
        0.1 + rng.pareto(0.8, count),
        10 ** rng.uniform(-2, 2, count),
        classes,
    )[seed % 5]
    return make_problem(lambda x: np.tile(t, (len(x), 1)), **_constants(rng, count)), t


def typical_placement(count: int, seed: int, **changes: Any) -> Problem:
    """Clients along a 10 m guide at about 0 to 20 dB."""
    rng = np.random.default_rng(seed)
    u_m = rng.uniform(0, 10, count)
    latency = task_times(
        guided_snr(u_m, rng.uniform(1, 3, count), 20, 0.5),
        upload_bits=1.6e7,
        compute_s=rng.uniform(0.05, 0.15, count),
        bandwidth_hz=1e7,
    )
    return make_problem(latency, (rng.uniform(0.3, 1, count) / count) ** 2, u_m=u_m, **changes)


def hard_placement(seed: int) -> Problem:
    """Clusters, clients off the ends, heavy loss, ripple and keep-out stretches."""
    rng = np.random.default_rng(seed)
    count = int(rng.integers(1, 25))
    u_m = rng.uniform(-3, 13, count)
    if seed % 2:
        u_m = rng.choice(u_m[:3], count) + rng.normal(0, 0.3, count)
    r_m = 10 ** rng.uniform(-1, 0.7, count)
    smooth = guided_snr(u_m, r_m, rng.uniform(5, 30, count), rng.choice([0, 0.5, 2]))
    ripple_db, phase = rng.choice([0, 0, 2]), rng.uniform(0, 7, count)
    latency = task_times(
        lambda x_m: smooth(x_m) + ripple_db * np.sin(9 * x_m[:, None] + phase),
        upload_bits=1.6e7,
        compute_s=rng.uniform(0, 0.3, count),
        bandwidth_hz=1e7,
    )
    allowed = ((0.0, 10.0),) if seed % 3 else ((0.5, 3.0), (4.0, 4.0), (6.5, 9.0))
    return make_problem(latency, u_m=u_m, allowed=allowed, **_constants(rng, count))


def paper_objective(problem: Problem, t: Floats, q: Floats) -> Floats:
    """J as equations (7) and (15) write it, for one q or rows of them."""
    order = np.argsort(t)
    below = np.cumsum(q[..., order], -1, dtype=np.longdouble)
    f = np.diff((below / below[..., -1:]) ** problem.sample_size, prepend=0) @ t[order]
    g = problem.omega * (problem.c / np.maximum(q, 1e-300)).sum(-1) + problem.nu
    return np.asarray(f * g, float)


def slsqp_reference(problem: Problem, t: Floats, starts: int = 20) -> float:
    """The best of several SLSQP runs on log J, with analytic gradients."""
    order = np.argsort(t)
    c, floor, gaps = problem.c[order], problem.floor[order], np.diff(t[order])
    size, count = problem.sample_size, len(t)

    def log_objective(q: Floats) -> tuple[float, Floats]:
        below = np.minimum(np.cumsum(q)[:-1], 1)
        f = t.max() - gaps @ below**size
        g = problem.omega * (c / q).sum() + problem.nu
        sensitivity = np.append(np.cumsum((size * gaps * below ** (size - 1))[::-1])[::-1], 0)
        return np.log(f * g), -sensitivity / f - problem.omega * c / q**2 / g

    rng = np.random.default_rng(0)
    best = np.inf
    for start in range(starts):
        shape = np.sqrt(c) + 1e-9
        if start % 2:
            shape = shape * rng.lognormal(0, 1.5, count)
        elif start:
            shape[rng.integers(count) + 1 :] *= 10 ** rng.uniform(-3, -1)
        found = minimize(
            log_objective,
            floor + (1 - problem.coverage) * shape / shape.sum(),
            jac=True,
            method="SLSQP",
            bounds=[(max(least, 1e-13), 1) for least in floor],
            constraints={"type": "eq", "fun": lambda q: q.sum() - 1, "jac": np.ones_like},
            options={"maxiter": 200, "ftol": 1e-11},
        )
        spare = np.maximum(found.x - floor, 1e-15)
        q = np.empty(count)
        q[order] = floor + (1 - problem.coverage) * spare / spare.sum()
        best = min(best, float(paper_objective(problem, t, q)))
    return best


def brute_force_reference(problem: Problem, t: Floats) -> float:
    """For a few clients: a grid over the logarithms of the free mass, then finer grids."""
    count = len(t)
    axis = np.linspace(-1, 1, 25)
    offsets = np.array([(0, *rest) for rest in itertools.product(axis, repeat=count - 1)])
    centre, reach, best = np.zeros(count), 24.0, np.inf
    for _ in range(9):
        logs = centre + reach * offsets
        spare = np.exp(logs - logs.max(1, keepdims=True))
        q = problem.floor + (1 - problem.coverage) * spare / spare.sum(1, keepdims=True)
        values = paper_objective(problem, t, q)
        centre, reach, best = logs[values.argmin()], reach / 4, min(best, values.min())
    return float(best)
