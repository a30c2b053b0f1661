"""What a controller's `$$` listing means for its X axis."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

from pinchlab._errors import HardwareError


@dataclass(frozen=True)
class GrblSetup:
    values: Mapping[int, float]
    firmware: str
    settings_were_lost: bool

    @classmethod
    def of(cls, listing: Mapping[int, str], firmware: str, settings_were_lost: bool) -> Self:
        values = {}
        for number, text in listing.items():
            # Only numbers are kept: grblHAL also lists host names and passwords, from $70 up.
            if (number < 70 or 100 <= number < 200) and text.replace(".", "", 1).isdecimal():
                values[number] = float(text)
        if bad := [f"${n}" for n in (100, 110, 120, 130) if not 0 < values.get(n, 0) < math.inf]:
            raise HardwareError(
                f"the controller lists no positive value for {', '.join(bad)}; the X axis needs "
                "its steps/mm ($100), top speed ($110), acceleration ($120) and travel ($130)"
            )
        return cls(values, firmware, settings_were_lost)

    def _first_bit(self, number: int) -> bool:
        """grblHAL turns several of Grbl's switches into masks."""
        return int(self.values.get(number, 0)) % 2 == 1

    @property
    def report_unit_mm(self) -> float:
        """The firmware's own inch, which is 5 micrometres short over 10 m."""
        return 1 / 0.0393701 if self._first_bit(13) else 1.0

    @property
    def soft_limits(self) -> bool:
        return self._first_bit(20)

    @property
    def hard_limits(self) -> bool:
        return self._first_bit(21)

    @property
    def homing_enabled(self) -> bool:
        return self._first_bit(22)

    @property
    def homes_toward_negative(self) -> bool:
        return self._first_bit(23)

    @property
    def pull_off_mm(self) -> float:
        return self.values.get(27, 0.0)

    @property
    def top_speed_mm_per_min(self) -> float:
        return self.values[110]

    @property
    def travel_mm(self) -> float:
        return self.values[130]

    @property
    def tolerance_mm(self) -> float:
        """A step, plus the rounding of an inch report and of single precision."""
        return 1 / self.values[100] + 0.008 + 1e-6 * self.travel_mm

    def clear_of_soft_limits(self, target_mm: float) -> float:
        """A target on the very end of the travel must not be rounded past it."""
        if abs(target_mm) < self.tolerance_mm / 2:
            return 0.0
        if abs(target_mm + self.travel_mm) < self.tolerance_mm / 2:
            return -self.travel_mm * (1 - 3e-7)
        return target_mm

    @property
    def longest_braking_s(self) -> float:
        return 2 * self.top_speed_mm_per_min / 60 / self.values[120]

    @property
    def longest_homing_s(self) -> float:
        """Twice the firmware's own longest search, approach and pauses."""
        seek = min(self.values.get(25) or 500.0, self.top_speed_mm_per_min) / 60
        approach = (self.values.get(24) or 25.0) / 60
        pauses_s = 4 * (self.values.get(26, 250) / 1000 + seek / self.values[120])
        return 2 * (1.5 * self.travel_mm / seek + 7 * self.pull_off_mm / approach + pauses_s)
