"""Formats a mock Grbl's reports of its status, modes and offsets."""

from pinchlab.mocks.carriage.grbl_dialects import Dialect
from pinchlab.mocks.carriage.grbl_gcode import Modes
from pinchlab.mocks.carriage.grbl_memory import Memory

_INCHES_PER_MM = 0.0393701
_BUSY = ("Run", "Jog", "Home", "Hold:0", "Hold:1")


class Reporter:
    """Formats reports as the settings `$10` (which fields) and `$13` (inches) ask."""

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
        """Return the answer to `?`."""
        memory, hal = self._memory, self._dialect.is_hal
        x_mm = memory.on_a_step(x_mm)
        kind, x_mm = ("MPos", x_mm) if memory.bit(10) else ("WPos", x_mm - offset_mm)
        fields = [state, f"{kind}:{self._axes(x_mm, z_mm)}"]
        if memory.bit(10, 1):
            free = self._dialect.planner_blocks - queued
            fields.append(f"Bf:{free},{self._dialect.receive_bytes}")
        if not hal or memory.bit(10, 3):
            fields.append(f"FS:{self._rate(feed)},0")
        if pressed and (not hal or memory.bit(10, 4)):
            fields.append("Pn:X")
        offset_due, overrides_due = self._count_report(state in _BUSY)
        if offset_due and (not hal or memory.bit(10, 5)):
            fields.append(f"WCO:{self._axes(offset_mm)}")
        if overrides_due and (not hal or memory.bit(10, 6)):
            fields.append("Ov:100,100,100")
        return f"<{'|'.join(fields)}>"

    def _count_report(self, busy: bool) -> tuple[bool, bool]:
        """Count a report, and return whether it includes the work offset and the overrides."""
        offset_due = self.reports_until_offset == 0
        if offset_due:
            self.reports_until_offset = 30 if busy else 10
            self._reports_until_overrides = max(1, self._reports_until_overrides)
        overrides_due = self._reports_until_overrides == 0
        if overrides_due:
            self._reports_until_overrides = 20 if busy else 10
        self.reports_until_offset -= 1
        self._reports_until_overrides -= 1
        return offset_due, overrides_due

    def modes(self, modes: Modes) -> str:
        """Return the answer to `$G`."""
        extra, dot = (" G40 G49 G98 G50", ".") if self._dialect.is_hal else ("", "")
        codes = (
            f"G{modes.motion} G54 G17 G{modes.units} G{modes.distance} G{modes.feed_mode}{extra}"
        )
        return f"[GC:{codes} M5 M9 T0 F{self._rate(modes.feed)} S0{dot}]"

    def offsets(self, g92_mm: float, tool_mm: float) -> list[str]:
        """Return the lines that answer `$#`."""
        zero = self._axes(0.0)
        tool = self._axes(tool_mm) if self._dialect.has_x_tool_offset else zero.partition(",")[0]
        return [
            f"[G54:{self._axes(self._memory.work_offset_mm)}]",
            *(f"[G{code}:{zero}]" for code in (55, 56, 57, 58, 59, 28, 30)),
            f"[G92:{self._axes(g92_mm)}]",
            f"[TLO:{tool}]",
            f"[PRB:{zero}:0]",
        ]

    def _axes(self, x_mm: float, z_mm: float = 0.0) -> str:
        scale, decimals = (_INCHES_PER_MM, 4) if self._memory.bit(13) else (1.0, 3)
        return ",".join(f"{mm * scale:z.{decimals}f}" for mm in (x_mm, 0.0, z_mm))

    def _rate(self, mm_per_min: float) -> str:
        if not self._memory.bit(13):
            return f"{mm_per_min:.0f}"
        return f"{mm_per_min / 25.4:.{0 if self._dialect.is_hal else 1}f}"
