"""The best position, by branch and bound over the allowed stretches of the guide."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pinchlab._arrays import Floats
from pinchlab.controller.optimizer.dedicated.bounds import lower_latencies
from pinchlab.controller.optimizer.dedicated.inner import best_sampling, nearest_sampling
from pinchlab.controller.optimizer.objective import Design, objectives
from pinchlab.controller.optimizer.pinned import as_judged, pinned_q
from pinchlab.controller.optimizer.problem import Problem
from pinchlab.controller.settings.room import Sampling

_FIRST_POINTS = 33
_ZOOM = np.linspace(-1, 1, 33)
_ZOOM_LEVELS = 12
# Between these levels the steps in x are too small for q* to matter.
_LEVELS_SOLVED = (0, 1, 2, 7)
_INNER_TOLERANCE = 1e-9
# Past these the search stops splitting, and reports the gap that it has reached.
_NARROWEST = 1e-10
_MAX_OPEN_VALUES = 2**22
_MAX_OPEN_STRETCHES = 2**14


class _Stretches(NamedTuple):
    """The stretches of the guide that the branch and bound has yet to rule out."""

    low_m: Floats
    high_m: Floats
    q: Floats
    """The best q found near each: J with it is a cheap estimate of a bound, and never under it."""

    def halves(self) -> "_Stretches":
        middle_m = (self.low_m + self.high_m) / 2
        low_m, high_m = np.append(self.low_m, middle_m), np.append(middle_m, self.high_m)
        return _Stretches(low_m, high_m, np.concatenate([self.q, self.q]))


def sample(problem: Problem, t: Floats, sampling: Sampling) -> tuple[Floats, Floats]:
    """q and J for each row of latencies."""
    if (pinned := pinned_q(problem, sampling)) is None:
        return best_sampling(problem, t)
    q = np.tile(pinned, (len(t), 1))
    return q, objectives(as_judged(problem, sampling), t, q)


def search(
    problem: Problem, sampling: Sampling = "optimal", gap: float = 1e-4
) -> tuple[Design, float]:
    """The best design, and the gap reached: no allowed x has a J* under its J / (1 + gap)."""
    problem = as_judged(problem, sampling)
    grids = problem.knotted_grid(_FIRST_POINTS)
    x_m = np.concatenate(grids)
    q, values = sample(problem, problem.times(x_m), sampling)
    left = np.delete(np.arange(len(x_m)), np.cumsum([len(grid) for grid in grids]) - 1)
    waiting = _Stretches(x_m[left], x_m[left + 1], q[left])
    reach_m = float((waiting.high_m - waiting.low_m).max())
    best = _polish(problem, sampling, Design.best_of(x_m, q, values), reach_m)

    lowest = np.inf
    while True:
        target = best.objective / (1 + gap - 2 * _INNER_TOLERANCE)
        leaves, under, final = _split(problem, waiting, target)
        q, bound = _bound(problem, sampling, under)
        unsettled = (bound < target) & ~final
        lowest = min(lowest, bound[~unsettled].min(initial=np.inf))
        if (look := bound < target).any():
            low_m, high_m = leaves.low_m[look], leaves.high_m[look]
            x_m = (low_m + high_m) / 2
            found = Design.best_of(x_m, *sample(problem, problem.times(x_m), sampling))
            if found.objective < best.objective:
                best = _polish(problem, sampling, found, reach_m)
        if not unsettled.any():
            return best, max(best.objective / float(lowest) - 1, 0) + _INNER_TOLERANCE
        waiting = _Stretches(leaves.low_m[unsettled], leaves.high_m[unsettled], q[unsettled])
        waiting = waiting.halves()


def _split(
    problem: Problem, waiting: _Stretches, target: float
) -> tuple[_Stretches, Floats, NDArray[np.bool_]]:
    """Halve, without solving, the stretches whose bound is sure to miss the target.

    Returns the stretches, the two rows of latencies (2, S, N) that bound each, and which of them
    may not be split again.
    """
    limit = min(_MAX_OPEN_STRETCHES, _MAX_OPEN_VALUES // len(problem.names))
    parts = []
    count = len(waiting.q)
    while len(waiting.q):
        under = lower_latencies(problem, waiting.low_m, waiting.high_m)
        estimates = objectives(problem, under, waiting.q)
        simple, tight = estimates[0], estimates[1:].min(0)
        # The simple bound takes one solve and the tight one two.
        use_tight = (simple < target * (1 + 0.2 * np.abs(tight / simple - 1))) & (tight > simple)
        under = np.where(use_tight[:, None], under[1:], under[0])
        final = (waiting.high_m - waiting.low_m < _NARROWEST * problem.length_m) | (count > limit)
        # A stretch with a better point in it is solved now, which lowers the target.
        middle = objectives(problem, problem.times((waiting.low_m + waiting.high_m) / 2), waiting.q)
        keep = (np.maximum(simple, tight) >= target) | final | (middle < target)
        parts.append((*(a[keep] for a in waiting), under.swapaxes(0, 1)[keep], final[keep]))
        waiting = _Stretches(*(a[~keep] for a in waiting)).halves()
        count += len(waiting.q) // 2
    low_m, high_m, q, under, final = map(np.concatenate, zip(*parts, strict=True))
    return _Stretches(low_m, high_m, q), under.swapaxes(0, 1), final


def _bound(problem: Problem, sampling: Sampling, under: Floats) -> tuple[Floats, Floats]:
    """The lower J* of each stretch's two rows, and its q."""
    count = under.shape[1]
    paired = np.flatnonzero((under[0] != under[1]).any(1))
    q, values = sample(problem, np.concatenate([under[0], under[1, paired]]), sampling)
    lower = np.arange(count)
    second = np.flatnonzero(values[count:] < values[paired])
    lower[paired[second]] = count + second
    return q[lower], values[lower]


def _polish(problem: Problem, sampling: Sampling, design: Design, reach_m: float) -> Design:
    """Zoom in on the local minimum. It may be a kink, where two latencies cross."""
    low_m, high_m = problem.stretch_at(design.x_m)
    for level in range(_ZOOM_LEVELS):
        x_m = np.clip(design.x_m + reach_m * _ZOOM, low_m, high_m)
        t = problem.times(x_m)
        if sampling == "optimal" and level in _LEVELS_SOLVED:
            design = Design.best_of(x_m, *nearest_sampling(problem, t, design.q))
        else:
            q = np.broadcast_to(design.q, t.shape)
            design = Design.best_of(x_m, q, objectives(problem, t, q))
        reach_m *= _ZOOM[1] - _ZOOM[0]
    return design
