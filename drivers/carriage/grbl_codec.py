"""Decodes the bytes that a Grbl controller sends into messages, one for each line.

It does no I/O.
"""

import re
from dataclasses import dataclass

STATUS = b"?"
HOLD = b"!"
RESET = b"\x18"
UNPRINTABLE_STATUS = b"\x80"
UNPRINTABLE_HOLD = b"\x82"
MAX_LINE_BYTES = 512

_NUMBER = r"-?\d{1,12}(?:\.\d*)?"
_NAMED_SETTING = r"\$(N\d|[A-Za-z]*/[\w/]+)=(.*)"
_STATE = r"(Idle|Run|Jog|Home|Alarm|Check|Sleep|Hold|Door|Tool|Starting)(?::(\d+))?"


@dataclass(frozen=True)
class Ok:
    """The reply to a line that was accepted."""


@dataclass(frozen=True)
class Error:
    """The reply to a line that was refused."""

    code: int


@dataclass(frozen=True)
class Alarm:
    """The controller has stopped, and is locked until it is reset or homed."""

    code: int


@dataclass(frozen=True)
class WelcomeMessage:
    """The banner that a controller prints each time it starts or is reset."""

    firmware: str
    version: str


@dataclass(frozen=True)
class SettingLine:
    """One numbered setting, such as $100=80."""

    number: int
    value: str


@dataclass(frozen=True)
class Feedback:
    """A line in brackets, such as [MSG:Check Limits], or a named setting ($N0=...)."""

    key: str
    value: str


@dataclass(frozen=True)
class StartUpLine:
    """The echo of a stored line that the controller has just run."""

    text: str


@dataclass(frozen=True)
class Status:
    """A status report, reduced to the X axis. Positions are in mm, or in inches under $13=1."""

    state: str
    substate: int | None
    machine_x: float | None
    work_x: float | None
    work_offset_x: float | None
    pins: str


@dataclass(frozen=True)
class Garbage:
    """A line that is no known message, probably because it was damaged."""

    line: bytes

    @property
    def is_damaged_report(self) -> bool:
        return self.line.startswith(b"<") or self.line.endswith(b">") or b"|" in self.line


Message = (
    Ok | Error | Alarm | WelcomeMessage | SettingLine | Feedback | StartUpLine | Status | Garbage
)


class Decoder:
    """Splits a stream of bytes into messages, which are the same however the bytes arrive."""

    def __init__(self) -> None:
        self._partial = b""

    def feed(self, data: bytes) -> list[Message]:
        """Return the messages that these bytes complete, and keep any unfinished line."""
        # A report that has lost its line ending must not take the next `ok` with it.
        text = (self._partial + data).replace(b"\r", b"\n").replace(b">ok", b">\nok")
        *lines, partial = text.split(b"\n")
        self._partial = partial[: MAX_LINE_BYTES + 1]
        return [decode_line(line[: MAX_LINE_BYTES + 1]) for line in lines if line]


def decode_line(line: bytes) -> Message:
    text = line.decode("latin-1")
    if len(line) > MAX_LINE_BYTES:
        return Garbage(line)
    # A rebooting chip can leave half a line, or noise, ahead of its banner.
    if match := re.search(r"(GrblHAL|Grbl) (\d{1,3}\.\d{1,3}\w*) \[.*help\]$", text, re.ASCII):
        return WelcomeMessage("FluidNC" if "FluidNC" in text else match[1], match[2])
    if not (text.isascii() and text.isprintable()):
        return Garbage(line)
    return _decode_text(text) or Garbage(line)


def _decode_text(text: str) -> Message | None:
    if text == "ok":
        return Ok()
    if match := re.fullmatch(r"(error|ALARM):(\d+)", text):
        return Error(int(match[2])) if match[1] == "error" else Alarm(int(match[2]))
    if match := re.fullmatch(r"\$(\d+)=(.*)", text):
        return SettingLine(int(match[1]), match[2])
    if match := re.fullmatch(r"\[([^:]*):?(.*)\]", text) or re.fullmatch(_NAMED_SETTING, text):
        return Feedback(match[1], match[2])
    if match := re.fullmatch(r">(.*):(ok|error:\d+)", text):
        return StartUpLine(match[1])
    if match := re.fullmatch(rf"<{_STATE}\|([^<>]+)>", text):
        return _decode_status(match[1], match[2], match[3])
    return None


def _decode_status(state: str, substate: str | None, text: str) -> Status | None:
    fields = {key: value for key, _, value in (f.partition(":") for f in text.split("|"))}
    x: dict[str, float] = {}
    for key in fields.keys() & {"MPos", "WPos", "WCO"}:
        value = first_axis(fields[key])
        if value is None:
            return None
        x[key] = value
    if "MPos" not in x and "WPos" not in x:
        return None
    number = None if substate is None else int(substate)
    return Status(state, number, x.get("MPos"), x.get("WPos"), x.get("WCO"), fields.get("Pn", ""))


def first_axis(coordinates: str) -> float | None:
    """Return the first number of a list such as "1.5,0,0", or None if it is malformed."""
    match = re.fullmatch(rf"({_NUMBER})(,{_NUMBER})*", coordinates)
    return float(match[1]) if match else None
