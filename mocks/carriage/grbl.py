"""Mock firmware for Grbl 1.1h, grblHAL and FluidNC, with only the X axis connected.

The numbers in `memory[110]` and `memory.bit(22)` are Grbl's own `$` settings. README.md in the
folder above lists those that matter.
"""

import re
from collections import deque
from collections.abc import Iterator
from typing import Literal

from pinchlab.mocks.carriage.firmware import Firmware
from pinchlab.mocks.carriage.grbl_dialects import Dialect
from pinchlab.mocks.carriage.grbl_gcode import Block, Modes, RefusedError, parse
from pinchlab.mocks.carriage.grbl_memory import Memory
from pinchlab.mocks.carriage.grbl_queries import stored_answers
from pinchlab.mocks.carriage.grbl_reports import Reporter
from pinchlab.mocks.carriage.mechanics import Motor

Task = Iterator[float | None]
"""Work that takes time. It yields seconds to sleep, or None to wait for any change."""

_ALARM_PAUSE_S = 0.5
_MAX_LINE_CHARACTERS = 79
_HAL_UNPRINTABLES = {0x80: ord("?"), 0x81: ord("~"), 0x82: ord("!"), 0x87: ord("?")}


def _strip_line(line: str) -> str:
    """Remove comments and spaces from a line, and put it in upper case."""
    return re.sub(r"\([^)]*\)?|;.*|[\x00- ]", "", line).upper()


