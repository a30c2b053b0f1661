"""Evidence that a column whose heading is only a name holds one receiver's levels."""

import re
from collections.abc import Sequence
from string import ascii_lowercase

import numpy as np

from pinchlab._arrays import Floats

LEAST_CHANGE_DB = 1.0
# A steady drift is so common, in temperatures and the like, that it must be larger to count.
_LEAST_CHANGE_WITHOUT_PEAK_DB = 3.0
_LEAST_EXPLAINED = 0.6
_MOST_SCATTER_DB = 3.0
_MOST_POINTS = 200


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


def follows_a_receiver(x_m: Floats, level_db: Floats) -> bool:
    """Whether the values rise and fall along the guide as a receiver's level in dB does.

    The test is the best of a grid of free-space curves, each with a guide's loss of 0 or more.
    """
    x_m, level_db = mean_curve(x_m, level_db)
    if len(x_m) < 2:
        return False
    step = len(x_m) // _MOST_POINTS + 1
    x, level_db = (x_m[::step] - x_m[0]) / np.ptp(x_m), level_db[::step]
    u, r = np.meshgrid(np.linspace(-0.5, 1.5, 81), np.geomspace(0.005, 3, 16))
    curves = -10 * np.log10((x - u.reshape(-1, 1)) ** 2 + r.reshape(-1, 1) ** 2)
    residuals = level_db - curves
    residuals -= residuals.mean(axis=1, keepdims=True)
    centred = x - x.mean()
    slopes = np.minimum(residuals @ centred / (centred @ centred), 0)
    variance = np.min(np.mean((residuals - np.outer(slopes, centred)) ** 2, axis=1))
    peak_db = level_db.max() - max(level_db[0], level_db[-1])
    least_db = _LEAST_CHANGE_WITHOUT_PEAK_DB if len(x) > 2 else LEAST_CHANGE_DB
    changes = peak_db >= LEAST_CHANGE_DB or np.ptp(level_db) >= least_db
    allowed = min(_MOST_SCATTER_DB**2, (1 - _LEAST_EXPLAINED) * level_db.var())
    return bool(changes and variance <= allowed)


def mean_curve(x: Floats, values: Floats) -> tuple[Floats, Floats]:
    """The distinct `x` in rising order, and the mean of the finite values at each."""
    known = np.isfinite(x) & np.isfinite(values)
    distinct, which = np.unique(x[known], return_inverse=True)
    return distinct, np.bincount(which, values[known]) / np.bincount(which)
