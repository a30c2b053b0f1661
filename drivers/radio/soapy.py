"""Receives fresh, unbroken samples from a SoapySDR device: USRP, Pluto, HackRF or RTL-SDR."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, closing
from typing import Any

import numpy as np

from pinchlab._warnings.readings import ReadingSpansBuffers, ReadingWarning, ToneOutsideFilter
from pinchlab.drivers.radio.background import BackgroundReader
from pinchlab.drivers.radio.converter import is_inverted, mirrored
from pinchlab.drivers.radio.devices import RATE_TOLERANCE
from pinchlab.drivers.radio.protocol import Pieces
from pinchlab.drivers.radio.resampling import FILTER_SPAN, Complexes, Decimator
from pinchlab.drivers.radio.settings import RadioSettings
from pinchlab.drivers.radio.soapy_device import CORRUPTION, OVERFLOW, TIMEOUT, SoapyDevice

_READ_TIMEOUT_US = 100_000
_READ_SAMPLES = 65_536
"""It divides a HackRF's buffer. A read across two that times out would lose the first part."""
# A Pluto's buffer: long enough to keep up, and short enough to fill before libiio gives up.
_SHORTEST_BUFFER_S, _LONGEST_BUFFER_S = 1 / 30, 0.5
_LONGEST_BUFFER = 2**22


class SoapySource:
    """An `IqSource` on a SoapySDR receiver, which gives the link's band at the link's rate.

    README.md here lists the flaws that it works around.
    """

    def __init__(self, settings: RadioSettings) -> None:
        self._device = SoapyDevice(settings.source, settings, transmits=False)
        self._tuning, self._full_scale = self._device.tuning, settings.full_scale or 1.0
        self._inverted = is_inverted(settings.converter, settings.carrier_hz)
        self._reader = BackgroundReader()
        self._filter_span = FILTER_SPAN if self._tuning.factor > 1 else 0

    def stream(self, unbroken: int = 0) -> Pieces:
        """Start a fresh stream.

        `unbroken` is how many samples in a row a reading needs, or 0 for a stream without end.
        """
        pieces = self._device_pieces(unbroken)
        if self._tuning.factor > 1:
            pieces = self._decimated(pieces)
        return self._reader.relay(mirrored(pieces) if self._inverted else pieces)

    def warnings_for(self, unbroken: int, tone_hz: float) -> Iterator[ReadingWarning]:
        """Yield the problems of such a reading that its samples would not show."""
        filter_hz = self._tuning.filter_hz
        from_centre_hz = self._tuning.offset_hz + (-tone_hz if self._inverted else tone_hz)
        if filter_hz and abs(from_centre_hz) > filter_hz / 2:
            yield ToneOutsideFilter(filter_hz)
        held = self._held_by_buffer(unbroken)
        if self._device.kind.unreported_after and held < unbroken:
            yield ReadingSpansBuffers(held)

    def describe(self) -> dict[str, Any]:
        return self._tuning.describe()

    def close(self) -> None:
        self._reader.unless_stuck(self._device.close)

    def _decimated(self, pieces: Pieces) -> Pieces:
        decimator = Decimator(self._tuning.factor, self._tuning.host_offset, self._full_scale)
        with closing(pieces):
            for piece in pieces:
                if piece is None:
                    decimator.restart()
                yield None if piece is None else decimator.feed(piece)

    def _device_pieces(self, unbroken: int) -> Pieces:
        """Yield the device's own samples, and None wherever some may have been lost."""
        if not (buffers := self._device.kind.unreported_after):
            yield from self._one_stream(dict(self._device.kind.receive_options))
            return
        held = self._held_by_buffer(unbroken)
        buffer = (held + self._filter_span) * self._tuning.factor
        while True:
            with closing(self._one_stream({"bufflen": str(buffer)})) as pieces:
                if 0 < unbroken <= held:
                    yield from _parted_at_buffers(pieces, buffer)
                else:
                    yield from _until_behind(pieces, self._tuning.device_rate_hz, buffers * buffer)
            # Where among the queued samples the loss lies is unknown, so the stream starts afresh.
            yield None

    def _held_by_buffer(self, unbroken: int) -> int:
        """Return how many link samples one buffer will give, on a device that reports no loss."""
        rate_hz = self._tuning.sample_rate_hz
        wanted = max(unbroken, round(_SHORTEST_BUFFER_S * rate_hz))
        longest = _LONGEST_BUFFER // self._tuning.factor - self._filter_span
        return min(wanted, round(_LONGEST_BUFFER_S * rate_hz), longest)

    def _one_stream(self, options: dict[str, str]) -> Pieces:
        with ExitStack() as reading:
            stream = self._device.stream(reading, options)
            # In a kept stream, what was on its way when it last stopped is still queued.
            while self._device.kind.keeps_stream:
                old = self._read(stream)
                if old is not None and len(old) == 0:
                    break
                yield np.empty(0, np.complex64)
            self._device.activate(reading, stream)
            while True:
                yield self._read(stream)

    def _read(self, stream: Any) -> Complexes | None:
        """Read one block. It is empty after a time-out, and None if samples were lost."""
        piece = np.empty(_READ_SAMPLES, np.complex64)  # The binding does not check the type.
        read = self._device.api.readStream(stream, [piece], len(piece), timeoutUs=_READ_TIMEOUT_US)
        if read.ret in (CORRUPTION, OVERFLOW):
            return None
        return piece[: 0 if read.ret == TIMEOUT else self._device.check(read.ret)]


def _parted_at_buffers(pieces: Pieces, buffer: int) -> Pieces:
    """Mark a loss after each buffer, since only the samples of one are sure to be unbroken."""
    received = 0
    for piece in pieces:
        yield piece
        if piece is not None and len(piece):
            received += len(piece)
            if received % buffer == 0:
                yield None


def _until_behind(pieces: Pieces, rate_hz: float, capacity: int) -> Pieces:
    """Yield pieces until this host's clock shows that more samples wait than the device holds."""
    waiting, last_s = 0.0, None
    for piece in pieces:
        if piece is not None and len(piece):
            # The count starts at the first piece, since a stream may be slow to start. It allows
            # for a slow crystal, which must not add up to a loss.
            now_s = time.monotonic()
            waiting += (now_s - (last_s or now_s)) * rate_hz * (1 - RATE_TOLERANCE)
            if waiting > capacity:
                return
            waiting, last_s = max(waiting - len(piece), 0.0), now_s
        yield piece
