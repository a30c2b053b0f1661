"""What a carriage plug-in provides. These protocols are public.

`driver: my_stage.py:MyStage` calls `MyStage(port, **options)`, which must connect without moving.
Limits, zones, settling, the rig lock and the latch after a fault are applied around it.
"""

from collections.abc import Mapping
from threading import Event
from typing import Protocol


class Axis(Protocol):
    """One linear axis. Positions are metres from home, positive away from the home switch."""

    travel_m: tuple[float, float]
    """The switch (0, or below if homing backs off from it) and the farthest position."""
    tolerance_m: float
    """How far from its target a good move may end."""
    homed: bool
    """Whether the device already had a reference when it was opened."""

    def home(self, cancel: Event) -> None:
        """Block until home. Once `cancel` is set, return or raise promptly: `stop` follows."""

    def move_to(self, position_m: float, speed_m_per_s: float, cancel: Event) -> None:
        """Block until at rest on the target, or raise. `cancel` is as for `home`."""

    def position_m(self) -> float:
        """Ask the device. Raise if it is at fault or has lost its reference."""

    def stop(self) -> None:
        """Brake, discard queued motion and block until at rest."""

    def describe(self) -> Mapping[str, object]:
        """Plain facts for the run's record, such as the firmware version."""

    def close(self) -> None: ...


class ZeroableAxis(Axis, Protocol):
    """An axis that also supports `homing: by_hand`."""

    def zero(self) -> None:
        """Call the present position 0 and accept moves to either side, without moving."""
