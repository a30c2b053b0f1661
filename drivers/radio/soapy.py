"""Receives fresh, unbroken samples from a SoapySDR device: USRP, Pluto, HackRF or RTL-SDR."""

import os
from collections.abc import Iterator
from contextlib import ExitStack
from typing import Any

import numpy as np

from pinchlab._errors import HardwareError
from pinchlab._warnings.readings import ReadingSpansBuffers, ReadingWarning, ToneOutsideFilter
from pinchlab.drivers.radio.background import BackgroundReader
from pinchlab.drivers.radio.protocol import Pieces, Samples
from pinchlab.drivers.radio.settings import RadioSettings, soapy_arguments
from pinchlab.drivers.radio.soapy_tuning import tune

_TIMEOUT, _CORRUPTION, _OVERFLOW = -1, -3, -4
_READ_TIMEOUT_US = 100_000
_READ_SAMPLES = 16_384
# A Pluto's buffer: long enough to keep up, and short enough to fill before libiio gives up.
_PLUTO_SHORTEST_S, _PLUTO_LONGEST_S = 1 / 60, 0.5
_PLUTO_MAX_SAMPLES = 2**22


def open_device(text: str) -> tuple[Any, Any, str]:
    """Open a device, and return the SoapySDR module, the device and its driver's name."""
    try:
        import SoapySDR
    except ImportError as error:
        raise HardwareError(
            "SoapySDR's Python binding is not on this Python's path; pip cannot install it. "
            "Install python3-soapysdr and follow docs/radios.md"
        ) from error
    if "SOAPY_SDR_LOG_LEVEL" not in os.environ:
        SoapySDR.setLogLevel(SoapySDR.SOAPY_SDR_NOTICE)  # Modules announce every new stream.
    arguments = soapy_arguments(text)
    try:
        device = SoapySDR.Device(arguments)
    except RuntimeError as error:
        raise HardwareError(
            f"cannot open the device ({error}); is it plugged in, free, and its SoapySDR "
            "module installed?"
        ) from error
    return SoapySDR, device, arguments.get("remote:driver", arguments["driver"])


class SoapySource:
    """An `IqSource` on a SoapySDR receiver. README.md here lists the flaws that it works around."""

    def __init__(self, settings: RadioSettings) -> None:
        self._soapy, self._device, self._driver = open_device(settings.source)
        self._channel = self._soapy.SOAPY_SDR_RX, settings.channel or 0
        self._reader = BackgroundReader()
        with ExitStack() as opened:
            opened.callback(self._device.close)
            self._actual = tune(self._device, self._channel, self._driver, settings)
            # Some USRPs fail once a few hundred streams have been set up, so UHD keeps its first.
            self._kept_stream = self._set_up(opened, {}) if self._driver == "uhd" else None
            self._opened = opened.pop_all()

    def stream(self, unbroken: int = 0) -> Pieces:
        """Start a fresh stream.

        `unbroken` is how many samples in a row the reading needs.
        """
        return self._reader.relay(self._pieces(unbroken))

    def warnings_for(self, unbroken: int, tone_hz: float) -> Iterator[ReadingWarning]:
        """Yield the problems of such a reading that its samples would not show."""
        filter_hz = self._actual["filter_hz"]
        if filter_hz and abs(tone_hz) > filter_hz / 2:
            yield ToneOutsideFilter(filter_hz)
        buffer = self._pluto_buffer(unbroken)
        if buffer and buffer < unbroken:
            yield ReadingSpansBuffers(buffer)

    def describe(self) -> dict[str, Any]:
        return self._actual

    def close(self) -> None:
        self._reader.unless_stuck(self._opened.close)

    def _pieces(self, unbroken: int) -> Pieces:
        buffer = self._pluto_buffer(unbroken)
        with ExitStack() as reading:
            stream = self._kept_stream
            if stream is None:
                # Only closing a stream makes a HackRF forget a buffer that was half read.
                stream = self._set_up(reading, {"bufflen": str(buffer)} if buffer else {})
            else:
                # What was on its way when the stream last stopped is still queued.
                while True:
                    old = self._read(stream)
                    if old is not None and len(old) == 0:
                        break
                    yield np.empty(0, np.complex64)
            self._check(self._device.activateStream(stream))
            reading.callback(self._device.deactivateStream, stream)
            received = 0
            while True:
                piece = self._read(stream)
                yield piece
                if buffer and buffer >= unbroken and piece is not None:
                    received += len(piece)
                    if received % buffer == 0:
                        yield None

    def _pluto_buffer(self, unbroken: int) -> int | None:
        """Return the buffer length to ask of a Pluto, or None for any other device.

        A Pluto reports no overflow, so only the samples of one buffer are sure to be unbroken.
        """
        if self._driver != "plutosdr":
            return None
        rate_hz = self._actual["sample_rate_hz"]
        wanted = max(unbroken, round(_PLUTO_SHORTEST_S * rate_hz))
        return int(min(wanted, round(_PLUTO_LONGEST_S * rate_hz), _PLUTO_MAX_SAMPLES))

    def _set_up(self, owner: ExitStack, options: dict[str, str]) -> Any:
        direction, number = self._channel
        stream = self._device.setupStream(direction, self._soapy.SOAPY_SDR_CF32, [number], options)
        owner.callback(self._device.closeStream, stream)
        return stream

    def _read(self, stream: Any) -> Samples | None:
        """Read one block. It is empty after a time-out, and None if samples were lost."""
        piece = np.empty(_READ_SAMPLES, np.complex64)  # The binding does not check the type.
        count = self._device.readStream(stream, [piece], len(piece), timeoutUs=_READ_TIMEOUT_US).ret
        if count in (_CORRUPTION, _OVERFLOW):
            return None
        return piece[: 0 if count == _TIMEOUT else self._check(count)]

    def _check(self, code: int) -> int:
        if code < 0:
            raise HardwareError(f"the stream failed: {self._soapy.errToStr(code)}")
        return code
