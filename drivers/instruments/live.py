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
from pinchlab.drivers.instruments.meter import ScpiMeter
from pinchlab.drivers.instruments.settings import InstrumentSettings
from pinchlab.drivers.radio.faults import blamed_on
from pinchlab.drivers.radio.reading import SnrReading

_POLL_S = 0.05
_GRACE_S = 1.0
_T = TypeVar("_T")


class _Device(Protocol):
    """What `Vna` and `ScpiMeter` both provide."""

    def identity(self) -> str: ...

    def read(self) -> dict[str, SnrReading]:
        """Take a fresh reading for each S-parameter or query."""

    def describe(self) -> dict[str, Any]: ...

    def restore_settings(self) -> None:
        """Put back the instrument's settings as they were found."""


_Opener = Callable[[InstrumentSettings, Sequence[str], Callable[[Any], None]], _Device]


class LiveInstrument:
    """A VNA or a meter, read over VISA.

    `questions` gives each client's S-parameter or query, and clients may share one. After any
    failure it disconnects, so that a late answer is never taken for the next question's. The next
    reading connects again.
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
        self._opener = _opener(settings, self._label)
        self._resources: list[Any] = []
        self._device: _Device | None = None
        self._description: dict[str, Any] = {}
        self._connected(cancel)

    def read(self, cancel: Event | None = None) -> dict[str, SnrReading]:
        """Return a fresh level for each client, on the instrument's own scale."""
        device, identity = self._connected(cancel), self._description["identity"]

        def read() -> dict[str, SnrReading]:
            levels = device.read()
            # A stray or missing answer would shift every later one, including this one.
            answer = device.identity()
            if answer != identity:
                raise HardwareError(
                    f"its answers are out of step with the questions: it gave {answer!r:.60} "
                    "for its name"
                )
            return levels

        levels = self._call_with_deadline(read, cancel)
        return {client: levels[question] for client, question in self._questions.items()}

    def describe(self) -> dict[str, Any]:
        return {self._name: self._description}

    def close(self) -> None:
        if self._device:
            with suppress(PinchlabError):
                self._call_with_deadline(self._device.restore_settings, None)
        self._disconnect()

    def _connected(self, cancel: Event | None) -> _Device:
        """Return the open device, connecting first if need be."""
        settings, resources = self._settings, self._resources

        def opened(resource: Any) -> None:
            resources.append(resource)
            # Our own deadline expires first. This time-out only ends an abandoned call.
            resource.timeout = 1000 * (settings.timeout_s + _GRACE_S)
            if "::INSTR" in resource.resource_name and "ASRL" not in resource.resource_name:
                # These buses keep an unread answer from one connection to the next.
                resource.clear()

        def connect() -> tuple[_Device, str]:
            device = self._opener(settings, list(dict.fromkeys(self._questions.values())), opened)
            identity = device.identity()
            if device.identity() != identity:
                raise HardwareError("its answers are out of step with the questions")
            return device, identity

        if not self._device:
            self._device, identity = self._call_with_deadline(connect, cancel)
            given = {"driver": settings.driver, "address": settings.address}
            self._description = given | {"identity": identity} | self._device.describe()
        return self._device

    def _call_with_deadline(self, work: Callable[[], _T], cancel: Event | None) -> _T:
        """Run `work` on a thread, and abandon it after `timeout_s` or on Ctrl-C.

        VISA's own time-out would not do, since it starts again at every byte.
        """
        check_cancel(cancel)
        job: Future[_T] = Future()

        def run() -> None:
            try:
                job.set_result(work())
            except Exception as error:
                job.set_exception(_as_hardware_error(error))

        Thread(target=run, name=f"instrument-{self._name}", daemon=True).start()
        timeout_s = self._settings.timeout_s
        deadline = time.monotonic() + timeout_s
        try:
            with blamed_on(self._label):
                while not wait([job], _POLL_S).done:
                    # Let a short sweep end, or the analyser's settings could not be restored.
                    if cancel and cancel.is_set() and not wait([job], _GRACE_S).done:
                        check_cancel(cancel)
                    if time.monotonic() > deadline:
                        raise HardwareError(
                            f"no answer within {timeout_s:g} s. Check that it is on, is the kind "
                            "that `driver` says, and knows the query; for a slow sweep, raise "
                            "timeout_s"
                        )
                return job.result()
        except BaseException:
            self._disconnect()
            raise

    def _disconnect(self) -> None:
        resources, self._resources, self._device = self._resources, [], None
        for resource in resources:
            # Closing may itself talk to an instrument that no longer answers.
            closing = Thread(target=_close, args=(resource,), daemon=True)
            closing.start()
            closing.join(_GRACE_S)


def _close(resource: Any) -> None:
    with suppress(Exception):
        resource.close()


def _as_hardware_error(error: Exception) -> Exception:
    from pyvisa.errors import VisaIOError

    if isinstance(error, PinchlabError):
        return error
    cause = f"{type(error).__name__}: {error!s:.200}"
    if isinstance(error, OSError | VisaIOError):
        return HardwareError(f"cannot talk to it ({cause}); check its address, cable and power")
    return HardwareError(f"it cannot be opened, or its answer makes no sense ({cause})")


def _opener(settings: InstrumentSettings, label: str) -> _Opener:
    """Import and return the driver's class.

    This is done before the first deadline, as it is slow.
    """
    if not (find_spec("pyvisa") and (settings.backend != "py" or find_spec("pyvisa_py"))):
        raise InputError(f"{label}: this needs pyvisa: pip install 'pinchlab[instruments]'")
    if settings.backend == "py":
        import_module("pyvisa_py")
    if not settings.is_vna:
        return ScpiMeter
    from pinchlab.drivers.instruments.vna import Vna

    return Vna
