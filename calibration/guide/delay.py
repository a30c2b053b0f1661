"""Finds the guide's group index, from how a VNA's delay grows as the pinch moves along it."""

import numpy as np
from scipy import special

from pinchlab.calibration.ripple.posterior import FittedValue
from pinchlab.calibration.ripple.wave import LIGHT_M_PER_S
from pinchlab.calibration.traces import Traces

_MIN_POINTS = 8
_SLOWEST_INDEX = 5.0
_MAX_RELATIVE_SD = 0.05


def group_index(traces: Traces) -> FittedValue | None:
    """Return the group index from a probe that moves with the pinch, or None if it is unclear."""
    own = np.flatnonzero(traces.client == traces.client[0])
    own = own[np.argsort(traces.x_m[own])]
    x_m, hertz = traces.x_m[own], traces.frequency_hz
    if not traces.has_phase or len(hertz) < _MIN_POINTS or len(np.unique(x_m)) < 4:
        return None
    # A delay is known only up to a whole turn from one frequency to the next.
    if np.diff(x_m).max() * _SLOWEST_INDEX / LIGHT_M_PER_S * np.diff(hertz).max() > 0.5:
        return None
    values = traces.transmission[own]
    ratios = values[1:] * values[:-1].conj()
    phase = np.unwrap(np.angle(ratios), axis=1)
    steps_s = -np.polyfit(hertz - hertz.mean(), phase.T, 1)[0] / (2 * np.pi)
    path_m = LIGHT_M_PER_S * np.cumsum([0, *steps_s])
    (index, _), covariance = np.polyfit(x_m, path_m, 1, cov=True)
    sd = np.sqrt(covariance[0, 0]) * special.stdtrit(len(x_m) - 2, 0.975) / 1.96
    return FittedValue(float(index), float(sd)) if sd < _MAX_RELATIVE_SD * index else None
