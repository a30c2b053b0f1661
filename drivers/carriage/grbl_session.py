"""Exchanges lines with a Grbl controller: connecting, one command at a time, and stopping."""

import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from threading import Event
from typing import TypeVar

from pinchlab._errors import HardwareError, check_cancel
from pinchlab.drivers.carriage import grbl_codec as codec
from pinchlab.drivers.carriage.grbl_codec import Alarm, Error, Feedback, Ok, Status, WelcomeMessage
from pinchlab.drivers.carriage.grbl_codes import alarm_error, explain_error
from pinchlab.drivers.carriage.grbl_start_up import moves_x, start_up_move
from pinchlab.drivers.carriage.ports import SerialPort

T = TypeVar("T")

POLL_S = 0.05
READ_ATTEMPTS = 3
_BOOT_S = 2.5
_FIRST_ASK_S = 0.3
_ALARM_PAUSE_S = 0.6
_LOCKED_UP = Feedback("MSG", "Reset to continue")


class RestartedError(HardwareError):
    """The controller restarted by itself, as its unexpected welcome message shows."""


class _RefusedError(HardwareError):
    """The controller answered with an error number."""


class _DamagedReplyError(HardwareError):
    """A reply was damaged or cut short, and may be whole the next time."""


class GrblSession:
    """One connection to a controller, which pairs each command with its reply."""

    def __init__(self, port: SerialPort, timeout_s: float) -> None:
        self.timeout_s = timeout_s
        self.banner = WelcomeMessage("Grbl", "1.1")
        self.firmware = "Grbl"
        """The real firmware. grblHAL and FluidNC can both claim to be Grbl in their banner."""
        self.settings_were_lost = False
        self._port = port
        self._status_byte, self._hold_byte = codec.STATUS, codec.HOLD
        self._decoder = codec.Decoder()
        self._pending: deque[codec.Message] = deque()

    def connect(self, cancel: Event | None) -> None:
        """Find the controller, and leave it freshly reset and at rest.

        Until a device has answered as Grbl, it is sent only `?` and the reset byte, never a line.
        """
        heard = b""
        # A homing or locked-up Grbl heeds only a reset. After that, a bootloader is left in peace.
        for request, wait_s in [
            (codec.STATUS, _FIRST_ASK_S),
            (codec.RESET, _BOOT_S),
            (codec.STATUS, self.timeout_s / 5),
            (codec.RESET, self.timeout_s / 2),
        ]:
            self._port.write(request)
            for event in self._listen(wait_s, cancel=cancel):
                if isinstance(event, WelcomeMessage):
                    self._check_version()
                    self._status_after_restart()
                    return
                if isinstance(event, Status | Alarm):
                    self.stop()
                    return
                if isinstance(event, codec.Garbage):
                    heard = event.line[:60]
        said = f"it sent {heard!r}" if heard else "it gave no reply"
        raise HardwareError(
            f"no Grbl controller answers there ({said})",
            remedy="check the port, the power, baud and dtr",
        )

    def _check_version(self) -> None:
        if self.banner.version.startswith(("0.", "1.0")):
            raise HardwareError(
                f"Grbl {self.banner.version} is too old", remedy="flash Grbl 1.1 or grblHAL"
            )

    def use_unprintable_commands(self) -> None:
        """Switch to grblHAL's unprintable bytes for status and hold.

        Under $39=0, grblHAL reads `?` and `!` as text while it works on a `$` line.
        """
        self._status_byte, self._hold_byte = codec.UNPRINTABLE_STATUS, codec.UNPRINTABLE_HOLD

    def command(self, line: str) -> list[codec.Message]:
        """Send a line, and return what came before its `ok`."""
        self.send(line)
        replies: list[codec.Message] = []
        damage = None
        for event in self._listen(self.timeout_s):
            if isinstance(event, Ok):
                if damage:
                    raise damage
                return replies
            try:
                replies.append(self._checked(event, line))
            except _DamagedReplyError as error:
                # Reading on to the `ok` keeps later replies paired with their commands.
                damage = error
        raise damage or self._timeout_error(line)

    def ask(self, query: str) -> dict[str, str]:
        """Send a query, and return its answer's keys and values.

        A query changes nothing, so it is sent again if the reply is damaged.
        """
        for _ in range(READ_ATTEMPTS - 1):
            with suppress(_DamagedReplyError):
                return _by_key(self.command(query))
        return _by_key(self.command(query))

    def ask_if_known(self, query: str) -> dict[str, str]:
        """Like `ask`, but return no keys if this firmware refuses the query."""
        try:
            return self.ask(query)
        except _RefusedError:
            # grblHAL repeats its last error until it gets a blank line.
            self.command("")
            return {}

    def send(self, line: str) -> None:
        self._port.write(line.encode("ascii") + b"\n")

    def watch(
        self, line: str, cancel: Event, silence_s: float, poll_s: float = POLL_S
    ) -> Iterator[Status]:
        """Send a line that takes time, and yield status reports until its `ok`."""
        self.send(line)
        while True:
            for event in self._listen(silence_s, self._status_byte, poll_s, cancel, ask_now=False):
                if isinstance(self._checked(event, line), Ok):
                    return
                if isinstance(event, Status):
                    yield event
                    break
            else:
                raise self._timeout_error(line)

    def poll(self, line: str, cancel: Event, pause_s: float) -> Iterator[tuple[float, Status]]:
        """Like `watch`, but yield each report with the time at which it was asked for."""
        self.send(line)
        while True:
            time.sleep(pause_s)
            # A late report is dropped here, or it would be taken for the answer to the next `?`.
            if any(isinstance(self._checked(event, line), Ok) for event in self._unread()):
                return
            asked_s = time.monotonic()
            for event in self._listen(self.timeout_s, self._status_byte, POLL_S, cancel):
                if isinstance(self._checked(event, line), Ok):
                    return
                if isinstance(event, Status):
                    yield asked_s, event
                    break
            else:
                raise self._timeout_error(line)

    def status(self) -> Status:
        """Return a fresh status report. First raise any alarm or restart that is still unread."""
        for event in self._unread():
            self._checked_unsolicited(event)
        for event in self._listen(self.timeout_s, self._status_byte, 5 * POLL_S):
            report = self._checked_unsolicited(event)
            if isinstance(report, Status):
                return report
        raise self._timeout_error("?")

    def stop(self, braking_s: float = 60.0, homing: bool = False) -> bool:
        """Brake, then reset to empty the queue. Returns whether the position survived."""
        kept = not homing and self._brake(braking_s)
        deadline = time.monotonic() + self.timeout_s + _ALARM_PAUSE_S
        while time.monotonic() < deadline:
            # A reset sent in the pause after an alarm is lost, so it may need repeating.
            self._port.write(codec.RESET)
            for event in self._listen(min(self.timeout_s, 2 * _ALARM_PAUSE_S)):
                kept = kept and not isinstance(event, Alarm)
                if event == _LOCKED_UP:
                    break
                if isinstance(event, WelcomeMessage):
                    return self._status_after_restart().state == "Idle" and kept
        raise self._timeout_error("a reset")

    def _brake(self, braking_s: float) -> bool:
        """Send a feed hold, and return whether the axis came to rest without losing steps."""
        deadline = time.monotonic() + braking_s + self.timeout_s
        idle_reports = 0
        hold_and_ask, ask_now = self._hold_byte + self._status_byte, True
        while time.monotonic() < deadline:
            events = self._listen(self.timeout_s, hold_and_ask, ask_now=ask_now)
            news = (
                e
                for e in events
                if isinstance(e, Status | Alarm | WelcomeMessage) or e == _LOCKED_UP
            )
            event = next(news, None)
            if not isinstance(event, Status) or event.state in ("Alarm", "Home", "Sleep", "Check"):
                break
            # One Idle may be an old report, from before the move began.
            idle_reports = idle_reports + 1 if event.state == "Idle" else 0
            held = (event.state, event.substate) in (("Hold", 0), ("Door", 0), ("Door", 1))
            if held or idle_reports == 2:
                return True
            ask_now = False
        return False

    def _status_after_restart(self) -> Status:
        for event in self._listen(self.timeout_s, self._status_byte, 5 * POLL_S):
            if isinstance(event, Status):
                return self.await_start_up(event)
        raise self._timeout_error("?")

    def await_start_up(self, first: Status) -> Status:
        """Wait for the stored start-up lines to finish, and return the report at rest.

        They may move another axis. If X moves, as it can from a file that they call, the motion is
        held and an error is raised.
        """
        report, deadline = first, time.monotonic() + self.timeout_s
        while report.state == "Run" and time.monotonic() < deadline:
            time.sleep(POLL_S)
            report = self.status()
            if (report.machine_x, report.work_x) != (first.machine_x, first.work_x):
                raise self._hold_start_up_move()
        if report.state == "Run":
            raise self._hold_start_up_move()
        return report

    def _listen(
        self,
        wait_s: float,
        ask: bytes = b"",
        every_s: float = POLL_S,
        cancel: Event | None = None,
        ask_now: bool = True,
    ) -> Iterator[codec.Message]:
        """Yield messages for `wait_s`, and meanwhile send the bytes `ask` every `every_s`."""
        started = time.monotonic()
        next_ask = started if ask_now else started + every_s
        while True:
            now = time.monotonic()
            if now >= started + wait_s and not self._has_unread_reply(now - started - wait_s):
                return
            check_cancel(cancel)
            if ask and now >= next_ask:
                self._port.write(ask)
                next_ask = now + every_s
            if event := self._next():
                yield event

    def _unread(self) -> Iterator[codec.Message]:
        """Yield the messages that have already arrived."""
        deadline = time.monotonic() + self.timeout_s
        while (self._pending or self._port.waiting) and time.monotonic() < deadline:
            if event := self._next():
                yield event

    def _has_unread_reply(self, late_s: float) -> bool:
        """Whether a reply has arrived but is unread, as when this process was the slow one."""
        return late_s < self.timeout_s and bool(self._pending or self._port.waiting)

    def _next(self) -> codec.Message | None:
        if not self._pending:
            self._pending.extend(self._decoder.feed(self._port.read()))
        event = self._pending.popleft() if self._pending else None
        if isinstance(event, WelcomeMessage):
            self.banner = event
            if event.firmware != "Grbl":
                self.firmware = event.firmware
        elif isinstance(event, codec.StartUpLine) and moves_x(event.text):
            raise self._hold_start_up_move(event.text)
        elif event == Error(7):
            self.settings_were_lost = True
        return event

    def _hold_start_up_move(self, line: str | None = None) -> HardwareError:
        """Hold a start-up line's move, and return its error. A reset would restart it."""
        self._port.write(self._hold_byte)
        return start_up_move(line)

    def _checked(self, event: codec.Message, line: str) -> codec.Message:
        """Return a message that came in reply to `line`, or raise the fault that it shows."""
        match event:
            case Error(7) if line.startswith("$"):
                # The listing ends early, its bad entry is replaced, and an `ok` still follows.
                problem, remedy = explain_error(7)
                raise _DamagedReplyError(f"`{line}` was cut short by {problem}", remedy=remedy)
            case Error(code):
                problem, remedy = explain_error(code)
                raise _RefusedError(f"`{line}` was refused with {problem}", remedy=remedy)
            case Alarm(code):
                raise alarm_error(code, self.firmware)
            case Feedback("MSG", text) if line == "$H" and "Unlocked" in text:
                raise HardwareError(
                    "`$H` arrived as `$X`, so nothing was homed", remedy="check the cable"
                )
            case WelcomeMessage():
                raise RestartedError(
                    "the controller restarted, so the position is lost",
                    remedy="check its power supply and USB cable",
                )
            case codec.Garbage(text) if not event.is_damaged_report:
                raise _DamagedReplyError(
                    f"the reply {text[:80]!r} to `{line}` is garbled",
                    remedy="check the cable, and keep it away from the motor's wires",
                )
        return event

    def _checked_unsolicited(self, event: codec.Message) -> codec.Message:
        if isinstance(self._checked(event, "?"), Ok):
            raise HardwareError(
                "an `ok` came that no command was waiting for",
                remedy="check the cable, and that no other program uses the port",
            )
        return event

    def _timeout_error(self, line: str) -> HardwareError:
        return HardwareError(
            f"no reply to `{line}` in time", remedy="check the cable and the power"
        )


def read_confirmed(read: Callable[[], T], subject: str) -> T:
    """Call `read` until two results agree, since a damaged reply can still be well formed."""
    seen = [read()]
    for _ in range(READ_ATTEMPTS):
        value = read()
        if value in seen:
            return value
        seen.append(value)
    raise HardwareError(f"the reading of {subject} differs each time", remedy="check the cable")


def _by_key(replies: list[codec.Message]) -> dict[str, str]:
    return {reply.key: reply.value for reply in replies if isinstance(reply, Feedback)}
