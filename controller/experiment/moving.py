"""The carriage's moves once training has begun. Each ends at a proved position."""

from dataclasses import dataclass

from pinchlab.controller.experiment.calibrating import Calibrator
from pinchlab.controller.measuring.comparing import CLIENTS_TO_LOCATE, Match, difference
from pinchlab.controller.measuring.meter import Levels, Meter
from pinchlab.controller.measuring.park import Parked, park
from pinchlab.controller.measuring.proof import Prover
from pinchlab.controller.measuring.stops import even_stops, tour_time_s
from pinchlab.controller.optimizer.plan import Plan
from pinchlab.controller.optimizer.planner import Planner
from pinchlab.controller.settings.experiment import SweepSettings


@dataclass(frozen=True)
class Verdict:
    reason: str
    gain: float = 0.0
    """The share of J that a move would save."""
    move_to: Plan | None = None


@dataclass(frozen=True)
class Mover:
    meter: Meter
    stops: SweepSettings
    calibrator: Calibrator
    prover: Prover

    def weigh(self, planner: Planner, here: Parked, left_s: float, min_gain: float) -> Verdict:
        """`planner` knows of the change. A move must repay its time within the training left."""
        if here.levels.silent & set(planner.names):
            return Verdict("no place is known to be better for a client that is not heard")
        if planner.placement != "optimal":
            return Verdict("the placement is pinned")
        best = planner.plan()
        gain = planner.gain_of_moving(here.plan.x_m, best)
        cost_s = self._time_s(planner, here.levels, best.x_m)
        reason = (
            f"a move to {best.x_m:.2f} m would gain {gain:.1%} of the {left_s:.0f} s left, "
            f"and take {cost_s:.0f} s"
        )
        return Verdict(reason, gain, best if gain >= min_gain and gain * left_s > cost_s else None)

    def move(self, planner: Planner, plan: Plan, spare_s: float) -> tuple[Planner, Parked, str]:
        """Sweeps anew, and says why, if the new place refutes the calibration and time allows."""

        def go() -> Parked:
            from_m = self.meter.x_m
            parked = park(self.meter, self.stops, planner, plan)
            self.prover.confirm(planner.calibration, parked.levels, from_m)
            return parked

        def sweep_and_go() -> tuple[Planner, Parked]:
            swept = self.calibrator.sweep(planner)
            self.prover.before_nearing_home(swept.calibration, (best := swept.plan()).x_m)
            parked = park(self.meter, self.stops, swept, best)
            self.prover.prove(swept.calibration)
            return swept, parked

        parked = self.prover.repeat(go)
        surprise = Match.of(planner.calibration, self.meter, parked.levels).surprise
        if not surprise or self._sweep_s() >= spare_s:
            return planner, parked, ""
        swept = self.prover.repeat(sweep_and_go, self.calibrator.discard)
        return *swept, f"; swept anew, since {surprise}"

    def go_back(self, planner: Planner, parked: Parked) -> None:
        """From home to where a run stood before it was stopped."""

        def go() -> None:
            self.meter.emit("move", {"x_m": self.meter.rig.move_to(parked.plan.x_m)})
            levels = self.prover.visit(parked.plan.x_m)
            if difference(parked.levels, levels) or len(levels.heard) < CLIENTS_TO_LOCATE:
                self.prover.prove(planner.calibration)

        self.prover.repeat(go)

    def was_displaced(self, planner: Planner, levels: Levels) -> bool:
        """A blockage can pass for a push, so the suspicion is put to the test."""
        suspect = Match.of(planner.calibration, self.meter, levels).elsewhere_m is not None
        return suspect and not self.prover.holds(planner.calibration) and self.meter.rig.has_switch

    def _time_s(self, planner: Planner, here: Levels, x_m: float) -> float:
        """For a move, its scan, and the trip home if the SNRs there could not vouch for it."""
        rig, from_m = self.meter.rig, self.meter.x_m
        takes_s = tour_time_s(rig.settings, [from_m] + [x_m] * (self.stops.ripple_stops + 2))
        ideal = here.model_copy(update={"snr_db": planner.snr_db(x_m, {})})
        vouched = Match.at(x_m, planner.calibration, rig.settings, ideal).rules_out_a_slip(from_m)
        return takes_s if vouched else takes_s + self.prover.time_s(x_m)

    def _sweep_s(self) -> float:
        rig, x_m = self.meter.rig, self.meter.x_m
        stops = even_stops(rig.allowed, self.stops.min_stops, 0, None).tolist()
        return tour_time_s(rig.settings, [x_m, *stops, x_m]) + self.prover.time_s(x_m)
