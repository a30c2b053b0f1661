"""Transmits through a SoapySDR device: USRP, Pluto or HackRF."""

import time
from contextlib import ExitStack
from itertools import chain
from typing import Any

import numpy as np

from pinchlab._errors import HardwareError
from pinchlab.drivers.radio.resampling import BLOCK, FILTER_SPAN, Complexes, Interpolator
from pinchlab.drivers.radio.soapy_device import TIMEOUT, UNDERFLOW, SoapyDevice
from pinchlab.drivers.uplink.pacer import LEAD_S, TransmitPacer
from pinchlab.drivers.uplink.protocol import Outgoing
from pinchlab.drivers.uplink.settings import TransmitterSettings

_WRITE_TIMEOUT_US = 100_000
_LATENCY_S = 0.01
_MAX_STATUSES = 100


class SoapySink:
    """An `IqSink` on a SoapySDR transmitter, which takes the link's band at the link's rate.

    An open stream leaks the device's oscillator. If that lies outside the link's band, the stream
    stays open from one `send` to the next, until `rest`. Otherwise it would jam the other clients.
    """

    def __init__(self, settings: TransmitterSettings) -> None:
        self._timeout_s = settings.timeout_s
        self._device = SoapyDevice(settings.sink, settings, transmits=True)
        self._tuning = self._device.tuning
        self._streaming = ExitStack()
        self._stream: Any = None
        self._buffer = 0

    @property
    def summary(self) -> str:
        """What the device has been set to, in words."""
        tuning = self._tuning
        assert tuning.gain_db is not None
        return (
            f"The transmitter's gain is {tuning.gain_db:g} dB, which is "
            f"{tuning.highest_gain_db - tuning.gain_db:g} dB under its full power. It takes "
            f"{tuning.device_rate_hz:,.0f} samples a second, tuned to {tuning.tuned_hz:,.0f} Hz."
        )

    @property
    def delay_s(self) -> float:
        """How long a sample takes to radiate if no other waits. It is known once one was sent."""
        return _LATENCY_S + self._device.kind.buffers_in_flight * self._buffer_s

    def send(self, pieces: Outgoing) -> int:
        with ExitStack() as afterwards:
            afterwards.callback(self.rest)
            if self._stream is None:
                self._start()
            underruns = self._send_buffers(self._in_buffers(self._at_device_rate(pieces)))
            if self._tuning.offset_hz:
                afterwards.pop_all()
        return underruns

    def rest(self) -> None:
        """Stop the stream, and with it the oscillator's leakage."""
        self._stream = None
        self._streaming.close()

    def close(self) -> None:
        try:
            self.rest()
        finally:
            self._device.close()

    @property
    def _buffer_s(self) -> float:
        return self._buffer / self._tuning.device_rate_hz

    def _start(self) -> None:
        self._stream = self._device.stream(self._streaming)
        self._buffer = self._device.api.getStreamMTU(self._stream)
        self._device.activate(self._streaming, self._stream)

    def _at_device_rate(self, pieces: Outgoing) -> Outgoing:
        factor = self._tuning.factor
        if factor == 1:
            yield from pieces
            return
        interpolator = Interpolator(factor, self._tuning.host_offset)
        # About a buffer at a time: a Pluto's queue would run out while a whole piece was converted.
        step = BLOCK * -(-self._buffer // (factor * BLOCK))
        for piece in chain(pieces, [np.zeros(FILTER_SPAN, np.complex64)]):
            for first in range(0, len(piece), step):
                yield interpolator.feed(piece[first : first + step])

    def _in_buffers(self, pieces: Outgoing) -> Outgoing:
        """Yield whole buffers of the device, and last of all what is left, which may be nothing.

        A HackRF's module loses samples if a write that crosses into a second buffer times out.
        """
        held: Complexes = np.empty(0, np.complex64)
        for piece in pieces:
            held = np.concatenate([held, piece])
            while len(held) >= self._buffer:
                yield held[: self._buffer]
                held = held[self._buffer :]
        yield held

    def _send_buffers(self, buffers: Outgoing) -> int:
        """Write the buffers, wait until the last has radiated, and return the underruns."""
        kind = self._device.kind
        pacer = TransmitPacer(
            self._tuning.device_rate_hz,
            max(LEAD_S, 2 * self._buffer_s),
            kind.queued_buffers and kind.queued_buffers * self._buffer_s,
        )
        lead_in = [np.zeros(self._buffer, np.complex64)] * kind.lead_in_buffers
        reported = 0
        for number, buffer in enumerate(chain(lead_in, buffers)):
            with pacer.writing(self._buffer):
                if missing := self._buffer - len(buffer):
                    # A HackRF sends only whole buffers, and a Pluto may hold its last sample.
                    self._write(np.pad(buffer, (0, missing)), self._device.end_of_burst)
                else:
                    self._write(buffer)
            reported += self._count_underflows()
            if number <= len(lead_in):
                # Up to the signal's first buffer, a gap is only silence.
                reported = pacer.underruns = 0
            pacer.wait_for_room()
        pacer.wait_until_sent(self.delay_s)
        return max(reported, pacer.underruns)

    def _write(self, samples: Complexes, flags: int = 0) -> None:
        rest = np.ascontiguousarray(samples, np.complex64)  # The binding does not check the type.
        taken_at = time.monotonic()
        while len(rest):
            count = self._device.api.writeStream(
                self._stream, [rest], len(rest), flags, timeoutUs=_WRITE_TIMEOUT_US
            ).ret
            if count not in (0, TIMEOUT, UNDERFLOW):
                rest = rest[self._device.check(count) :]
                taken_at = time.monotonic()
            elif time.monotonic() - taken_at > self._timeout_s:
                raise HardwareError(
                    f"no samples were taken in {self._timeout_s:g} s; "
                    "check the device's cable and power"
                )

    def _count_underflows(self) -> int:
        count = 0
        for _ in range(_MAX_STATUSES):
            status = self._device.api.readStreamStatus(self._stream, timeoutUs=0).ret
            if status not in (0, UNDERFLOW):
                break
            if status == UNDERFLOW:
                count += 1
        return count
