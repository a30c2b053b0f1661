"""The standing wave: the wave from the feed, plus its echo from the guide's far end."""

import math
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from pinchlab._arrays import Floats

LIGHT_M_PER_S = 299_792_458.0
FIELD_DB = 20 / math.log(10)

Complexes = NDArray[np.complex128]
Value = TypeVar("Value", float, Floats)


def fading(loss_db_per_m: Floats | float, nearer_feed_m: Floats | float) -> Floats:
    """How much weaker the echo is, beside the direct wave, this much nearer the feed."""
    return np.asarray(np.exp(-2 * np.maximum(loss_db_per_m, 0) * nearer_feed_m / FIELD_DB))


def ripple_db(echo: Complexes | Floats) -> Floats:
    """`echo` is the reflected field over the direct one."""
    return np.asarray(FIELD_DB * np.log(np.maximum(np.abs(1 + echo), 1e-6)))


def depth_db(echo: Floats) -> Floats:
    """From a crest to the next trough."""
    return ripple_db(echo) - ripple_db(-echo)


def half_wavelength_m(carrier_hz: float, index: Value) -> Value:
    """The ripple's period. Given a period in place of the index, it returns the index."""
    return LIGHT_M_PER_S / (2 * carrier_hz * index)
