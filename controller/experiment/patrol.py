"""The watch on an antenna that roams: is it where it says, and do the curves still hold?"""

from dataclasses import dataclass, field
from typing import Any

from pinchlab._arrays import nearest_allowed
from pinchlab._settings import Settings
from pinchlab.controller.experiment.antenna import Antenna
from pinchlab.controller.experiment.standing import Standing
from pinchlab.controller.measuring.comparing import Match, departures_db
from pinchlab.controller.measuring.drift import Change, describe_change
from pinchlab.controller.measuring.meter import Levels, Meter
from pinchlab.controller.measuring.proof import STALLS, TRIES, UNSTEADY, Prover
from pinchlab.controller.measuring.stops import inner_stops

_GUIDES_BETWEEN_LOOKS = 0.25
_MOST_TIME_FOR_PROOFS = 0.1
"""Of those that no other position suggests, as a share of the training."""


class PatrolState(Settings):
    looked_at_m: float = 0.0
    proved_at_m: float = 0.0
    """Both are readings of the antenna's distance travelled."""
    trusted_step: int = 0
    proved_step: int = 0
    slips: int = 0
    """In a row."""
    next_proof_s: float = 0.0


@dataclass
class Patrol:
    """Its antenna is at rest whenever it looks."""

    meter: Meter
    standing: Standing
    antenna: Antenna
    prover: Prover
    threshold_db: float
    state: PatrolState = field(default_factory=PatrolState)

    @property
    def on_duty(self) -> bool:
        return self.antenna.away and self.antenna.glide.moves_the_rig

    @property
    def is_due(self) -> bool:
        """The sooner a slip is seen, the less it spoils, and the less it may run into."""
        limit_m = _GUIDES_BETWEEN_LOOKS * self.meter.rig.settings.waveguide.length_m
        return self.on_duty and self.antenna.travelled_m - self.state.looked_at_m >= limit_m

    def look(self, step: int, train_s: float) -> Change | None:
        """A change comes back as it would read at the plan's parking place."""
        meter = self.meter
        self._note(looked_at_m=self.antenna.travelled_m)
        meter.move_to(nearest_allowed(meter.rig.allowed, meter.x_m))
        # One reading raises a suspicion, and the mean of several must confirm it.
        for count in (1, self.prover.settings.readings):
            levels = meter.levels("watch", count)
            elsewhere_m, changed_db = self._match(levels).elsewhere_m, self._changed_db(levels)
            if elsewhere_m is None and not changed_db:
                self._note(trusted_step=step, slips=0)
                return None
        if not self.prover.settings.prove_position:
            if elsewhere_m is not None:
                meter.warn_once(
                    f"at x = {meter.x_m:.3f} m the SNRs are those of x = {elsewhere_m:.2f} m. The "
                    "carriage may have slipped, and sweep.prove_position is off"
                )
        elif not meter.rig.has_switch:
            self._trust_unless(elsewhere_m, levels)
        elif elsewhere_m is not None or train_s >= self.state.next_proof_s:
            if not self._is_proved(step):
                return None
            self._note(next_proof_s=train_s + self.prover.time_s(meter.x_m) / _MOST_TIME_FOR_PROOFS)
        return self._as_if_parked(levels, changed_db) if changed_db else None

    def close(self, step: int) -> None:
        """A slip lasts until homing, so one proof covers all the travel since the last."""
        rig, unproved = self.meter.rig, self.antenna.travelled_m > self.state.proved_at_m
        if unproved and self.antenna.glide.moves_the_rig and rig.has_switch:
            # The looks since the last proof may all have missed a small slip.
            self._note(trusted_step=self.state.proved_step)
            levels = self.meter.levels("watch", self.prover.settings.readings)
            if not self._match(levels).rules_out_a_slip():
                self._is_proved(step)

    def note_homed_unseen(self, step: int) -> None:
        """A resume begins by homing, which wipes out the evidence of a slip."""
        state, travelled_m = self.state, self.antenna.travelled_m
        if travelled_m > state.proved_at_m and self.antenna.glide.moves_the_rig:
            if step > state.trusted_step and self.meter.rig.settings.measured:
                self.meter.warn(
                    f"the run stopped before steps {state.trusted_step + 1} to {step} were checked "
                    "for a slip. If the motor stalled, their positions and times are in doubt"
                )
            self._note(proved_at_m=travelled_m, trusted_step=step, proved_step=step)

    def _match(self, levels: Levels) -> Match:
        calibration = self.standing.planner.calibration
        calibration = calibration and calibration.shifted(self.standing.offsets_db)
        return Match.of(calibration, self.meter, levels)

    def _changed_db(self, levels: Levels) -> dict[str, float]:
        expected_db = self.standing.snr_db_at(self.meter.x_m)
        departures = departures_db(self.standing.planner.calibration, levels, expected_db)
        return {name: db for name, db in departures.items() if abs(db) > self.threshold_db}

    def _as_if_parked(self, levels: Levels, changed_db: dict[str, float]) -> Change | None:
        standing, parked = self.standing, self.standing.parked.levels
        snr_db = {name: standing.snr_db[name] + db for name, db in changed_db.items()}
        if 2 * len(changed_db) > len(levels.snr_db):
            # Too few are left to tell the ripple by, so it stays in.
            here, there = (standing.planner.snr_db(x, {}) for x in (self.meter.x_m, standing.x_m))
            snr_db = {name: there[name] + levels.snr_db[name] - here[name] for name in changed_db}
        changed_db = {name: db - standing.snr_db[name] for name, db in snr_db.items()}
        if max(map(abs, changed_db.values())) <= self.threshold_db:
            return None
        silent = parked.silent.difference(changed_db) | levels.silent.intersection(changed_db)
        moved = parked.model_copy(update={"snr_db": parked.snr_db | snr_db, "silent": silent})
        return describe_change(moved, changed_db, {})

    def _is_proved(self, step: int) -> bool:
        meter, state, began_s = self.meter, self.state, self.meter.rig.elapsed_s
        holds = self.prover.holds(self.standing.planner.calibration)
        slips = 0 if holds else state.slips + 1
        self._note(
            proved_at_m=self.antenna.travelled_m, trusted_step=step, proved_step=step, slips=slips
        )
        if not holds:
            meter.emit("move", {"x_m": meter.x_m})
            meter.warn(
                "the antenna may not have been where it was sent in steps "
                f"{state.trusted_step + 1} to {step}, so their positions and times are in doubt. "
                "It has been homed"
            )
        if slips == TRIES and not self.prover.is_steady(meter.rig.elapsed_s - began_s):
            self._note(slips=0)
            meter.warn_once(UNSTEADY)
        elif slips > TRIES:
            self._note(slips=0)
            meter.rig.distrust_position(STALLS)
        return holds

    def _trust_unless(self, elsewhere_m: float | None, levels: Levels) -> None:
        """A blockage can pass for a slip, but shifts the same clients alike at another place."""
        meter, here_m, calibration = self.meter, self.meter.x_m, self.standing.planner.calibration
        if elsewhere_m is None or not calibration:
            return
        blocked = calibration.shifted(Match.of(calibration, meter, levels).residual_db)
        meter.move_to(max(inner_stops(meter.rig.allowed).tolist(), key=lambda x: abs(x - here_m)))
        if Match.of(blocked, meter, meter.levels("watch", levels.readings)).surprise:
            meter.rig.distrust_position(
                f"at x = {here_m:.3f} m the SNRs are those of x = {elsewhere_m:.2f} m, and with "
                "`homing: by_hand` the carriage cannot find out. Zero it again, and resume"
            )

    def _note(self, **changes: Any) -> None:
        self.state = self.state.model_copy(update=changes)
