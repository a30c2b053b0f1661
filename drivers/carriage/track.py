"""Where a carriage is at each moment, by its stated speed and acceleration. No I/O."""

import math
from bisect import bisect_right
from collections.abc import Iterator
from operator import attrgetter
from typing import NamedTuple

from pinchlab.drivers.carriage.settings import Motion

_SLICE_M = 0.1
"""An SNR changes little over this, once the ripple is averaged."""
_SLICES = (4, 400)
"""The least serves a bench, where an SNR changes sooner. The most bounds the work of a long leg."""


class Leg(NamedTuple):
    """One move, from rest to rest."""

    began_s: float
    ended_s: float
    from_m: float
    to_m: float


def travel_s(motion: Motion, distance_m: float) -> float:
    acceleration = motion.acceleration_m_per_s2
    peak = min(motion.speed_m_per_s, math.sqrt(distance_m * acceleration))
    return distance_m / peak + peak / acceleration if peak else 0.0


def lies_beyond(from_m: float, to_m: float, target_m: float) -> bool:
    """Whether a leg is on the way to a new target, and so is finished rather than cut short."""
    return (target_m - to_m) * (to_m - from_m) >= 0


class Track:
    """Targets are given in order of time, and each replaces the one before."""

    def __init__(self, motion: Motion, x_m: float) -> None:
        self.motion, self.start_m = motion, x_m
        self.legs: list[Leg] = []

    @property
    def target_m(self) -> float:
        return self.legs[-1].to_m if self.legs else self.start_m

    @property
    def rest_s(self) -> float:
        return self.legs[-1].ended_s if self.legs else -math.inf

    def at(self, at_s: float) -> float:
        begun = bisect_right(self.legs, at_s, key=attrgetter("began_s"))
        return self._on(self.legs[begun - 1], at_s) if begun else self.start_m

    def head_for(self, x_m: float, now_s: float) -> None:
        if x_m == self.target_m:
            return
        self._forget_after(now_s)
        if self.legs and not lies_beyond(self.legs[-1].from_m, self.target_m, x_m):
            self.brake(now_s)
        if distance_m := abs(x_m - self.target_m):
            began_s = max(now_s, self.rest_s)
            ended_s = began_s + travel_s(self.motion, distance_m)
            self.legs.append(Leg(began_s, ended_s, self.target_m, x_m))

    def brake(self, now_s: float) -> None:
        """A leg that is cut short is the same motion as a leg to where it stops."""
        self._forget_after(now_s)
        if self.rest_s > now_s:
            leg, acceleration = self.legs[-1], self.motion.acceleration_m_per_s2
            braking_s = min(now_s - leg.began_s, self.motion.speed_m_per_s / acceleration)
            if now_s + braking_s < leg.ended_s:
                overrun_m = math.copysign(acceleration * braking_s**2 / 2, leg.to_m - leg.from_m)
                to_m = self._on(leg, now_s) + overrun_m
                self.legs[-1] = Leg(leg.began_s, now_s + braking_s, leg.from_m, to_m)

    def slices(self, from_s: float) -> Iterator[tuple[float, float]]:
        """Each is a time, and the place that stands for the track until then. The last is inf."""
        first = bisect_right(self.legs, from_s, key=attrgetter("ended_s"))
        for leg in self.legs[first:]:
            if leg.began_s > from_s:
                yield (from_s := leg.began_s), leg.from_m
            count = math.ceil(abs(leg.to_m - leg.from_m) / _SLICE_M)
            count = min(max(count, _SLICES[0]), _SLICES[1])
            if not (slice_s := (leg.ended_s - leg.began_s) / count):
                continue
            for left in reversed(range(min(count, int((leg.ended_s - from_s) / slice_s) + 1))):
                if (until_s := leg.ended_s - left * slice_s) > from_s:
                    yield until_s, self._on(leg, (from_s + until_s) / 2)
                    from_s = until_s
        yield math.inf, self.target_m

    def take_ended(self, now_s: float) -> list[Leg]:
        """The legs that are over, which it then forgets."""
        count = bisect_right(self.legs, now_s, key=attrgetter("ended_s"))
        ended, self.legs = self.legs[:count], self.legs[count:]
        self.start_m = ended[-1].to_m if ended else self.start_m
        return ended

    def since(self, now_s: float) -> "Track":
        """A copy to experiment on, whose clock reads 0 now."""
        copy = Track(self.motion, self.at(now_s))
        copy.legs = [
            Leg(leg.began_s - now_s, leg.ended_s - now_s, leg.from_m, leg.to_m)
            for leg in self.legs
            if leg.ended_s > now_s
        ]
        copy.start_m = copy.legs[0].from_m if copy.legs else copy.start_m
        return copy

    def _forget_after(self, now_s: float) -> None:
        while self.legs and self.legs[-1].began_s >= now_s:
            self.legs.pop()

    def _on(self, leg: Leg, at_s: float) -> float:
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
