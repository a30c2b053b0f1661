"""A file as numbered packets, each of which says enough to be placed without the others."""

import struct
import zlib
from itertools import groupby

from pinchlab._errors import InputError
from pinchlab.drivers.modem.schemes import PACKET_BYTES

MOST_FILE_BYTES = 64 * 2**20
_MARK = b"PF"
_VERSION = 1
_LABEL = struct.Struct(">2sBIII")
"""The mark, the version, the file's size and CRC-32, and the piece's number."""
PIECE_BYTES = PACKET_BYTES - _LABEL.size


def split(content: bytes) -> list[bytes]:
    checksum = zlib.crc32(content)
    return [
        _LABEL.pack(_MARK, _VERSION, len(content), checksum, number)
        + content[start : start + PIECE_BYTES]
        for number, start in enumerate(_starts(len(content)))
    ]


class Joiner:
    """Rebuilds the first file that it meets, from pieces in any order and any number of times."""

    def __init__(self) -> None:
        self.content = bytearray()
        """Zeros stand for what has not arrived."""
        self.arrived: list[bool] = []
        self.strangers = 0
        """Packets of another file, or of none."""
        self._identity: tuple[int, int] | None = None

    def add(self, packet: bytes) -> None:
        if len(packet) < _LABEL.size or not packet.startswith(_MARK) or not self._place(packet):
            self.strangers += 1

    def is_whole(self) -> bool:
        return all(self.arrived) and self._identity == (len(self.content), zlib.crc32(self.content))

    def gaps(self) -> list[tuple[int, int]]:
        """The first byte of each stretch that has not arrived, and the first byte after it."""
        gaps, start = [], 0
        for arrived, run in groupby(self.arrived):
            stop = min(start + len(list(run)) * PIECE_BYTES, len(self.content))
            if not arrived:
                gaps.append((start, stop))
            start = stop
        return gaps

    def _place(self, packet: bytes) -> bool:
        _, version, size, checksum, number = _LABEL.unpack_from(packet)
        if version > _VERSION:
            raise InputError(f"its packets are of format version {version}; upgrade pinchlab")
        piece, start = packet[_LABEL.size :], number * PIECE_BYTES
        fits = start in _starts(size) and len(piece) == min(size - start, PIECE_BYTES)
        if not fits or size > MOST_FILE_BYTES or self._identity not in (None, (size, checksum)):
            return False
        if self._identity is None:
            self._identity = size, checksum
            self.content, self.arrived = bytearray(size), [False] * len(_starts(size))
        self.content[start : start + len(piece)] = piece
        self.arrived[number] = True
        return True


def _starts(size: int) -> range:
    """An empty file still takes one piece."""
    return range(0, max(size, 1), PIECE_BYTES)
