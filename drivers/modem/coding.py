"""Turns packets into QAM cells and back, with a checksum, LDPC, a scrambler and an interleaver."""

import zlib
from collections.abc import Sequence
from functools import cache

import numpy as np
from numpy.typing import NDArray

from pinchlab.drivers.modem import ldpc, qam
from pinchlab.drivers.modem.frame import (
    DATA_CARRIERS,
    Bits,
    Complexes,
    Reals,
    fixed_bits,
    fixed_bytes,
    signs,
)
from pinchlab.drivers.modem.schemes import Scheme


def encode(packets: Sequence[bytes], scheme: Scheme) -> Complexes:
    """Return a row of cells for each packet."""
    messages = np.frombuffer(
        b"".join(_add_checksum(packet, scheme) for packet in packets), np.uint8
    )
    words = ldpc.encode(np.unpackbits(messages).reshape(len(packets), -1), scheme.coded_bits)
    scrambled = words ^ _scrambler(scheme)[: len(packets)]
    # The message comes first in a word, and so gets the best protected bits of each cell.
    by_rank = scrambled.reshape(len(packets), scheme.cell_bits // 2, -1, 2).swapaxes(0, 1)
    return qam.to_cells(by_rank).take(np.argsort(_interleaver(scheme)), axis=1)


def decode(cells: Complexes, snrs: Reals, scheme: Scheme) -> list[bytes | None]:
    """Return the packet in each row of equalized cells, or None where its checksum fails."""
    places = _interleaver(scheme)
    by_rank = qam.to_ratios(cells.take(places, 1), snrs.take(places, 1), scheme.cell_bits // 2)
    ratios = by_rank.swapaxes(0, 1).reshape(len(cells), -1)
    messages = ldpc.decode(ratios * signs(_scrambler(scheme)[: len(cells)]))
    return [_verified_packet(message.tobytes()) for message in np.packbits(messages, axis=1)]


def _add_checksum(packet: bytes, scheme: Scheme) -> bytes:
    body = len(packet).to_bytes(2) + bytes(packet).ljust(scheme.packet_bytes, b"\0")
    return body + zlib.crc32(body).to_bytes(4)


def _verified_packet(message: bytes) -> bytes | None:
    body, checksum = message[:-4], message[-4:]
    if zlib.crc32(body) != int.from_bytes(checksum):
        return None
    return body[2 : 2 + int.from_bytes(body[:2])]


@cache
def _scrambler(scheme: Scheme) -> Bits:
    """Return the scrambling bits for each place in a burst, so a packet decodes only in its own."""
    bits = fixed_bits("scrambler", scheme.most_packets * scheme.coded_bits)
    return bits.reshape(scheme.most_packets, -1)


@cache
def _interleaver(scheme: Scheme) -> NDArray[np.intp]:
    """Return where each cell of a packet goes, so that a fade is spread over the code word."""
    keys = fixed_bytes("interleaver", 4 * scheme.symbols * DATA_CARRIERS)
    return np.argsort(np.frombuffer(keys, ">u4"), kind="stable")
