"""Reads one connected instrument. Every exchange has a deadline, and Ctrl-C ends the wait."""

import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, wait
from contextlib import suppress
from importlib import import_module
from importlib.util import find_spec
from threading import Event, Thread
from typing import Any, Protocol, TypeVar

from pinchlab._errors import HardwareError, InputError, PinchlabError, check_cancel
from pinchlab.drivers.instruments.connection import Connection, failed_with, no_answer, out_of_step
from pinchlab.drivers.instruments.meter import ScpiMeter
from pinchlab.drivers.instruments.settings import InstrumentSettings
from pinchlab.drivers.instruments.vna import Vna
from pinchlab.drivers.radio.faults import blamed_on
from pinchlab.drivers.radio.reading import SnrReading

_POLL_S = 0.05
_GRACE_S = 1.0
_T = TypeVar("_T")


class _Device(Protocol):
    """What `Vna`, `NanoVna` and `ScpiMeter` all provide."""

    def identity(self) -> str: ...

    def read(self) -> dict[str, SnrReading]:
        """Take a fresh reading for each S-parameter or query."""

    def describe(self) -> dict[str, Any]:
        """Return the settings that its levels depend on, as they are now."""

    def restore_settings(self) -> None:
        """Put back the instrument's settings as they were found."""


_Driver = Callable[[InstrumentSettings, Sequence[str], Connection], _Device]


class LiveInstrument:
    """A VNA or a meter, read over VISA.

    `questions` gives each client's S-parameter or query, and clients may share one. After any
    failure it disconnects, so that a late answer is never taken for the next question's. The next
    reading connects again. A reading is refused if the settings differ from those at the start.
    """

    def __init__(
        self,
        name: str,
        settings: InstrumentSettings,
        questions: Mapping[str, str],
        cancel: Event | None = None,
    ) -> None:
        self._name, self._settings, self._questions = name, settings, dict(questions)
        self._label = f"instrument {name} ({settings.address})"
        self._driver = _driver(settings, self._label)
        self._found: dict[str, str] = {}
        self._connection = Connection(settings, self._found)
        self._device: _Device | None = None
        device = self._connected(cancel)
        self._identity, self._first_settings = self._call_with_deadline(
            lambda: (device.identity(), device.describe()), cancel
        )

    def read(self, cancel: Event | None = None) -> dict[str, SnrReading]:
        """Return a fresh level for each client, on the instrument's own scale."""
        device = self._connected(cancel)

        def read() -> dict[str, SnrReading]:
            levels = device.read()
            # A stray or missing answer would shift every later one, including this one.
            if (answer := device.identity()) != self._identity:
                raise out_of_step(answer, "its name")
            for key, now in device.describe().items():
                if now != (first := self._first_settings[key]):
                    raise HardwareError(f"its {key} was changed from {first} to {now}; put it back")
            return levels

        levels = self._call_with_deadline(read, cancel)
        return {client: levels[question] for client, question in self._questions.items()}

    def describe(self) -> dict[str, Any]:
        given = {"driver": self._settings.driver, "address": self._settings.address}
        return {self._name: given | {"identity": self._identity} | self._first_settings}

    def close(self) -> None:
        if self._device:
            with suppress(PinchlabError):
                self._call_with_deadline(self._device.restore_settings, None)
        self._disconnect()

    def _connected(self, cancel: Event | None) -> _Device:
        """Return the open device, connecting first if need be."""
        if not self._device:
            connection, questions = self._connection, list(dict.fromkeys(self._questions.values()))
            self._device = self._call_with_deadline(
                lambda: self._driver(self._settings, questions, connection), cancel
            )
        return self._device

    def _call_with_deadline(self, work: Callable[[], _T], cancel: Event | None) -> _T:
        """Run `work` on a thread, and abandon it soon after `timeout_s` or on Ctrl-C.

        VISA's own time-out would not do, since it starts again at every byte.
        """
        check_cancel(cancel)
        job: Future[_T] = Future()

        def run() -> None:
            try:
                job.set_result(work())
            except Exception as error:
                job.set_exception(_as_hardware_error(error, timeout_s))

        timeout_s = self._settings.timeout_s
        self._connection.restart_deadline()
        # The connection's own deadline comes first, so that it can ask why no answer came.
        deadline = time.monotonic() + timeout_s + _GRACE_S
        Thread(target=run, name=f"instrument-{self._name}", daemon=True).start()
        try:
            with blamed_on(self._label):
                while not wait([job], _POLL_S).done:
                    # Let a short sweep end, or the analyser's settings could not be restored.
                    if cancel and cancel.is_set() and not wait([job], _GRACE_S).done:
                        check_cancel(cancel)
                    if time.monotonic() > deadline:
                        raise no_answer(timeout_s)
                return job.result()
        except BaseException:
            self._disconnect()
            raise

    def _disconnect(self) -> None:
        # Closing may itself talk to an instrument that no longer answers.
        closing = Thread(target=self._connection.close, daemon=True)
        self._connection, self._device = Connection(self._settings, self._found), None
        closing.start()
        closing.join(_GRACE_S)


def _as_hardware_error(error: Exception, timeout_s: float) -> Exception:
    from pyvisa.errors import VisaIOError

    if isinstance(error, PinchlabError):
        return error
    if failed_with(error, "error_timeout"):
        return no_answer(timeout_s)
    cause = f"{type(error).__name__}: {error!s:.200}"
    if isinstance(error, OSError | VisaIOError):
        return HardwareError(f"cannot talk to it ({cause}); check its address, cable and power")
    return HardwareError(f"its answer makes no sense ({cause})")


def _driver(settings: InstrumentSettings, label: str) -> _Driver:
    """Import the libraries, and return the driver's class.

    This is done before the first deadline, as it is slow.
    """
    if not (find_spec("pyvisa") and (settings.backend != "py" or find_spec("pyvisa_py"))):
        raise InputError(f"{label}: this needs pyvisa: pip install 'pinchlab[instruments]'")
    import_module("pyvisa_py" if settings.backend == "py" else "pyvisa")
    if settings.driver == "nanovna":
        from pinchlab.drivers.instruments.nanovna import NanoVna

        return NanoVna
    return Vna if settings.is_vna else ScpiMeter
