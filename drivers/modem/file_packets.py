"""Splits a file into numbered packets, and puts it together again from those that arrive."""

import struct
import zlib
from itertools import groupby

from pinchlab._errors import InputError
from pinchlab.drivers.modem.schemes import PACKET_BYTES

MAX_FILE_BYTES = 64 * 2**20
_MARK = b"PF"
_VERSION = 1
_LABEL = struct.Struct(">2sBIII")
"""Starts each packet: the mark, the version, the file's size and CRC-32, and the piece's number."""
PIECE_BYTES = PACKET_BYTES - _LABEL.size


def split(content: bytes) -> list[bytes]:
    """Return a file's packets. Each has a label, so it can be placed without the others."""
    checksum = zlib.crc32(content)
    return [
        _LABEL.pack(_MARK, _VERSION, len(content), checksum, number)
        + content[start : start + PIECE_BYTES]
        for number, start in enumerate(_starts(len(content)))
    ]


class FileAssembler:
    """Rebuilds one file from its packets, which may come in any order or more than once.

    The first valid packet decides which file that is.
    """

    def __init__(self) -> None:
        self.content = bytearray()
        """The file, with zeros where a piece has not arrived."""
        self.arrived: list[bool] = []
        self.foreign_packets = 0
        """How many packets belonged to another file, or to none."""
        self._identity: tuple[int, int] | None = None

    def add(self, packet: bytes) -> None:
        if len(packet) < _LABEL.size or not packet.startswith(_MARK) or not self._store(packet):
            self.foreign_packets += 1

    def is_whole(self) -> bool:
        """Return whether every piece has arrived and the file's checksum is right."""
        return all(self.arrived) and self._identity == (len(self.content), zlib.crc32(self.content))

    def gaps(self) -> list[tuple[int, int]]:
        """Return the start and the stop of each range of bytes that has not arrived."""
        gaps, start = [], 0
        for arrived, run in groupby(self.arrived):
            stop = min(start + len(list(run)) * PIECE_BYTES, len(self.content))
            if not arrived:
                gaps.append((start, stop))
            start = stop
        return gaps

    def _store(self, packet: bytes) -> bool:
        """Store a packet's piece, and return whether it belongs to this file."""
        _, version, size, checksum, number = _LABEL.unpack_from(packet)
        if version > _VERSION:
            raise InputError(f"its packets are of format version {version}; upgrade pinchlab")
        piece, start = packet[_LABEL.size :], number * PIECE_BYTES
        fits = start in _starts(size) and len(piece) == min(size - start, PIECE_BYTES)
        if not fits or size > MAX_FILE_BYTES or self._identity not in (None, (size, checksum)):
            return False
        if self._identity is None:
            self._identity = size, checksum
            self.content, self.arrived = bytearray(size), [False] * len(_starts(size))
        self.content[start : start + len(piece)] = piece
        self.arrived[number] = True
        return True


def _starts(size: int) -> range:
    """Return the offset of each piece. An empty file still takes one."""
    return range(0, max(size, 1), PIECE_BYTES)
