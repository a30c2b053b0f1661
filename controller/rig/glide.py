"""A carriage that moves while other things go on, and takes a new target at any time."""

import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from threading import Event
from typing import Any, NamedTuple

from pinchlab._errors import Interrupted, PinchlabError
from pinchlab.drivers.carriage.carriage import Carriage
from pinchlab.drivers.carriage.settings import Motion
from pinchlab.drivers.carriage.track import Leg, Track, lies_beyond

Clock = Callable[[], float]

_POLL_S = 0.01


class Glide:
    """This one moves on paper only, and leaves the rig's carriage where it is."""

    moves_the_rig = False

    def __init__(self, motion: Motion, clock: Clock, real_time: bool) -> None:
        self.clock, self.real_time = clock, real_time
        self.track = Track(motion, 0.0)

    @property
    def moving_s(self) -> float:
        """How long it will move for, at least. 0 at rest."""
        return max(self.track.rest_s - self.clock(), 0.0)

    def stand(self, x_m: float) -> None:
        """Something else has put it there."""
        self.track = Track(self.track.motion, x_m)

    def head_for(self, x_m: float) -> None:
        self.track.head_for(x_m, self.clock())

    def brake(self) -> None:
        self.track.brake(self.clock())

    def await_rest(self) -> float:
        """Returns the seconds that it took or, on a virtual clock, that are to be let pass."""
        moving_s = self.moving_s
        time.sleep(moving_s if self.real_time else 0)
        return moving_s

    def pass_through(self, x_m: float) -> None:
        """The place that stands for the next slice of the track."""

    def take_legs(self) -> list[Leg]:
        """Those that have ended. A fault of the carriage is raised here."""
        return self.track.take_ended(self.clock())

    def close(self) -> None:
        """Stops whatever truly moves."""

    @property
    def state(self) -> dict[str, Any]:
        return {"start_m": self.track.start_m, "legs": self.track.legs}

    def restore(self, state: dict[str, Any]) -> None:
        self.stand(state["start_m"])
        self.track.legs = [Leg(*leg) for leg in state["legs"]]


class _Errand(NamedTuple):
    x_m: float
    divert: Event
    leg: Future[Leg]


class DrivenGlide(Glide):
    """A thread drives the carriage. The track estimates each leg, and is put right at its end."""

    moves_the_rig = True

    def __init__(
        self, carriage: Carriage, clock: Clock, keep_real_time: Callable[[bool], None]
    ) -> None:
        super().__init__(carriage.settings, clock, real_time=True)
        self._carriage, self._keep_real_time = carriage, keep_real_time
        self._thread: ThreadPoolExecutor | None = None
        self._errands: deque[_Errand] = deque()

    @property
    def moving_s(self) -> float:
        return _POLL_S if self._errands else 0.0

    def head_for(self, x_m: float) -> None:
        if x_m == self.track.target_m:
            return
        if not self._thread:
            self._keep_real_time(True)
            self._thread = ThreadPoolExecutor(1, "carriage")
        self._forget_the_unbegun()
        here_m = self.track.at(self.clock())
        if self._errands and not lies_beyond(here_m, self._errands[-1].x_m, x_m):
            self._errands[-1].divert.set()
        divert = Event()
        self._errands.append(_Errand(x_m, divert, self._thread.submit(self._drive, x_m, divert)))
        super().head_for(x_m)

    def brake(self) -> None:
        self._forget_the_unbegun()
        for errand in self._errands:
            errand.divert.set()
        super().brake()

    def await_rest(self) -> float:
        began_s = self.clock()
        wait([errand.leg for errand in self._errands])
        return self.clock() - began_s

    def take_legs(self) -> list[Leg]:
        legs: list[Leg] = []
        while self._errands and self._errands[0].leg.done():
            if legs and self._errands[0].leg.exception():
                break
            leg = self._errands.popleft().leg
            if leg.exception():
                # Those behind it can only find the carriage latched.
                self._errands.clear()
            legs.append(leg.result())
        if legs:
            self.stand(legs[-1].to_m)
            if self._errands:
                self.track.head_for(self._errands[-1].x_m, legs[-1].ended_s)
        return legs

    def close(self) -> None:
        if self._thread:
            self.brake()
            self._thread.shutdown()
            self._thread = None
            with suppress(PinchlabError):
                self._keep_real_time(False)

    def _forget_the_unbegun(self) -> None:
        while self._errands and self._errands[-1].leg.cancel():
            self._errands.pop()

    def _drive(self, x_m: float, divert: Event) -> Leg:
        began_s, from_m = self.clock(), self._carriage.position_m
        # The run sees the same flag, and wants to know how far the carriage got.
        with suppress(Interrupted):
            self._carriage.glide_to(x_m, divert)
        if from_m is None or (to_m := self._carriage.position_m) is None:
            raise Interrupted("interrupted")
        arrived = abs(to_m - x_m) <= self._carriage.axis.tolerance_m
        to_m = x_m if arrived else to_m
        return Leg(began_s, self.clock(), from_m, to_m)
