"""A run's calibration: swept and fitted now, or saved earlier and spot-checked."""

from contextlib import suppress
from dataclasses import replace

from pinchlab._errors import HardwareError, InputError
from pinchlab.calibration.fit import fit_channel
from pinchlab.calibration.result import Calibration
from pinchlab.calibration.sweep import Sweep
from pinchlab.calibration.sweep_file import read_sweep, write_sweep
from pinchlab.controller.experiment.lab import Lab
from pinchlab.controller.records.folder import CALIBRATION, SWEEP, set_aside
from pinchlab.controller.records.run import load_run
from pinchlab.controller.settings.experiment import ExperimentSettings
from pinchlab.controller.stages.planner import Planner
from pinchlab.controller.stages.spot_check import spot_check
from pinchlab.controller.stages.sweep import Sweeper, fitter


def load_saved(settings: ExperimentSettings) -> Calibration | None:
    if (path := settings.calibration.file) is None:
        return None
    saved = Calibration.load(path)
    if missing := [name for name in settings.rig.tones if name not in saved.clients]:
        raise InputError(f"{path} has no client {missing[0]!r}, which the rig has on a radio")
    if saved.level != "snr":
        raise InputError(f"{path} holds levels, not SNRs; calibrate again with a noise reference")
    return saved


def calibrate(lab: Lab, planner: Planner) -> Planner:
    settings, path = lab.settings, lab.writer.folder / SWEEP
    if not settings.rig.tones:
        return planner
    # A simulated sweep costs nothing, and only a whole one repeats bit for bit.
    if not settings.simulated and path.exists():
        stages = [stage["name"] for stage in load_run(lab.writer.folder).table("stage")]
        if "sweep" in stages:
            return sweep(lab, planner, read_sweep(path))
    if saved := load_saved(settings):
        surprise = ""
        if not settings.offline:
            readings, surprise = spot_check(lab.meter, saved, settings.seed)
            write_sweep(path, readings)
        if not surprise:
            return _accepted(lab, replace(planner, calibration=saved))
        lab.writer.warn(f"the saved calibration no longer holds ({surprise}); sweeping anew")
    return sweep(lab, planner)


def sweep(lab: Lab, planner: Planner, earlier: Sweep | None = None) -> Planner:
    settings, folder = lab.settings, lab.writer.folder
    fit = fitter(settings.calibration)

    def fit_and_show(readings: Sweep) -> Calibration:
        calibration = fit(readings)
        calibration.save(folder / CALIBRATION)
        return calibration

    def save(readings: Sweep) -> None:
        write_sweep(folder / SWEEP, readings)
        if not settings.simulated and not planner.calibration:
            # A quick draft for the live page. The first stops are too few for any fit.
            with suppress(InputError):
                fit_channel(readings, model="guided").save(folder / CALIBRATION)

    if earlier is None:
        set_aside(folder / SWEEP)
    sweeper = Sweeper(lab.meter, settings.sweep, settings.seed, fit_and_show, save, planner.regret)
    return _accepted(lab, replace(planner, calibration=sweeper.run(earlier)[1]))


def _accepted(lab: Lab, planner: Planner) -> Planner:
    """Says what is doubtful in the calibration, and refuses silent clients unless allowed."""
    assert planner.calibration
    fits = planner.calibration.clients
    if silent := [name for name in lab.settings.rig.names if name not in planner.names]:
        cause = f"no signal from {', '.join(silent):.300} ({'; '.join(fits[silent[0]].reasons)})"
        if not (lab.settings.calibration.skip_no_signal and planner.names):
            raise HardwareError(
                f"{cause}. Check the pilot tones and that the carriage really moves, "
                "or set calibration.skip_no_signal to go on without them"
            )
        lab.writer.warn(f"{cause}; left out of the plan")
    if misfits := [name for name, fit in fits.items() if fit.verdict == "model_mismatch"]:
        lab.writer.warn(
            f"the channel model does not fit {', '.join(misfits):.300} "
            f"({'; '.join(fits[misfits[0]].reasons)})"
        )
    return planner
