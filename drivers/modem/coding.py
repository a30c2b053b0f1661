"""Turns packets into QAM cells and back, with a checksum, LDPC, a scrambler and an interleaver."""

import zlib
from collections.abc import Sequence
from functools import cache

import numpy as np

from pinchlab.drivers.modem import ldpc, qam
from pinchlab.drivers.modem.frame import (
    DATA_CARRIERS,
    DATA_CELLS,
    HEAD_SYMBOLS,
    TRAINING_SYMBOLS,
    Bits,
    Complexes,
    Indices,
    Reals,
    fixed_bits,
    fixed_bytes,
)
from pinchlab.drivers.modem.kernels import kernel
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
    """Return the packets in a burst's equalized grid, with None where a checksum fails."""
    packets = []
    for index in range((len(cells) - HEAD_SYMBOLS) // scheme.symbols):
        first = HEAD_SYMBOLS + index * scheme.symbols
        places = DATA_CELLS[first - TRAINING_SYMBOLS :].take(_interleaver(scheme))
        ratios = qam.to_ratios(cells.take(places), snrs.take(places), scheme.cell_bits // 2).ravel()
        _descramble(ratios, _scrambler(scheme)[index])
        packets.append(_verified_packet(np.packbits(ldpc.decode(ratios)).tobytes()))
    return packets


@kernel("(float32[::1], uint8[::1])")
def _descramble(ratios: Reals, scrambler: Bits) -> None:
    for bit in range(len(ratios)):
        ratios[bit] *= np.float32(1) - np.float32(2) * np.float32(scrambler[bit])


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
def _interleaver(scheme: Scheme) -> Indices:
    """Return where each cell of a packet goes, so that a fade is spread over the code word."""
    keys = fixed_bytes("interleaver", 4 * scheme.symbols * DATA_CARRIERS)
    return np.argsort(np.frombuffer(keys, ">u4"), kind="stable")
