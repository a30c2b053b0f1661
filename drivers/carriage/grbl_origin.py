"""Sets each move's target by placing Grbl's work origin on it.

G-code has no checksum, and one changed digit makes another valid move. So no line that starts a
move holds a target. The origin is placed on the target and read back, and then the carriage is sent
to zero.
"""

from pinchlab._errors import HardwareError
from pinchlab.drivers.carriage.grbl_codec import first_axis
from pinchlab.drivers.carriage.grbl_session import READ_ATTEMPTS, GrblSession, read_confirmed
from pinchlab.drivers.carriage.grbl_setup import GrblSetup

GO_TO_ORIGIN = "X.0"
"""The line that starts every move. If its digit is damaged, it is off by at most 0.9 mm."""
_DISARM = "G21 G90 G93 G1 F1"
"""Sets G93, under which a move needs its own F. A line damaged into a move is then refused."""
_ARMED_MODES = {"G1", "G21", "G90", "G94"}


class WorkOrigin:
    """Places the controller's work origin, and checks it by reading it back."""

    def __init__(self, session: GrblSession, setup: GrblSetup) -> None:
        self._session, self._setup = session, setup
        self._displaced = False
        self.forget()

    def forget(self) -> None:
        """Drop the remembered offsets, since a reset or homing may change them."""
        self._placed_mm: float | None = None
        self._found_mm: float | None = None
        self._frame_mm: float | None = None

    @property
    def machine_mm(self) -> float:
        """The machine X of the work origin."""
        if self._placed_mm is not None:
            return self._placed_mm
        if self._found_mm is None:
            self._found_mm = read_confirmed(self._read_mm, "the work offset")
        return self._found_mm

    def place(self, target_mm: float, from_mm: float, feed: float) -> None:
        """Put the origin at the target and set the feed rate, in mm/min, without moving.

        It raises unless both read back correctly. `GO_TO_ORIGIN` then starts the move.
        """
        # Numbers come first: after a G, lost bytes could join them into G28 or G30, which move.
        lines = (_DISARM, self._offset_line(target_mm, from_mm), f"F{feed:.3f} G94")
        self._displaced = True
        for line in lines:
            self._session.command(line)
        for _ in range(READ_ATTEMPTS):
            self._placed_mm = self._read_mm()
            if abs(self._placed_mm - target_mm) <= self._setup.tolerance_mm and self._armed(feed):
                return
        raise HardwareError(
            f"the move to machine X {target_mm:.3f} mm at {feed:.0f} mm/min was not begun, as the "
            f"controller reads back X {self._placed_mm:.3f} and {' '.join(self._modes())}; a "
            "command was probably damaged, so check the cable"
        )

    def clear_offset(self) -> None:
        """Remove the offset that `place` set, so that the next program does not inherit it."""
        if self._displaced:
            self._session.command("G49" if self._setup.has_x_tool_offset else "G92.1")

    def _offset_line(self, target_mm: float, from_mm: float) -> str:
        # grblHAL would write every G92 to its flash, and wear it out.
        if self._setup.has_x_tool_offset:
            if self._frame_mm is None:
                self._frame_mm = read_confirmed(lambda: self._listed_mm()[0], "the work offset")
            return f"X{target_mm - self._frame_mm:z.4f} G43.1"
        # G92 counts from the last target, which may lie between two steps.
        last_mm = from_mm if self._placed_mm is None else self._placed_mm
        return f"X{last_mm - target_mm:z.4f} G92"

    def _armed(self, feed: float) -> bool:
        """Return whether the controller reads back the modes and the feed rate of the move."""
        modes = self._modes()
        shown = next((first_axis(mode[1:]) or 0.0 for mode in modes if mode[0] == "F"), 0.0)
        # It is shown in whole units, which on FluidNC stay millimetres under $13=1.
        feeds = (feed, feed / self._setup.report_unit_mm)
        return _ARMED_MODES.issubset(modes) and any(abs(each - shown) < 1.5 for each in feeds)

    def _modes(self) -> list[str]:
        return self._session.ask("$G").get("GC", "").split()

    def _read_mm(self) -> float:
        """Read the work offset from a status report or, if that lacks it, from `$#`."""
        offset = self._session.status().work_offset_x
        if offset is not None:
            return offset * self._setup.report_unit_mm
        return sum(self._listed_mm())

    def _listed_mm(self) -> tuple[float, float]:
        """Read two offsets from `$#`: the coordinate system's plus G92's, and the tool's."""
        frame = next((mode for mode in self._modes() if "G54" <= mode <= "G59.3"), "G54")
        listed = self._session.ask("$#")

        def x_mm(key: str) -> float:
            coordinates = listed.get(key, "").partition(":")[0]
            return (first_axis(coordinates) or 0.0) * self._setup.report_unit_mm

        return x_mm(frame) + x_mm("G92"), x_mm("TLO") if "," in listed.get("TLO", "") else 0.0
