"""Running one cell, and cell.json: the record that lets a study skip it."""

import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path, PurePath
from threading import Event
from typing import Any, Literal

from pydantic import Field

from pinchlab._errors import HardwareError, InputError, Interrupted
from pinchlab._files import write_json
from pinchlab._settings import Document, load_json, validate
from pinchlab.controller.records.folder import CHECKPOINT, MANIFEST, Observer
from pinchlab.controller.records.run import load_run
from pinchlab.controller.records.scores import metrics_of
from pinchlab.controller.settings.experiment import ExperimentSettings
from pinchlab.controller.studies.cells import Cell

CELL = "cell.json"
_FORMER_PRECISION_DB = 0.5
_ADDRESSES = ("server.", "rig.carriage.port", "rig.mock_address", "rig.radios.")


class CellResult(Document):
    settings: dict[str, Any]
    outcome: Literal["completed", "interrupted", "failed"]
    error: str | None = None
    hardware_fault: bool = False
    summary: dict[str, Any] = Field(default_factory=dict)
    tests: list[dict[str, float | None]] = Field(default_factory=list)
    """`train_s` and every score, at each test."""

    @classmethod
    def of(cls, settings: ExperimentSettings, **fields: Any) -> "CellResult":
        return cls(settings=settings.model_dump(mode="json"), **fields)

    def save(self, folder: Path) -> None:
        write_json(folder / CELL, self)


def run_cell(
    settings: ExperimentSettings,
    folder: Path,
    cancel: Event | None = None,
    observer: Observer | None = None,
) -> CellResult:
    """Takes up what an earlier try left. No failure gets past it, so none costs another cell."""
    from pinchlab.controller.experiment.running import resume_experiment, run_experiment

    try:
        if (folder / MANIFEST).exists():
            addresses = settings.model_dump(mode="json", include={"rig", "server"})
            run = resume_experiment(
                folder, addresses, cancel=cancel, observer=observer, report=False
            )
        else:
            run = run_experiment(
                settings,
                folder,
                cancel=cancel,
                observer=observer,
                report=False,
                warn_of_unused_keys=False,
            )
    except Interrupted:
        result = CellResult.of(settings, outcome="interrupted")
    except Exception as error:
        hardware_fault, cause = isinstance(error, HardwareError), str(error) or repr(error)
        result = CellResult.of(
            settings, outcome="failed", error=cause, hardware_fault=hardware_fault
        )
    else:
        tests = [{"train_s": test["train_s"], **metrics_of(test)} for test in run.table("evaluate")]
        summary = {key: value for key, value in run.summary.items() if key != "folder"}
        result = CellResult.of(settings, outcome="completed", summary=summary, tests=tests)
    result.save(folder)
    if result.outcome == "completed":
        (folder / CHECKPOINT).unlink(missing_ok=True)
    return result


def load_result(folder: Path) -> CellResult | None:
    return load_json(folder / CELL, CellResult) if (folder / CELL).exists() else None


def with_sweep_as_begun(cells: list[Cell]) -> list[Cell]:
    """Version 0.1 swept to 0.5 dB by default. A study that began so must end so, to stay fair."""
    unasked = [cell for cell in cells if "precision_db" not in cell.settings.sweep.model_fields_set]
    begun = next(filter(None, (_begun_with(cell.folder) for cell in unasked)), {})
    if begun.get("sweep", {}).get("precision_db") != _FORMER_PRECISION_DB:
        return cells

    def as_begun(cell: Cell) -> Cell:
        sweep = cell.settings.sweep
        if "precision_db" not in sweep.model_fields_set:
            sweep = sweep.model_copy(update={"precision_db": _FORMER_PRECISION_DB})
        return replace(cell, settings=cell.settings.model_copy(update={"sweep": sweep}))

    return [as_begun(cell) for cell in cells]


def _begun_with(folder: Path) -> dict[str, Any] | None:
    if result := load_result(folder):
        return result.settings
    return load_run(folder).manifest.settings if (folder / MANIFEST).exists() else None


def is_finished(settings: ExperimentSettings, folder: Path) -> bool:
    """Refuses work that was begun under other settings, which must not be mixed in."""
    if (earlier := _begun_with(folder)) is None:
        return False
    # Read anew, so that keys which came with a later release have their defaults.
    both = validate(earlier, ExperimentSettings, str(folder)), settings
    then, now = (dict(_leaves(each.model_dump(mode="json"))) for each in both)
    changed = [key for key in now | then if _meaning(key, then) != _meaning(key, now)]
    if changed := [key for key in changed if not key.startswith(_ADDRESSES)]:
        key = changed[0]
        raise InputError(
            f"{folder} was run with {key} = {then.get(key)!r:.80}, and the study now has "
            f"{now.get(key)!r:.80}; choose another --out, or delete that cell's folder"
        )
    return bool((result := load_result(folder)) and result.outcome == "completed")


def _meaning(key: str, leaves: dict[str, Any]) -> Any:
    """Leaving one of these keys out is the same as stating its default."""
    defaults = {"loss_db_per_m": 0.0} if key.startswith("rig.clients.") else {"access": "dedicated"}
    value = leaves.get(key)
    return defaults.get(key.rpartition(".")[2]) if value is None else value


def _leaves(node: Any, key: str = "") -> Iterator[tuple[str, Any]]:
    """Dotted keys and values. A file is known by its name, so that the study's folder may move."""
    if isinstance(node, list):
        yield f"{key}length", len(node)
        node = dict(enumerate(node))
    if isinstance(node, dict):
        if key.endswith((".options.", ".misreport.")):
            yield f"{key}keys", sorted(node)
        for name, value in node.items():
            yield from _leaves(value, f"{key}{name}.")
    else:
        is_path = isinstance(node, str) and os.path.isabs(node)
        yield key[:-1], PurePath(node).name if is_path else node
