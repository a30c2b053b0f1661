"""The channel equation and its derivatives. Every parametric model frees part of it."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from pinchlab._arrays import Floats
from pinchlab.calibration.ripple.wave import LIGHT_M_PER_S

DB = 10 / math.log(10)

# A client's own parameters are (gain_db, u_m, ln r_m). These are shared by all clients:
SHARED = ("loss_db_per_m", "exponent", "pattern_exponent", "pattern_tilt_deg", "ceiling_db")
LOSS, EXPONENT, PATTERN, TILT, CEILING = range(5)
FRIIS = (0.0, 2.0, 0.0, 0.0, math.inf)
LOWEST = (0.0, 0.5, 0.0, -75.0, -math.inf)
HIGHEST = (200.0, 8.0, 60.0, 75.0, math.inf)

# No real pattern has a perfect null, and the logarithm needs a floor.
_LEAST_COSINE = 0.01


def free_space_db(carrier_hz: float) -> float:
    """The gain over the first metre between isotropic antennas: the paper's equation (2)."""
    return 20 * math.log10(LIGHT_M_PER_S / (4 * math.pi * carrier_hz))


def level_db(x_m: Floats, own: Floats, shared: Floats | Sequence[Any]) -> Floats:
    """The level that a receiver reads. The three rows of `own` broadcast against `x_m`."""
    gain_db, u_m, log_r = own
    along = u_m - x_m
    # In place, since a fit spends most of its time here.
    level: Floats = along * along
    level += np.exp(2 * log_r)
    np.log(level, out=level)
    level *= -shared[EXPONENT] * DB / 2
    level += gain_db
    level -= shared[LOSS] * x_m
    if shared[PATTERN]:
        cosine = np.cos(np.arctan2(along, np.exp(log_r)) - math.radians(shared[TILT]))
        level += shared[PATTERN] * DB * np.log(np.maximum(cosine, _LEAST_COSINE))
    if math.isfinite(shared[CEILING]):
        level = -DB * np.logaddexp(-level / DB, -shared[CEILING] / DB)
    return level


def gradient(x_m: Floats, own: Floats, shared: Floats, free: Sequence[int]) -> Floats:
    """Derivatives of `level_db`: a row for each own parameter, then for each free shared one."""
    along, r_m = own[1] - x_m, np.exp(own[2])
    square = along**2 + r_m**2
    rows = np.zeros((3 + len(free), *square.shape))
    row = dict(zip(free, rows[3:], strict=True))
    rows[0] = 1
    rows[1] = -shared[EXPONENT] * DB * along / square
    rows[2] = -shared[EXPONENT] * DB * r_m**2 / square
    if LOSS in row:
        row[LOSS][:] = -x_m
    if EXPONENT in row:
        row[EXPONENT][:] = -DB / 2 * np.log(square)
    if PATTERN in row:
        angle = np.arctan2(along, r_m) - math.radians(shared[TILT])
        cosine = np.maximum(np.cos(angle), _LEAST_COSINE)
        by_angle = -shared[PATTERN] * DB * np.sin(angle) / cosine
        by_angle = np.where(cosine > _LEAST_COSINE, by_angle, 0.0)
        rows[1] += by_angle * r_m / square
        rows[2] -= by_angle * r_m * along / square
        row[PATTERN][:] = DB * np.log(cosine)
        row[TILT][:] = -by_angle * math.radians(1)
    if CEILING in row:
        saturation = np.exp((level_db(x_m, own, shared) - shared[CEILING]) / DB)
        rows *= 1 - saturation
        row[CEILING][:] = saturation
    return rows
