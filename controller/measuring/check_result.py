"""What a check of the carriage's position has found."""

from enum import Enum, auto
from typing import NamedTuple

from pinchlab._warnings.evidence import OffMap


class CheckOutcome(Enum):
    """What a position check has found."""

    HOLDS = auto()
    """The position is right. The room may have changed."""
    SLIPPED = auto()
    """The position is, or may be, wrong. Homing cannot tell that from a room that just changed."""
    CANNOT_TELL = auto()
    """Nothing could be checked, so the position is trusted."""


class CheckResult(NamedTuple):
    """The outcome of a position check, with the size of any slip."""

    outcome: CheckOutcome
    slip_m: float | None = None
    """The true position less the reported one, where the check can measure that."""
    changes: OffMap | None = None
    """How the room differs from its map, if the check had one and found no slip."""

    @property
    def slipped(self) -> bool:
        return self.outcome is CheckOutcome.SLIPPED
