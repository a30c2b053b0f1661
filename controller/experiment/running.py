"""Start a run in a new folder, or take one up again, and record how it ends."""

import platform
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import datetime
from importlib.metadata import version
from pathlib import Path
from threading import Event

from pinchlab._errors import HardwareError, InputError, Interrupted, PinchlabError
from pinchlab._settings import Overrides, parse_overrides, validate, with_changes
from pinchlab._version import __version__
from pinchlab.controller.experiment.assembly import Assembly
from pinchlab.controller.experiment.dry_run import Forecast, forecast
from pinchlab.controller.experiment.experiment import Experiment
from pinchlab.controller.experiment.futility import shortfalls
from pinchlab.controller.records import folder as files
from pinchlab.controller.records.folder import Observer, RunWriter, lock_folder
from pinchlab.controller.records.manifest import Manifest
from pinchlab.controller.records.run import Run, load_run
from pinchlab.controller.reporting.tables import withdraw_write_up, write_tables
from pinchlab.controller.rig.rig import Rig
from pinchlab.controller.settings.experiment import ExperimentSettings
from pinchlab.controller.settings.unused_keys import UnusedKey
from pinchlab.fl_runtime.checkpoint import read_extra

_LIBRARIES = ("numpy", "scipy", "torch", "pyzmq", "pyserial")
_CHANGEABLE_ON_RESUME = (
    *("rig", "server", "adapt", "rounds", "arrivals", "time_limit_s"),
    *("target", "target_accuracy", "stop_at_target", "checkpoint_every_s", "calibration"),
    "policy.options",
)


def run_experiment(
    settings: ExperimentSettings,
    folder: Path,
    *,
    cancel: Event | None = None,
    observer: Observer | None = None,
    announce: Callable[[Forecast], None] | None = None,
    rig: Rig | None = None,
    report: bool = True,
    warn_of_unused_keys: bool = True,
) -> Run:
    """A failure or an interruption is recorded in the folder, and then raised.

    A study's cell does not warn of unused keys, since another variant may use them.
    """
    refuse_used(folder)
    with ExitStack() as stack:
        assembly = Assembly(settings, stack, cancel)
        assembly.inputs.needs.check(folder)
        stack.enter_context(lock_folder(folder))
        refuse_used(folder)
        (folder / files.EVENTS).unlink(missing_ok=True)
        writer = RunWriter(folder, _manifest(settings), observer)
        writer.log.clock = assembly.clock()
        with _recorded(writer, report), assembly.open(writer, rig) as experiment:
            if warn_of_unused_keys:
                _warn_of_keys(writer, assembly.inputs.unused_keys)
            for message in assembly.inputs.link_warnings:
                writer.emit("warning", {"message": message})
            if announce:
                announce(forecast(settings, assembly.inputs))
            _run(experiment, writer)
    return load_run(folder)


def resume_experiment(
    folder: Path,
    overrides: Overrides = (),
    *,
    cancel: Event | None = None,
    observer: Observer | None = None,
    report: bool = True,
) -> Run:
    """Goes on from the last checkpoint or, before training, from the last stop of the sweep."""
    run = load_run(folder)
    if run.manifest.outcome == "completed" and not overrides:
        if not (folder / files.REPORT).exists():
            _write_up(folder, report)
        return run
    settings = _resumed_settings(run, overrides)
    with ExitStack() as stack:
        stack.enter_context(lock_folder(folder))
        run = load_run(folder)
        assembly = Assembly(settings, stack, cancel)
        assembly.inputs.needs.check(folder)
        checkpoint = folder / files.CHECKPOINT
        from_seq = read_extra(checkpoint)["seq"] if checkpoint.exists() else None
        writer = RunWriter(folder, run.manifest, observer)
        withdraw_write_up(folder)
        writer.update(outcome="running", error=None, settings=settings.model_dump(mode="json"))
        checkpoint_s = next((e["t_s"] for e in run.events if e["seq"] == from_seq), 0.0)
        stopped_s = run.events[-1]["t_s"] if run.events else 0.0
        writer.log.clock = assembly.clock(stopped_s, checkpoint_s)
        with _recorded(writer, report):
            if from_seq is None:
                from_seq = min([e["seq"] - 1 for e in run.table("evaluate")] + [writer.log.seq])
            writer.emit("resume", {"from_seq": from_seq})
            unused = assembly.inputs.unused_keys
            _warn_of_keys(writer, [each for each in unused if _is_set_by(overrides, each.key)])
            with assembly.open(writer) as experiment:
                _run(experiment, writer)
    return load_run(folder)


