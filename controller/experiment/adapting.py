"""Answer a change in the rig: refit, optimize, and move if the gain repays the move."""

from dataclasses import replace

from pinchlab.controller.experiment.calibrating import sweep
from pinchlab.controller.experiment.lab import Lab
from pinchlab.controller.experiment.standing import Standing
from pinchlab.controller.optimizer.plan import Plan
from pinchlab.controller.stages.drift import Change
from pinchlab.controller.stages.park import Parked, park
from pinchlab.controller.stages.planner import Planner, step_s
from pinchlab.controller.stages.stops import even_stops, tour_time_s

_MOST_TIME_FOR_A_SWEEP = 0.1
"""As a share of the training that is left."""


def adapt(lab: Lab, standing: Standing, change: Change) -> Standing:
    settings, x_m = lab.settings, standing.plan.x_m
    planner = _refitted(standing.planner, change)
    stay = planner.plan_here(x_m, change.levels.snr_db)
    parked = Parked(stay, change.levels, standing.parked.ripple_gain)
    action = "resample" if stay.q and settings.sampling == "optimal" else "stay"
    reason, gain = "the placement is pinned", 0.0
    if settings.placement == "optimal":
        best = planner.plan()
        # Both on the smooth curves: the crest found here can be found there too.
        gain = 1 - best.objective / planner.plan_here(x_m, {}).objective
        left_s = _time_left_s(lab, stay)
        move_s = tour_time_s(
            lab.settings.rig, [x_m] + [best.x_m] * (settings.sweep.ripple_stops + 2)
        )
        reason = (
            f"moving to {best.x_m:.2f} m gains {gain:.1%} of the {left_s:.0f} s left, "
            f"and takes {move_s:.0f} s"
        )
        if gain >= settings.adapt.min_gain and gain * left_s > move_s:
            action, parked = "move", park(lab.meter, planner, best)
            if parked.surprise and _sweep_time_s(lab) < max(gain, _MOST_TIME_FOR_A_SWEEP) * left_s:
                reason += f"; swept anew, since {parked.surprise}"
                planner = sweep(lab, planner)
                parked = park(lab.meter, planner, planner.plan())
    lab.writer.emit(
        "decision",
        {
            "step": lab.federation.steps,
            "trigger": change.description,
            "action": action,
            "reason": reason,
            "gain": gain,
            "x_m": parked.plan.x_m,
        },
    )
    return Standing.adopt(lab, planner, parked)


def _refitted(planner: Planner, change: Change) -> Planner:
    """Takes the change to hold all along the guide, as a drift or a blocked client's does."""
    if planner.calibration:
        planner = replace(planner, calibration=planner.calibration.shifted(change.offsets_db))
    known = planner.knowledge.slowdown
    found = {name: known.get(name, 1.0) * ratio for name, ratio in change.slowdowns.items()}
    return planner.knowing(slowdown=known | found)


def _time_left_s(lab: Lab, plan: Plan) -> float:
    settings, federation = lab.settings, lab.federation
    left_s = (settings.steps - federation.steps) * step_s(plan)
    return min(left_s, (settings.time_limit_s or float("inf")) - federation.train_s)


def _sweep_time_s(lab: Lab) -> float:
    stops = even_stops(lab.rig.allowed, lab.settings.sweep.min_stops, 0, None).tolist()
    return tour_time_s(lab.settings.rig, [lab.meter.x_m, *stops, lab.meter.x_m])
