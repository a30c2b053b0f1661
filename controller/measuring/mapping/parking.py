"""Parks on a map: checks the place, confirms it at rest, and looks nearby if the fades changed."""

from dataclasses import replace

import numpy as np

from pinchlab._arrays import nearest_allowed
from pinchlab._warnings.evidence import OffMap
from pinchlab.calibration.result import Calibration
from pinchlab.calibration.snr import convert_snr_db
from pinchlab.controller.measuring.apparatus import Apparatus
from pinchlab.controller.measuring.comparing import curves_db
from pinchlab.controller.measuring.levels import Levels
from pinchlab.controller.measuring.mapping.continuous import ContinuousSweep
from pinchlab.controller.measuring.mapping.maps import with_maps_moved, with_short_maps
from pinchlab.controller.measuring.mapping.passes import Passes
from pinchlab.controller.measuring.mapping.travel import nearby, spots_around
from pinchlab.controller.measuring.park import parked
from pinchlab.controller.measuring.plan_state import PlanState
from pinchlab.controller.measuring.position_check import TRIES, PositionCheck
from pinchlab.controller.optimizer.plan import Plan
from pinchlab.controller.optimizer.planner import Planner
from pinchlab.controller.records.event_types import StageBegan
from pinchlab.controller.settings.sweep import map_step_m

_SPOT_READINGS = 2
_SHIFTS_TRIED = np.linspace(-4, 4, 161)
"""In steps of the map."""
_LIKELY_SHIFT_STEPS = 1.0
_SHARED_SD_DB = 0.1


def park_on_map(
    apparatus: Apparatus, check: PositionCheck, planner: Planner, plan: Plan
) -> PlanState:
    """Parks where the plan says, checked against the map. After a slip it homes and comes back."""

    def park() -> PlanState:
        for _ in range(TRIES):
            apparatus.antenna.set(plan.x_m)
            changes = check.require_on_map(planner.calibration)
            state = replace(_confirm_at_rest(apparatus, planner, plan, changes), off_map=changes)
            # Levels that the check did not foresee mean a stall or a blockage since it was made.
            if changes or not state.match(apparatus.rig).mismatch:
                break
        return state

    return check.until_it_holds(park)


def look_nearby(
    apparatus: Apparatus, check: PositionCheck, planner: Planner, changes: OffMap
) -> PlanState:
    """Maps the guide again around a place where fades have changed, and parks at its best spot.

    The clients whose fades have changed keep no other map, so elsewhere the model speaks for them.
    """
    assert planner.calibration
    allowed = nearby(planner.room.allowed, changes.x_m)

    def map_nearby() -> Passes:
        apparatus.antenna.set(nearest_allowed(allowed, changes.x_m))
        return ContinuousSweep(apparatus, check, allowed).run()

    passes = check.until_it_holds(map_nearby)
    # A calibration's SNRs may be in another bandwidth than the link's.
    own_hz, link_hz = planner.calibration.noise_bandwidth_hz, apparatus.rig.link.bandwidth_hz
    to_own_db = float(convert_snr_db(0.0, link_hz, own_hz or link_hz))
    maps = {name: passes.map_of(name).shifted(to_own_db) for name in changes.faded}
    planner = planner.calibrated(
        with_short_maps(planner.calibration.shifted(changes.offsets_db), maps)
    )
    held = replace(planner, room=replace(planner.room, allowed=allowed))
    plan = (held if planner.placement == "optimal" else planner).plan()
    return park_on_map(apparatus, check, planner, plan)


def _confirm_at_rest(
    apparatus: Apparatus, planner: Planner, plan: Plan, changes: OffMap | None
) -> PlanState:
    """Lines the map up with the carriage at rest, whose backlash and lag differ from a pass's.

    Every move here arrives from the same side, so that backlash moves them all alike.
    """
    assert planner.calibration
    allowed, step_m = apparatus.antenna.allowed, map_step_m(apparatus.rig)
    spots_m = spots_around(allowed, plan.x_m, step_m).tolist()
    apparatus.recorder.record(StageBegan("park", len(spots_m) + 1))
    run_up_m = nearest_allowed(allowed, spots_m[0] - 2 * step_m)
    apparatus.antenna.set(run_up_m)
    read = {}
    for spot_m in spots_m:
        apparatus.go_to(spot_m)
        read[spot_m] = apparatus.meter.levels("scan", _SPOT_READINGS)
    changed = {*changes.offsets_db, *changes.faded} if changes else set()
    shift_m = _shift_m(apparatus, planner.calibration, read, changed)

    planner = planner.calibrated(with_maps_moved(planner.calibration, -shift_m))
    x_m = plan.x_m
    if planner.placement == "optimal":
        x_m = nearest_allowed(allowed, x_m - shift_m)
    if x_m < spots_m[-1]:
        apparatus.antenna.set(nearest_allowed(allowed, x_m - 2 * step_m))
    apparatus.go_to(x_m)
    levels = apparatus.meter.levels("scan", apparatus.settings.readings, planner.snr_db(x_m, {}))
    return parked(apparatus, planner, plan, x_m, levels, planner.search_notes(plan))


def _shift_m(
    apparatus: Apparatus, calibration: Calibration, read: dict[float, Levels], changed: set[str]
) -> float:
    """How much further along the map the spots lie than the carriage says."""
    x_m, step_m = np.array(list(read)), map_step_m(apparatus.rig)
    heard = [name for name in calibration.heard if all(name in at.heard for at in read.values())]
    if not (names := [name for name in heard if name not in changed]):
        return 0.0
    tried_m = (step_m * _SHIFTS_TRIED[:, None] + x_m).ravel()
    shape = len(_SHIFTS_TRIED), len(x_m), len(names)
    read_db = np.array([[levels.snr_db[name] for name in names] for levels in read.values()])
    residual_db = read_db - curves_db(calibration, apparatus.rig, tried_m, names).reshape(shape)
    scatter_db = np.array([calibration.clients[name].scatter_db or 0.0 for name in names])
    variance = calibration.snr_sd_db(tried_m, names).reshape(shape) ** 2
    variance += scatter_db**2 / _SPOT_READINGS + _SHARED_SD_DB**2
    # Each client's own offset is taken out, since a level may drift while the fades stay put.
    weights = 1 / variance
    residual_db -= (weights * residual_db).sum(1, keepdims=True) / weights.sum(1, keepdims=True)
    misfit = (weights * residual_db**2 + np.log(variance)).sum(axis=(1, 2))
    return float(
        step_m * _SHIFTS_TRIED[np.argmin(misfit + (_SHIFTS_TRIED / _LIKELY_SHIFT_STEPS) ** 2)]
    )
