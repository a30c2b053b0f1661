"""A sweep with no training after it, saved as it goes."""

from functools import partial
from pathlib import Path
from threading import Event

from pinchlab._errors import InputError
from pinchlab._settings import validate
from pinchlab.calibration.files.sweeps import read_sweep, write_sweep
from pinchlab.calibration.result import Calibration
from pinchlab.calibration.sweep import Sweep
from pinchlab.controller.measuring.meter import Meter
from pinchlab.controller.measuring.sweep import Sweeper, fitter
from pinchlab.controller.records.folder import CALIBRATION, MANIFEST, SERIAL_LOG, SWEEP, lock_folder
from pinchlab.controller.rig.opening import open_rig
from pinchlab.controller.rig.rig import Rig
from pinchlab.controller.settings.experiment import CalibrationSettings, SweepSettings
from pinchlab.controller.settings.rig import RigSettings
from pinchlab.fl_runtime.dispatch import Emit

_MOST_STOPS = 100


def sweep_settings(stops: int | None, precision_db: float) -> SweepSettings:
    counts = {"min_stops": stops, "max_stops": stops} if stops else {"max_stops": _MOST_STOPS}
    return validate({"precision_db": precision_db, **counts}, SweepSettings, "sweep")


def sweep_rig(
    rig: Rig,
    settings: SweepSettings,
    path: Path | None,
    emit: Emit = lambda *_: None,
    earlier: Sweep | None = None,
) -> tuple[Sweep, Calibration]:
    _require_radios(rig.settings)
    meter = Meter(rig, emit)
    if rig.position_m is None:
        meter.begin("home")
        rig.home()
    save = partial(write_sweep, path) if path else lambda _: None
    return Sweeper(meter, settings, 0, fitter(CalibrationSettings()), save).run(earlier)


def sweep_to_folder(
    rig: RigSettings,
    settings: SweepSettings,
    folder: Path,
    *,
    resume: bool,
    emit: Emit,
    cancel: Event | None,
) -> tuple[Sweep, Calibration]:
    _require_radios(rig)
    with lock_folder(folder):
        earlier = _earlier_part(rig, folder, resume)
        with open_rig(rig, cancel=cancel, serial_log=folder / SERIAL_LOG) as opened:
            sweep, calibration = sweep_rig(opened, settings, folder / SWEEP, emit, earlier)
        calibration.save(folder / CALIBRATION)
    return sweep, calibration


def _require_radios(rig: RigSettings) -> None:
    if not rig.tones:
        raise InputError("no client of the rig is on a radio, so there is nothing to sweep")


def _earlier_part(rig: RigSettings, folder: Path, resume: bool) -> Sweep | None:
    path = folder / SWEEP
    if (folder / MANIFEST).exists():
        raise InputError(f"{folder} holds a run; choose another --out")
    if not resume:
        if taken := [name for name in (SWEEP, CALIBRATION) if (folder / name).exists()]:
            raise InputError(f"{folder} already holds {taken[0]}: add --resume, or change --out")
        return None
    earlier = read_sweep(path)
    if set(earlier.clients) != rig.tones.keys():
        raise InputError(
            f"{path} has other clients than the rig; sweep into another folder, "
            "and give both files to `pinchlab calibrate`"
        )
    return earlier
