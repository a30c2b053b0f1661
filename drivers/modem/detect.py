"""Finding a burst in a stream: its chirp, and then its exact start and carrier offset."""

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

MOST_OFFSET = 0.09
"""In cycles a sample. Any more would take the outer carriers past the band's edge."""
REACH = round(MOST_OFFSET * CHIRP_SAMPLES / OCCUPIED) + PREFIX
"""How far a burst may start from where its chirp seems to: an offset looks like a delay."""
BLOCK = 2048
BLOCK_STARTS = BLOCK - CHIRP_SAMPLES + 1

_LEAST_LIKENESS = 0.04
"""Noise alone passes this at one start in six million."""
_MOST_EXCURSION = 30
_DC_EVIDENCE = 16
_CHIRP_FILTER = fft.fft(CHIRP, BLOCK).conj()
_TRAINING = ofdm.to_samples(KNOWN[:TRAINING_SYMBOLS])
_OFFSETS = fft.fftshift(fft.fftfreq(BLOCK))


def levelled(samples: Complexes, reference: slice) -> Complexes:
    """Without DC or wild samples, and scaled so that most of those in `reference` are under 1."""
    wide = samples.astype(np.complex128)
    sizes = np.abs(wide)
    rank = int(0.9 * len(sizes[reference]))
    level = np.partition(sizes[reference], rank)[rank] or 1.0
    wide[sizes > _MOST_EXCURSION * level] = 0
    narrow = (wide * (1 / level)).astype(np.complex64)
    # A median of means, so that a stretch of faulty or far stronger samples adds no DC of its own.
    means = narrow[: len(narrow) // SYMBOL * SYMBOL].reshape(-1, SYMBOL).mean(axis=1)
    dc = complex(*np.median([means.real, means.imag], axis=1))
    # A short burst has a chance mean of its own, and removing that would put a spur on a carrier.
    is_real = abs(dc) ** 2 > _DC_EVIDENCE * np.median(power(means - dc)) / len(means)
    return narrow - dc if is_real else narrow


def find_chirp(block: Complexes) -> int | None:
    """The first of the block's `BLOCK_STARTS` at which a chirp seems to start."""
    block = levelled(block, slice(None))
    matches = power(fft.ifft(fft.fft(block) * _CHIRP_FILTER)[:BLOCK_STARTS])
    totals = np.concatenate([[0], np.cumsum(power(block), dtype=np.float64)])
    # The floor keeps rounding errors in silence from passing for a match.
    energies = totals[CHIRP_SAMPLES:] - totals[:BLOCK_STARTS] + 1e-6
    found = np.flatnonzero(matches > _LEAST_LIKENESS * CHIRP_SAMPLES * energies)
    return int(found[0]) if len(found) else None


def find_training(samples: Complexes) -> tuple[int, float]:
    """The start, up to twice `REACH`, and the offset that fit the training symbols best."""
    windows = sliding_window_view(samples, len(_TRAINING))[: 2 * REACH + 1]
    matches = np.abs(fft.fft(windows * _TRAINING.conj(), BLOCK))
    start = int(matches.max(axis=1).argmax())
    return start, peak_of(fft.fftshift(matches[start]), _OFFSETS)


def peak_of(heights: Reals, places: np.ndarray) -> float:
    """Where the heights peak, between evenly spaced places too."""
    top = int(heights.argmax())
    if not 0 < top < len(heights) - 1:
        return float(places[top])
    before, at, after = map(float, heights[top - 1 : top + 2])
    shift = (after - before) / (2 * ((at - before) + (at - after)))
    return float(places[top] + shift * (places[1] - places[0]))
