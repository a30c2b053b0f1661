"""Codes a burst's header: its scheme and its number of packets.

The header survives at a lower SNR than any payload does.
"""

from binascii import crc_hqx

import numpy as np

from pinchlab.drivers.modem.frame import (
    DATA_CARRIERS,
    HEADER_SYMBOLS,
    Bits,
    Complexes,
    Reals,
    fixed_bits,
    signs,
)
from pinchlab.drivers.modem.kernels import kernel
from pinchlab.drivers.modem.schemes import LADDER, Scheme

_BYTES = 4
_CHIPS = 2 * HEADER_SYMBOLS * DATA_CARRIERS // _BYTES
_PATTERNS = fixed_bits("header", _BYTES * 256 * _CHIPS).reshape(_BYTES, 256, _CHIPS)
"""The bits sent for each byte and value. The decoder tries all 256, which is optimal."""


def encode(scheme: Scheme, packets: int) -> Complexes:
    """Return the header's cells."""
    chips = signs(_PATTERNS[np.arange(_BYTES), list(_with_checksum(scheme.index, packets))])
    cells: Complexes = (chips.T.ravel() * 0.5**0.5).view(np.complex64)
    return cells


def decode(cells: Complexes) -> tuple[Scheme, int] | None:
    """Return the scheme and the number of packets, or None if the header is not valid.

    `cells` must be in phase, and each weighted by its carrier's strength.
    """
    chips = cells.view(np.float32).reshape(_CHIPS, _BYTES).T.copy()
    fields = bytes(_mismatches(_PATTERNS, chips).argmin(axis=1).tolist())
    index, packets = fields[:2]
    if fields != _with_checksum(index, packets) or index >= len(LADDER):
        return None
    return (LADDER[index], packets) if 1 <= packets <= LADDER[index].most_packets else None


def _with_checksum(index: int, packets: int) -> bytes:
    fields = bytes([index, packets])
    return fields + crc_hqx(fields, 0xFFFF).to_bytes(2)


@kernel("(uint8[:, :, ::1], float32[:, ::1])")
def _mismatches(patterns: Bits, chips: Reals) -> Reals:
    """Return for each byte and value the sum of the chips that its pattern makes negative."""
    sums = np.empty(patterns.shape[:2], np.float32)
    for byte in range(len(chips)):
        for value in range(patterns.shape[1]):
            total = np.float32(0)
            for chip in range(chips.shape[1]):
                total += np.float32(patterns[byte, value, chip]) * chips[byte, chip]
            sums[byte, value] = total
    return sums
