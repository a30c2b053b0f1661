"""From a homed carriage to a parked one: calibrate, time the link, optimize, and move."""

from collections.abc import Callable
from dataclasses import dataclass

from pinchlab.controller.experiment.calibrating import Calibrator
from pinchlab.controller.experiment.standing import Standing
from pinchlab.controller.measuring.meter import Meter
from pinchlab.controller.measuring.park import park
from pinchlab.controller.measuring.probe import Prober
from pinchlab.controller.optimizer.planner import Planner
from pinchlab.controller.settings.experiment import SweepSettings


@dataclass(frozen=True)
class Preparation:
    meter: Meter
    standing: Standing
    stops: SweepSettings
    calibrator: Calibrator
    prober: Prober | None
    pilots: Callable[[Planner], Planner] | None

    def run(self, label_counts: dict[str, tuple[int, ...]]) -> None:
        planner = self.standing.planner.knowing(label_counts=dict(label_counts))
        planner = self.calibrator.calibrate(planner)
        if self.prober:
            planner = self._probed(self.prober, planner)
        if self.pilots:
            self.meter.begin("pilot")
            planner = self.pilots(planner)
        self.meter.begin("optimize")
        parked = park(self.meter, self.stops, planner, planner.with_uncertainty(planner.plan()))
        if parked.surprise:
            self.meter.warn(f"the SNRs differ from the calibration: {parked.surprise}")
        self.standing.adopt(planner, parked)

    def _probed(self, prober: Prober, planner: Planner) -> Planner:
        """Probes near the final position, where uploads are quickest and most like the run's."""
        self.meter.begin("probe")
        x_m = self.meter.rig.move_to(planner.plan(baselines=False).x_m)
        self.standing.stand_at(planner, x_m, self.meter.levels("probe", self.stops.readings).snr_db)
        planner = prober.run(planner, self.standing.snr_db)
        if (fit := planner.calibration) and planner.knowledge.link.uploads:
            return planner.calibrated(fit.model_copy(update={"latency": planner.knowledge.link}))
        return planner
