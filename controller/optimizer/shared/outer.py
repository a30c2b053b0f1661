"""The best position found by a scan of the guide, then a closer look at its lowest valleys."""

import numpy as np
from numpy.typing import NDArray

from pinchlab._arrays import Floats
from pinchlab.controller.optimizer.objective import Design, convergence_factor
from pinchlab.controller.optimizer.pinned import as_judged, pinned_q
from pinchlab.controller.optimizer.problem import Problem
from pinchlab.controller.optimizer.shared.inner import best_sampling, descend
from pinchlab.controller.optimizer.shared.round_time import FINE, ROUGH, RoundTimeModel
from pinchlab.controller.settings.room import Sampling

_SOLVED_POINTS = 21
_SCAN_POINTS = 1025
_DOUBT = 1e-3
_VALLEYS = 16
_STEPS_FOR_A_VARIANT = 4
_STEPS_TO_IMPROVE = 8
_ZOOM = np.linspace(-1, 1, 13)
_ZOOM_LEVELS = 6
_STEPS_IN_A_ZOOM = 20


class SharedBandSearch:
    """Searches for the best q and the best position on a shared band."""

    def __init__(self, problem: Problem, ready_s: Floats, sampling: Sampling) -> None:
        self._problem = as_judged(problem, sampling)
        self._pinned = pinned_q(problem, sampling)
        self._free = self._pinned is None
        self._rough = RoundTimeModel(ready_s, problem.sample_size, ROUGH)
        self._fine = RoundTimeModel(ready_s, problem.sample_size, FINE)

    def sample(self, t: Floats) -> tuple[Floats, Floats]:
        """q and J for each row of latencies."""
        q = self._sampling(t)
        return q, self._objectives(self._fine, t, q)

    def improve(self, t: Floats, q: Floats) -> tuple[Floats, Floats]:
        """Each row of q after a few steps of its descent, and nearly its J."""
        return self._descend(t, q, _STEPS_TO_IMPROVE)

    def objectives_of_variants(self, t: Floats) -> Floats:
        """Nearly J for like tables of latencies (V, X, N), by a few steps from their median's q."""
        rows = t.reshape(-1, t.shape[2])
        q = np.tile(self._sampling(np.median(t, 0)), (len(t), 1))
        return self._descend(rows, q, _STEPS_FOR_A_VARIANT)[1].reshape(t.shape[:2])

    def best(self) -> Design:
        x_m = self._valleys()
        start = Design.best_of(x_m, *self.sample(self._problem.times(x_m)))
        end = self._zoom(start)
        # The zoom steers by rough times and follows one minimum in q, so it must win its place.
        x_m = np.array([start.x_m, end.x_m, end.x_m])
        t = self._problem.times(x_m)
        q = np.array([start.q, end.q, self._sampling(t[-1:])[0]])
        return Design.best_of(x_m, q, self._objectives(self._fine, t, q))

    def _valleys(self) -> Floats:
        """The lowest minima of a scan in which each place borrows the q of a solved neighbour."""
        problem = self._problem
        solved_m = np.unique(np.concatenate(problem.grid(_SOLVED_POINTS)))
        q = self._sampling(problem.times(solved_m))
        x_m = np.union1d(solved_m, np.concatenate(problem.knotted_grid(_SCAN_POINTS)))
        t, cell = problem.times(x_m), solved_m.searchsorted(x_m, "right") - 1

        def borrowing(t: Floats, cell: NDArray[np.intp]) -> Floats:
            ends = [cell, np.minimum(cell + 1, len(q) - 1)] if self._free else [cell]
            return np.asarray(np.min([self._objectives(self._rough, t, q[i]) for i in ends], 0))

        # J never rises when a latency falls, so a cell's least latencies can rule it out.
        firsts, cells = x_m.searchsorted(solved_m), np.arange(len(q))
        hopes = borrowing(np.minimum.reduceat(t, firsts), cells)
        worth = (hopes <= borrowing(t[firsts], cells).min() * (1 + _DOUBT))[cell]
        values = np.full(len(x_m), np.inf)
        values[worth] = borrowing(t[worth], cell[worth])
        walls = np.pad(values, 1, constant_values=np.inf)
        lows = np.flatnonzero((values < walls[:-2]) & (values <= walls[2:]))
        return np.asarray(x_m[lows[values[lows].argsort()[:_VALLEYS]]])

    def _zoom(self, design: Design) -> Design:
        problem = self._problem
        low_m, high_m = problem.stretch_at(design.x_m)
        reach_m = problem.length_m / (_SOLVED_POINTS - 1)
        for _ in range(_ZOOM_LEVELS):
            x_m = np.unique(np.clip(design.x_m + reach_m * _ZOOM, low_m, high_m))
            t, q = problem.times(x_m), np.tile(design.q, (len(x_m), 1))
            design = Design.best_of(x_m, *self._descend(t, q, _STEPS_IN_A_ZOOM))
            reach_m *= _ZOOM[1] - _ZOOM[0]
        return design

    def _sampling(self, t: Floats) -> Floats:
        if self._pinned is None:
            return best_sampling(self._problem, self._rough, t)
        return np.tile(self._pinned, (len(t), 1))

    def _descend(self, t: Floats, q: Floats, steps: int) -> tuple[Floats, Floats]:
        if self._free:
            return descend(self._problem, self._rough, t, q, steps)
        return q, self._objectives(self._rough, t, q)

    def _objectives(self, rounds: RoundTimeModel, t: Floats, q: Floats) -> Floats:
        return rounds.time(t, q) * convergence_factor(self._problem, q)
