"""A map's objective along the guide, reduced to the best and the typical spot of each stretch."""

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter1d

from pinchlab._arrays import Floats
from pinchlab.controller.optimizer.band import band_of
from pinchlab.controller.optimizer.mapped.search import screen
from pinchlab.controller.optimizer.mapped.typical import NEARBY_M
from pinchlab.controller.optimizer.pinned import as_judged
from pinchlab.controller.optimizer.plan import Profile
from pinchlab.controller.optimizer.problem import Problem, remembered
from pinchlab.controller.settings.room import Sampling

_MOST_STRETCHES = 150
_BLUR_SHARE = 0.015


class Stretches:
    """The rows of a map's table, in groups that each cover an equal length of the guide."""

    def __init__(self, problem: Problem, most: int) -> None:
        assert problem.map
        self._map, self._names = problem.map, problem.names
        count = int(np.clip(problem.length_m / NEARBY_M, min(most, 20), most))
        edges_m = np.linspace(0, problem.length_m, count + 1)[1:-1]
        groups = np.split(np.arange(len(self._map.x_m)), self._map.x_m.searchsorted(edges_m))
        self._groups = [rows for rows in groups if len(rows)]

    def best_and_typical(self, costs: Floats) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        """In each stretch, the row with the least cost and the row with the median one."""
        ranked = [rows[costs[rows].argsort()] for rows in self._groups]
        best, typical = np.array([rows[[0, len(rows) // 2]] for rows in ranked]).T
        return best, typical

    def profile(self, **curves: Floats) -> Profile:
        """A profile of these curves, and of each client's latency with its fades smoothed away."""
        x_m = np.array([self._map.x_m[rows[[0, -1]]].mean() for rows in self._groups])
        log_t = np.array([np.log(self._map.table[rows]).mean(0) for rows in self._groups])
        # Slow fades would otherwise make a dozen curves unreadable.
        t = np.exp(gaussian_filter1d(log_t, _BLUR_SHARE * len(x_m), axis=0))
        return Profile(
            x_m=x_m.round(6).tolist(),
            latency_s=dict(zip(self._names, t.T.tolist(), strict=True)),
            **{key: curve.tolist() for key, curve in curves.items()},
        )


@remembered
def profile_of_rounds(problem: Problem, sampling: Sampling) -> Profile:
    assert problem.map
    band, t = band_of(as_judged(problem, sampling)), problem.map.table
    stretches, (q, estimates) = Stretches(problem, _MOST_STRETCHES), screen(problem, sampling)
    rows = np.concatenate(stretches.best_and_typical(estimates))
    values = band.improve(t[rows], q[rows], sampling)[1].reshape(2, -1)
    q, estimates = screen(problem, "uniform")
    rows = stretches.best_and_typical(estimates)[1]
    return stretches.profile(
        objective=values.min(0),
        typical_objective=values[1],
        uniform_objective=band.objectives(t[rows], q[rows]),
    )
