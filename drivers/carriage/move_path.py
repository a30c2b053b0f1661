"""Works out where the carriage was at each moment of one move, from its reports.

The move's shape is known: a ramp, a constant speed and a ramp. So each reported position says how
far through its planned time the move was, and a straight line ties that time to the host's clock.
The line is fitted to nearby reports, which allows for a controller whose clock is not exact.
"""

import math
import time
from bisect import bisect
from operator import itemgetter

import numpy as np

from pinchlab._arrays import Floats

_PAUSE_S = (0.001, 0.02)
"""The shortest and the longest pause between reports."""
_WANTED_REPORTS = 30
_LEAST_REPORTS = 8
"""With fewer reports than this, their slope is less sure than the expected pace."""
_NEARBY_REPORTS = 100
_LEAST_SPEED_SHARE = 0.3
"""A report says little about the time while the carriage is slower than this share of its peak."""
_LOOK_AHEAD_S = 0.1
_FIT_EVERY_S = 0.25
_FITS = 4
_RAMP_POINTS = 33


class MovePath:
    """The path of one move from rest to rest. Times are by `time.monotonic`.

    The carriage's thread calls `begin`, `note` and `end`, and one other thread may ask for the path
    meanwhile. `pace` is how many times faster than planned the carriage is expected to move.
    """

    def __init__(self, from_m: float, to_m: float, speed_m_per_s: float, pace: float = 1.0) -> None:
        self.speed_m_per_s = speed_m_per_s
        self.ended_s = math.inf
        self._from_m, self._to_m, self._expected_pace = from_m, to_m, pace
        self._distance_m = abs(to_m - from_m)
        self._began_s = self._planned_s = self._ramp_s = self._peak = 0.0
        self._reports: list[tuple[float, float]] = []
        """When each was asked for, and the planned time at which the move is at its position."""
        self._last: tuple[float, float] | None = None

    def begin(self, speed_m_per_s: float, acceleration_m_per_s2: float) -> None:
        """Note that the move is commanded now, with the motion that the controller will apply."""
        if self._distance_m:
            self._peak = min(speed_m_per_s, math.sqrt(self._distance_m * acceleration_m_per_s2))
            self._ramp_s = self._peak / acceleration_m_per_s2
            self._planned_s = self._distance_m / self._peak + self._ramp_s
        self._began_s = time.monotonic()

    @property
    def pause_s(self) -> float:
        """How long to wait between reports. A brief move needs them more often."""
        return float(np.clip(self._planned_s / self._expected_pace / _WANTED_REPORTS, *_PAUSE_S))

    def note(self, asked_s: float, covered_m: float) -> None:
        """Note a report, which was asked for at `asked_s`, of the distance from the start."""
        ramp_m = self._peak * self._ramp_s / 2
        from_an_end_m = min(covered_m, self._distance_m - covered_m)
        if from_an_end_m <= _LEAST_SPEED_SHARE**2 * ramp_m:
            return
        planned_s = from_an_end_m / self._peak + self._ramp_s / 2
        if from_an_end_m < ramp_m:
            planned_s = self._ramp_s * math.sqrt(from_an_end_m / ramp_m)
        in_first_half = from_an_end_m == covered_m
        self._reports.append((asked_s, planned_s if in_first_half else self._planned_s - planned_s))

    def end(self) -> None:
        self.ended_s = time.monotonic()

    @property
    def known_until_s(self) -> float:
        """The time up to which the path is known. With no reports, none of it is until the end."""
        if self.ended_s < math.inf:
            return math.inf
        if len(self._reports) < 2 * _LEAST_REPORTS:
            return -math.inf
        return self._reports[-1][0] - _LOOK_AHEAD_S

    @property
    def pace(self) -> float:
        """How many times faster than planned the carriage moved, once it has arrived."""
        if not self._planned_s:
            return self._expected_pace
        return 1 / self._line((self._began_s + self.ended_s) / 2)[1]

    def between(self, from_s: float, until_s: float) -> tuple[Floats, Floats]:
        """Return times and positions, between which the carriage went straight.

        A stretch that starts where the last one ended continues it without a jump.
        """
        if not self._planned_s:
            return np.array([from_s, until_s]), np.full(2, self._from_m)
        fitted_s = np.linspace(from_s, until_s, math.ceil((until_s - from_s) / _FIT_EVERY_S) + 1)
        planned_s = np.array([self._planned_at(at_s) for at_s in fitted_s])
        if self._last and self._last[0] == from_s:
            planned_s[0] = self._last[1]
        planned_s = np.maximum.accumulate(planned_s)
        self._last = until_s, planned_s[-1]
        ramp_s = np.linspace(0, self._ramp_s, _RAMP_POINTS)
        bends_s = np.concatenate([ramp_s, self._planned_s - ramp_s])
        bends_s = bends_s[(planned_s[0] < bends_s) & (bends_s < planned_s[-1])]
        t_s = np.union1d(fitted_s, np.interp(bends_s, planned_s, fitted_s))
        share = self._covered_m(np.interp(t_s, fitted_s, planned_s)) / self._distance_m
        return t_s, self._from_m * (1 - share) + self._to_m * share

    def _covered_m(self, planned_s: Floats) -> Floats:
        from_an_end_s = np.minimum(planned_s, self._planned_s - planned_s).clip(min=0)
        rising_s = np.minimum(from_an_end_s, self._ramp_s)
        on_ramp_m = self._peak * rising_s**2 / (2 * self._ramp_s) if self._ramp_s else 0.0
        covered_m = on_ramp_m + self._peak * (from_an_end_s - rising_s)
        second_half = planned_s > self._planned_s / 2
        from_start_m: Floats = np.where(second_half, self._distance_m - covered_m, covered_m)
        return from_start_m

    def _planned_at(self, at_s: float) -> float:
        began_s, slope = self._line(at_s)
        return (at_s - began_s) / slope

    def _line(self, at_s: float) -> tuple[float, float]:
        """Return when the move began, and the seconds that each planned one took, near a time."""
        took = (self.ended_s - self._began_s) / self._planned_s
        if not self._reports:
            return self._began_s, took
        middle = bisect(self._reports, at_s, key=itemgetter(0))
        first = max(min(middle - _NEARBY_REPORTS // 2, len(self._reports) - _NEARBY_REPORTS), 0)
        asked_s, planned_s = np.transpose(self._reports[first : first + _NEARBY_REPORTS])
        slope = min(1 / self._expected_pace, took)
        if len(asked_s) >= _LEAST_REPORTS:
            prompt = np.ones(len(asked_s), bool)
            for _ in range(_FITS):
                slope = _median_slope(planned_s[prompt], asked_s[prompt]) or slope
                # A delayed report shows the carriage ahead of its time, so the next fit omits it.
                starts_s = asked_s - slope * planned_s
                prompt = starts_s >= np.median(starts_s)
        return float(np.quantile(asked_s - slope * planned_s, 0.75)), slope


def _median_slope(x: Floats, y: Floats) -> float | None:
    """Return the median slope of all pairs of points, which a few damaged ones cannot move."""
    dx, dy = x[:, None] - x, y[:, None] - y
    rising = (dx > 0) & (dy > 0)
    return float(np.median(dy[rising] / dx[rising])) if rising.any() else None
