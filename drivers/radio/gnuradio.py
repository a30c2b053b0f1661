"""Receives samples from GNU Radio's ZMQ PUB Sink, with or without a key and stream tags."""

import struct
from contextlib import closing
from typing import Any

import numpy as np

from pinchlab._errors import HardwareError, InputError
from pinchlab._sockets import Context
from pinchlab.drivers.radio.capture import StreamBroken
from pinchlab.drivers.radio.protocol import Pieces, Samples
from pinchlab.drivers.radio.settings import RadioSettings, tcp_address
from pinchlab.drivers.radio.subscription import messages

_HEADER = struct.Struct("<3sQQ")
_MAGIC = struct.pack("<HB", 0x5FF0, 1)
# A tag's values are serialised PMTs: a type byte, then big-endian content.
_FIXED_BYTES = {0x00: 0, 0x01: 0, 0x03: 4, 0x04: 8, 0x05: 16, 0x06: 0, 0x0B: 8, 0x0D: 8}
_SYMBOL, _PACKED = 0x02, 0x0A
_PAIRS, _SEQUENCES = (0x07, 0x09), (0x08, 0x0C)
_PACKED_ITEM_BYTES = (1, 1, 2, 2, 4, 4, 8, 8, 4, 8, 8, 16)


class MalformedMessage(ValueError):
    """A ZeroMQ message is not in the format of GNU Radio's sink."""


def decode(frame: bytes, pass_tags: bool | None = None) -> tuple[int | None, Samples]:
    """Return the index of a message's first sample in the stream, if given, and its samples.

    If `pass_tags` is None, a message is taken to have tags if it starts with a valid tag header.
    """
    index, start = None, 0
    try:
        index, start = _read_header(frame)
    except MalformedMessage:
        if pass_tags or (frame.startswith(_MAGIC) and len(frame) % 8):
            raise
    if index is not None and pass_tags is False:
        raise MalformedMessage("it carries stream tags, but pass_tags is false")
    if (len(frame) - start) % 8:
        raise MalformedMessage(
            f"{len(frame) - start} bytes are not a whole number of complex64 samples; "
            "the sink's type must be complex"
        )
    return index, np.frombuffer(frame, "<c8", offset=start)


def _read_header(frame: bytes) -> tuple[int, int]:
    """Return the first sample's index, and the byte offset at which the samples start."""
    if not frame.startswith(_MAGIC):
        raise MalformedMessage("it has no tag header, but pass_tags is true")
    try:
        _, index, tags = _HEADER.unpack_from(frame)
        end = _HEADER.size
        for _ in range(tags):
            end = _skip_values(frame, end + 8, 3)
        if end <= len(frame):
            return index, end
    except (struct.error, IndexError):
        pass
    raise MalformedMessage("its stream tags are cut short")


def _skip_values(frame: bytes, at: int, pending: int) -> int:
    """Return the offset just past `pending` tag values that start at `at`.

    A value does not state its length, so each is parsed. A nested value adds to `pending`, which
    avoids recursion.
    """
    while pending:
        kind = frame[at]
        at += 1
        pending -= 1
        if kind in _FIXED_BYTES:
            at += _FIXED_BYTES[kind]
        elif kind == _SYMBOL:
            at += 2 + struct.unpack_from(">H", frame, at)[0]
        elif kind in _PAIRS:
            pending += 2
        elif kind in _SEQUENCES:
            pending += struct.unpack_from(">I", frame, at)[0]
            at += 4
        elif kind == _PACKED:
            item, count, padding = struct.unpack_from(">BIB", frame, at)
            at += 6 + padding + count * _PACKED_ITEM_BYTES[item & 0x7F]
        else:
            raise MalformedMessage(f"a stream tag holds a value of unknown type {kind:#04x}")
    return at


class GnuRadioSource:
    """An `IqSource` that subscribes to a running flowgraph."""

    def __init__(self, settings: RadioSettings) -> None:
        self._settings = settings
        self._key = (settings.key or "").encode()
        self._context = Context()

    def stream(self) -> Pieces:
        """Yield the samples of a new subscription, and None where the index skips ahead."""
        address, expected = tcp_address(self._settings.source), None
        with closing(messages(self._context, address, self._key)) as received:
            for frames in received:
                index, samples = self._unpack(frames)
                if index is not None:
                    # Behind a proxy the connection stays up, so only the index shows a restart.
                    if expected is not None and index < expected:
                        raise StreamBroken("the sample index went back: the flowgraph restarted")
                    if expected is not None and index > expected:
                        yield None
                    expected = index + len(samples)
                yield samples

    def describe(self) -> dict[str, Any]:
        return {"key": self._settings.key} if self._settings.key else {}

    def close(self) -> None:
        self._context.term()

    def _unpack(self, frames: list[bytes]) -> tuple[int | None, Samples]:
        nothing = None, np.empty(0, np.complex64)
        if not frames:
            return nothing
        *keys, frame = frames
        if keys and not self._key:
            key = keys[0].decode(errors="replace")
            raise InputError(f"the stream has keys, such as {key!r:.60}; give the key to read")
        if self._key and keys != [self._key]:  # A subscription matches by prefix.
            return nothing
        try:
            return decode(frame, self._settings.pass_tags)
        except MalformedMessage as error:
            raise HardwareError(f"cannot read a message: {error}") from error
