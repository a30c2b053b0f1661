"""Where the carriage goes to map the guide and to check the map, and how long it takes. No I/O."""

from itertools import pairwise

import numpy as np

from pinchlab._arrays import Floats, Intervals
from pinchlab.controller.measuring.stops import tour_time_s
from pinchlab.controller.settings.rig import RigSettings
from pinchlab.controller.settings.sweep import MAX_LAG_S
from pinchlab.drivers.carriage.track import travel_s

OPENING_M = 0.15
"""A sweep's first move. Half of it is read again at once, which gives the radios' lags."""
REREAD_M = (0.06, 0.25, 0.6)
"""The stretches that a check reads, each only if the one before left a doubt."""
NEARBY_M = 0.3
"""How far to each side the guide is mapped again, once its fades have changed."""
_SPOTS = np.arange(-2, 3)


def allowed_towards(allowed: Intervals, x_m: float, direction: int) -> float:
    """The first place where the carriage may stop, at or beyond `x_m`. Or else the last one."""
    for low_m, high_m in allowed[::direction]:
        if (x_m <= high_m) if direction > 0 else (x_m >= low_m):
            return float(min(max(x_m, low_m), high_m))
    return allowed[-1][1] if direction > 0 else allowed[0][0]


def towards_the_middle(allowed: Intervals, x_m: float, distance_m: float) -> float:
    """Where the carriage may stop, at least this far from `x_m` on the side with more room."""
    direction = 1 if x_m - allowed[0][0] <= allowed[-1][1] - x_m else -1
    return allowed_towards(allowed, x_m + direction * distance_m, direction)


def nearby(allowed: Intervals, x_m: float) -> Intervals:
    """The allowed stretches within `NEARBY_M` of a position, or all if those are too short."""
    cut = ((max(low_m, x_m - NEARBY_M), min(high_m, x_m + NEARBY_M)) for low_m, high_m in allowed)
    near = tuple((low_m, high_m) for low_m, high_m in cut if low_m < high_m)
    return near if near and near[-1][1] - near[0][0] >= OPENING_M else allowed


def spots_around(allowed: Intervals, x_m: float, step_m: float) -> Floats:
    """A few rising positions around `x_m`, which span one period of the quickest fade."""
    low_m, high_m = min(allowed, key=lambda ends: max(ends[0] - x_m, x_m - ends[1]))
    middle_m = np.clip(x_m, low_m - step_m * _SPOTS[0], high_m - step_m * _SPOTS[-1])
    return np.asarray((middle_m + step_m * _SPOTS).clip(low_m, high_m))


def sweep_moves_m(rig: RigSettings, allowed: Intervals) -> list[float]:
    """The moves of a continuous sweep in a still room, from home."""
    direction = rig.carriage.direction if rig.carriage else 1
    near_m, far_m = (allowed[0][0], allowed[-1][1])[::direction]
    opening_m = near_m + direction * OPENING_M * np.array([1, 0.5])
    return [*(allowed_towards(allowed, x_m, direction) for x_m in opening_m), far_m, near_m]


def scanning_s(rig: RigSettings, positions_m: list[float]) -> float:
    """An estimate for reading on the move from the first position through the others."""
    if (carriage := rig.carriage) is None:
        return 0.0
    return sum(
        travel_s(carriage, abs(to - start)) + MAX_LAG_S for start, to in pairwise(positions_m)
    )


def rereading_s(rig: RigSettings) -> float:
    """An estimate for one check against the map."""
    return scanning_s(rig, [0.0, REREAD_M[0], 0.0])


def confirming_s(rig: RigSettings, x_m: float) -> float:
    """An estimate for checking a place against the map, and for confirming it at rest."""
    return rereading_s(rig) + tour_time_s(rig, [x_m] * (len(_SPOTS) + 3))
