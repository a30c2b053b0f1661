"""One VISA connection to an instrument, and the SCPI exchanges that all instruments share."""

import re
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from pinchlab._errors import HardwareError
from pinchlab.drivers.instruments.settings import InstrumentSettings

_OPENING_REMEDIES = {
    "TCP": "check its address, cable and power",
    "ASR": "check the port's name, that nothing else has it open, and your permission to use it",
    "USB": "check its address; USB also needs libusb and permission to use the device (a udev "
    "rule on Linux, the WinUSB driver on Windows), or a vendor's VISA with `backend: ivi`",
    "GPI": "GPIB needs the adapter's driver with gpib-ctypes, or a vendor's VISA with "
    "`backend: ivi`",
}
"""What to check if an instrument does not open, by the first letters of its address."""
_ERROR = re.compile(r"([-+]?\d+)\s*(,.*)?")
_MAX_ERRORS = 30
_PADDING = "\0 \t\r\n"
_PROMPT_S = 0.5
"""An instrument that is not measuring answers within this time."""
_LEAST_WAIT_S = 0.01


class Connection:
    """A VISA resource whose exchanges share one deadline. Nothing is sent before `open`.

    `found` holds the original values of the settings that were changed. It outlives a connection,
    so that the next one can still put them back.
    """

    def __init__(self, settings: InstrumentSettings, found: dict[str, str]) -> None:
        assert settings.address
        self.address, self.backend = settings.address, f"@{settings.backend}"
        self._timeout_s = settings.timeout_s
        self._resource: Any = None
        self._found = found
        self._name = ""
        self.restart_deadline()

    def restart_deadline(self) -> None:
        self._deadline = time.monotonic() + self._timeout_s

    def open(self) -> None:
        """Connect to a SCPI instrument, and drop the answers and errors that others left unread."""
        import pyvisa

        with self.opening():
            self.adopt(pyvisa.ResourceManager(self.backend).open_resource(self.address))
        self._resource.read_termination = self._resource.write_termination = "\n"
        if self._resource.resource_class == "INSTR":
            try:
                self._resource.clear()
            except Exception as error:
                # pyvisa-py has no device clear for USB or a serial port.
                if not failed_with(error, "error_nonsupported_operation"):
                    raise
        self._synchronise()

    @contextmanager
    def opening(self) -> Iterator[None]:
        """Raise any error inside as a failure to open, with the remedy for this kind of bus."""
        try:
            yield
        except Exception as error:
            cause = " ".join(f"{type(error).__name__}: {error}".split())
            remedy = _OPENING_REMEDIES[self.address[:3].upper()]
            raise HardwareError(f"it cannot be opened ({cause:.200})", remedy=remedy) from error

    def adopt(self, resource: Any) -> None:
        """Take over an open resource, so that it has a time-out and `close` closes it."""
        self._resource = resource
        resource.timeout = 1000 * self._timeout_s

    def close(self) -> None:
        with suppress(Exception):
            if self._resource:
                self._resource.close()

    def write(self, command: str) -> None:
        self._set_timeout(self._left_s)
        self._resource.write(command)

    def ask(self, query: str) -> str:
        """Return a query's answer. If none comes, raise with the reason in the error queue."""
        self.write(query)
        answer = self._read(self._left_s)
        if answer is not None:
            return answer
        self._set_timeout(_PROMPT_S)
        self._resource.write("SYST:ERR?")
        # A late answer to the query may come instead, and has no comma and text.
        error = _ERROR.fullmatch(self._read(_PROMPT_S) or "")
        if error and int(error[1]) and error[2]:
            raise HardwareError(f"it does not answer {query}, and reports {error[0]!r:.100}")
        raise no_answer(self._timeout_s)

    def ask_if_known(self, query: str) -> str | None:
        """Return the answer to a query that needs no measuring, or None if it is not known."""
        self.write(query)
        if (answer := self._read_promptly()) is not None:
            return answer
        # Answers come in order, so one that is only late comes before the instrument's name.
        if (answer := self.identity()) != self._name:
            self._read(self._left_s)
            return answer
        self.write("*CLS")
        return None

    def identity(self) -> str:
        return self.ask("*IDN?")

    def keeps_errors(self) -> bool:
        """Return whether the instrument has an error queue. Call it while the queue is empty."""
        error = _ERROR.fullmatch(self.ask_if_known("SYST:ERR?") or "")
        return error is not None and int(error[1]) == 0

    def take_errors(self) -> list[str]:
        """Empty the error queue, and return its entries, the oldest first."""
        errors = []
        for _ in range(_MAX_ERRORS):
            answer = self.ask("SYST:ERR?")
            if not (error := _ERROR.fullmatch(answer)):
                raise out_of_step(answer, "its errors")
            if int(error[1]) == 0:
                break
            errors.append(answer)
        return errors

    def remember(self, setting: str) -> None:
        """Note a setting's value, which `restore_settings` will put back."""
        if setting not in self._found:
            self._found[setting] = self.ask(f"{setting}?")

    def change(self, setting: str, value: str) -> None:
        """Give a setting a value until `restore_settings`."""
        self.remember(setting)
        self.write(f"{setting} {value}")

    def restore_settings(self) -> None:
        """Put back the remembered settings, the last one first."""
        while self._found:
            self.write(" ".join(self._found.popitem()))
        # An instrument may drop the commands that it has not read when the connection closes.
        self.identity()

    def _synchronise(self) -> None:
        """Drop any answer that is still on its way, and empty the error queue."""
        self._name = self.identity()
        if self.identity() != self._name:
            while self._read_promptly() is not None:
                pass
            self._name = self.identity()
        self.write("*CLS")

    @property
    def _left_s(self) -> float:
        return self._deadline - time.monotonic()

    def _set_timeout(self, wait_s: float) -> None:
        self._resource.timeout = 1000 * max(wait_s, _LEAST_WAIT_S)

    def _read_promptly(self) -> str | None:
        return self._read(min(_PROMPT_S, self._left_s / 4))

    def _read(self, wait_s: float) -> str | None:
        """Return the next answer without its padding, or None if it does not come in time."""
        self._set_timeout(wait_s)
        try:
            answer = part = self._resource.read_raw()
            # pyvisa-py takes a full USB transfer for the end of an answer.
            while len(part) == self._resource.chunk_size and not part.endswith(b"\n"):
                answer += (part := self._resource.read_raw())
        except Exception as error:
            if not failed_with(error, "error_timeout"):
                raise
            return None
        # A NUL that followed the last answer's line feed comes at the start of this one.
        return str(answer.decode("ascii").strip(_PADDING))


def failed_with(error: Exception, status: str) -> bool:
    """Return whether an error is VISA's, with the status code of this name."""
    from pyvisa.constants import StatusCode
    from pyvisa.errors import VisaIOError

    return isinstance(error, VisaIOError) and error.error_code == StatusCode[status]


def no_answer(timeout_s: float) -> HardwareError:
    return HardwareError(
        f"no answer within {timeout_s:g} s. Check that it is on, is the kind that `driver` says, "
        "and knows the query; for a slow sweep or long averaging, raise timeout_s"
    )


def out_of_step(answer: str, asked_for: str) -> HardwareError:
    return HardwareError(
        f"its answers are out of step with the questions: it gave {answer!r:.60} for {asked_for}"
    )
