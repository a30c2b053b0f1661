"""What the maps' fine structure shows: the ripple that all share, and the room's echoes."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import fft
from scipy.ndimage import uniform_filter1d

from pinchlab._arrays import Floats
from pinchlab.calibration.channel.equation import DB
from pinchlab.calibration.channel.level_map import FAINTEST_ECHO_DB, LevelMap, levels_at

_STRETCH_M = 0.2
_MOST_MAPS = 24
_PADDING = 8
_LINE_CYCLES_PER_M = 4.0
"""The ripple's line is this wide at most, whereas an echo's drifts along the guide."""
_LEAST_LINE_TO_REST = 100.0
_LEAST_RIPPLE_DB = 0.02
_LONGEST_PERIOD_M = 0.05
_WIDEST_STEP_FOR_A_PERIOD_M = 0.00105


def fading_of(maps: Sequence[LevelMap]) -> dict[str, Any]:
    """The calibration's fields on the ripple and the echoes, as far as these maps tell them."""
    maps = sorted(maps, key=lambda each: -np.isfinite(each.level_db).sum())[:_MOST_MAPS]
    step_m, x_m = maps[0].step_m, maps[0].x_m
    level_db = levels_at(maps, x_m)
    known, size = np.isfinite(level_db), round(_STRETCH_M / step_m)

    def running_mean(values: Floats) -> Floats:
        sums, share = uniform_filter1d(np.array([np.where(known, values, 0), known]), size)
        return np.asarray(sums / np.maximum(share, 1e-9))

    fades_db = np.where(known, level_db - running_mean(level_db), 0)
    common_db = fades_db.sum(axis=0) / np.maximum(known.sum(axis=0), 1)
    ripple_db, fields = _ripple(common_db, step_m)
    variance = running_mean((fades_db - ripple_db) ** 2)
    variance -= np.array([[each.sd_db**2] for each in maps])
    # Echoes with a share p of the direct ray's power fade the level by DB * sqrt(2 p) rms.
    share = np.median(variance[known]) / (2 * DB**2)
    return fields | {"echo_db": round(DB * math.log(max(share, 10 ** (FAINTEST_ECHO_DB / 10))), 1)}


def _ripple(common_db: Floats, step_m: float) -> tuple[Floats, dict[str, Any]]:
    """The one sharp line in the spectrum of what the clients share, and its period if known."""
    size = fft.next_fast_len(_PADDING * len(common_db), real=True)
    spectrum, per_m = fft.rfft(common_db, size), fft.rfftfreq(size, step_m)
    power = np.abs(spectrum) ** 2
    peak = int(np.argmax(power * (per_m > 1 / _LONGEST_PERIOD_M)))
    width = max(_LINE_CYCLES_PER_M, 4 / (step_m * len(common_db)))
    apart = np.abs(per_m - per_m[peak])
    rest = power[(apart > width / 2) & (apart < 3 * width)].mean()
    ripple_db = fft.irfft(spectrum * (apart < width), size)[: len(common_db)]
    if power[peak] < _LEAST_LINE_TO_REST * rest or ripple_db.std() < _LEAST_RIPPLE_DB:
        return np.zeros_like(common_db), {}
    # At wider steps, the line may be an alias of a shorter period.
    if step_m > _WIDEST_STEP_FOR_A_PERIOD_M:
        return ripple_db, {}
    period_m = float(1 / per_m[peak])
    return ripple_db, {"ripple_period_m": period_m, "ripple_period_sd_m": period_m**2 * per_m[1]}
