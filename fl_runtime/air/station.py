"""The server's record of one client's transmitter, and of one upload."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from threading import Event
from typing import NamedTuple

from pinchlab.fl_runtime.air.choice import SchemeChoice
from pinchlab.fl_runtime.air.packets import Reassembly
from pinchlab.fl_runtime.network import wire
from pinchlab.fl_runtime.transport import Passage

LONGEST_DELAY_S = 1.0
"""How late a client's signal may be, beyond the time by which any receiver may lag."""


@dataclass(eq=False)
class Station:
    """A client's transmitter, as the server sees it. It has one request open at a time."""

    name: str
    post: Callable[[wire.WireMessage], None]
    choice: SchemeChoice
    has_pilot: bool
    turn: int = 0
    answer: wire.Done | None = None
    settled: Event = field(default_factory=Event)
    """Set once it has answered, or has left."""
    answered_at: float = 0.0
    gone: bool = False
    is_piloting: bool = False
    pilot_delay_s: float = LONGEST_DELAY_S
    """How long after its answer its pilot was last heard to start."""
    burst_delay_s: float | None = None
    """How long after its answer its last whole grant was heard to end."""

    def ask(self, request: wire.Grant | wire.PilotTone) -> None:
        self.turn, self.answer = self.turn + 1, None
        self.settled.clear()
        if self.gone:
            self.settled.set()
        self.post(request.model_copy(update={"turn": self.turn}))

    def hear(self, done: wire.Done) -> None:
        if done.turn == self.turn:
            self.answer, self.answered_at = done, time.monotonic()
            self.settled.set()

    @property
    def since_answer_s(self) -> float:
        """The time since it answered its open request, or 0 if it has not."""
        return time.monotonic() - self.answered_at if self.answer else 0.0

    def leave(self) -> None:
        self.gone = True
        self.settled.set()


class Delivery(NamedTuple):
    """An update that has crossed the radio whole, with its time on the air."""

    payload: memoryview
    air_s: float
    passage: Passage


@dataclass
class RadioUpload:
    """An update that is crossing the radio, and the counts of its grants so far."""

    station: Station
    ready: wire.Ready
    begin: Callable[[], None]
    """Is called just before the first grant."""
    finish: Callable[[Delivery | str], None]
    """Takes the update, or why there is none."""
    parts: Reassembly
    air_s: float = 0.0
    signal_s: float = 0.0
    grants: int = 0
    packets: int = 0
    retries: int = 0
    snrs_db: list[float] = field(default_factory=list)
    scheme: str = ""
    empty_grants: int = 0
    """How many grants in a row have brought nothing."""
    empty_since_s: float = math.inf
    """What `air_s` was before the first of those."""
