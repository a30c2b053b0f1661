"""Cuts an update into authenticated packets, and puts it together again. No I/O."""

import hashlib
import hmac
import secrets
import struct
from itertools import islice

Span = tuple[int, int]
"""The first byte, and how many."""

KEY_BYTES = 16
_PLACE = struct.Struct("<IH")
_TAG_BYTES = 10
OVERHEAD_BYTES = _PLACE.size + _TAG_BYTES


def digest_of(payload: bytes | bytearray | memoryview) -> str:
    return hashlib.sha256(payload).hexdigest()


def seal(payload: bytes | memoryview, span: Span, key: bytes) -> bytes:
    """Return the packet for one span of a payload: a keyed tag, the span, and its bytes."""
    start, length = span
    body = _PLACE.pack(start, length) + payload[start : start + length]
    return _tag(body, key) + body


def _tag(body: bytes, key: bytes) -> bytes:
    return hashlib.blake2b(body, key=key, digest_size=_TAG_BYTES).digest()


class Reassembly:
    """Collects the packets of one upload.

    Its key is new, so no packet of another client, task or run can enter. A packet names its
    range of bytes, so a retry can use a scheme with another packet size.
    """

    def __init__(self, size: int) -> None:
        self.key = secrets.token_bytes(KEY_BYTES)
        self.payload = bytearray(size)
        self._holes = [(0, size)] if size else []

    @property
    def is_whole(self) -> bool:
        return not self._holes

    def wanted(self, packet_bytes: int, most: int) -> list[Span]:
        """Return the spans of up to `most` packets that would fill the missing bytes."""
        room = packet_bytes - OVERHEAD_BYTES
        spans = (
            (start, min(room, end - start))
            for first, end in self._holes
            for start in range(first, end, room)
        )
        return list(islice(spans, most))

    def take(self, packet: bytes) -> bool:
        """Store a packet if it is authentic, and return whether it held missing bytes."""
        if len(packet) < OVERHEAD_BYTES:
            return False
        start, length = _PLACE.unpack_from(packet, _TAG_BYTES)
        body, end = packet[_TAG_BYTES : OVERHEAD_BYTES + length], start + length
        fits = len(body) == _PLACE.size + length and end <= len(self.payload)
        if not (fits and hmac.compare_digest(packet[:_TAG_BYTES], _tag(body, self.key))):
            return False
        if not any(max(low, start) < min(high, end) for low, high in self._holes):
            return False
        self.payload[start:end] = body[_PLACE.size :]
        self._holes = [
            (low, high)
            for first, last in self._holes
            for low, high in ((first, min(last, start)), (max(first, end), last))
            if low < high
        ]
        return True