class GrblFirmware(Firmware):
    """Grbl's states, real-time commands, line parser and motion queue. `dialect` picks the kind."""

    def __init__(self, motor: Motor, dialect: Dialect, memory: Memory, boot_s: float) -> None:
        super().__init__(motor)
        self._dialect, self._memory, self._boot_s = dialect, memory, boot_s
        self.power_on()

    def power_on(self) -> None:
        self.motor.halt()
        self.motor.position_mm = self._z_mm = self._g92_mm = self._tool_mm = 0.0
        self._state = "Alarm" if self._memory.bit(22) else "Idle"
        self._clear_volatile_state()
        self._accepts: Literal["all", "reset", "nothing"] = "nothing"
        self._task: Task | None = self._restart()
        self._sleep_s = self._boot_s

    def _clear_volatile_state(self) -> None:
        self._input = b""
        self._queue: deque[tuple[float, float]] = deque()
        self._reporter = Reporter(self._dialect, self._memory)
        self._modes = Modes()
        self._rounding_mm = 0.0
        if not self._dialect.keeps_offsets_over_a_reset:
            self._g92_mm = self._tool_mm = 0.0
        self._sticky_error = 0
        self._owes_ok = self._wants_status = self._homing = self._cancelling_jog = False

    def _restart(self) -> Task:
        # The command that a reset cut short is still answered, and with `ok`.
        if self._owes_ok and not self._dialect.is_hal:
            self._send_lines("ok")
        self._send_lines("", self._dialect.banner)
        self._clear_volatile_state()
        self._accepts = "all"
        if self._memory.bit(21) and self.motor.rail.switch_pressed:
            self._state = "Alarm"
            self._send_lines("[MSG:Check Limits]")
        if self._state == "Alarm":
            self._send_lines("[MSG:'$H'|'$X' to unlock]")
        else:
            self._state = "Idle"
            yield from self._run_start_up_lines()

    def _run_start_up_lines(self) -> Task:
        for line in filter(None, self._memory.start_up_lines):
            result = "ok"
            try:
                yield from self._run_block(parse(_strip_line(line), self._modes))
            except RefusedError as refusal:
                result = f"error:{refusal.code}"
            if not self._dialect.is_fluidnc:
                self._send_lines(f">{line}:{result}")

    def _alarm(self, code: int) -> None:
        self.motor.halt()
        self.motor.tripped = False
        self._queue.clear()
        self._state, self._accepts = "Alarm", "nothing"
        self._send_lines(f"ALARM:{code}")
        self._task = self._await_reset() if code in (1, 2) else self._restart()
        self._sleep_s = _ALARM_PAUSE_S

    def _await_reset(self) -> Task:
        self._send_lines("[MSG:Reset to continue]")
        self._accepts = "reset"
        yield from ()

    def trip_limit_switch(self) -> None:
        if self._memory.bit(21) and self._state != "Alarm" and not self._homing:
            self._alarm(1)

    def stall(self) -> None:
        self.motor.rail.stalled = True

    def receive(self, data: bytes) -> None:
        """Act at once on a reset or a real-time command, and buffer all other bytes as text."""
        for byte in data:
            if byte == 0x18 and self._accepts != "nothing":
                self._reset()
            elif self._accepts != "all":
                continue
            elif byte >= 0x80 or (byte in b"?!~" and not self._ignores_realtime_characters):
                self._run_realtime_command(byte)
            elif len(self._input) < self._dialect.receive_bytes:
                self._input += bytes([byte])
        # A status request overtakes the text that came with it.
        self._report()
        self._work()

    @property
    def _ignores_realtime_characters(self) -> bool:
        """Whether `?!~` count as text, as in grblHAL under $39=0 while `$H` runs."""
        return self._homing and self._dialect.is_hal and not self._memory.bit(39)

    def _reset(self) -> None:
        if self._state == "Home":
            self._alarm(6)
        elif self.motor.moving:
            self._alarm(3)
        else:
            self._queue.clear()
            self._accepts, self._task, self._sleep_s = "nothing", self._restart(), 0.0

    def _run_realtime_command(self, byte: int) -> None:
        if self._dialect.is_hal:
            byte = _HAL_UNPRINTABLES.get(byte, byte)
        if byte == ord("?"):
            self._wants_status = True
        elif byte in b"!\x85" and self._state == "Jog":
            self.motor.brake()
            self._cancelling_jog = True
        elif byte == ord("!") and self._state in ("Idle", "Run"):
            self.motor.brake()
            self._state = "Hold:1" if self.motor.moving else "Hold:0"
        elif byte == ord("~") and self._state == "Hold:0":
            self._state = "Run" if self._queue else "Idle"
            if self._queue:
                self._drive(*self._queue[0])

    @property
    def _offset_mm(self) -> float:
        return self._memory.work_offset_mm + self._g92_mm + self._tool_mm

    def _report(self) -> None:
        """Send a status report, if one was asked for and can be sent now."""
        dialect = self._dialect
        reports_homing = dialect.is_fluidnc or (dialect.is_hal and self._memory.bit(10, 12))
        silent = self._accepts != "all" or (self._homing and not reports_homing)
        if self._wants_status and not silent:
            self._wants_status = False
            motor = self.motor
            self._send_lines(
                self._reporter.status(
                    self._state,
                    motor.position_mm,
                    self._z_mm,
                    self._offset_mm,
                    abs(motor.speed) * 60,
                    len(self._queue),
                    motor.rail.switch_pressed,
                )
            )

    def _work(self) -> None:
        self._run_queue()
        while not self._sleep_s:
            task = self._task or self._next_line()
            if task is None:
                return
            self._task = task
            try:
                pause_s = next(task)
            except StopIteration:
                # The task may have put another in its place, as an alarm does.
                if self._task is task:
                    self._task = None
            else:
                if pause_s is None:
                    return
                self._sleep_s = pause_s

    def _run_queue(self) -> None:
        """Once the motor is at rest, start the next queued move or become idle."""
        if self.motor.tripped and not self._homing:
            self._alarm(1)
        if self.motor.moving:
            return
        if self._state == "Hold:1":
            self._state = "Hold:0"
        elif self._state in ("Run", "Jog"):
            self._queue.popleft()
            if self._cancelling_jog:
                self._queue.clear()
            self._cancelling_jog = False
            if self._queue:
                self._begin_move()
            else:
                self._state = "Idle"

    def _begin_move(self) -> None:
        self._drive(*self._queue[0])
        self.on_move()

    def _drive(self, target_mm: float, feed: float) -> None:
        speed = min(feed, self._memory[110]) / 60
        self.motor.start(target_mm, speed, self._memory[120], self._memory.bit(21))

    def _next_line(self) -> Task | None:
        """Return the task for the next whole line of input, if one may start now."""
        ending = rb"\r\n|\r|\n" if self._dialect.is_hal else rb"\r|\n"
        parts = re.split(ending, self._input, maxsplit=1)
        held = self._state.startswith("Hold") or self._cancelling_jog
        if len(parts) == 1 or held or self._accepts != "all":
            return None
        self._input = parts[1]
        return self._execute(_strip_line(parts[0].decode("ascii")))

    def _execute(self, line: str) -> Task:
        self._owes_ok = True
        try:
            if len(line) > _MAX_LINE_CHARACTERS:
                raise RefusedError(11)
            if line.startswith("$"):
                yield from self._run_system_command(line[1:])
            elif line and (self._sticky_error or self._state in ("Alarm", "Jog")):
                raise RefusedError(self._sticky_error or 9)
            elif line:
                yield from self._run_block(parse(line, self._modes))
        except RefusedError as refusal:
            self._send_lines(f"error:{refusal.code}")
            self._sticky_error = refusal.code if self._dialect.is_hal else 0
        else:
            if self._accepts != "all":
                return
            self._send_lines("ok")
            self._sticky_error = 0
        self._owes_ok = False

    def _run_system_command(self, command: str) -> Task:
        if command == "":
            self._send_lines(
                "[HLP:$$ $# $G $I $N $x=val $Nx=line $J=line $SLP $C $X $H ~ ! ? ctrl-x]"
            )
        elif command == "G":
            self._send_lines(self._reporter.modes(self._modes))
        elif command == "X":
            if self._state == "Alarm":
                self._state = "Idle"
                self._send_lines("[MSG:Caution: Unlocked]")
        elif self._state not in (("Idle", "Jog") if command[0] == "J" else ("Idle", "Alarm")):
            raise RefusedError(8)
        elif command[0] == "J":
            yield from self._jog(command)
        elif command[0] == "H":
            yield from self._home(command)
        else:
            self._query_or_store(command)

    def _query_or_store(self, command: str) -> None:
        answers = stored_answers(self._dialect, self._memory)
        answers["#"] = self._reporter.offsets(self._g92_mm, self._tool_mm)
        if self._dialect.is_hal:
            pressed = "X" if self.motor.rail.switch_pressed else ""
            answers["LIM"] = [f"[LIMITS:{pressed},,,]"]
        if command in answers:
            self._send_lines(*answers[command])
        elif self._dialect.is_fluidnc or (self._dialect.is_hal and command[0] not in "0123456789N"):
            raise RefusedError(3)
        else:
            self._memory.store(command)
            if command.startswith("13="):
                self._reporter.reports_until_offset = 0

    def _jog(self, command: str) -> Task:
        if not command.startswith("J="):
            raise RefusedError(3)
        block = parse(command[2:], self._modes, jog=True)
        target_mm = self._target_mm(block)
        if self._memory.beyond_soft_limits(target_mm):
            raise RefusedError(15)
        yield from self._enqueue(target_mm, block.modes.feed, "Jog")

    def _run_block(self, block: Block) -> Task:
        self._modes = block.modes
        sets_offset = block.once in (10, 43.1, 49, 92, 92.1)
        while (sets_offset or block.once == 4) and self._queue:
            yield None
        if block.once == 4:
            yield block.words["P"]
        if sets_offset:
            self._set_offset(block)
        elif block.once in (28, 30):
            yield from self._move(0.0, self._memory[110])
        elif block.x_mm is not None:
            feed = block.modes.feed if block.modes.motion else self._memory[110]
            yield from self._move(self._target_mm(block), feed)

    def _move(self, target_mm: float, feed: float) -> Task:
        if self._memory.beyond_soft_limits(target_mm):
            self.motor.brake()
            while self.motor.moving:
                yield None
            self._alarm(2)
        else:
            yield from self._enqueue(target_mm, feed, "Run")

    def _set_offset(self, block: Block) -> None:
        if block.once == 49:
            self._tool_mm = 0.0
        elif block.once == 92.1:
            self._g92_mm = 0.0
        elif block.x_mm is None:
            raise RefusedError(26)
        elif block.once == 43.1:
            if not self._dialect.has_x_tool_offset:
                raise RefusedError(37)
            self._tool_mm = block.x_mm
        elif block.once == 92:
            self._g92_mm += self._commanded_mm - self._offset_mm - block.x_mm
            if self._dialect.is_hal and not self._memory.bit(384):
                self._memory.g92_writes += 1
        elif block.words["L"] == 20:
            self._memory.work_offset_mm += self._commanded_mm - self._offset_mm - block.x_mm
        else:
            self._memory.work_offset_mm = block.x_mm
        self._reporter.reports_until_offset = 0

    @property
    def _planned_mm(self) -> float:
        return self._queue[-1][0] if self._queue else self.motor.position_mm

    @property
    def _commanded_mm(self) -> float:
        """The last target as it was given, before rounding to a step. The parser counts from it."""
        return self._planned_mm + self._rounding_mm

    def _target_mm(self, block: Block) -> float:
        if block.x_mm is None:
            return self._commanded_mm
        if block.once == 53:
            return block.x_mm
        return block.x_mm + (self._commanded_mm if block.modes.distance == 91 else self._offset_mm)

    def _enqueue(self, target_mm: float, feed: float, state: str) -> Task:
        while len(self._queue) >= self._dialect.planner_blocks:
            yield None
        self._rounding_mm = target_mm - self._memory.on_a_step(target_mm)
        target_mm = self._memory.on_a_step(target_mm)
        if abs(target_mm - self._planned_mm) * self._memory[100] > 0.5:
            self._queue.append((target_mm, feed))
            if self._state == "Idle":
                self._state = state
                self._begin_move()

    def _home(self, command: str) -> Task:
        memory, motor = self._memory, self.motor
        if not memory.bit(22):
            raise RefusedError(5)
        self._state = "Home"
        if command != "H":
            raise RefusedError(3)
        if self._dialect.is_hal and not self._dialect.passes_for_grbl:
            self._wants_status = True
            self._report()
        self._homing = True
        if self._dialect.homes_z_first:
            self._z_mm = 1.5 * memory[132]
            yield self._z_mm / min(memory[25], memory[112]) * 60
            return self._alarm(9)
        toward = memory.toward_home
        for search_mm, feed in [(1.5 * memory[130], memory[25]), (5 * memory[27], memory[24])]:
            # Both switches share a pin, so the far one passes for home.
            if not motor.rail.switch_pressed:
                yield from self._homing_leg(toward * search_mm, feed, switches=True)
                if not motor.tripped:
                    return self._alarm(9)
            yield from self._homing_leg(-toward * memory[27], memory[25], switches=False)
            if motor.rail.switch_pressed:
                return self._alarm(8)
        motor.position_mm, self._rounding_mm = memory.home_mm, 0.0
        self._homing = False
        self._report()
        self._state = "Idle"
        yield from self._run_start_up_lines()

    def _homing_leg(self, distance_mm: float, feed: float, switches: bool) -> Task:
        motor, memory = self.motor, self._memory
        speed = min(feed, memory[110]) / 60
        motor.start(motor.position_mm + distance_mm, speed, memory[120], switches)
        while motor.moving:
            yield None
        yield memory[26] / 1000
