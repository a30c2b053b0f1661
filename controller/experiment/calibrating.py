"""A run's calibration: swept and fitted now, or saved earlier and spot-checked."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from pinchlab._errors import HardwareError, InputError
from pinchlab._words import name_list
from pinchlab.calibration.channel.fit import fit_channel
from pinchlab.calibration.files.saved_sweep import load_sweep, write_sweep
from pinchlab.calibration.result import Calibration
from pinchlab.calibration.sweep import Sweep
from pinchlab.controller.measuring.meter import Meter
from pinchlab.controller.measuring.proof import Prover
from pinchlab.controller.measuring.spot_check import spot_check
from pinchlab.controller.measuring.sweep import Sweeper, fitter
from pinchlab.controller.optimizer.planner import Planner
from pinchlab.controller.records.folder import CALIBRATION, SWEEP, set_aside
from pinchlab.controller.records.run import load_run
from pinchlab.controller.settings.experiment import CalibrationSettings, SweepSettings


@dataclass(frozen=True)
class Calibrator:
    meter: Meter
    prover: Prover
    folder: Path
    settings: CalibrationSettings
    stops: SweepSettings
    saved: Calibration | None
    slow: bool
    """Whether a sweep takes real time, and so is worth showing as it grows, and taking up again."""

    def calibrate(self, planner: Planner) -> Planner:
        """Like `sweep`, it runs within the prover's `repeat`."""
        path = self.folder / SWEEP
        if not self.meter.rig.settings.measured:
            return self._accepted(planner.calibrated(self.saved)) if self.saved else planner
        if self.slow and path.exists():
            stages = [stage["name"] for stage in load_run(self.folder).table("stage")]
            if [name for name in stages if name in ("sweep", "spot_check")][-1:] == ["sweep"]:
                return self.sweep(planner, load_sweep(path))
        if self.saved:
            self.prover.mark()
            readings, surprise = spot_check(
                self.meter, self.saved, planner.seed, self.stops.readings
            )
            write_sweep(path, readings)
            if not surprise:
                return self._accepted(planner.calibrated(self.saved))
            self.prover.prove(self.saved)
            self.meter.warn(f"the saved calibration no longer holds ({surprise}); sweeping anew")
        return self.sweep(planner)

    def discard(self) -> None:
        """Neither a resume nor another run may take up what was measured after a slip."""
        set_aside(self.folder / SWEEP)
        (self.folder / CALIBRATION).unlink(missing_ok=True)

    def sweep(self, planner: Planner, earlier: Sweep | None = None) -> Planner:
        fit = fitter(self.settings)

        def fit_and_show(readings: Sweep) -> Calibration:
            calibration = fit(readings)
            calibration.save(self.folder / CALIBRATION)
            return calibration

        def save(readings: Sweep) -> None:
            write_sweep(self.folder / SWEEP, readings)
            if self.slow and not planner.calibration:
                # A quick draft for the live page. The first stops are too few for any fit.
                with suppress(InputError):
                    fit_channel(readings, model="guided").save(self.folder / CALIBRATION)

        tools = self.meter, self.prover, self.stops
        sweeper = Sweeper(*tools, planner.seed, fit_and_show, save, planner.regret)
        if not (earlier := sweeper.worth_keeping(earlier)):
            set_aside(self.folder / SWEEP)
        return self._accepted(planner.calibrated(sweeper.run(earlier)[1]))

    def _accepted(self, planner: Planner) -> Planner:
        """Says what is doubtful in the calibration, and refuses silent clients unless allowed."""
        assert planner.calibration
        fits = planner.calibration.clients
        if silent := [name for name in planner.room.channel.sources if name not in planner.names]:
            cause = f"no signal from {name_list(silent)} ({'; '.join(fits[silent[0]].reasons)})"
            if not (self.settings.skip_no_signal and planner.names):
                raise HardwareError(
                    f"{cause}. Check the pilot tones or the cables, and that the carriage really "
                    "moves, or set calibration.skip_no_signal to go on without them"
                )
            self.meter.warn(f"{cause}; left out of the plan")
        if misfits := [name for name, fit in fits.items() if fit.verdict == "model_mismatch"]:
            reasons = "; ".join(fits[misfits[0]].reasons)
            self.meter.warn(f"the channel model does not fit {name_list(misfits)} ({reasons})")
        # A formula outvotes a few bad stops, but a spline may side with them.
        torn = [name for name, fit in fits.items() if fit.outliers > 1 and name not in misfits]
        if torn and planner.calibration.model == "measured":
            self.meter.warn(
                f"neighbouring stops disagree about {name_list(torn)}, and the curve may follow "
                "the wrong ones. If anything moved in the room during the sweep, sweep again"
            )
        return planner
