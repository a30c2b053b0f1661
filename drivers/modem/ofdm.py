"""Converts a grid of OFDM symbols by carriers into samples, and back."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft

from pinchlab.drivers.modem.frame import (
    CARRIERS,
    FFT_SIZE,
    OCCUPIED,
    PREFIX,
    SYMBOL,
    Complexes,
    phasors,
)

EARLY = 5
"""How many samples early a symbol is read, to allow for paths ahead of the strongest."""


def to_samples(grid: Complexes) -> Complexes:
    """Return a grid's samples, with cyclic prefixes. The mean power stays the same."""
    spectra = np.zeros((len(grid), FFT_SIZE), np.complex64)
    spectra[:, CARRIERS] = grid / OCCUPIED**0.5
    symbols = fft.ifft(spectra, norm="ortho")
    return np.hstack([symbols[:, -PREFIX:], symbols]).ravel()


def to_grid(samples: Complexes, symbols: int, offset: float, stretch: float = 0.0) -> Complexes:
    """Return the grid in these samples, corrected for a carrier offset and a clock error.

    `stretch` says that each symbol arrives `1 + stretch` times as long as it was sent.
    """
    ideal = np.arange(symbols) * SYMBOL * (1 + stretch) + PREFIX - EARLY
    starts = np.rint(ideal).astype(np.intp)
    windows = sliding_window_view(samples, FFT_SIZE)[starts]
    windows *= phasors(-offset * np.arange(FFT_SIZE))
    grid: Complexes = fft.fft(windows, norm="ortho").take(CARRIERS, axis=1)
    grid *= phasors(
        np.outer(ideal - starts + EARLY, CARRIERS / FFT_SIZE) - offset * starts[:, None]
    )
    return grid
