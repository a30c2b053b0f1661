"""Maps bits to Gray-coded square QAM of unit mean power, and cells back to soft bits.

Bits are indexed by rank, cell and axis (I or Q). Rank 0 is an axis's sign, and each later rank is
less well protected against noise.
"""

from functools import cache

import numpy as np

from pinchlab.drivers.modem.frame import Bits, Complexes, Reals, signs

_TABLE_SIZE = 4096
_TABLE_REACH = 4.0


def to_cells(bits: Bits) -> Complexes:
    """Return the cell for each group of bits."""
    return _levels(bits).view(np.complex64)[..., 0]


def to_ratios(cells: Complexes, snrs: Reals, ranks: int) -> Reals:
    """Return each bit's log-likelihood ratio, given equalized cells and the SNR of each."""
    axes = cells.view(np.float32).reshape(*cells.shape, 2)
    places = (axes + _TABLE_REACH) * (_TABLE_SIZE / (2 * _TABLE_REACH))
    ratios = _table(ranks).take(np.clip(places, 0, _TABLE_SIZE - 1).astype(np.intp), axis=1)
    ratios *= np.stack([snrs, snrs], axis=-1)
    return ratios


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
