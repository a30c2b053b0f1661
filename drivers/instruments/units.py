"""Converts the number that a meter shows into a level in dB."""

import math

from pinchlab._warnings.readings import UnderMeterRange
from pinchlab.drivers.instruments.settings import Unit
from pinchlab.drivers.radio.reading import SnrReading

MILLIWATTS = {"W": 1e3, "mW": 1.0, "uW": 1e-3}
NO_SIGNAL = SnrReading(math.nan, None, "no_signal", warnings=(UnderMeterRange(),))
OVERLOADED = SnrReading(math.nan, None, "clipped")
_MAX_DB = 250.0
_MAX_NOISE_MW = 1e-3


def level_of(value: float, unit: Unit) -> SnrReading:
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
