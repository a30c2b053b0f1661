"""A run's clock. One is made first, and handed to the log, the antenna and the transport."""

import time
from typing import Protocol


class Clock(Protocol):
    """The time of a run in seconds, without the time for which the run was stopped."""

    is_real: bool

    def now_s(self) -> float: ...


class RealClock(Clock):
    """A clock that runs by itself, from `start_s` on."""

    is_real = True

    def __init__(self, start_s: float = 0.0) -> None:
        self._zero_s = time.perf_counter() - start_s

    def now_s(self) -> float:
        return time.perf_counter() - self._zero_s


class VirtualClock(Clock):
    """A clock that stands still until it is set, so that a simulated run never waits."""

    is_real = False

    def __init__(self, start_s: float = 0.0) -> None:
        self._now_s = start_s

    def now_s(self) -> float:
        return self._now_s

    def set(self, now_s: float) -> None:
        self._now_s = now_s
