"""Watch the rig during training, and answer a change: refit, plan anew, and perhaps move."""

from dataclasses import dataclass

from pinchlab._errors import HardwareError
from pinchlab.calibration.link.path import too_fast
from pinchlab.calibration.link.timing import Timing
from pinchlab.controller.experiment.calibrating import Calibrator
from pinchlab.controller.experiment.standing import Standing
from pinchlab.controller.measuring.drift import Change, UploadWatch, look_for_change
from pinchlab.controller.measuring.meter import Meter
from pinchlab.controller.measuring.park import Parked, park
from pinchlab.controller.measuring.stops import even_stops, tour_time_s
from pinchlab.controller.optimizer.planner import Planner
from pinchlab.controller.policies.policy import Policy
from pinchlab.controller.settings.experiment import AdaptSettings, SweepSettings
from pinchlab.fl_runtime.federation import Step

_MOST_TIME_FOR_A_SWEEP = 0.1
"""As a share of the training that is left."""


@dataclass
class Watch:
    meter: Meter
    standing: Standing
    stops: SweepSettings
    calibrator: Calibrator
    settings: AdaptSettings
    every: int
    """Steps between readings."""
    times_uploads: bool
    uploads: UploadWatch

    def is_due(self, step: Step) -> bool:
        odd = self.times_uploads and self.uploads.note(step.arrivals, self.standing.air_s)
        return odd or step.number % self.every == 0

    def look(self) -> Change | None:
        names, reference = self.standing.planner.names, self.standing.parked.levels
        limits = self.settings.threshold_db, self.stops.readings
        try:
            return look_for_change(self.meter, names, reference, self.uploads.take(), *limits)
        except HardwareError as error:
            # Training does not need the radios, so it outlives them.
            self.meter.warn(f"training goes on unwatched: {error}")
            return None

    def answer(
        self, policy: Policy, change: Change, step: int, steps_left: int, limit_s: float
    ) -> None:
        meter, x_m = self.meter, self.standing.plan.x_m
        self._check_path(change)
        planner = _refitted(self.standing.planner, change)
        stay = planner.plan_here(x_m, change.levels.snr_db)
        parked = Parked(stay, change.levels, self.standing.parked.ripple_gain)
        action = "stay" if stay.q == self.standing.plan.q else "resample"
        left_s = min(steps_left * stay.step_s, limit_s)
        verdict = policy.weigh_move(planner, x_m, left_s, self.settings.min_gain, self._parking_s)
        reason, spare_s = verdict.reason, max(verdict.gain, _MOST_TIME_FOR_A_SWEEP) * left_s
        if verdict.move_to:
            action, parked = "move", park(meter, self.stops, planner, verdict.move_to)
            if parked.surprise and self._sweep_s() < spare_s:
                reason += f"; swept anew, since {parked.surprise}"
                planner = self.calibrator.sweep(planner)
                parked = park(meter, self.stops, planner, planner.plan())
        said = {"trigger": change.description, "action": action, "reason": reason}
        meter.emit("decision", {"step": step, **said, "gain": verdict.gain, "x_m": parked.plan.x_m})
        self.standing.adopt(planner, parked)

    def _check_path(self, change: Change) -> None:
        standing, bits = self.standing, self.standing.planner.bits
        timings = [
            Timing(name, bits, ratio * standing.air_s[name], standing.snr_db[name])
            for name, ratio in change.slowdowns.items()
        ]
        if doubt := too_fast(timings, standing.planner.link.bandwidth_hz):
            self.meter.emit("warning", {"message": doubt, "about": "path"})

    def _parking_s(self, x_m: float) -> float:
        stops = [self.standing.plan.x_m] + [x_m] * (self.stops.ripple_stops + 2)
        return tour_time_s(self.meter.rig.settings, stops)

    def _sweep_s(self) -> float:
        rig, x_m = self.meter.rig, self.meter.x_m
        stops = even_stops(rig.allowed, self.stops.min_stops, 0, None).tolist()
        return tour_time_s(rig.settings, [x_m, *stops, x_m])


def _refitted(planner: Planner, change: Change) -> Planner:
    """Takes the change to hold all along the guide, as a drift or a blocked client's does."""
    if planner.calibration:
        planner = planner.calibrated(planner.calibration.shifted(change.offsets_db))
    known = planner.knowledge.slowdown
    found = {name: known.get(name, 1.0) * ratio for name, ratio in change.slowdowns.items()}
    return planner.knowing(slowdown=known | found)
