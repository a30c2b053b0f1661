"""A sweep with no training after it, saved as it goes."""

import logging
from functools import partial
from pathlib import Path
from threading import Event
from typing import Any

from pinchlab._errors import InputError
from pinchlab._files import write_json
from pinchlab._settings import Document, load_json, validate
from pinchlab.calibration.files.sweeps import read_sweep, write_sweep
from pinchlab.calibration.result import Calibration
from pinchlab.calibration.sweep import Sweep
from pinchlab.controller.measuring.meter import Meter
from pinchlab.controller.measuring.proof import Prover
from pinchlab.controller.measuring.sweep import Sweeper, fitter
from pinchlab.controller.records.folder import (
    CALIBRATION,
    MANIFEST,
    SERIAL_LOG,
    SWEEP,
    lock_folder,
    set_aside,
)
from pinchlab.controller.rig.opening import open_rig
from pinchlab.controller.rig.rig import Rig
from pinchlab.controller.settings.experiment import CalibrationSettings, SweepSettings
from pinchlab.controller.settings.rig import RigSettings
from pinchlab.fl_runtime.dispatch import Emit

_MOST_STOPS = 100
_ASKED = "sweep-settings.json"


class _Asked(Document):
    sweep: SweepSettings


def sweep_settings(stops: int | None, precision_db: float | None) -> SweepSettings:
    given: dict[str, float] = {} if precision_db is None else {"precision_db": precision_db}
    given |= {"min_stops": stops, "max_stops": stops} if stops else {"max_stops": _MOST_STOPS}
    return validate(given, SweepSettings, "sweep")


def _log_warnings(event: str, fields: dict[str, Any]) -> None:
    if event == "warning":
        logging.getLogger("pinchlab").warning(fields["message"])


def sweep_rig(
    rig: Rig,
    settings: SweepSettings,
    path: Path | None,
    emit: Emit = _log_warnings,
    earlier: Sweep | None = None,
) -> tuple[Sweep, Calibration]:
    _require_radios(rig.settings)
    meter = Meter(rig, emit)
    # A position that is merely remembered would hide a slip in the sweep that was interrupted.
    if rig.position_m is None or earlier:
        meter.begin("home")
        rig.home()
    prover, save = Prover(meter, settings), partial(write_sweep, path) if path else lambda _: None
    sweeper = Sweeper(meter, prover, settings, 0, fitter(CalibrationSettings()), save)

    def discard() -> None:
        nonlocal earlier
        earlier = None
        if path:
            set_aside(path)

    def work() -> tuple[Sweep, Calibration]:
        sweep, calibration = sweeper.run(earlier)
        prover.prove(calibration, prover.telling_place(calibration))
        return sweep, calibration

    if earlier and not (earlier := sweeper.worth_keeping(earlier)):
        discard()
    return prover.repeat(work, discard)


def sweep_to_folder(
    rig: RigSettings,
    settings: SweepSettings | None,
    folder: Path,
    *,
    resume: bool,
    emit: Emit,
    cancel: Event | None,
) -> tuple[Sweep, Calibration]:
    """With no `settings`, a resumed sweep keeps those that it began with."""
    _require_radios(rig)
    with lock_folder(folder):
        earlier, asked = _earlier_part(rig, folder, resume), folder / _ASKED
        if not settings and resume and asked.exists():
            settings = load_json(asked, _Asked).sweep
        settings = settings or sweep_settings(None, None)
        write_json(asked, _Asked(sweep=settings))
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
