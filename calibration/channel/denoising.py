"""Takes the noise out of levels at even steps, with a Wiener filter made from their own spectrum.

Over a short stretch, a room's fades and the guide's ripple are a few spectral lines, and noise is
the flat floor between them. The lines drift along the guide, so each frame gets its own filter.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft, ndimage

from pinchlab._arrays import Floats
from pinchlab.calibration.channel.equation import DB
from pinchlab.calibration.channel.observations import Flags

_FRAME_POINTS = 256
_OVERLAP = 4
_FLOOR_QUANTILE = 0.12
_FRAMES_OF_ONE_NOISE = 9
_LEAST_NOISE_DB = 1e-3
_MOST_NOISE_SDS = 3.5
"""No reading is moved further than noise could have moved it, so an edge stays sharp."""
_LINE_TO_NOISE = 2.0
"""A bin is kept from this many times the noise's power, which noise alone seldom reaches."""


@dataclass(frozen=True, eq=False)
class Denoised:
    """Filtered levels, and for each frame their noise before and after the filter."""

    level_db: Floats
    noise_db: Floats
    left_db: Floats
    fades_db: float
    """The rms of the fine structure that the filter kept."""


def denoise(level_db: Floats, measured: Flags) -> Denoised:
    """Filters the levels. Those that were not `measured` only bridge gaps, and hold no noise."""
    hop = min(_FRAME_POINTS, len(level_db) // 2) // _OVERLAP
    size = hop * _OVERLAP
    window = np.sin(np.pi * np.arange(size) / size) ** 2

    def frames(values: Floats) -> Floats:
        padded = np.pad(values, (size, size + -len(values) % hop), "reflect")
        return sliding_window_view(padded, size)[::hop]

    weights = frames(measured.astype(float)) * window**2
    # The frames that reach past an end hold a mirrored kink, which would pass for noise.
    whole = slice(_OVERLAP, len(level_db) // hop + 1)
    power = frames(np.exp((level_db - level_db.max()) / DB))
    noise = _noise_variance(power[whole], window, weights[whole])
    noise = np.pad(noise, (whole.start, len(power) - whole.stop), "edge")
    trend_db = ndimage.uniform_filter1d(level_db, size, mode="mirror")
    spectra = fft.rfft(frames(level_db - trend_db) * window)
    power = ndimage.uniform_filter(spectra.real**2 + spectra.imag**2, (5, 3), mode="mirror")
    floor = noise * weights.sum(axis=1)
    gain = (1 - (_LINE_TO_NOISE * floor[:, None] / np.maximum(power, 1e-30)) ** 2).clip(min=0)
    filtered = _overlap_add(fft.irfft(spectra * gain, size) * window, hop)
    filtered = filtered[size : size + len(level_db)] * hop / np.sum(window**2)
    # A bin that is kept keeps its noise, and one that is cut loses what it held over the floor.
    lost = np.mean((1 - gain) ** 2 * (power - floor[:, None]), axis=1) / np.sum(window**2)
    left = noise * (np.mean(gain**2, axis=1) + 2 / size)
    left = np.maximum(left, ndimage.uniform_filter1d(left + lost, _FRAMES_OF_ONE_NOISE))
    middles = np.arange(len(noise)) * hop - size / 2
    most_db = _MOST_NOISE_SDS * np.sqrt(np.interp(np.arange(len(level_db)), middles, noise))
    filtered_db = np.clip(trend_db + filtered, level_db - most_db, level_db + most_db)
    inner = slice(_OVERLAP // 2, -_OVERLAP // 2)
    fades_db = float(np.std((filtered_db - trend_db)[measured]))
    return Denoised(filtered_db, np.sqrt(noise[inner]), np.sqrt(left[inner]), fades_db)


def _noise_variance(power: Floats, window: Floats, weights: Floats) -> Floats:
    """Each frame's noise in square dB, from the floor of its spectrum.

    The spectrum is the power's, since in dB a deep fade has harmonics that hide the floor.
    """
    spectra = fft.rfft((power - power.mean(axis=1, keepdims=True)) * window)
    rank = int(_FLOOR_QUANTILE * spectra.shape[1])
    floor = np.partition(spectra.real**2 + spectra.imag**2, rank, axis=1)[:, rank]
    floor /= -math.log(1 - (rank + 1) / (spectra.shape[1] + 1))
    variance = DB**2 * floor / np.maximum(np.sum(weights * power**2, axis=1), 1e-100)
    telling = np.flatnonzero(weights.sum(axis=1) >= weights.sum(axis=1).max() / 4)
    # A shadow's edge raises the floor of the few frames that hold it.
    typical = ndimage.median_filter(variance[telling], _FRAMES_OF_ONE_NOISE, mode="mirror")
    return np.asarray(np.interp(np.arange(len(power)), telling, typical.clip(_LEAST_NOISE_DB**2)))


def _overlap_add(frames: Floats, hop: int) -> Floats:
    total = np.zeros((len(frames) + _OVERLAP - 1, hop))
    for part in range(_OVERLAP):
        total[part : part + len(frames)] += frames[:, part * hop : (part + 1) * hop]
    return total.ravel()
