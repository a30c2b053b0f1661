"""Where a sweep stops. Every stop is dithered, since a regular grid can alias the standing wave."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from pinchlab._arrays import Floats, Intervals
from pinchlab.controller.settings.rig import RigSettings
from pinchlab.drivers.carriage.geometry import move_time_s

_READING_S = 0.1
_DITHER_M = 0.02


def even_stops(allowed: Intervals, count: int, seed: int, period_m: float | None) -> Floats:
    """`count` rising positions spread over the stretches where the carriage may park."""
    span_m = sum(high - low for low, high in allowed)
    dither_m = min(max(_DITHER_M, period_m or 0), span_m / (2 * count))
    along_m = np.linspace(0, span_m - dither_m, count)
    return _position(allowed, along_m + np.random.default_rng(seed).uniform(0, dither_m, count))


def first_stops(rig: RigSettings, allowed: Intervals, count: int, seed: int) -> Floats:
    """A sweep's even stops, leading away from home: a stall then leaves it short of the far end."""
    stops = even_stops(allowed, count, seed, rig.waveguide.ripple_period_m)
    return stops[:: rig.carriage.direction if rig.carriage else 1]


def not_yet_made(stops: Floats, visited: Floats) -> list[float]:
    left = stops.tolist()
    for x_m in visited[: len(left)]:
        del left[np.argmin(abs(np.array(left) - x_m))]
    return list(left)


def inner_stops(allowed: Intervals) -> Floats:
    """The middle half, where a carriage that has slipped in a sweep still has room."""
    return even_stops(allowed, 41, 0, None)[10:-10]


def next_stops(candidates: Floats, variance: Floats, visited: Floats, count: int) -> Floats:
    """Where the curve is least certain, but away from the stops made and from each other."""
    chosen: list[float] = []
    for _ in range(count):
        clearance = abs(candidates[:, None] - np.append(visited, chosen)).min(axis=1)
        chosen.append(candidates[np.argmax(variance * clearance)])
    # One pass, starting from the end nearer the carriage.
    stops = np.sort(chosen)
    return stops[::-1] if abs(visited[-1] - stops[-1]) < abs(visited[-1] - stops[0]) else stops


def tour_time_s(rig: RigSettings, stops_m: Sequence[float]) -> float:
    """An estimate for going from the first stop through the others, with a reading at each."""
    if (carriage := rig.carriage) is None:
        return 0.0
    return sum(move_time_s(carriage, *leg) + _READING_S for leg in pairwise(stops_m))


def proof_time_s(rig: RigSettings, x_m: float) -> float:
    """Home and back."""
    return tour_time_s(rig, [x_m, rig.carriage.offset_m, x_m]) if rig.carriage else 0.0


def _position(allowed: Intervals, along_m: Floats) -> Floats:
    """From distance along the allowed stretches, laid end to end, to the guide's x."""
    low, high = np.array(allowed).T
    starts = np.concatenate([[0], np.cumsum(high - low)[:-1]])
    stretch = np.searchsorted(starts, along_m, side="right") - 1
    return np.asarray(np.minimum(low[stretch] + along_m - starts[stretch], high[stretch]))
