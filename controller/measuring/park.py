"""Take the carriage to a plan's position, settle on the ripple's crest, and plan from there."""

from dataclasses import dataclass

from pinchlab._errors import HardwareError
from pinchlab.controller.measuring.comparing import difference, ripple_sd_db
from pinchlab.controller.measuring.meter import Levels, Meter
from pinchlab.controller.measuring.ripple import find_crest, scan_stops
from pinchlab.controller.optimizer.baselines import simple_places
from pinchlab.controller.optimizer.constants import starvation_warnings
from pinchlab.controller.optimizer.following.words import following_notes
from pinchlab.controller.optimizer.plan import Plan
from pinchlab.controller.optimizer.planner import Planner
from pinchlab.controller.optimizer.reach_notes import reach_notes
from pinchlab.controller.settings.experiment import SweepSettings

_LEAST_NOTABLE_SWING = 0.04
_MOST_SCANS = 3


@dataclass(frozen=True)
class Parked:
    plan: Plan
    levels: Levels
    ripple_gain: float | None = None


def park(meter: Meter, settings: SweepSettings, planner: Planner, smooth: Plan) -> Parked:
    """`smooth` is the plan on the fitted curves. A pinned position is taken as it is."""
    free = planner.placement == "optimal" and meter.rig.settings.sees_ripple
    count = settings.ripple_stops if free else 0
    meter.begin("park", count + 1)
    swing_db = 2 * ripple_sd_db(planner.calibration)
    for _ in range(_MOST_SCANS):
        x_m, ripple_gain, scanned = _scan(meter, planner, smooth.x_m, count)
        meter.move_to(x_m)
        levels = meter.levels("scan", settings.readings, planner.snr_db(x_m, {}))
        # A change in the midst of a scan would pass for the ripple.
        if not any(difference(each, levels, swing_db) for each in scanned.values()):
            break
    x_m, levels = _on_time_in_the_ripple(meter, settings, planner, (x_m, levels), scanned)
    meter.emit("move", {"x_m": meter.x_m})
    if levels.snr_db and not levels.heard.keys() & set(planner.names):
        raise HardwareError(f"no client is heard at x = {x_m:.3f} m; are the pilot tones on?")
    plan = plan_from(planner, smooth, x_m, levels)
    if ripple_gain and smooth.mode == "sync":
        plan = plan.with_notes(*_ripple_notes(planner, smooth.x_m, ripple_gain))
    return Parked(plan, levels, ripple_gain)


def left_the_crest(meter: Meter, settings: SweepSettings, parked: Parked) -> bool:
    """A slip too small for a proof, before homing or after it, still shows in the ripple."""
    levels = meter.levels("proof", settings.readings)
    return bool(difference(parked.levels, levels, shared_sd_db=0.02, false_alarms=1e-3))


def plan_from(planner: Planner, earlier: Plan, x_m: float, levels: Levels) -> Plan:
    """The plan for the SNRs read here, with what the search for the place found."""
    # The earlier plan's q is not the one in force, so its warnings about q are dropped.
    q = [*earlier.q.values()]
    outdated = starvation_warnings(planner.names, q, planner.problem.p) if q else []
    outdated += following_notes(earlier) + reach_notes(earlier)
    carried = {key: getattr(earlier, key) for key in ("gap", "x_sd_m", "expected_regret")}
    plan = planner.plan_here(x_m, levels.snr_db).model_copy(update=carried)
    return plan.with_notes(*(note for note in earlier.notes if note not in outdated))


def _scan(
    meter: Meter, planner: Planner, x_m: float, count: int
) -> tuple[float, float | None, dict[float, Levels]]:
    """The crest near `x_m`, its gain, and the readings that found it, by position."""
    period_m, scanned = meter.rig.settings.waveguide.ripple_period_m, {}
    if not (period_m and len(stops := scan_stops(planner.room.allowed, x_m, period_m, count))):
        return x_m, None, {}

    def cost_at(stop_m: float) -> float:
        stop_m = meter.move_to(stop_m)
        scanned[stop_m] = meter.levels("scan")
        return planner.cost(stop_m, scanned[stop_m].snr_db)

    return *find_crest(stops, period_m, cost_at), scanned


def _on_time_in_the_ripple(
    meter: Meter,
    settings: SweepSettings,
    planner: Planner,
    crest: tuple[float, Levels],
    scanned: dict[float, Levels],
) -> tuple[float, Levels]:
    """Stays on the crest, unless a stop of the scan lets more data meet the deadline."""
    crest_m, at_crest = crest
    late_at_crest = planner.late_share(crest_m, at_crest.snr_db)
    late = {x_m: planner.late_share(x_m, levels.snr_db) for x_m, levels in scanned.items()}
    better_m = sorted((x_m for x_m in late if late[x_m] < late_at_crest), key=late.__getitem__)
    for x_m in better_m:
        meter.move_to(x_m)
        # The scan took one reading there, which may have been lucky.
        levels = meter.levels("scan", settings.readings, planner.snr_db(x_m, {}))
        if planner.late_share(x_m, levels.snr_db) < late_at_crest:
            return x_m, levels
    if better_m:
        meter.move_to(crest_m)
    return crest


def _ripple_notes(planner: Planner, x_m: float, ripple_gain: float) -> list[str]:
    centre_m = simple_places(planner.problem)["centre"]
    swing = ripple_gain**2 - 1
    placement_gain = planner.cost(centre_m, {}) / planner.cost(x_m, {}) - 1
    if swing <= max(placement_gain, _LEAST_NOTABLE_SWING):
        return []
    return [
        f"Ripple outweighs the placement's gain: J swings by {swing:.0%} within one period of the "
        f"standing wave, while moving from the centre gains {placement_gain:.0%}."
    ]
