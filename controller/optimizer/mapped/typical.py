"""Typical spots on a map. Any one position lies in a fade or on a crest by luck."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from pinchlab._arrays import Floats
from pinchlab.controller.optimizer.band import band_of
from pinchlab.controller.optimizer.mapped.search import guess
from pinchlab.controller.optimizer.pinned import as_judged
from pinchlab.controller.optimizer.problem import Problem, remembered
from pinchlab.controller.settings.room import Sampling

NEARBY_M = 0.05


@remembered
def typical_place(problem: Problem, x_m: float, sampling: Sampling) -> float:
    """The spot near `x_m` whose J is the median, under this sampling. Without a map, `x_m`."""
    if not problem.map:
        return x_m
    rows, judged = rows_near(problem, x_m), as_judged(problem, sampling)
    t = problem.map.table[rows]
    values = band_of(judged).improve(t, guess(judged, t, sampling)[0], sampling)[1]
    return float(problem.map.x_m[rows[most_typical([values])]])


def rows_near(problem: Problem, x_m: float) -> NDArray[np.intp]:
    """The rows of the map's table that lie within `NEARBY_M` of an allowed position."""
    assert problem.map
    return np.flatnonzero(np.abs(problem.map.x_m - x_m) <= max(NEARBY_M, problem.map.step_m))


def most_typical(costs: Sequence[Floats]) -> int:
    """The index whose rank is nearest to the middle, in all these lists together."""
    ranks = np.argsort(costs, kind="stable").argsort()
    return int(((ranks - (ranks.shape[1] - 1) / 2) ** 2).sum(0).argmin())
