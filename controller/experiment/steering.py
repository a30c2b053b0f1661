"""Carries out a policy's answer: sends the antenna on its way, and lets each upload begin."""

import math
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice

from pinchlab._settings import Settings
from pinchlab.controller.experiment.antenna import Antenna
from pinchlab.controller.experiment.standing import Standing
from pinchlab.controller.optimizer.following.route import Turn
from pinchlab.fl_runtime.federation import Federation
from pinchlab.fl_runtime.usher import Usher


class Course(Settings):
    trainers: frozenset[str] = frozenset()
    x_m: float | None = None
    """Where to be before anyone uploads. None is wherever the plan parks."""
    route: tuple[Turn, ...] | None = None
    """In its place, the turns that are still to come."""


class Steering(Usher):
    def __init__(self, antenna: Antenna, standing: Standing, federation: Federation) -> None:
        self._antenna, self._standing, self._federation = antenna, standing, federation
        self.course = Course()
        self._waiting = False

    def set_course(self, trainers: Iterable[str], placement: float | list[Turn]) -> None:
        """Nothing moves until there is a task to wait for."""
        if isinstance(placement, list):
            self.course = Course(trainers=frozenset(trainers), route=tuple(placement))
        else:
            x_m = None if placement == self._standing.x_m else placement
            self.course = Course(trainers=frozenset(trainers), x_m=x_m)

    def round_s(self, clients: Sequence[str]) -> float:
        """The model's time for a round on this course, with its queue and its travel."""
        standing, antenna, track = self._standing, self._antenna, self._antenna.track_from_now()
        if (route := self.course.route) is not None:
            return standing.airtimes.route_s(route, track)
        track.head_for(self._place_m, 0.0)
        steady_s = track.rest_s + antenna.settle_s if track.legs else antenna.unsteady_s
        return standing.round_s(clients, self._place_m, steady_s)

    def halt(self) -> None:
        """Brings the antenna to rest, and charges the time."""
        self._antenna.brake()
        self._federation.idle(0)
        self._federation.idle(self._antenna.glide.await_rest())
        self._antenna.stop()

    @contextmanager
    def travel_charged(self) -> Iterator[None]:
        """For work that costs no training time, by which a real carriage must not gain."""
        glide, federation = self._antenna.glide, self._federation
        began_s, charged_s = glide.clock(), federation.train_s
        moving_s = glide.track.rest_s - began_s
        yield
        free_s = min(glide.clock() - began_s, moving_s) - (federation.train_s - charged_s)
        if glide.real_time and free_s > 0:
            federation.idle(free_s)

    @property
    def patience_s(self) -> float:
        return self._antenna.unsteady_s if self._waiting else math.inf

    def may_train(self, client: str) -> bool:
        return client in self.course.trainers

    def holds(self, client: str) -> bool:
        if (route := self.course.route) is not None:
            return not any(turn.client == client and not turn.waits for turn in route)
        return self._antenna.target_m != self._place_m or self._antenna.unsteady_s > 0

    def admit(self, at_work: Collection[str], held: Collection[str]) -> Iterable[str]:
        self._waiting = False
        if self.course.route is None:
            self._head_for(self._place_m)
            self._waiting = bool(held) and self._antenna.unsteady_s > 0
            return () if self._waiting else held
        if route := [turn for turn in self.course.route if turn.client in at_work]:
            self._head_for(route[0].x_m)
            due = (turn.client for turn in route if turn is route[0] or not turn.waits)
            return [client for client in due if client in held]
        # Those whom the route was for have left, and the others must not wait for ever.
        return islice(held, len(held) == len(at_work))

    def note_arrival(self, client: str) -> None:
        self._antenna.note_upload(client)
        if route := self.course.route:
            left = tuple(turn for turn in route if turn.client != client)
            self.course = self.course.model_copy(update={"route": left})

    @property
    def _place_m(self) -> float:
        return self._standing.x_m if self.course.x_m is None else self.course.x_m

    def _head_for(self, x_m: float) -> None:
        if x_m != self._antenna.target_m:
            self._antenna.head_for(x_m)
            # So that uploads in the air take up the rates along the new track.
            self._federation.idle(0)