def refuse_used(folder: Path) -> None:
    """A run that failed before it measured anything leaves nothing worth keeping."""
    for name in (files.SWEEP, files.CALIBRATION, files.PLAN, files.CHECKPOINT, files.MODEL):
        if (folder / name).exists():
            raise InputError(
                f"{folder} already holds {name}: choose another --out, "
                f"or go on with `pinchlab resume {folder}`"
            )


def _warn_of_keys(writer: RunWriter, unused: list[UnusedKey]) -> None:
    for each in unused:
        writer.emit("warning", {"message": each.message})


def _is_set_by(overrides: Overrides, key: str) -> bool:
    return any(f"{key}.".startswith(f"{changed}.") for changed in parse_overrides(overrides))


def _manifest(settings: ExperimentSettings) -> Manifest:
    versions = {"python": platform.python_version(), "pinchlab": __version__}
    return Manifest(
        created=datetime.now().astimezone().isoformat(timespec="seconds"),
        seed=settings.seed,
        settings=settings.model_dump(mode="json"),
        versions=versions | {name: version(name) for name in _LIBRARIES},
        rig=settings.rig_kind,
        uplink=settings.uplink_in_use,
        links=settings.links,
    )


def _resumed_settings(run: Run, overrides: Overrides) -> ExperimentSettings:
    changes = parse_overrides(overrides)
    for key in changes:
        if not any(f"{key}.".startswith(f"{name}.") for name in _CHANGEABLE_ON_RESUME):
            raise InputError(
                f"--set {key}: that would make it another experiment; "
                f"a resume may change only {', '.join(_CHANGEABLE_ON_RESUME)}"
            )
    given = with_changes(run.manifest.settings, changes)
    settings = validate(given, ExperimentSettings, str(run.folder / files.MANIFEST))
    then, now = run.manifest, _manifest(settings)
    if (now.rig, now.uplink, now.links) != (then.rig, then.uplink, then.links):
        raise InputError("--set: a resume must keep the kind of rig, the uplink and the clients")
    if now.link.link(1.0) != then.link.link(1.0):
        raise InputError("--set: a resume must keep link.access and the link's rates")
    return settings


def _run(experiment: Experiment, writer: RunWriter) -> None:
    try:
        experiment.run()
    except HardwareError:
        if experiment.meter.rig.position_m is None:
            writer.emit("position_lost", {})
        raise


@contextmanager
def _recorded(writer: RunWriter, report: bool) -> Iterator[None]:
    try:
        yield
        for message in shortfalls(load_run(writer.folder)):
            writer.emit("warning", {"message": message, "about": "ending"})
    except BaseException as error:
        stopped = isinstance(error, Interrupted | KeyboardInterrupt)
        cause = str(error) if isinstance(error, PinchlabError | OSError) else repr(error)
        # On a full disk these fail too, and the first error is the one to show.
        with suppress(PinchlabError, OSError):
            outcome = "interrupted" if stopped else "failed"
            _finish(writer, outcome, None if stopped else cause, report)
        raise
    else:
        _finish(writer, "completed", None, report)
    finally:
        writer.log.close()


def _finish(writer: RunWriter, outcome: str, error: str | None, report: bool) -> None:
    writer.emit("end", {"outcome": outcome, "error": error})
    writer.update(outcome=outcome, error=error)
    _write_up(writer.folder, report)


def _write_up(folder: Path, report: bool) -> None:
    write_tables(load_run(folder))
    if report:
        from pinchlab.controller.reporting.report import write_report

        write_report(folder)
