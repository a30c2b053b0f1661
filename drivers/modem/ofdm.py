"""Converts a grid of OFDM symbols by carriers into samples, and back."""

import cmath

import numpy as np
from numpy.typing import NDArray
from scipy import fft

from pinchlab.drivers.modem.frame import (
    CARRIERS,
    FFT_SIZE,
    OCCUPIED,
    PREFIX,
    SYMBOL,
    Complexes,
    Indices,
)
from pinchlab.drivers.modem.kernels import kernel

_Times = NDArray[np.float64]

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
    times = np.arange(symbols) * (SYMBOL * (1 + stretch)) + PREFIX
    windows = _windows(samples, times, offset, FFT_SIZE)
    return _carriers(fft.fft(windows, norm="ortho", overwrite_x=True), times, offset, CARRIERS)


@kernel("(complex64[::1], float64[::1], float64, intp)")
def _windows(samples: Complexes, times: _Times, offset: float, size: int) -> Complexes:
    """Return a window that starts `EARLY` whole samples before each time, without the offset."""
    ramp = np.empty(size, np.complex64)
    phasor, step = 1 + 0j, cmath.rect(1.0, -2 * np.pi * offset)
    for place in range(size):
        ramp[place], phasor = phasor, phasor * step
    windows = np.zeros((len(times), size), np.complex64)
    for symbol in range(len(times)):
        window = samples[round(times[symbol]) - EARLY :][:size]
        for place in range(len(window)):
            windows[symbol, place] = window[place] * ramp[place]
    return windows


@kernel("(complex64[:, ::1], float64[::1], float64, intp[::1])")
def _carriers(spectra: Complexes, times: _Times, offset: float, carriers: Indices) -> Complexes:
    """Return these bins of the windows' spectra, turned as if each window began at its time."""
    grid = np.empty((len(spectra), len(carriers)), np.complex64)
    for symbol in range(len(spectra)):
        start, at = round(times[symbol]) - EARLY, carriers[0]
        slope = (times[symbol] - start) / spectra.shape[1]
        phasor = cmath.rect(1.0, 2 * np.pi * (at * slope - offset * start))
        step = cmath.rect(1.0, 2 * np.pi * slope)
        for place in range(len(carriers)):
            while at < carriers[place]:
                at, phasor = at + 1, phasor * step
            grid[symbol, place] = spectra[symbol, carriers[place]] * np.complex64(phasor)
    return grid
