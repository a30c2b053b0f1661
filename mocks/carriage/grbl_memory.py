"""A mock Grbl's stored settings, and the machine coordinates that follow from them."""

import math
import re
from collections.abc import Mapping, Sequence

from pinchlab.mocks.carriage.grbl_dialects import MUST_BE_POSITIVE, Dialect
from pinchlab.mocks.carriage.grbl_gcode import NUMBER, RefusedError


class Memory:
    """The settings that survive a power cut. `memory[n]` is the value of `$n`."""

    def __init__(
        self,
        dialect: Dialect,
        changes: Mapping[int, float],
        work_offset_mm: float,
        start_up_lines: Sequence[str] = (),
    ) -> None:
        self._dialect, self._factory = dialect, dialect.factory_settings
        self._values = {number: float(text) for number, text in self._factory.items()}
        self._values |= changes
        self.work_offset_mm = work_offset_mm
        self.start_up_lines = [*start_up_lines, "", ""][:2]
        self.g92_writes = 0
        """How many times a G92 has been written to the flash memory."""

    def __getitem__(self, number: int) -> float:
        return self._values[number]

    def bit(self, number: int, bit: int = 0) -> bool:
        return bool(int(self[number]) >> bit & 1)

    def text(self, number: int) -> str:
        """Return a setting's value as the firmware prints it."""
        _, _, decimals = self._factory[number].partition(".")
        return f"{self[number]:.{len(decimals)}f}"

    def on_a_step(self, x_mm: float) -> float:
        """Round a position to the nearest motor step."""
        return math.copysign(math.floor(abs(x_mm) * self[100] + 0.5), x_mm) / self[100]

    def store(self, assignment: str) -> None:
        """Carry out a line such as `$100=80`, given without its `$`."""
        name, equals, text = assignment.partition("=")
        if equals and name in ("N0", "N1"):
            self.start_up_lines[int(name[1])] = text
            return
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

    @property
    def toward_home(self) -> int:
        return -1 if self.bit(23) else 1

    @property
    def home_is_zero(self) -> bool:
        return self._dialect.is_fluidnc or (self._dialect.is_hal and self.bit(22, 3))

    @property
    def home_mm(self) -> float:
        if self.home_is_zero:
            return 0.0
        return self.on_a_step(self[27] - self[130] if self.toward_home < 0 else -self[27])

    def beyond_soft_limits(self, target_mm: float) -> bool:
        lost_mm = self[27] if self._dialect.is_hal and self.bit(21) else 0.0
        low, high = lost_mm - self[130], -lost_mm
        if self.home_is_zero:
            low, high = sorted((0.0, self.toward_home * low))
        return self.bit(20) and not low <= target_mm <= high
