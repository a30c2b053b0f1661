"""Interprets a Grbl controller's settings for its X axis. It does no I/O."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

from pinchlab._errors import HardwareError

FLUIDNC_KEYS = {
    1: "stepping/idle_ms",
    20: "axes/x/soft_limits",
    21: "axes/x/motor0/hard_limits",
    22: "axes/x/homing/cycle",
    24: "axes/x/homing/feed_mm_per_min",
    25: "axes/x/homing/seek_mm_per_min",
    26: "axes/x/homing/settle_ms",
    27: "axes/x/motor0/pulloff_mm",
    110: "axes/x/max_rate_mm_per_min",
    120: "axes/x/acceleration_mm_per_sec2",
    130: "axes/x/max_travel_mm",
}
"""The key in FluidNC's config file for each of Grbl's numbered settings."""


def numbers_in(listing: Mapping[int, str]) -> dict[int, float]:
    """Return the numeric settings of a `$$` listing.

    The host names and passwords that grblHAL lists, from $70 up, are left out.
    """
    return {
        number: float(text)
        for number, text in listing.items()
        if (number < 70 or 100 <= number < 200 or number == 384)
        and text.replace(".", "", 1).isdecimal()
    }


@dataclass(frozen=True)
class GrblSetup:
    """A controller's firmware and settings, with the limits and times that follow from them."""

    values: Mapping[int, float]
    """The numeric settings, by their `$` number."""
    firmware: str
    build: str
    settings_were_lost: bool
    start_up_lines: tuple[str, ...]
    fixed_home_mm: float | None
    """The machine X of home, where the firmware does not derive it from the travel."""
    has_x_tool_offset: bool

    def __post_init__(self) -> None:
        needed = (100, 110, 120, 130)
        if bad := [f"${n}" for n in needed if not 0 < self.values.get(n, 0) < math.inf]:
            raise HardwareError(
                f"the controller lists no positive value for {', '.join(bad)}",
                remedy="the X axis needs its steps/mm ($100), top speed ($110), "
                "acceleration ($120) and travel ($130)",
            )

    def _bit(self, number: int, bit: int = 0) -> bool:
        """Read one bit of a setting. grblHAL uses bit masks where Grbl has plain switches."""
        return bool(int(self.values.get(number, 0)) >> bit & 1)

    @property
    def report_unit_mm(self) -> float:
        """The millimetres in one unit of a report.

        An inch is the firmware's own, which is 5 micrometres short over 10 m.
        """
        return 1 / 0.0393701 if self._bit(13) else 1.0

    @property
    def reports_switches(self) -> bool:
        return self.firmware != "GrblHAL" or self._bit(10, 4)

    @property
    def soft_limits(self) -> bool:
        return self._bit(20)

    @property
    def hard_limits(self) -> bool:
        return self._bit(21)

    @property
    def homing_enabled(self) -> bool:
        return self._bit(22)

    @property
    def away_from_home(self) -> int:
        """The sign of machine X's change as the carriage leaves home."""
        return 1 if self._bit(23) else -1

    @property
    def pull_off_mm(self) -> float:
        return self.values.get(27, 0.0)

    @property
    def top_speed_mm_per_min(self) -> float:
        return self.values[110]

    @property
    def acceleration_m_per_s2(self) -> float:
        return self.values[120] / 1000

    @property
    def travel_mm(self) -> float:
        return self.values[130]

    @property
    def tolerance_mm(self) -> float:
        """How far a good move may end from its target: one step, plus rounding in reports."""
        return 1 / self.values[100] + 0.008 + 1e-6 * self.travel_mm

    @property
    def home_mm(self) -> float:
        """Machine X after homing, before it is rounded to a step."""
        if self.fixed_home_mm is not None:
            return self.fixed_home_mm
        return self.pull_off_mm - self.travel_mm if self.away_from_home > 0 else -self.pull_off_mm

    @property
    def reach_mm(self) -> float:
        """How far from home the carriage may go."""
        if self.firmware == "FluidNC":
            return self.travel_mm
        reach_mm = self.travel_mm - self.pull_off_mm
        if self.soft_limits:
            return min(reach_mm, max(abs(end - self.home_mm) for end in self._soft_limits_mm))
        return reach_mm

    @property
    def _soft_limits_mm(self) -> tuple[float, float]:
        # grblHAL keeps a pull-off away from each switch that would raise an alarm.
        lost_mm = self.pull_off_mm if self.firmware == "GrblHAL" and self.hard_limits else 0.0
        if self.fixed_home_mm is None:
            return lost_mm - self.travel_mm, -lost_mm
        far_mm = self.home_mm + self.away_from_home * (self.travel_mm - lost_mm)
        return min(self.home_mm, far_mm), max(self.home_mm, far_mm)

    def clear_of_soft_limits(self, target_mm: float) -> float:
        """Move a target at the very end of the travel slightly inwards.

        Rounding could otherwise take it past a soft limit, and raise an alarm.
        """
        low, high = self._soft_limits_mm
        if (
            not self.soft_limits
            or not low - self.tolerance_mm < target_mm < high + self.tolerance_mm
        ):
            return target_mm
        margin_mm = 0.0015 * (2 if self._bit(13) else 1) + 5e-7 * self.travel_mm
        return min(max(target_mm, low + margin_mm), high - margin_mm)

    @property
    def longest_braking_s(self) -> float:
        return 2 * self.top_speed_mm_per_min / 60 / self.values[120]

    @property
    def longest_homing_s(self) -> float:
        """A time limit for homing: twice the firmware's longest search, approach and pauses."""
        seek = min(self.values.get(25) or 500.0, self.top_speed_mm_per_min) / 60
        approach = (self.values.get(24) or 25.0) / 60
        pauses_s = 4 * (self.values.get(26, 250) / 1000 + seek / self.values[120])
        return 2 * (1.5 * self.travel_mm / seek + 7 * self.pull_off_mm / approach + pauses_s)
