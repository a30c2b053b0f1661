"""The layout of a burst, which both ends share: a chirp, then training, header and payload.

Among the data are reference cells of known value, from which the receiver tracks the channel. Books
on OFDM call them pilots; in pinchlab that word means only a client's tone.
"""

import hashlib

import numpy as np
from numpy.typing import NDArray

Complexes = NDArray[np.complex64]
Reals = NDArray[np.float32]
Bits = NDArray[np.uint8]
Indices = NDArray[np.intp]

FFT_SIZE = 256
PREFIX = 16
SYMBOL = PREFIX + FFT_SIZE
CARRIERS = np.r_[-104:0, 1:105]
"""The FFT bins in use. The centre is left for LO leakage, and the edges for filters."""
REFERENCE_SPACING = 13
REFERENCES = len(CARRIERS) // REFERENCE_SPACING
DATA_CARRIERS = len(CARRIERS) - REFERENCES
OCCUPIED = len(CARRIERS) / FFT_SIZE

CHIRP_SAMPLES = 384
TRAINING_SYMBOLS = 2
HEADER_SYMBOLS = 2
HEAD_SYMBOLS = TRAINING_SYMBOLS + HEADER_SYMBOLS
MAX_SAMPLES = 2**17
"""The longest burst. It is one buffer of a HackRF, and bounds what one gap can lose."""
MAX_SYMBOLS = (MAX_SAMPLES - CHIRP_SAMPLES) // SYMBOL


def samples_in(symbols: int) -> int:
    """Return the length of a burst of so many symbols, with its chirp."""
    return CHIRP_SAMPLES + symbols * SYMBOL


def fixed_bytes(label: str, count: int) -> bytes:
    """Return pseudo-random bytes that never change, which NumPy's generators do not promise."""
    return hashlib.shake_128(label.encode()).digest(count)


def fixed_bits(label: str, count: int) -> Bits:
    return np.unpackbits(np.frombuffer(fixed_bytes(label, (count + 7) // 8), np.uint8))[:count]


def signs(bits: Bits) -> Reals:
    """Map the bit 0 to +1, and 1 to -1."""
    return 1 - 2 * bits.astype(np.float32)


def phasors(turns: NDArray[np.floating]) -> Complexes:
    """exp(2 pi j turns), several times faster than NumPy's complex exponential."""
    angles = (2 * np.pi * (turns - np.rint(turns))).astype(np.float32)
    result = np.empty(angles.shape, np.complex64)
    result.real, result.imag = np.cos(angles), np.sin(angles)
    return result


def power(values: Complexes) -> Reals:
    return np.square(np.abs(values))


def median(values: Reals) -> float:
    """Return the median. On a short array, NumPy's own takes ten times as long."""
    ordered = np.sort(values, axis=None)
    return float(ordered[(len(ordered) - 1) // 2] + ordered[len(ordered) // 2]) / 2


_from_middle = np.arange(CHIRP_SAMPLES) - (CHIRP_SAMPLES - 1) / 2
CHIRP = phasors(OCCUPIED * _from_middle**2 / (2 * CHIRP_SAMPLES))

_symbols, _places = np.ogrid[:MAX_SYMBOLS, : len(CARRIERS)]
IS_REFERENCE = (_places - 5 * _symbols) % REFERENCE_SPACING == 0
"""Marks the reference cells. Their comb shifts, so any 13 symbols cover every carrier."""
IS_DATA = ~IS_REFERENCE & (_symbols >= TRAINING_SYMBOLS)
DATA_CELLS = np.flatnonzero(IS_DATA).reshape(-1, DATA_CARRIERS)
"""The data cells' indices in a flattened grid, with a row for each symbol after the training."""
KNOWN = (signs(fixed_bits("pilots", IS_DATA.size)).reshape(IS_DATA.shape) * ~IS_DATA).astype(
    np.complex64
)
"""The training symbols and the reference cells, with zeros where data goes."""


def grid_of(cells: Complexes) -> Complexes:
    """Return a burst's grid, with `cells` in the places for data."""
    symbols = TRAINING_SYMBOLS + cells.size // DATA_CARRIERS
    grid: Complexes = KNOWN[:symbols].copy()
    grid[IS_DATA[:symbols]] = cells.ravel()
    return grid
