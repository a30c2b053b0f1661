"""An SNR means nothing without its noise bandwidth. This is the one conversion between them."""

from typing import TypeVar

import numpy as np

from pinchlab._arrays import Floats

Level = TypeVar("Level", float, Floats)


def convert_snr_db(snr_db: Level, from_hz: Level | float, to_hz: float) -> Level:
    """The SNR of the same signal power against white noise in another bandwidth."""
    converted: Level = snr_db + 10 * np.log10(from_hz / to_hz)
    return converted
