"""A mock Grbl's stored settings, and the reports that depend on them."""

import math
import re
from collections.abc import Mapping

from pinchlab.mocks.carriage.grbl_dialects import MUST_BE_POSITIVE, Dialect
from pinchlab.mocks.carriage.grbl_gcode import NUMBER, Modes, RefusedError

_INCHES_PER_MM = 0.0393701
_BUSY = ("Run", "Jog", "Home", "Hold:0", "Hold:1")


class Memory:
    """What survives a power cut."""

    def __init__(self, dialect: Dialect, changes: Mapping[int, float], work_offset_mm: float):
        self._factory = dialect.factory_settings
        self._values = {number: float(text) for number, text in self._factory.items()}
        self._values |= changes
        self.work_offset_mm = work_offset_mm

    def __getitem__(self, number: int) -> float:
        return self._values[number]

    def bit(self, number: int, bit: int = 0) -> bool:
        return bool(int(self[number]) >> bit & 1)

    def on_a_step(self, x_mm: float) -> float:
        return math.copysign(math.floor(abs(x_mm) * self[100] + 0.5), x_mm) / self[100]

    def store(self, assignment: str) -> None:
        name, equals, text = assignment.partition("=")
        if not re.match(NUMBER, name) or (equals and not re.fullmatch(NUMBER, text)):
            raise RefusedError(2)
        if not equals or not name.isdecimal() or int(name) not in self._values:
            raise RefusedError(3)
        number, value = int(name), float(text)
        if value < 0 or (value == 0 and number in MUST_BE_POSITIVE):
            raise RefusedError(4)
        if number == 0 and value < 3:
            raise RefusedError(6)
        if number == 20 and value and not self.bit(22):
            raise RefusedError(10)
        self._values[number] = value

    def listing(self) -> list[str]:
        return [
            f"${number}={self[number]:.{len(text.partition('.')[2])}f}"
            for number, text in self._factory.items()
        ]


class Reporter:
    def __init__(self, dialect: Dialect, memory: Memory) -> None:
        self._dialect, self._memory = dialect, memory
        self.reports_until_offset = 0
        self._reports_until_overrides = 0

    def status(
        self,
        state: str,
        x_mm: float,
        z_mm: float,
        offset_mm: float,
        feed: float,
        queued: int,
        pressed: bool,
    ) -> str:
        memory, hal = self._memory, self._dialect.is_hal
        x_mm = memory.on_a_step(x_mm)
        kind, x_mm = ("MPos", x_mm) if memory.bit(10) else ("WPos", x_mm - offset_mm)
        fields = [state, f"{kind}:{self._axes(x_mm, z_mm)}"]
        if memory.bit(10, 1):
            free = self._dialect.planner_blocks - queued
            fields.append(f"Bf:{free},{self._dialect.receive_bytes}")
        if not hal or memory.bit(10, 3):
            fields.append(f"FS:{self._rate(feed)},0")
        if pressed:
            fields.append("Pn:X")
        offset_due, overrides_due = self._count_report(state in _BUSY)
        if offset_due and (not hal or memory.bit(10, 5)):
            fields.append(f"WCO:{self._axes(offset_mm)}")
        if overrides_due and (not hal or memory.bit(10, 6)):
            fields.append("Ov:100,100,100")
        return f"<{'|'.join(fields)}>"

    def _count_report(self, busy: bool) -> tuple[bool, bool]:
        if offset_due := self.reports_until_offset == 0:
            self.reports_until_offset = 30 if busy else 10
            self._reports_until_overrides = max(1, self._reports_until_overrides)
        if overrides_due := self._reports_until_overrides == 0:
            self._reports_until_overrides = 20 if busy else 10
        self.reports_until_offset -= 1
        self._reports_until_overrides -= 1
        return offset_due, overrides_due

    def modes(self, modes: Modes) -> str:
        extra, dot = (" G40 G49 G98 G50", ".") if self._dialect.is_hal else ("", "")
        codes = f"G{modes.motion} G54 G17 G{modes.units} G{modes.distance} G94{extra}"
        return f"[GC:{codes} M5 M9 T0 F{self._rate(modes.feed)} S0{dot}]"

    def offsets(self, g92_mm: float) -> list[str]:
        zero = self._axes(0.0)
        return [
            f"[G54:{self._axes(self._memory.work_offset_mm)}]",
            *(f"[G{code}:{zero}]" for code in (55, 56, 57, 58, 59, 28, 30)),
            f"[G92:{self._axes(g92_mm)}]",
            f"[TLO:{zero.partition(',')[0]}]",
            f"[PRB:{zero}:0]",
        ]

    def _axes(self, x_mm: float, z_mm: float = 0.0) -> str:
        scale, decimals = (_INCHES_PER_MM, 4) if self._memory.bit(13) else (1.0, 3)
        return ",".join(f"{mm * scale:z.{decimals}f}" for mm in (x_mm, 0.0, z_mm))

    def _rate(self, mm_per_min: float) -> str:
        return f"{mm_per_min / 25.4:.1f}" if self._memory.bit(13) else f"{mm_per_min:.0f}"
