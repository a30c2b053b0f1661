"""Watch the rig during training. A change gets a new q at once; a lasting one, perhaps a move."""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from pinchlab._errors import HardwareError
from pinchlab._settings import Settings
from pinchlab._words import name_list
from pinchlab.controller.experiment.moving import Mover, Verdict
from pinchlab.controller.experiment.patrol import Patrol
from pinchlab.controller.experiment.standing import Standing
from pinchlab.controller.measuring.comparing import Match
from pinchlab.controller.measuring.drift import Change, UploadWatch, look_for_change
from pinchlab.controller.measuring.meter import Levels, Meter
from pinchlab.controller.measuring.park import Parked
from pinchlab.controller.optimizer.planner import Planner
from pinchlab.controller.settings.experiment import AdaptSettings
from pinchlab.fl_runtime.federation import Step

_MOST_TIME_FOR_A_SWEEP = 0.1
"""As a share of the training that is left."""
_MOST_TIME_FOR_DEAD_RADIOS = 0.1
_NOTABLE_GAIN = 0.03


class Moment(NamedTuple):
    step: int
    train_s: float
    steps_left: int
    limit_s: float
    """The training time that is left at most."""


class Unsettled(Settings):
    """A change that may yet pass, and so is kept out of the calibration."""

    trigger: str
    since_s: float
    basis_db: dict[str, float]
    """The SNRs here that the calibration stands for."""


class WatchState(Settings):
    unsettled: Unsettled | None = None
    retry_s: float | None = None
    """When to try the radios again, while they are dead."""
    forgone: float = 0.0
    """The share of J that a move would save, if it was not made."""


