"""Transmits through a SoapySDR device: USRP, Pluto or HackRF."""

import time
from contextlib import ExitStack
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pinchlab._errors import HardwareError
from pinchlab.drivers.radio.soapy import open_device
from pinchlab.drivers.radio.soapy_tuning import tune
from pinchlab.drivers.uplink.pacer import TransmitPacer
from pinchlab.drivers.uplink.protocol import Outgoing
from pinchlab.drivers.uplink.settings import TransmitterSettings

_TIMEOUT, _UNDERFLOW = -1, -7
_WRITE_TIMEOUT_US = 100_000
_LEAD_S = 0.2
_LATENCY_S = 0.01
_HACKRF_BUFFERS_IN_FLIGHT = 4
_MAX_STATUSES = 100
_GAIN_EXCESS_DB = 0.5


class SoapySink:
    """An `IqSink` on a SoapySDR transmitter. Its stream is active only during `send`."""

    def __init__(self, settings: TransmitterSettings) -> None:
        self._settings = settings
        self._soapy, self._device, self._driver = open_device(settings.sink)
        self._channel = self._soapy.SOAPY_SDR_TX, settings.channel or 0
        with ExitStack() as opened:
            opened.callback(self._device.close)
            # No driver is named, since the flaws that `tune` knows are those of receivers.
            gain_db = tune(self._device, self._channel, "", settings)["gain_db"]
            if gain_db > (settings.gain_db or 0.0) + _GAIN_EXCESS_DB:
                raise HardwareError(
                    f"gain_db was set to {settings.gain_db:g}, but the device would send with "
                    f"{gain_db:g}"
                )
            # Some USRPs fail once a few hundred streams have been set up, so UHD keeps its first.
            self._kept_stream = self._set_up(opened) if self._driver == "uhd" else None
            self._opened = opened.pop_all()

    def send(self, pieces: Outgoing) -> int:
        rate_hz = self._settings.sample_rate_hz
        with ExitStack() as sending:
            # Only closing its stream turns a Pluto's oscillator off, and empties a HackRF's queue.
            stream = self._set_up(sending) if self._kept_stream is None else self._kept_stream
            buffer = self._device.getStreamMTU(stream)
            self._check(self._device.activateStream(stream))
            sending.callback(self._device.deactivateStream, stream)
            pacer = TransmitPacer(rate_hz, max(_LEAD_S, 2 * buffer / rate_hz))
            written = reported = 0
            for piece in pieces:
                pacer.add(len(piece))
                self._write(stream, piece)
                # A HackRF reports an underflow for as long as its first buffer is not full.
                underflows = self._count_underflows(stream)
                if written >= buffer:
                    reported += underflows
                written += len(piece)
                pacer.wait_for_room()
            underruns = max(reported, pacer.underruns)
            # A HackRF sends only whole buffers, and drops what is queued when it is stopped.
            zeros = np.zeros(buffer - written % buffer, np.complex64)
            pacer.add(len(zeros))
            self._write(stream, zeros, self._soapy.SOAPY_SDR_END_BURST)
            queued = _HACKRF_BUFFERS_IN_FLIGHT + 1 if self._driver == "hackrf" else 1
            pacer.wait_until_sent(_LATENCY_S + queued * buffer / rate_hz)
        return underruns

    def close(self) -> None:
        self._opened.close()

    def _set_up(self, owner: ExitStack) -> Any:
        direction, number = self._channel
        stream = self._device.setupStream(direction, self._soapy.SOAPY_SDR_CF32, [number], {})
        owner.callback(self._device.closeStream, stream)
        return stream

    def _write(self, stream: Any, samples: NDArray[np.complex64], flags: int = 0) -> None:
        rest = np.ascontiguousarray(samples, np.complex64)  # The binding does not check the type.
        taken_at = time.monotonic()
        while len(rest):
            count = self._device.writeStream(
                stream, [rest], len(rest), flags, timeoutUs=_WRITE_TIMEOUT_US
            ).ret
            if count not in (0, _TIMEOUT, _UNDERFLOW):
                rest = rest[self._check(count) :]
                taken_at = time.monotonic()
            elif time.monotonic() - taken_at > self._settings.timeout_s:
                raise HardwareError(
                    f"no samples were taken in {self._settings.timeout_s:g} s; "
                    "check the device's cable and power"
                )

    def _count_underflows(self, stream: Any) -> int:
        count = 0
        for _ in range(_MAX_STATUSES):
            status = self._device.readStreamStatus(stream, timeoutUs=0).ret
            if status not in (0, _UNDERFLOW):
                break
            if status == _UNDERFLOW:
                count += 1
        return count

    def _check(self, code: int) -> int:
        if code < 0:
            raise HardwareError(f"the stream failed: {self._soapy.errToStr(code)}")
        return code
