"""Maps bits to Gray-coded square QAM of unit mean power, and cells back to soft bits.

Bits are indexed by rank, cell and axis (I or Q). Rank 0 is an axis's sign, and each later rank is
less well protected against noise.
"""

from functools import cache

import numpy as np

from pinchlab.drivers.modem.frame import Bits, Complexes, Reals, signs
from pinchlab.drivers.modem.kernels import kernel

_TABLE_SIZE = 4096
_TABLE_REACH = 4.0


def to_cells(bits: Bits) -> Complexes:
    """Return the cell for each group of bits."""
    return _levels(bits).view(np.complex64)[..., 0]


def to_ratios(cells: Complexes, snrs: Reals, ranks: int) -> Reals:
    """Return each bit's log-likelihood ratio, given a row of equalized cells and their SNRs."""
    return _looked_up(cells, snrs, _table(ranks))


def _levels(bits: Bits) -> Reals:
    levels = np.zeros(bits.shape[1:], np.float32)
    for depth, rank in enumerate(bits[::-1]):
        levels = signs(rank) * (2**depth - levels)
    levels /= np.sqrt(2 * (4 ** len(bits) - 1) / 3)
    return np.ascontiguousarray(levels)


@cache
def _table(ranks: int) -> Reals:
    """Tabulate the log-likelihood ratio at unit SNR, by rank and by place on an axis.

    It is the squared distance to the nearest level that means 1, less that to the nearest 0.
    """
    labels = (np.arange(2**ranks) >> np.arange(ranks)[:, None] & 1).astype(np.uint8)
    places = ((np.arange(_TABLE_SIZE) + 0.5) * 2 / _TABLE_SIZE - 1) * _TABLE_REACH
    distances = (places - _levels(labels)[:, None]) ** 2
    margins = [distances[rank == 1].min(0) - distances[rank == 0].min(0) for rank in labels]
    return np.array(margins, np.float32)


@kernel("(complex64[::1], float32[::1], float32[:, ::1])")
def _looked_up(cells: Complexes, snrs: Reals, table: Reals) -> Reals:
    """Return the table's ratios for each axis of each cell, times the cell's SNR."""
    axes = cells.view(np.float32)
    places = np.empty(len(axes), np.uint16)
    for axis in range(len(axes)):
        place = (axes[axis] + _TABLE_REACH) * (_TABLE_SIZE / (2 * _TABLE_REACH))
        # In this form, NaN too gives a place in the table.
        places[axis] = min(place, _TABLE_SIZE - 1) if place > 0 else 0
    ratios = np.empty((len(table), len(cells), 2), np.float32)
    for rank in range(len(table)):
        for cell in range(len(cells)):
            ratios[rank, cell, 0] = table[rank, places[2 * cell]] * snrs[cell]
            ratios[rank, cell, 1] = table[rank, places[2 * cell + 1]] * snrs[cell]
    return ratios
