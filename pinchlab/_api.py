"""The loop's stages as blocking functions, for notebooks and scripts."""

import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pinchlab._errors import InputError
from pinchlab._settings import load_yaml, validate

if TYPE_CHECKING:
    from pinchlab.calibration.files.choices import OneOrMore, TraceLevel
    from pinchlab.calibration.result import Calibration
    from pinchlab.calibration.sweep import LevelKind, Sweep
    from pinchlab.controller.optimizer.plan import Plan
    from pinchlab.controller.records.run import Run
    from pinchlab.controller.rig.rig import Rig

Changes = Mapping[str, Any] | None


def open_rig(rig: Path | str, *, changes: Changes = None) -> "Rig":
    """Connect to the rig that a file describes, without moving. Use it in a `with` block.

    Here and below, `changes` overrides the file's keys as `--set` does: {"physics.seed": 3}.
    """
    from pinchlab.controller.rig import opening
    from pinchlab.controller.settings.rig import RigSettings

    return opening.open_rig(load_yaml(Path(rig), RigSettings, changes or {}))


def sweep(
    rig: "Rig",
    *,
    out: Path | str | None = None,
    stops: int | None = None,
    precision_db: float | None = None,
) -> "Sweep":
    """Home if need be, and read every client along the guide. `out` is saved as it goes.

    Radios are read on the move, unless `stops` or `precision_db` asks for stops.
    """
    from pinchlab.controller.experiment.lone_sweep import sweep_rig, sweep_settings

    if out is not None and Path(out).exists():
        raise InputError(f"{out} already exists; a sweep never overwrites one")
    settings = sweep_settings(rig.settings, stops, precision_db)
    return sweep_rig(rig, settings, Path(out) if out else None)[0]


def calibrate(
    sweep: "Sweep | Path | str",
    *more: "Sweep | Path | str",
    model: str = "auto",
    loss: str = "robust",
    geometry: Path | str | None = None,
    frequency_hz: float | None = None,
    parameter: str | None = None,
    columns: "Mapping[str, OneOrMore] | None" = None,
    where: "Mapping[str, OneOrMore] | None" = None,
    ignore: "OneOrMore" = (),
    keep: "OneOrMore" = (),
    level: "LevelKind | None" = None,
    trace: "TraceLevel | None" = None,
    receiver: str | None = None,
) -> "Calibration":
    """Fit the channel model to sweeps, measurement files, or folders of them.

    The arguments from `frequency_hz` on are the options of `pinchlab calibrate` for reading files:
    `--column x_mm=Pos` is `columns={"x_mm": "Pos"}`, and an option given twice is a list.
    """
    from pinchlab.calibration.channel.fit import fit_channel
    from pinchlab.calibration.files.choices import Choices
    from pinchlab.calibration.files.geometry import read_geometry
    from pinchlab.calibration.files.measurements import read_measurements
    from pinchlab.calibration.files.report import ReadLog
    from pinchlab.calibration.sweep import Sweep

    choices = Choices.of(
        columns=columns,
        where=where,
        ignore=ignore,
        keep=keep,
        level=level,
        parameter=parameter,
        frequency_hz=frequency_hz,
        trace=trace,
        receiver=receiver,
    )
    log = ReadLog()
    parts = [part for part in (sweep, *more) if isinstance(part, Sweep)]
    if paths := [Path(part) for part in (sweep, *more) if not isinstance(part, Sweep)]:
        measured = read_measurements(paths, choices, log)
        parts.insert(
            len(parts) if isinstance(sweep, Sweep) else 0, measured.sweep_for(frequency_hz)
        )
    surveyed = read_geometry(geometry, choices, log) if geometry else None
    fitted = fit_channel(Sweep.merge(parts), model=model, loss=loss, geometry=surveyed)
    return fitted.model_copy(update={"read": log.report() if log.files else None})


def optimize(
    problem: Path | str | None = None,
    *,
    calibration: "Calibration | Path | str | None" = None,
    changes: Changes = None,
) -> "Plan":
    """The best position and sampling for a problem file, a calibration, or both."""
    from pinchlab.calibration.result import Calibration
    from pinchlab.controller.optimizer.problem_file import pose, solve_posed
    from pinchlab.controller.settings.problem import ProblemSettings

    settings = load_yaml(Path(problem) if problem else None, ProblemSettings, changes or {})
    if isinstance(calibration, Path | str):
        calibration = Calibration.load(calibration)
    return solve_posed(pose(settings, calibration))


def train(
    experiment: Path | str,
    out: Path | str,
    *,
    rig: "Rig | None" = None,
    calibration: "Calibration | Path | str | None" = None,
    changes: Changes = None,
) -> "Run":
    """Run an experiment into the folder `out`.

    An open `rig` stands in for the file's, and stays open; of its keys, only `rig.link.access` can
    be changed. A `calibration` saves the sweep, if a spot check agrees with it.
    """
    from pinchlab.calibration.result import Calibration
    from pinchlab.controller.experiment.running import refuse_used, run_experiment
    from pinchlab.controller.settings.experiment import load_experiment

    folder, changes = Path(out), dict(changes or {})
    if rig:
        link = rig.settings.link
        access = changes.pop("rig.link.access", link.access)
        if ignored := [key for key in changes if key.startswith("rig.")]:
            warnings.warn(f"{ignored[0]} is ignored, since the rig is already open", stacklevel=2)
        link = validate(dict(link) | {"access": access}, type(link), "rig.link")
        changes["rig"] = rig.settings.model_copy(update={"link": link})
    if isinstance(calibration, Calibration):
        refuse_used(folder)
        calibration.save(given := folder / "given-calibration.json")
        calibration = given
    if calibration:
        changes["calibration.file"] = Path(calibration).resolve()
    return run_experiment(load_experiment(experiment, changes), folder, rig=rig)
