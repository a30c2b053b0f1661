"""Formats a guide's values for the terminal and the figure."""

import math

from pinchlab._words import in_mm
from pinchlab.calibration.guide.result import Guide

UNKNOWN = "not determined"


def in_words(guide: Guide) -> dict[str, str]:
    """Return each property as text, with its 95% interval or else its bound."""
    period_mm, period_sd_mm = in_mm(guide.ripple_period_m), in_mm(guide.ripple_period_sd_m)
    at = f" dB from crest to trough, at {guide.ripple_depth_at_m or 0:.3g} m"
    words = {
        "loss": _interval(" dB/m", guide.loss_db_per_m, guide.loss_sd_db_per_m),
        "ripple period": _interval(" mm", period_mm, period_sd_mm),
        "ripple depth": _interval(at, guide.ripple_depth_db, guide.ripple_depth_sd_db),
        "end reflection": _interval(" dB down", guide.reflection_db, guide.reflection_sd_db),
        "effective index": _interval("", guide.effective_index, guide.effective_index_sd),
    }
    if guide.effective_index and guide.carrier_hz:
        words["effective index"] += f" at {guide.carrier_hz / 1e9:g} GHz"
    if guide.loss_band_hz and guide.loss_db_per_m is not None:
        low_hz, high_hz = guide.loss_band_hz
        words["loss"] += f" over {low_hz / 1e9:g} to {high_hz / 1e9:g} GHz"
    if guide.group_index:
        words["group index"] = _interval("", guide.group_index, guide.group_index_sd)
    if guide.loss_at_most_db_per_m is not None:
        words["loss"] += f"; at most {guide.loss_at_most_db_per_m:.2g} dB/m"
    if guide.reflection_at_least_db is not None:
        words["end reflection"] += f"; at least {math.floor(guide.reflection_at_least_db)} dB down"
    return words


def _interval(unit: str, value: float | None, sd: float | None) -> str:
    if value is None or sd is None:
        return UNKNOWN
    digits = min(max(1 - math.floor(math.log10(max(1.96 * sd, 1e-9))), 0), 7)
    return f"{value:z.{digits}f} ± {1.96 * sd:.{digits}f}{unit}"