@dataclass
class Watch:
    meter: Meter
    standing: Standing
    mover: Mover
    patrol: Patrol
    settings: AdaptSettings
    every: int
    """Steps between readings."""
    times_uploads: bool
    uploads: UploadWatch
    state: WatchState = field(default_factory=WatchState)

    def is_due(self, step: Step, train_s: float) -> bool:
        timed = self.times_uploads and not self.patrol.antenna.away
        standing = self.standing
        odd = timed and self.uploads.note(step.arrivals, standing.air_s, standing.planner.bits)
        due = odd or self.patrol.is_due or step.number % self.every == 0
        return due and train_s >= (self.state.retry_s or 0)

    def attend(self, now: Moment) -> bool:
        """Whether the plan was revised."""
        rig, saved, x_m = self.meter.rig, self.standing.saved, self.meter.x_m
        try:
            change = self._look(now.step, now.train_s)
            if self.state.retry_s is not None:
                self._note(retry_s=None)
                self.meter.emit("watch", {"step": now.step, "radios": "back"})
            if change:
                self._resample(change, now)
            unsettled = self.state.unsettled
            if unsettled and now.train_s - unsettled.since_s >= self.settings.hold_s:
                self._settle(unsettled, now)
        except HardwareError as error:
            if rig.position_m is None:
                raise
            self._go_on_unwatched(error, now)
            if rig.position_m != x_m and not self.patrol.on_duty:
                # The radios failed in the midst of a move, and the plan is for the place it left.
                self.meter.emit("move", {"x_m": rig.move_to(x_m)})
                self.standing.adopt(self.standing.planner, self.standing.parked)
        return self.standing.saved is not saved

    def close(self, step: int, train_s: float) -> None:
        """Says where the last plan is known not to suit the rig as it now is."""
        standing, unsettled = self.standing, self.state.unsettled
        planner, levels = standing.planner, standing.parked.levels
        if self.state.forgone > _NOTABLE_GAIN:
            self.meter.warn(
                f"the rig has changed, and J would be {self.state.forgone:.0%} lower elsewhere, "
                "but too little training was left for a move"
            )
        elif unsettled and self._refitted(planner, unsettled, levels) is not planner:
            self.meter.warn(
                f"training ended before a change could be confirmed ({unsettled.trigger}), so the "
                "calibration does not match the last readings. The room has changed, or the "
                "carriage was pushed"
            )
        if self.state.retry_s is None:
            try:
                if change := self._look(step, train_s):
                    self.meter.warn(f"the last plan is out of date: {change.description}")
                self.patrol.close(step)
            except HardwareError as error:
                if self.meter.rig.position_m is None:
                    raise
                self.meter.warn_once("training ended unwatched", str(error))

    def _look(self, step: int, train_s: float) -> Change | None:
        if self.patrol.on_duty:
            return self.patrol.look(step, train_s)
        standing, limits = self.standing, (self.settings.threshold_db, self.mover.stops.readings)
        # The model stands in for a client that could not be read on parking.
        reference = standing.parked.levels.model_copy(update={"snr_db": standing.snr_db})
        names = standing.planner.names
        return look_for_change(self.meter, names, reference, self.uploads.take(), *limits)

    def _resample(self, change: Change, now: Moment) -> None:
        standing, earlier = self.standing, self.state.unsettled
        planner, x_m = _slowed(standing.planner, change), standing.plan.x_m
        basis_db = (
            earlier.basis_db if earlier else planner.snr_db(x_m, standing.parked.levels.heard)
        )
        unsettled = Unsettled(trigger=change.description, since_s=now.train_s, basis_db=basis_db)
        self._note(unsettled=unsettled)
        stay = planner.plan_here(x_m, change.levels.snr_db)
        parked = Parked(stay, change.levels, standing.parked.ripple_gain)
        refitted = self._refitted(planner, unsettled, change.levels)
        verdict = self._weigh(refitted, parked, now)
        if verdict.move_to:
            verdict = replace(verdict, reason=f"{verdict.reason}, if the change lasts")
        action = "stay" if stay.q == standing.plan.q else "resample"
        self._decide(now, unsettled, action, verdict, x_m)
        standing.adopt(planner, parked)

    def _settle(self, unsettled: Unsettled, now: Moment) -> None:
        standing, mover, parked = self.standing, self.mover, self.standing.parked
        if silent := sorted(parked.levels.silent & set(standing.planner.names)):
            self.meter.warn_once("no longer heard; is the pilot tone on?", name_list(silent))
        if not self.patrol.on_duty and mover.was_displaced(standing.planner, parked.levels):
            planner = standing.planner
            verdict = Verdict("the carriage had slipped", 0.0, planner.plan())
        else:
            planner = self._refitted(standing.planner, unsettled, parked.levels)
            verdict = self._weigh(planner, parked, now)
        unexplained = None
        if verdict.move_to:
            spare_s = max(verdict.gain, _MOST_TIME_FOR_A_SWEEP) * _left_s(parked, now)
            planner, parked, remark = mover.move(planner, verdict.move_to, spare_s)
            verdict = replace(verdict, reason=verdict.reason + remark)
            self._decide(now, unsettled, "move", verdict, parked.plan.x_m)
            self._note(forgone=0.0)
            unexplained = self._unexplained(planner, parked, now)
        self._note(unsettled=unexplained)
        if verdict.move_to or planner is not standing.planner:
            standing.adopt(planner, parked)

    def _unexplained(self, planner: Planner, parked: Parked, now: Moment) -> Unsettled | None:
        """The change may have passed while the carriage was on its way."""
        if surprise := Match.of(planner.calibration, self.meter, parked.levels).surprise:
            basis_db = planner.snr_db(parked.plan.x_m, {})
            return Unsettled(trigger=surprise, since_s=now.train_s, basis_db=basis_db)
        return None

    def _refitted(self, planner: Planner, unsettled: Unsettled, levels: Levels) -> Planner:
        """Takes the change to hold all along the guide, as a drift or a blocked client's does."""
        read = levels.heard.keys() & unsettled.basis_db.keys()
        offsets_db = {name: levels.snr_db[name] - unsettled.basis_db[name] for name in read}
        largest_db = max(map(abs, offsets_db.values()), default=0.0)
        if planner.calibration and largest_db > self.settings.threshold_db:
            return planner.calibrated(planner.calibration.shifted(offsets_db))
        return planner

    def _weigh(self, planner: Planner, here: Parked, now: Moment) -> Verdict:
        verdict = Verdict("the antenna is not parked")
        if not self.patrol.on_duty:
            verdict = self.mover.weigh(planner, here, _left_s(here, now), self.settings.min_gain)
        self._note(forgone=verdict.gain if verdict.gain >= self.settings.min_gain else 0.0)
        return verdict

    def _decide(
        self, now: Moment, cause: Unsettled, action: str, verdict: Verdict, x_m: float
    ) -> None:
        said = {"trigger": cause.trigger, "action": action, "reason": verdict.reason}
        self.meter.emit("decision", {"step": now.step, **said, "gain": verdict.gain, "x_m": x_m})

    def _go_on_unwatched(self, error: HardwareError, now: Moment) -> None:
        """Training does not need the radios, so it outlives them."""
        meter = self.meter
        if self.state.retry_s is None:
            meter.warn_once(f"training goes on unwatched: {error}")
            meter.emit("watch", {"step": now.step, "radios": "lost"})
        timeout_s = max(each.timeout_s for each in meter.rig.settings.devices_in_use.values())
        self._note(retry_s=now.train_s + timeout_s / _MOST_TIME_FOR_DEAD_RADIOS)

    def _note(self, **changes: Any) -> None:
        self.state = self.state.model_copy(update=changes)


def _left_s(parked: Parked, now: Moment) -> float:
    return min(now.steps_left * parked.plan.step_s, now.limit_s)


def _slowed(planner: Planner, change: Change) -> Planner:
    known = planner.knowledge.slowdown
    found = {name: known.get(name, 1.0) * ratio for name, ratio in change.slowdowns.items()}
    return planner.knowing(slowdown=known | found)
