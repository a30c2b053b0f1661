"""Estimates how far a carriage has slipped, from places that were read before and again now.

A slip moves every place along the clients' curves, so their levels change by different amounts at
different places. A blockage or a drift changes a client's level by the same amount everywhere.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from pinchlab._arrays import Floats
from pinchlab.calibration.result import Calibration
from pinchlab.controller.measuring.comparing import (
    FALSE_ALARMS,
    NOTABLE_SLIP_M,
    chi_squared,
    chi_squared_limit,
    curves_db,
    ripple_sd_db,
    variance_of_change,
)
from pinchlab.controller.measuring.levels import Levels
from pinchlab.controller.settings.rig import RigSettings

Visits = Mapping[float, Levels]
"""The levels that were read at each of some positions."""

_SLIPS_TRIED = 1001
_FALSE_SLIPS = 1e-3
"""This may be high, since a slip counts only once a second tour has found it too."""
_SURE_MARGIN = 3.0
"""A slip is sure to be found if its misfit without noise is this many times the threshold."""


class SlipEstimate(NamedTuple):
    """The slip that fits two tours of the same places best."""

    slip_m: float
    """The true position less the reported one. 0 unless the readings clearly show a slip."""
    explained: bool
    """Whether that slip, with a change of each client's level, accounts for the readings."""


def estimate_slip(
    before: Visits, now: Visits, calibration: Calibration, rig: RigSettings
) -> SlipEstimate:
    names = _heard_throughout(calibration, [*before.values(), *now.values()])
    if not names:
        return SlipEstimate(0.0, explained=False)
    slips_m, misfit = _misfits(before, now, calibration, rig, names)
    unslipped, best = misfit[len(slips_m) // 2], int(misfit.argmin())
    chance_limit = chi_squared_limit(FALSE_ALARMS, (len(before) - 1) * len(names))
    if unslipped - misfit[best] <= chi_squared_limit(_FALSE_SLIPS, 1):
        return SlipEstimate(0.0, explained=bool(unslipped <= chance_limit))
    # The curves have errors of their own, so a long slip need only explain most of the change.
    explained = misfit[best] <= max(chance_limit, unslipped / 4)
    return SlipEstimate(float(slips_m[best]), bool(explained))


def least_visible_slip_m(
    before: Visits, calibration: Calibration, rig: RigSettings
) -> float | None:
    """The size from which a slip is sure to be found. None if that is true of no size."""
    names = _heard_throughout(calibration, list(before.values()))
    if not names:
        return None
    slips_m, misfit = _misfits(before, before, calibration, rig, names)
    hidden_m = abs(slips_m[misfit < _SURE_MARGIN * chi_squared_limit(_FALSE_SLIPS, 1)]).max()
    return None if hidden_m == slips_m[-1] else max(float(hidden_m), NOTABLE_SLIP_M)


def _heard_throughout(calibration: Calibration, visits: list[Levels]) -> list[str]:
    return [name for name in calibration.heard if all(name in each.heard for each in visits)]


def _misfits(
    before: Visits, now: Visits, calibration: Calibration, rig: RigSettings, names: list[str]
) -> tuple[Floats, Floats]:
    """The slips tried, of which the middle one is 0, and the chi-squared of each."""
    length_m = rig.waveguide.length_m
    slips_m = np.linspace(-length_m / 2, length_m / 2, _SLIPS_TRIED).round(6)
    residuals_db = []
    for x_m, then in before.items():
        change_db = np.array([now[x_m].snr_db[name] - then.snr_db[name] for name in names])
        slipped_db = curves_db(calibration, rig, (x_m + slips_m).clip(0, length_m), names)
        residuals_db.append(change_db - (slipped_db - curves_db(calibration, rig, x_m, names)))
    # Taking out each client's mean over the places allows for any change of the room.
    centred_db = np.array(residuals_db) - np.mean(residuals_db, axis=0)
    variance = np.mean([variance_of_change(before[x], now[x], names) for x in before], axis=0)
    # A slip of a millimetre already puts each place on another part of the ripple.
    ripple_db = np.sqrt(2) * ripple_sd_db(calibration)
    return slips_m, chi_squared(centred_db, variance, ripple_db).sum(axis=0)
