"""Reads a run's checkpoint, whichever release wrote it."""

from pathlib import Path
from typing import Any

from pinchlab._errors import InputError
from pinchlab.controller.records.folder import CHECKPOINT
from pinchlab.controller.records.migrations import upgrade_checkpoint
from pinchlab.fl_runtime.checkpoint import read_checkpoint


def load_checkpoint(folder: Path, load_arrays: bool = True) -> dict[str, Any]:
    """Returns each part's state, in the present format."""
    path = folder / CHECKPOINT
    try:
        return upgrade_checkpoint(read_checkpoint(path, load_arrays))
    except KeyError as error:
        raise InputError(f"{path}: damaged, or not a checkpoint (it has no {error})") from error
