"""The best q for given latencies: the global minimum of J, with the coverage floor.

Because the descent step keeps order, steps from the two extreme q close in on every candidate from
both sides. Where they meet, the minimum is unique. Where they do not, the stretch of the KKT curve
between them is scanned.
"""

import numpy as np
from numpy.typing import NDArray

from pinchlab._arrays import Floats
from pinchlab.controller.optimizer.dedicated.curve import log_b, promising_points
from pinchlab.controller.optimizer.dedicated.descent import InnerProblems, Iterate, descend
from pinchlab.controller.optimizer.filling import scaled_constants
from pinchlab.controller.optimizer.objective import objectives
from pinchlab.controller.optimizer.problem import Problem

_MET = 0.05
_STALLED = 0.9
_MAX_SQUEEZES = 60
_CHUNK_VALUES = 2**16


def best_sampling(problem: Problem, t: Floats) -> tuple[Floats, Floats]:
    """For latencies (X, N), the best q (X, N) and its J (X,)."""
    t = np.asarray(t, float)
    q = np.broadcast_to(problem.p, t.shape).copy()
    if problem.has_choice:
        size = max(1, _CHUNK_VALUES // t.shape[1])
        for start in range(0, len(t), size):
            order, rows = _sorted_rows(problem, t[start : start + size])
            np.put_along_axis(q[start : start + size], order, _global_minimum(rows), 1)
    return q, objectives(problem, t, q)


def nearest_sampling(problem: Problem, t: Floats, start: Floats) -> tuple[Floats, Floats]:
    """As `best_sampling`, but only the local minimum that is reached from the q in `start`."""
    q = np.broadcast_to(start, t.shape).copy()
    if problem.has_choice:
        order, rows = _sorted_rows(problem, t)
        np.put_along_axis(q, order, descend(rows, rows.point(start[order], np.ones(len(t)))).q, 1)
    return q, objectives(problem, t, q)


def _sorted_rows(problem: Problem, t: Floats) -> tuple[NDArray[np.intp], InnerProblems]:
    order = t.argsort(1)
    t = np.take_along_axis(t, order, 1)
    t = t / t[:, :1]
    root_c, nu = scaled_constants(problem)
    floor, slack = problem.floor[order], problem.slack
    return order, InnerProblems(
        t[:, 0], np.diff(t), root_c[order], floor, nu, problem.sample_size, slack
    )


def _global_minimum(rows: InnerProblems) -> Floats:
    low, high, span = _squeeze(rows)
    wide = np.flatnonzero(span[1] - span[0] > _MET)
    found = [(np.arange(len(low.q)), low), (wide, high.pick(wide))]
    if wide.size:
        totals = np.sqrt([high.psi_1[wide], low.psi_1[wide]])
        scans = promising_points(rows.pick(wide), span[:, wide], totals)
        found += [(wide[index], points) for index, points in scans]
    row = np.concatenate([index for index, _ in found])
    starts = Iterate(*map(np.concatenate, zip(*(points for _, points in found), strict=True)))
    minima = descend(rows.pick(row), starts)
    ranked = np.lexsort((minima.f * minima.g, row))
    best: Floats = minima.q[ranked[np.diff(row[ranked], prepend=-1) > 0]]
    return best


def _squeeze(rows: InnerProblems) -> tuple[Iterate, Iterate, Floats]:
    """Points with less and with more mass on fast clients than the optimum, and their log b."""
    count = len(rows.t_1)
    low = rows.fill(np.zeros_like(rows.root_c), np.ones(count))
    fastest = np.maximum(rows.floor, 1e-100)
    fastest[:, 0] += rows.slack
    high = rows.point(fastest, low.psi_1.copy())
    high.g[:] = np.inf
    span = np.stack([np.full(count, -np.inf), np.full(count, np.inf)])

    index = np.arange(count)
    lower, upper = low, high
    for _ in range(_MAX_SQUEEZES):
        lower = rows.step(lower)
        upper = rows.step(upper, _greatest_beta(lower, upper))
        before = span[1, index] - span[0, index]
        least = log_b(lower, lower.g / lower.f, rows.sample_size)
        most = log_b(upper, _greatest_beta(lower, upper), rows.sample_size)
        low.put(index, lower)
        high.put(index, upper)
        span[:, index] = least, most
        width = most - least
        # One more squeeze costs about as much as ten points of the scan.
        going = (width > _MET) & ((width < _STALLED * before) | (width < before - 4))
        if not going.any():
            break
        if not going.all():
            index, rows = index[going], rows.pick(going)
            lower, upper = lower.pick(going), upper.pick(going)
    return low, high, span


def _greatest_beta(lower: Iterate, upper: Iterate) -> Floats:
    """The optimum's beta is J / f^2, with a J no higher than any seen and an f no lower."""
    beta: Floats = np.minimum(upper.g, lower.f * lower.g / upper.f) / upper.f
    return beta
