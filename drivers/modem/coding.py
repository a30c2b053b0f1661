"""Packets to cells and back: a checksum, the code, an interleaver and a scrambler."""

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
    """A row of cells for each packet."""
    sealed = np.frombuffer(b"".join(_seal(packet, scheme) for packet in packets), np.uint8)
    words = ldpc.encode(np.unpackbits(sealed).reshape(len(packets), -1), scheme.coded_bits)
    scrambled = words ^ _scrambler(scheme)[: len(packets)]
    # The message comes first in a word, and so gets the best protected ranks.
    by_rank = scrambled.reshape(len(packets), scheme.cell_bits // 2, -1, 2).swapaxes(0, 1)
    return qam.to_cells(by_rank).take(np.argsort(_places(scheme)), axis=1)


def decode(cells: Complexes, snrs: Reals, scheme: Scheme) -> list[bytes | None]:
    """The packet in each row of equalized cells, or None where its checksum fails."""
    places = _places(scheme)
    by_rank = qam.to_ratios(cells.take(places, 1), snrs.take(places, 1), scheme.cell_bits // 2)
    ratios = by_rank.swapaxes(0, 1).reshape(len(cells), -1)
    messages = ldpc.decode(ratios * signs(_scrambler(scheme)[: len(cells)]))
    return [_unseal(message.tobytes()) for message in np.packbits(messages, axis=1)]


def _seal(packet: bytes, scheme: Scheme) -> bytes:
    body = len(packet).to_bytes(2) + bytes(packet).ljust(scheme.packet_bytes, b"\0")
    return body + zlib.crc32(body).to_bytes(4)


def _unseal(message: bytes) -> bytes | None:
    body, checksum = message[:-4], message[-4:]
    if zlib.crc32(body) != int.from_bytes(checksum):
        return None
    return body[2 : 2 + int.from_bytes(body[:2])]


@cache
def _scrambler(scheme: Scheme) -> Bits:
    """A row for each place in a burst, so a packet decodes in no place but its own."""
    bits = fixed_bits("scrambler", scheme.most_packets * scheme.coded_bits)
    return bits.reshape(scheme.most_packets, -1)


@cache
def _places(scheme: Scheme) -> NDArray[np.intp]:
    """Where each cell of a packet goes, so that a fade or a click is spread over the word."""
    keys = fixed_bytes("interleaver", 4 * scheme.symbols * DATA_CARRIERS)
    return np.argsort(np.frombuffer(keys, ">u4"), kind="stable")
