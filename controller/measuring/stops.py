"""Where the carriage stops to measure, and how long its tours take. No I/O.

Stops are dithered, since a regular grid can alias the guide's standing wave.
"""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from pinchlab._arrays import Floats, Intervals
from pinchlab.calibration.result import Calibration
from pinchlab.controller.settings.rig import RigSettings
from pinchlab.drivers.carriage.geometry import move_time_s

SPOT_CHECK_STOPS = 3
_READING_S = 0.1
_DITHER_M = 0.02
_STEEP_SHARE = 0.7
_SLOPE_STEP_M = 0.1


def even_stops(allowed: Intervals, count: int, seed: int, period_m: float | None) -> Floats:
    """`count` rising positions, spread over the stretches where the carriage may park."""
    span_m = sum(high - low for low, high in allowed)
    dither_m = min(max(_DITHER_M, period_m or 0), span_m / (2 * count))
    along_m = np.linspace(0, span_m - dither_m, count)
    return _position(allowed, along_m + np.random.default_rng(seed).uniform(0, dither_m, count))


def first_stops(rig: RigSettings, allowed: Intervals, count: int, seed: int) -> Floats:
    """A sweep's even stops. They lead away from home, so a stall cannot overrun the far end."""
    stops = even_stops(allowed, count, seed, rig.waveguide.ripple_period_m)
    return stops[:: rig.carriage.direction if rig.carriage else 1]


def spot_check_stops(allowed: Intervals, seed: int, period_m: float | None) -> Floats:
    """The stops at which a saved calibration is checked. None is near an end."""
    return even_stops(allowed, SPOT_CHECK_STOPS + 2, seed + 1, period_m)[1:-1]


def not_yet_made(stops: Floats, visited: Floats) -> list[float]:
    """The stops that are left, once each visited position has cancelled the stop nearest to it."""
    left = stops.tolist()
    for x_m in visited[: len(left)]:
        del left[np.argmin(abs(np.array(left) - x_m))]
    return list(left)


def inner_stops(allowed: Intervals) -> Floats:
    """Positions in the middle half of the travel, where a carriage that has slipped has room."""
    return even_stops(allowed, 41, 0, None)[10:-10]


def next_stops(candidates: Floats, variance: Floats, visited: Floats, count: int) -> Floats:
    """The stops to add to a sweep: where the curves are least certain, and far from other stops."""
    chosen: list[float] = []
    for _ in range(count):
        clearance = abs(candidates[:, None] - np.append(visited, chosen)).min(axis=1)
        chosen.append(candidates[np.argmax(variance * clearance)])
    # One pass, starting from the end nearer the carriage.
    stops = np.sort(chosen)
    return stops[::-1] if abs(visited[-1] - stops[-1]) < abs(visited[-1] - stops[0]) else stops


def steep_place_near_home(rig: RigSettings, allowed: Intervals, calibration: Calibration) -> float:
    """A good place to check the position: a small slip changes the SNRs much, and home is near."""
    x_m, names = inner_stops(allowed), calibration.heard
    slope = np.ones_like(x_m)
    if names:
        ahead_db = calibration.level_db(x_m + _SLOPE_STEP_M, names)
        behind_db = calibration.level_db(x_m - _SLOPE_STEP_M, names)
        slope = np.linalg.norm(ahead_db - behind_db, axis=1)
    steep_m = x_m[slope >= _STEEP_SHARE * slope.max()]
    return float(min(steep_m, key=lambda x: home_and_back_s(rig, x)))


def tour_time_s(rig: RigSettings, stops_m: Sequence[float]) -> float:
    """An estimate for going from the first stop through the others, with a reading at each."""
    if (carriage := rig.carriage) is None:
        return 0.0
    return sum(move_time_s(carriage, *leg) + _READING_S for leg in pairwise(stops_m))


def home_and_back_s(rig: RigSettings, x_m: float) -> float:
    """An estimate for going home from a position, and back to it."""
    return tour_time_s(rig, [x_m, rig.carriage.offset_m, x_m]) if rig.carriage else 0.0


def _position(allowed: Intervals, along_m: Floats) -> Floats:
    """Converts distances along the allowed stretches, laid end to end, to the guide's x."""
    low, high = np.array(allowed).T
    starts = np.concatenate([[0], np.cumsum(high - low)[:-1]])
    stretch = np.searchsorted(starts, along_m, side="right") - 1
    return np.asarray(np.minimum(low[stretch] + along_m - starts[stretch], high[stretch]))
