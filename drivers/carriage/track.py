"""Predicts where a carriage is at each moment, from its speed and acceleration. It does no I/O."""

import math
from bisect import bisect_right
from collections.abc import Iterator
from operator import attrgetter
from typing import NamedTuple

from pinchlab.drivers.carriage.settings import Motion

_SLICE_M = 0.1
"""The distance over which an SNR is taken as constant, once the ripple is averaged."""
_MIN_SLICES = 4
"""A short leg still gets this many, since on a small bench the SNR changes over a short way."""
_MAX_SLICES = 400
"""Bounds the work for a long leg."""


class Leg(NamedTuple):
    """One move, from rest to rest."""

    began_s: float
    ended_s: float
    from_m: float
    to_m: float


def travel_s(motion: Motion, distance_m: float) -> float:
    """Return the time to cover a distance from rest to rest."""
    acceleration = motion.acceleration_m_per_s2
    peak = min(motion.speed_m_per_s, math.sqrt(distance_m * acceleration))
    return distance_m / peak + peak / acceleration if peak else 0.0


def lies_beyond(from_m: float, to_m: float, target_m: float) -> bool:
    """Return whether a new target is at or past the end of a leg, in the leg's direction.

    If it is, the leg is finished first. Otherwise the carriage brakes at once.
    """
    return (target_m - to_m) * (to_m - from_m) >= 0


class Track:
    """A carriage's past and planned legs, which give its position at any time.

    Targets must be given in order of time, and each replaces the one before.
    """

    def __init__(self, motion: Motion, x_m: float) -> None:
        self.motion, self.start_m = motion, x_m
        self.legs: list[Leg] = []

    @property
    def target_m(self) -> float:
        """Where the carriage will come to rest."""
        return self.legs[-1].to_m if self.legs else self.start_m

    @property
    def rest_s(self) -> float:
        """When the carriage will come to rest."""
        return self.legs[-1].ended_s if self.legs else -math.inf

    def at(self, at_s: float) -> float:
        """Return the position at a time."""
        begun = bisect_right(self.legs, at_s, key=attrgetter("began_s"))
        return self._position_in(self.legs[begun - 1], at_s) if begun else self.start_m

    def head_for(self, x_m: float, now_s: float) -> None:
        """Set a new target at the time `now_s`, braking first if it needs a turn or a stop."""
        if x_m == self.target_m:
            return
        self._drop_legs_after(now_s)
        if self.legs and not lies_beyond(self.legs[-1].from_m, self.target_m, x_m):
            self.brake(now_s)
        if distance_m := abs(x_m - self.target_m):
            began_s = max(now_s, self.rest_s)
            ended_s = began_s + travel_s(self.motion, distance_m)
            self.legs.append(Leg(began_s, ended_s, self.target_m, x_m))

    def brake(self, now_s: float) -> None:
        """Stop as soon as possible, by shortening the current leg to where braking ends."""
        self._drop_legs_after(now_s)
        if self.rest_s > now_s:
            leg, acceleration = self.legs[-1], self.motion.acceleration_m_per_s2
            braking_s = min(now_s - leg.began_s, self.motion.speed_m_per_s / acceleration)
            if now_s + braking_s < leg.ended_s:
                overrun_m = math.copysign(acceleration * braking_s**2 / 2, leg.to_m - leg.from_m)
                to_m = self._position_in(leg, now_s) + overrun_m
                self.legs[-1] = Leg(leg.began_s, now_s + braking_s, leg.from_m, to_m)

    def slices(self, from_s: float) -> Iterator[tuple[float, float]]:
        """Cut the track from `from_s` into short spans of time, each with one position.

        It yields (the span's end, the position at its middle). Link rates use that position for the
        whole span. The last span is at rest, and ends at infinity.
        """
        first = bisect_right(self.legs, from_s, key=attrgetter("ended_s"))
        for leg in self.legs[first:]:
            if leg.began_s > from_s:
                yield leg.began_s, leg.from_m
                from_s = leg.began_s
            count = math.ceil(abs(leg.to_m - leg.from_m) / _SLICE_M)
            count = min(max(count, _MIN_SLICES), _MAX_SLICES)
            slice_s = (leg.ended_s - leg.began_s) / count
            if not slice_s:
                continue
            remaining = min(count, int((leg.ended_s - from_s) / slice_s) + 1)
            for slices_after in reversed(range(remaining)):
                until_s = leg.ended_s - slices_after * slice_s
                if until_s > from_s:
                    yield until_s, self._position_in(leg, (from_s + until_s) / 2)
                    from_s = until_s
        yield math.inf, self.target_m

    def take_ended(self, now_s: float) -> list[Leg]:
        """Remove and return the legs that have ended by `now_s`."""
        count = bisect_right(self.legs, now_s, key=attrgetter("ended_s"))
        ended, self.legs = self.legs[:count], self.legs[count:]
        self.start_m = ended[-1].to_m if ended else self.start_m
        return ended

    def since(self, now_s: float) -> "Track":
        """Return a copy of the rest of the track, with times counted from `now_s`."""
        copy = Track(self.motion, self.at(now_s))
        copy.legs = [
            Leg(leg.began_s - now_s, leg.ended_s - now_s, leg.from_m, leg.to_m)
            for leg in self.legs
            if leg.ended_s > now_s
        ]
        copy.start_m = copy.legs[0].from_m if copy.legs else copy.start_m
        return copy

    def _drop_legs_after(self, now_s: float) -> None:
        while self.legs and self.legs[-1].began_s >= now_s:
            self.legs.pop()

    def _position_in(self, leg: Leg, at_s: float) -> float:
        gone_s, left_s = at_s - leg.began_s, leg.ended_s - at_s
        if left_s <= 0:
            return leg.to_m
        acceleration = self.motion.acceleration_m_per_s2
        ramp_s = min(self.motion.speed_m_per_s / acceleration, (gone_s + left_s) / 2)
        signed = math.copysign(acceleration, leg.to_m - leg.from_m)
        if left_s < ramp_s:
            return leg.to_m - signed * left_s**2 / 2
        rising_s = min(gone_s, ramp_s)
        return leg.from_m + signed * rising_s * (gone_s - rising_s / 2)
