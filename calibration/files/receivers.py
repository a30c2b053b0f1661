"""Evidence that a column whose heading is only a name holds one receiver's levels."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from string import ascii_lowercase

import numpy as np

from pinchlab._arrays import Floats
from pinchlab.calibration.files.cells import Column

LEAST_CHANGE_DB = 1.0
_LEAST_EXPLAINED = 0.6
_MOST_MISFIT_DB = 6.0
# A smooth drift is so common, in temperatures and the like, that it must be large to count.
_SMOOTH_NOISE_DB, _LEAST_SMOOTH_CHANGE_DB = 0.02, 3.0
# The grid of curves alone can leave this much noise, and more beside a sharp peak.
_LEAST_NOISE_DB, _SURE_NOISE_DB = 0.1, 0.25
# How many times less or more noise than the other columns a receiver's may have.
_MOST_QUIETER, _MOST_NOISIER = 10.0, 4.0
_LEAST_POINTS_FOR_NOISE = 10
_LEAST_POINTS_FOR_SMOOTH = 5
# How far a column may lie above all the others, if it follows a curve and if it is only noise.
_MOST_GAP_OF_CURVE_DB, _MOST_GAP_OF_NOISE_DB = 40.0, 15.0
_MOST_POINTS = 200


@dataclass(frozen=True)
class _Shape:
    """How a column's values vary along the guide, against the best free-space curve."""

    low_db: float
    high_db: float
    follows_curve: bool
    bends: bool
    """Whether the curve fits far better than a straight line does."""
    peak_db: float
    """How far the highest value lies above both ends."""
    misfit_db: float
    """The rms of what the curve leaves, which includes any shadow."""
    noise_db: float
    """The scatter from one position to the next, which a shadow hardly changes."""
    points: int
    has_fractions: bool


def is_series(names: Sequence[str]) -> bool:
    """Whether the names differ only in a number or a letter: `a,b`, `rx1,rx2` or `hornA,hornB`."""
    if sorted(name.lower() for name in names) == list(ascii_lowercase[: len(names)]):
        return True
    stems = {re.sub(r"\d+|(?<=[a-z])[A-Z]$|(?<=[ _-])[A-Za-z]$", "#", name) for name in names}
    return len(stems) == 1


def is_counter(values: Floats) -> bool:
    """Whether the values number the rows, or only ever rise from zero as a clock's do."""
    steps = np.diff(values)
    if len(values) > 1 and values[0] in (0, 1) and np.all(steps == 1):
        return True
    return len(values) > 3 and values[0] == 0 and bool(np.all(steps > 0))


def receivers_among(x_m: Floats, columns: Mapping[Column, Floats]) -> set[Column]:
    """The columns whose values show that they are receivers' levels in dB.

    A peak of the right shape is evidence by itself. A receiver that is far away, or beyond an end
    of the guide, shows none. Its evidence is that it resembles the others in noise and in level.
    """
    shapes = {column: shape for column in columns if (shape := _shape_of(x_m, columns[column]))}
    found = {
        column
        for column, shape in shapes.items()
        if shape.follows_curve and shape.peak_db >= LEAST_CHANGE_DB
    }
    peers = found or set(shapes)
    highs_db = [shapes[column].high_db for column in found]
    for column in sorted(shapes, key=lambda column: shapes[column].low_db):
        shape = shapes[column]
        gap_db = _MOST_GAP_OF_CURVE_DB if shape.follows_curve else _MOST_GAP_OF_NOISE_DB
        is_far_above = bool(highs_db) and shape.low_db > max(highs_db) + gap_db
        others = [shapes[peer] for peer in peers if peer != column]
        if not is_far_above and _could_be_level(shape) and _resembles(shape, others):
            found.add(column)
            highs_db.append(shape.high_db)
    return found


def _could_be_level(shape: _Shape) -> bool:
    """Whether the values are neither steady, nor a slight drift, nor scattered too widely."""
    change_db = shape.high_db - shape.low_db
    if shape.misfit_db > _MOST_MISFIT_DB:
        return False
    if shape.follows_curve and shape.bends:
        return True
    if shape.noise_db <= _SMOOTH_NOISE_DB and shape.points >= _LEAST_POINTS_FOR_SMOOTH:
        return change_db >= _LEAST_SMOOTH_CHANGE_DB
    # A curve follows a few points by chance.
    is_sure_curve = shape.follows_curve and shape.points >= _LEAST_POINTS_FOR_NOISE
    return change_db >= LEAST_CHANGE_DB or is_sure_curve


def _resembles(shape: _Shape, others: list[_Shape]) -> bool:
    """Whether the column could have been measured as the others were."""
    if not others:
        return shape.follows_curve
    noises_db = [max(other.noise_db, _LEAST_NOISE_DB) for other in others]
    if shape.points < _LEAST_POINTS_FOR_NOISE:
        return shape.follows_curve or max(noises_db) > _LEAST_NOISE_DB
    if not shape.has_fractions and all(other.has_fractions for other in others):
        return False  # it counts something
    if min(noises_db) > max(_SURE_NOISE_DB, _MOST_QUIETER * shape.noise_db):
        return False
    return shape.follows_curve or shape.noise_db <= _MOST_NOISIER * max(noises_db)


def _shape_of(x_m: Floats, values: Floats) -> _Shape | None:
    """Fit a grid of free-space curves, each with a guide's loss of 0 or more."""
    x_m, level_db = mean_curve(x_m, values)
    if len(x_m) < 2:
        return None
    step = len(x_m) // _MOST_POINTS + 1
    x, level_db = (x_m[::step] - x_m[0]) / np.ptp(x_m), level_db[::step]
    u, r = np.meshgrid(np.linspace(-0.5, 1.5, 81), np.geomspace(0.005, 3, 16))
    curves = -10 * np.log10((x - u.reshape(-1, 1)) ** 2 + r.reshape(-1, 1) ** 2)
    residuals = level_db - curves
    residuals -= residuals.mean(axis=1, keepdims=True)
    centred = x - x.mean()
    slopes = np.minimum(residuals @ centred / (centred @ centred), 0)
    residuals -= np.outer(slopes, centred)
    best = residuals[residuals.var(axis=1).argmin()]
    off_line = level_db - np.polyval(np.polyfit(x, level_db, 1), x)
    noise_db = np.median(np.abs(np.diff(best)))
    if len(x) >= _LEAST_POINTS_FOR_NOISE:
        # A shadow spoils the curve, but changes few second differences. Their sd is √3 times more.
        noise_db = min(noise_db, np.median(np.abs(np.diff(level_db, 2))) / np.sqrt(3))
    return _Shape(
        low_db=level_db.min(),
        high_db=level_db.max(),
        follows_curve=best.var() <= (1 - _LEAST_EXPLAINED) * level_db.var(),
        bends=2 * best.std() + _SMOOTH_NOISE_DB < off_line.std(),
        peak_db=level_db.max() - max(level_db[0], level_db[-1]),
        misfit_db=best.std(),
        noise_db=float(noise_db),
        points=len(x),
        has_fractions=bool(np.any(values % 1 > 0)),
    )


def mean_curve(x: Floats, values: Floats) -> tuple[Floats, Floats]:
    """The distinct `x` in rising order, and the mean of the finite values at each."""
    known = np.isfinite(x) & np.isfinite(values)
    distinct, which = np.unique(x[known], return_inverse=True)
    return distinct, np.bincount(which, values[known]) / np.bincount(which)
