"""Where the carriage may go and by which route, in guide coordinates. No I/O."""

import math
from itertools import pairwise

from pinchlab._arrays import Intervals
from pinchlab._errors import InputError
from pinchlab.drivers.carriage.settings import CarriageSettings
from pinchlab.drivers.carriage.track import travel_s

_ROUNDING_M = 1e-9
_APPROACH_SIGN = {"either": 0, "increasing": 1, "decreasing": -1}


def to_guide(settings: CarriageSettings, from_home_m: float) -> float:
    return round(settings.offset_m + settings.direction * from_home_m, 9) + 0.0


def to_axis(settings: CarriageSettings, x_m: float) -> float:
    return settings.direction * (x_m - settings.offset_m)


def zone_on_path(
    settings: CarriageSettings, from_m: float, to_m: float, slack_m: float = _ROUNDING_M
) -> tuple[float, float] | None:
    """A keep-out zone that this travel would enter by more than `slack_m`."""
    low, high = sorted((from_m, to_m))
    zones = settings.keep_out_m
    return next((z for z in zones if z[0] + slack_m < high and low < z[1] - slack_m), None)


def reach(
    settings: CarriageSettings, length_m: float, travel_m: float = math.inf, nearest_m: float = 0.0
) -> tuple[float, float]:
    """The one stretch within the limits that is joined to home.

    The axis's own travel runs from `nearest_m` to `travel_m` away from home.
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
    """Where the carriage can park. A one-sided approach needs room for its run-up."""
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
        f"{travel}; check offset_m, direction, limits_m and no_parking_m, and that "
        "no keep-out zone lies between home and the limits"
    )


def check_target(
    settings: CarriageSettings, allowed: Intervals, x_m: float, slack_m: float = _ROUNDING_M
) -> float:
    """Returns the target, drawn inside if it is out by no more than `slack_m`."""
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
    """The stops of a move: a run-up point first, if the approach needs one."""
    sign = _APPROACH_SIGN[settings.approach]
    run_up_m = 0.0 if slack_taken_up else settings.overshoot_m
    if sign == 0 or sign * (to_m - from_m) >= run_up_m - _ROUNDING_M:
        return [to_m]
    return [to_m - sign * settings.overshoot_m, to_m]


def move_time_s(settings: CarriageSettings, from_m: float, to_m: float) -> float:
    """An estimate, with acceleration, the run-up and settling."""
    legs = pairwise([from_m, *route(settings, from_m, to_m)])
    return sum((travel_s(settings, abs(end - start)) for start, end in legs), settings.settle_s)


def spans_text(spans: Intervals) -> str:
    return ", ".join(f"{low:g} to {high:g} m" for low, high in spans)
