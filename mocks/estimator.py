"""What an SNR estimator would make of a tone, worked out without any samples."""

import math

import numpy as np

from pinchlab._arrays import Floats

_FALSE_ALARMS = 1e-5
_SEARCHED_SHARE_OF_BINS = 0.04
_WINDOW_BINS = 2.0
"""The noise bandwidth of the estimator's FFT window, in bins."""


def floor_db(samples: float) -> float:
    """Return the least SNR that a reading of so many samples can detect."""
    bins = samples / _WINDOW_BINS
    return 10 * math.log10(_threshold(bins) / bins)


def estimate_db(powers: Floats, samples: float, noise: Floats) -> Floats:
    """Return each tone's FFT bin over the noise in the other bins, or NaN if it is not detected.

    `powers` are over the noise in the radio's whole band. `noise` has three normal draws for each.
    """
    bins = samples / _WINDOW_BINS
    real, imaginary = noise[..., 0] / math.sqrt(2), noise[..., 1] / math.sqrt(2)
    in_bin = (np.sqrt(bins * powers) + real) ** 2 + imaginary**2
    in_bin /= np.exp(noise[..., 2] / math.sqrt(bins))
    return 10 * np.log10(np.where(in_bin < _threshold(bins), np.nan, in_bin - 1) / bins)


def estimate_one_db(power: float, samples: int, noise: Floats) -> tuple[float, float] | None:
    """Like `estimate_db` for one tone, with its sd. It returns None if the tone is not detected.

    Its rounding must not change: a seeded run's later noise depends on the last digit of a reading.
    """
    bins = samples / _WINDOW_BINS
    in_bin = abs(math.sqrt(bins * power) + complex(noise[0], noise[1]) / math.sqrt(2)) ** 2
    in_bin /= math.exp(noise[2] / math.sqrt(bins))
    if in_bin < _threshold(bins):
        return None
    snr = (in_bin - 1) / bins
    return 10 * math.log10(snr), 10 / math.log(10) * math.sqrt((1 + 2 / snr) / bins)


def _threshold(bins: float) -> float:
    return math.log(_SEARCHED_SHARE_OF_BINS * bins / _FALSE_ALARMS)
