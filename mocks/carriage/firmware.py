"""The base of every mock controller: a motor, a clock and an output buffer. It does no I/O."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable

from pinchlab.mocks.carriage.mechanics import Motor


class Firmware(ABC):
    """A controller that takes bytes, drives a `Motor` in simulated time, and gives bytes back."""

    def __init__(self, motor: Motor) -> None:
        self.motor = motor
        self.on_move: Callable[[], None] = lambda: None
        """Called as each commanded move begins; homing is not one."""
        self._output = bytearray()
        self._sleep_s = 0.0

    @abstractmethod
    def power_on(self) -> None: ...

    @abstractmethod
    def receive(self, data: bytes) -> None: ...

    @abstractmethod
    def trip_limit_switch(self) -> None: ...

    @abstractmethod
    def stall(self) -> None: ...

    @abstractmethod
    def _work(self) -> None:
        """Do whatever has become possible."""

    @property
    def next_event_s(self) -> float:
        """The time until the next thing that happens without any input."""
        return min(self.motor.next_event_s, self._sleep_s or math.inf)

    def advance(self, seconds: float) -> None:
        """Let simulated time pass, stopping at each event on the way."""
        while True:
            step_s = min(seconds, self.next_event_s)
            self.motor.advance(step_s)
            self._sleep_s = max(0.0, self._sleep_s - step_s)
            self._work()
            seconds -= step_s
            if seconds <= 0:
                return

    def take_output(self) -> bytes:
        """Return the bytes sent since the last call."""
        output, self._output = bytes(self._output), bytearray()
        return output

    def _send_lines(self, *lines: str) -> None:
        self._output += "".join(f"{line}\r\n" for line in lines).encode("latin-1")
