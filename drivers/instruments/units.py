"""Converts the number that a meter shows, or an analyser's trace, into a level in dB."""

import math

import numpy as np

from pinchlab._arrays import Floats
from pinchlab._errors import HardwareError
from pinchlab._warnings.readings import UnderMeterRange
from pinchlab.drivers.radio.reading import SnrReading

MILLIWATTS = {"W": 1e3, "mW": 1.0, "uW": 1e-3, "nW": 1e-6, "pW": 1e-9}
NO_SIGNAL = SnrReading(math.nan, None, "no_signal", warnings=(UnderMeterRange(),))
OVERLOADED = SnrReading(math.nan, None, "clipped")
_MAX_DB = 250.0
_MAX_NOISE_MW = 1e-3
_MAX_MAGNITUDE = 1e6
_UNITS = {unit.lower(): unit for unit in ("dB", "dBm", *MILLIWATTS)}


def unit_written(suffix: str, expected: str) -> str | None:
    """Return the unit that follows a number, in any case, or `expected` if none does.

    It is None if the unit is unknown, or if only one of the two is a relative level (dB).
    """
    unit = _UNITS.get((suffix or expected).lower())
    return unit if (unit == "dB") == (expected == "dB") else None


def level_of(value: float, unit: str) -> SnrReading:
    """Return a reading in dBm, or in dB if that is the unit. Raise ValueError if it is absurd."""
    if unit in MILLIWATTS:
        power_mw = value * MILLIWATTS[unit]
        if power_mw < -_MAX_NOISE_MW:
            raise ValueError(f"{value:g} {unit} is a negative power; is the meter showing dBm?")
        if power_mw <= 0:
            # A zeroed sensor's noise has either sign.
            return NO_SIGNAL
        level_db = 10 * math.log10(power_mw)
    else:
        level_db = value
    if not abs(level_db) <= _MAX_DB:
        raise ValueError(f"{value:g} {unit} cannot be a level")
    return SnrReading(level_db, None)


def level_of_trace(parameter: str, magnitude: Floats) -> SnrReading:
    """Return the mean power of an S-parameter's trace, in dB."""
    # SCPI writes infinity as 9.9e37, and `not a number` as 9.91e37.
    if not (np.all(magnitude < _MAX_MAGNITUDE) and magnitude.any()):
        raise HardwareError(
            f"its {parameter} is empty, or holds values that are not measurements "
            f"(up to {magnitude.max():.3g}); check its calibration and source power"
        )
    return SnrReading(float(10 * np.log10(np.mean(magnitude**2))), None)
