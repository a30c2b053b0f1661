"""The formulas of the standing wave: the wave from the feed, plus its echo from the far end."""

import math
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from pinchlab._arrays import Floats

LIGHT_M_PER_S = 299_792_458.0
FIELD_DB = 20 / math.log(10)
"""Converts the natural logarithm of a field's amplitude into dB."""

Complexes = NDArray[np.complex128]
Value = TypeVar("Value", float, Floats)


def fading(loss_db_per_m: Floats | float, nearer_feed_m: Floats | float) -> Floats:
    """Return the factor by which the echo, relative to the direct wave, falls over this distance.

    The distance is towards the feed, so the loss counts twice.
    """
    return np.asarray(np.exp(-2 * np.maximum(loss_db_per_m, 0) * nearer_feed_m / FIELD_DB))


def ripple_db(echo: Complexes | Floats) -> Floats:
    """Return the change in level that an echo causes. `echo` is its field over the direct one."""
    return np.asarray(FIELD_DB * np.log(np.maximum(np.abs(1 + echo), 1e-6)))


def depth_db(echo: Floats) -> Floats:
    """Return the ripple's depth from a crest to the next trough."""
    return ripple_db(echo) - ripple_db(-echo)


def half_wavelength_m(carrier_hz: float, index: Value) -> Value:
    """Return the ripple's period. Given a period in place of the index, it returns the index."""
    return LIGHT_M_PER_S / (2 * carrier_hz * index)
