"""Finds a burst in a stream: first its chirp, then its exact start and its carrier offset."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft

from pinchlab.drivers.modem import ofdm
from pinchlab.drivers.modem.frame import (
    CHIRP,
    CHIRP_SAMPLES,
    KNOWN,
    OCCUPIED,
    PREFIX,
    SYMBOL,
    TRAINING_SYMBOLS,
    Complexes,
    Reals,
    power,
)

MAX_OFFSET = 0.09
"""The largest carrier offset, in cycles a sample. More would push carriers out of the band."""
REACH = round(MAX_OFFSET * CHIRP_SAMPLES / OCCUPIED) + PREFIX
"""How far a burst may start from where its chirp seems to, as an offset looks like a delay."""
BLOCK = 2048
"""The number of samples searched at once. A chirp can start at `BLOCK_STARTS` of them."""
BLOCK_STARTS = BLOCK - CHIRP_SAMPLES + 1

_MIN_CORRELATION = 0.04
"""The squared correlation that counts as a chirp. Noise passes it once in six million."""
_MAX_EXCURSION = 30
"""A sample this many times the usual size is a glitch, and is set to 0."""
_DC_EVIDENCE = 16
_CHIRP_FILTER = fft.fft(CHIRP, BLOCK).conj()
_TRAINING = ofdm.to_samples(KNOWN[:TRAINING_SYMBOLS])
_OFFSETS = fft.fftshift(fft.fftfreq(BLOCK))


def normalized(samples: Complexes, level_from: slice) -> Complexes:
    """Remove DC and glitches, and scale so that 90% of the samples in `level_from` are under 1."""
    wide = samples.astype(np.complex128)
    sizes = np.abs(wide)
    rank = int(0.9 * len(sizes[level_from]))
    level = np.partition(sizes[level_from], rank)[rank] or 1.0
    wide[sizes > _MAX_EXCURSION * level] = 0
    narrow = (wide * (1 / level)).astype(np.complex64)
    # A median of means, so that a stretch of faulty or far stronger samples adds no DC of its own.
    means = narrow[: len(narrow) // SYMBOL * SYMBOL].reshape(-1, SYMBOL).mean(axis=1)
    dc = complex(*np.median([means.real, means.imag], axis=1))
    # A short burst has a chance mean of its own, and removing that would put a spur on a carrier.
    has_dc = abs(dc) ** 2 > _DC_EVIDENCE * np.median(power(means - dc)) / len(means)
    return narrow - dc if has_dc else narrow


def find_chirp(block: Complexes) -> int | None:
    """Return the first index in the block at which a chirp seems to start, or None."""
    block = normalized(block, slice(None))
    matches = power(fft.ifft(fft.fft(block) * _CHIRP_FILTER)[:BLOCK_STARTS])
    totals = np.concatenate([[0], np.cumsum(power(block), dtype=np.float64)])
    # The floor keeps rounding errors in silence from passing for a match.
    energies = totals[CHIRP_SAMPLES:] - totals[:BLOCK_STARTS] + 1e-6
    found = np.flatnonzero(matches > _MIN_CORRELATION * CHIRP_SAMPLES * energies)
    return int(found[0]) if len(found) else None


def find_training(samples: Complexes) -> tuple[int, float]:
    """Return the start, up to twice `REACH`, and the offset that best fit the training symbols."""
    windows = sliding_window_view(samples, len(_TRAINING))[: 2 * REACH + 1]
    matches = np.abs(fft.fft(windows * _TRAINING.conj(), BLOCK))
    start = int(matches.max(axis=1).argmax())
    return start, interpolated_peak(fft.fftshift(matches[start]), _OFFSETS)


def interpolated_peak(heights: Reals, places: np.ndarray) -> float:
    """Return where the heights peak, by a parabola through the highest three."""
    top = int(heights.argmax())
    if not 0 < top < len(heights) - 1:
        return float(places[top])
    before, at, after = map(float, heights[top - 1 : top + 2])
    shift = (after - before) / (2 * ((at - before) + (at - after)))
    return float(places[top] + shift * (places[1] - places[0]))
