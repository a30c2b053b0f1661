"""A conversation with a Grbl controller: greeting, one command at a time, and stopping."""

import time
from collections import deque
from collections.abc import Iterator
from threading import Event

from pinchlab._errors import HardwareError, check_cancel
from pinchlab.drivers.carriage import grbl_codec as codec
from pinchlab.drivers.carriage.grbl_codec import Alarm, Banner, Error, Feedback, Ok, Status
from pinchlab.drivers.carriage.grbl_codes import explain_alarm, explain_error
from pinchlab.drivers.carriage.ports import SerialPort

POLL_S = 0.05
_BOOT_S = 2.5
_FIRST_ASK_S = 0.3
_ALARM_PAUSE_S = 0.6
_LOCKED_UP = Feedback("MSG", "Reset to continue")


class RestartedError(HardwareError):
    """The controller sent a banner that nobody asked for."""


class GrblSession:
    def __init__(self, port: SerialPort, timeout_s: float) -> None:
        self.timeout_s = timeout_s
        self.banner = Banner("Grbl", "1.1")
        self.work_offset: float | None = None
        """The last one reported, in the report's unit. Most reports leave it out."""
        self.settings_were_lost = False
        self._port = port
        self._decoder = codec.Decoder()
        self._pending: deque[codec.Event] = deque()

    def greet(self, cancel: Event | None) -> None:
        """Leave the controller freshly started and at rest.

        Until it has shown itself to be Grbl, a device is sent `?` and a reset byte, and no line.
        """
        heard = b""
        # A bootloader is best left in peace; a locked-up or homing Grbl answers only to a reset.
        for nudge, wait_s in [
            (b"", _FIRST_ASK_S),
            (codec.STATUS, _BOOT_S),
            (codec.STATUS, self.timeout_s / 5),
            (codec.RESET, self.timeout_s / 2),
        ]:
            self._port.write(nudge)
            for event in self._listen(wait_s, cancel=cancel):
                if isinstance(event, Banner):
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
            f"no Grbl controller answers there ({said}); check the port, the power, baud and dtr"
        )

    def _check_version(self) -> None:
        if self.banner.version.startswith(("0.", "1.0")):
            raise HardwareError(f"Grbl {self.banner.version} is too old; flash Grbl 1.1 or grblHAL")

    def command(self, line: str) -> list[codec.Event]:
        """Send a line, and return what came before its `ok`."""
        self.send(line)
        replies: list[codec.Event] = []
        for event in self._listen(self.timeout_s):
            if isinstance(self._checked(event, line), Ok):
                return replies
            replies.append(event)
        raise self._silence(line)

    def send(self, line: str) -> None:
        self._port.write(line.encode("ascii") + b"\n")

    def watch(
        self, line: str, cancel: Event, silence_s: float, poll_s: float = POLL_S
    ) -> Iterator[Status]:
        """Send a line that takes time, and yield status reports until its `ok`."""
        self.send(line)
        while True:
            for event in self._listen(silence_s, codec.STATUS, poll_s, cancel, ask_now=False):
                if isinstance(self._checked(event, line), Ok):
                    return
                if isinstance(event, Status):
                    yield event
                    break
            else:
                raise self._silence(line)

    def status(self) -> Status:
        """A report made after this call began. Anything amiss since the last one is raised."""
        deadline = time.monotonic() + self.timeout_s
        while (self._pending or self._port.waiting) and time.monotonic() < deadline:
            if event := self._next():
                self._unasked(event)
        for event in self._listen(self.timeout_s, codec.STATUS, 5 * POLL_S):
            if isinstance(report := self._unasked(event), Status):
                return report
        raise self._silence("?")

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
                if isinstance(event, Banner):
                    return self._status_after_restart().state == "Idle" and kept
        raise self._silence("a reset")

    def _brake(self, braking_s: float) -> bool:
        """Returns whether the axis is known to have come to rest under control."""
        deadline = time.monotonic() + braking_s + self.timeout_s
        idle_reports = 0
        ask_now = True
        while time.monotonic() < deadline:
            events = self._listen(self.timeout_s, codec.HOLD + codec.STATUS, ask_now=ask_now)
            news = (e for e in events if isinstance(e, Status | Alarm | Banner) or e == _LOCKED_UP)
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
        for event in self._listen(self.timeout_s, codec.STATUS, 5 * POLL_S):
            if isinstance(event, Status):
                return event
        raise self._silence("?")

    def _listen(
        self,
        wait_s: float,
        ask: bytes = b"",
        every_s: float = POLL_S,
        cancel: Event | None = None,
        ask_now: bool = True,
    ) -> Iterator[codec.Event]:
        """Events until time is up, while `ask` is sent at intervals."""
        started = time.monotonic()
        next_ask = started if ask_now else started + every_s
        while (now := time.monotonic()) < started + wait_s or self._overdue(now - started - wait_s):
            check_cancel(cancel)
            if ask and now >= next_ask:
                self._port.write(ask)
                next_ask = now + every_s
            if event := self._next():
                yield event

    def _overdue(self, late_s: float) -> bool:
        """Whether a reply is here but unread, as when this process was the slow one."""
        return late_s < self.timeout_s and bool(self._pending or self._port.waiting)

    def _next(self) -> codec.Event | None:
        if not self._pending:
            self._pending.extend(self._decoder.feed(self._port.read()))
        event = self._pending.popleft() if self._pending else None
        if isinstance(event, Banner):
            self.banner = event
        if isinstance(event, Banner | codec.StartUpLine):
            self.work_offset = None
        elif isinstance(event, Status) and event.work_offset_x is not None:
            self.work_offset = event.work_offset_x
        elif event == Error(7):
            self.settings_were_lost = True
        return event

    def _checked(self, event: codec.Event, line: str) -> codec.Event:
        match event:
            case Error(code):
                raise HardwareError(f"`{line}` was refused with {explain_error(code)}")
            case Alarm(code):
                raise HardwareError(explain_alarm(code, self.banner.firmware))
            case Banner():
                raise RestartedError(
                    "the controller restarted, so the position is lost; check its power supply "
                    "and USB cable"
                )
            case codec.Garbage(text):
                raise HardwareError(
                    f"the reply {text[:80]!r} to `{line}` is garbled; check the cable, and keep "
                    "it away from the motor's wires"
                )
        return event

    def _unasked(self, event: codec.Event) -> codec.Event:
        if isinstance(self._checked(event, "?"), Ok):
            raise HardwareError(
                "an `ok` came that no command was waiting for; check the cable, and that no other "
                "program uses the port"
            )
        return event

    def _silence(self, line: str) -> HardwareError:
        return HardwareError(f"no reply to `{line}` in time; check the cable and the power")
