"""Virtual cells on a Dask cluster. Inputs and results travel with the tasks: no disk is shared."""

import shutil
import tempfile
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from threading import Event, Lock
from typing import Any

from pinchlab._errors import InputError, RunError
from pinchlab._files import write_atomically
from pinchlab._settings import with_changes
from pinchlab.controller.records.folder import LOCK
from pinchlab.controller.settings.experiment import ExperimentSettings
from pinchlab.controller.studies.cells import Cell
from pinchlab.controller.studies.results import CELL, CellResult, run_cell

MAX_INPUT_BYTES = 2**30
_CONNECT_S = 20
_ONE_CELL = Lock()
"""Torch's random state belongs to the process, so threads of one worker must take turns."""

Files = dict[str, bytes]


def run_on_cluster(
    cells: Sequence[Cell], scheduler: str, cancel: Event, ended: Callable[[Cell], None]
) -> None:
    try:
        from distributed import Client
    except ImportError:
        raise InputError("--scheduler needs Dask: install pinchlab with its dask extra") from None
    try:
        client = Client(scheduler, timeout=_CONNECT_S, set_as_default=False)
    except ValueError as error:
        raise InputError(f"--scheduler {scheduler}: {error}") from error
    except OSError as error:
        raise RunError(f"no Dask scheduler answers at {scheduler}: {error}") from error

    @cache
    def sent(path: Path) -> Any:
        # As a task's result, not scattered data, so that it survives the loss of a worker.
        return client.submit(dict, _read(path), pure=False)

    with client:
        running = {}
        for cell in cells:
            inputs = _inputs(cell.settings)
            names = {key: named for key, (_, named) in inputs.items()}
            files = {key: sent(path) for key, (path, _) in inputs.items()}
            settings = cell.settings.model_dump(mode="json")
            running[client.submit(_run_in_scratch, settings, names, files, pure=False)] = cell
        while running and not cancel.wait(0.1):
            for future in [future for future in running if future.done()]:
                _collect(future, cell := running.pop(future))
                ended(cell)


def _inputs(settings: ExperimentSettings) -> dict[str, tuple[Path, str]]:
    """For each key that names a file: the file, and the key's value without its folder."""
    paths = {
        "calibration.file": settings.calibration.file,
        "calibration.geometry": settings.calibration.geometry,
        "data.path": settings.data.path,
        **{f"rig.clients.{i}.curve": client.curve for i, client in enumerate(settings.rig.clients)},
    }
    inputs = {key: (path, path.name) for key, path in paths.items() if path}
    code = {
        "data.loader": settings.data.loader or "",
        "model.name": settings.model.name,
        "strategy.name": settings.strategy.name,
        "policy.name": settings.policy.name,
        "codec.name": settings.codec.name,
        **{f"local.{key}": name for key, name in settings.local.own_code.items()},
        **{f"metrics.{key}": name for key, name in settings.metrics.items()},
    }
    for key, value in code.items():
        file, _, name = value.rpartition(":")
        if file.endswith(".py"):
            inputs[key] = Path(file), f"{Path(file).name}:{name}"
    return inputs


def _read(path: Path) -> Files:
    """A file, a folder's files, or a Python file with those beside it, which it may import."""
    paths = path.rglob("*") if path.is_dir() else [path]
    if path.suffix == ".py":
        paths = path.parent.glob("*.py")
    files = [file for file in paths if file.is_file()]
    if sum(file.stat().st_size for file in files) > MAX_INPUT_BYTES:
        raise InputError(f"{path}: over the limit of 1 GiB sent to workers; use data.loader")
    return {file.relative_to(path.parent).as_posix(): file.read_bytes() for file in files}


def _run_in_scratch(settings: Any, names: dict[str, str], files: dict[str, Files]) -> Files:
    with _ONE_CELL, tempfile.TemporaryDirectory(prefix="pinchlab-") as scratch:
        for key, named in names.items():
            folder = Path(scratch, key)
            for name, content in files[key].items():
                write_atomically(folder / name, content)
            settings = with_changes(settings, {key: str(folder / named)})
        run = Path(scratch, "run")
        run_cell(ExperimentSettings.model_validate(settings), run)
        return {file.name: file.read_bytes() for file in run.iterdir() if file.name != LOCK}


def _collect(future: Any, cell: Cell) -> None:
    try:
        files = future.result()
    except Exception as error:
        CellResult.of(cell.settings, outcome="failed", error=repr(error)).save(cell.folder)
        return
    shutil.rmtree(cell.folder, ignore_errors=True)
    # cell.json goes last: it is what marks the cell as finished.
    for name in sorted(files, key=CELL.__eq__):
        write_atomically(cell.folder / Path(name).name, files[name])
