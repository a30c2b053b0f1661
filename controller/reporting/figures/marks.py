"""Bars and points that stay small and quick to draw, however long a run was."""

import math
from collections.abc import Sized
from typing import Literal

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from pinchlab._arrays import Floats

FEW = 60
_MOST_POINTS = 400
_PALE_BLUE = "#a9cde4"


def thinned(rows: Floats) -> Floats:
    """Replace groups of neighbouring rows by their means, if there are many. NaNs are skipped."""
    if len(rows) <= _MOST_POINTS:
        return rows
    starts = group_starts(len(rows))
    known = ~np.isnan(rows)
    sums = np.add.reduceat(np.where(known, rows, 0), starts)
    counts = np.add.reduceat(known.astype(int), starts)
    return np.asarray(sums / np.where(counts, counts, np.nan))


def group_starts(rows: int) -> list[int]:
    """Return the index of the first row of each group that `thinned` averages."""
    return list(range(0, rows, math.ceil(rows / _MOST_POINTS)))


def unit_edges(count: int) -> Floats:
    """Return the edges of `count` bars of width 1, centred on 0, 1, 2 and so on."""
    return np.linspace(-0.5, count - 0.5, count + 1)


def bars(
    axes: Axes,
    heights: ArrayLike,
    edges: Floats,
    label: str,
    *,
    colour: str = _PALE_BLUE,
    orientation: Literal["vertical", "horizontal"] = "vertical",
) -> None:
    """Draw bars as one outline, since hundreds of separate patches are slow to draw."""
    gap = 0.1 * (edges[1] - edges[0]) if len(edges) <= FEW else 0.0
    sides = np.column_stack([edges[:-1] + gap, edges[1:] - gap]).ravel()
    tops = np.column_stack([heights, np.zeros(len(edges) - 1)]).ravel()[:-1]
    axes.stairs(tops, sides, orientation=orientation, fill=True, color=colour, label=label)


def dot_size(points: Sized) -> float:
    return 4 if len(points) <= FEW else 2
