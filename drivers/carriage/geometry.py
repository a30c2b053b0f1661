"""Computes where the carriage may go, and by which route. It does no I/O.

A position is in metres along the guide from the feed, unless its name says that it is from home.
"""

import math
from itertools import pairwise

from pinchlab._arrays import Intervals
from pinchlab._errors import InputError
from pinchlab.drivers.carriage.settings import CarriageSettings
from pinchlab.drivers.carriage.track import travel_s

_ROUNDING_M = 1e-9
_APPROACH_SIGN = {"either": 0, "increasing": 1, "decreasing": -1}


def to_guide(settings: CarriageSettings, from_home_m: float) -> float:
    """Convert a distance from home into a position along the guide."""
    # Adding 0.0 turns -0.0 into 0.0.
    return round(settings.offset_m + settings.direction * from_home_m, 9) + 0.0


def to_axis(settings: CarriageSettings, x_m: float) -> float:
    """Convert a position along the guide into a distance from home."""
    return settings.direction * (x_m - settings.offset_m)


def zone_on_path(
    settings: CarriageSettings, from_m: float, to_m: float, slack_m: float = _ROUNDING_M
) -> tuple[float, float] | None:
    """Return a keep-out zone that this move would enter by more than `slack_m`, if any."""
    low, high = sorted((from_m, to_m))
    for zone_low, zone_high in settings.keep_out_m:
        if zone_low + slack_m < high and low < zone_high - slack_m:
            return zone_low, zone_high
    return None


def reach(
    settings: CarriageSettings, length_m: float, travel_m: float = math.inf, nearest_m: float = 0.0
) -> tuple[float, float]:
    """Return the ends of the stretch that the carriage can reach from home.

    It lies inside the limits and crosses no keep-out zone. The axis's own travel runs from
    `nearest_m` to `travel_m` away from home.
    """
    home_m = settings.offset_m
    if zone := zone_on_path(settings, home_m, home_m):
        raise InputError(
            f"carriage.keep_out_m: the home position, x = {home_m:g} m, is inside the keep-out "
            f"zone {spans_text((zone,))}"
        )
    spans = [(0.0, length_m), settings.limits_m or (0.0, length_m)]
    if settings.homing == "switch":
        near_m, far_m = to_guide(settings, nearest_m), to_guide(settings, travel_m)
        spans.append((min(near_m, far_m), max(near_m, far_m)))
    for low, high in settings.keep_out_m:
        spans.append((high, math.inf) if (low + high) / 2 < home_m else (-math.inf, low))
    return max(low for low, _ in spans), min(high for _, high in spans)


def allowed_intervals(
    settings: CarriageSettings, length_m: float, travel_m: float = math.inf, nearest_m: float = 0.0
) -> Intervals:
    """Return the stretches where the carriage can park.

    They are its reach, less the no-parking zones and the room for a one-sided approach's run-up.
    """
    low, high = reach(settings, length_m, travel_m, nearest_m)
    if settings.approach == "increasing":
        low = round(low + settings.overshoot_m, 9)
    elif settings.approach == "decreasing":
        high = round(high - settings.overshoot_m, 9)
    intervals = []
    for zone_low, zone_high in sorted(settings.no_parking_m):
        intervals.append((low, min(high, zone_low)))
        low = max(low, zone_high)
    intervals.append((low, high))
    if allowed := tuple(span for span in intervals if span[0] < span[1]):
        return allowed
    travel = f" with the controller's {travel_m:g} m of travel" if travel_m < math.inf else ""
    raise InputError(
        f"carriage: no part of the guide can be reached from home at x = {settings.offset_m:g} m"
        f"{travel}",
        remedy="check offset_m, direction, limits_m and no_parking_m, and that "
        "no keep-out zone lies between home and the limits",
    )


def check_target(
    settings: CarriageSettings, allowed: Intervals, x_m: float, slack_m: float = _ROUNDING_M
) -> float:
    """Return the target if the carriage can park there, or else raise with the reason.

    A target that is outside by no more than `slack_m` is moved to the nearest allowed position.
    """
    for low, high in allowed:
        if low - slack_m <= x_m <= high + slack_m:
            return float(min(max(x_m, low), high))
    if not math.isfinite(x_m):
        cause = "not a position"
    elif zone := zone_on_path(settings, settings.offset_m, x_m):
        cause = f"{'inside' if zone[0] < x_m < zone[1] else 'beyond'} the keep-out zone"
        cause += f" {spans_text((zone,))}"
    elif any(low < x_m < high for low, high in settings.no_parking_m):
        cause = "in a no-parking zone"
    else:
        cause = "outside the travel limits"
    raise InputError(f"x = {x_m:g} m is {cause}; the carriage can park at {spans_text(allowed)}")


def route(
    settings: CarriageSettings, from_m: float, to_m: float, slack_taken_up: bool = True
) -> list[float]:
    """Return the positions that a move drives to, in order.

    A one-sided approach always arrives from the same side, to cancel backlash, so it may need a
    run-up point before the target. `slack_taken_up` says that the last move ended that way.
    """
    sign = _APPROACH_SIGN[settings.approach]
    run_up_m = 0.0 if slack_taken_up else settings.overshoot_m
    if sign == 0 or sign * (to_m - from_m) >= run_up_m - _ROUNDING_M:
        return [to_m]
    return [to_m - sign * settings.overshoot_m, to_m]


def move_time_s(settings: CarriageSettings, from_m: float, to_m: float) -> float:
    """Estimate a move's duration, including acceleration, the run-up and settling."""
    legs = pairwise([from_m, *route(settings, from_m, to_m)])
    return sum((travel_s(settings, abs(end - start)) for start, end in legs), settings.settle_s)


def spans_text(spans: Intervals) -> str:
    """Write intervals for a message, as in "0 to 1.5 m, 2 to 3 m"."""
    return ", ".join(f"{low:g} to {high:g} m" for low, high in spans)
