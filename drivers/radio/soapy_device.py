"""Opens a SoapySDR device, tunes it, and starts and stops its stream in one direction."""

import os
import sys
from contextlib import ExitStack
from threading import Lock
from typing import Any

from pinchlab._errors import HardwareError, InputError
from pinchlab.drivers.radio.devices import DEVICES, DeviceKind
from pinchlab.drivers.radio.settings import soapy_arguments
from pinchlab.drivers.radio.soapy_tuning import TuningSettings, tune

TIMEOUT, CORRUPTION, OVERFLOW, UNDERFLOW = -1, -3, -4, -7
"""SoapySDR's codes for a read or a write that moved no samples."""

_STREAM_MARK = 9  # SOAPY_SDR_SSI
_opening = Lock()
_first_address: dict[str, str] = {}
"""For each driver that serves one device in a process, the device that it has opened."""


class SoapyDevice:
    """A tuned receiver or transmitter. `api` is SoapySDR's own object for it."""

    def __init__(self, text: str, settings: TuningSettings, transmits: bool) -> None:
        self._soapy = soapy = _import_soapy()
        arguments = soapy_arguments(text)
        driver = arguments.get("remote:driver", arguments["driver"])
        self.kind = DEVICES.get(driver, DeviceKind())
        if transmits and self.kind.logs_silence:
            soapy.registerLogHandler(_log_all_but_stream_marks)
        self.api = self._open(arguments)
        self.end_of_burst: int = soapy.SOAPY_SDR_END_BURST
        direction = soapy.SOAPY_SDR_TX if transmits else soapy.SOAPY_SDR_RX
        self._channel = direction, settings.channel or 0
        with ExitStack() as opened:
            opened.callback(self.api.close)
            self.tuning = tune(self.api, self._channel, transmits, driver, self.kind, settings)
            self._kept_stream = self._set_up(opened, {}) if self.kind.keeps_stream else None
            self._opened = opened.pop_all()

    def stream(self, owner: ExitStack, options: dict[str, str] | None = None) -> Any:
        """Return a stream that is not yet active: the kept one, or a new one that `owner` closes.

        Only closing its stream empties a HackRF's queue, and turns a Pluto's oscillator off.
        """
        return self._kept_stream if self.kind.keeps_stream else self._set_up(owner, options or {})

    def activate(self, owner: ExitStack, stream: Any) -> None:
        """Start a stream, which `owner` stops."""
        self.check(self.api.activateStream(stream))
        owner.callback(self.api.deactivateStream, stream)

    def check(self, code: int) -> int:
        """Return a stream call's result, or raise if it is an error."""
        if code < 0:
            raise HardwareError(f"the stream failed: {self._soapy.errToStr(code)}")
        return code

    def close(self) -> None:
        self._opened.close()

    def _open(self, arguments: dict[str, str]) -> Any:
        driver = arguments["driver"]
        address = arguments.get("uri") or arguments.get("hostname") or "the first one found"
        with _opening:
            if _first_address.get(driver, address) != address:
                raise InputError(
                    f"this process has opened another such device ({_first_address[driver]}), "
                    "and their SoapySDR module would use that one again. Give each its own "
                    "command, such as `pinchlab radio serve` for a receiver"
                )
            try:
                device = self._soapy.Device(arguments)
            except RuntimeError as error:
                raise HardwareError(
                    f"cannot open the device ({error}); is it plugged in, free, and its SoapySDR "
                    "module installed?"
                ) from error
            if self.kind.one_per_process and driver in DEVICES:
                _first_address[driver] = address
        return device

    def _set_up(self, owner: ExitStack, options: dict[str, str]) -> Any:
        direction, number = self._channel
        stream = self.api.setupStream(direction, self._soapy.SOAPY_SDR_CF32, [number], options)
        owner.callback(self.api.closeStream, stream)
        return stream


def _log_all_but_stream_marks(level: int, message: str) -> None:
    if level != _STREAM_MARK:
        sys.stderr.write(f"{message}\n")


def _import_soapy() -> Any:
    try:
        import SoapySDR
    except ImportError as error:
        raise HardwareError(
            "SoapySDR's Python binding is not on this Python's path; pip cannot install it. "
            "Install python3-soapysdr and follow docs/radios.md"
        ) from error
    if "SOAPY_SDR_LOG_LEVEL" not in os.environ:
        SoapySDR.setLogLevel(SoapySDR.SOAPY_SDR_NOTICE)  # Modules announce every new stream.
    return SoapySDR
