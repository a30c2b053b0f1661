"""A checkpoint is one safetensors file: the arrays, and everything else as JSON in its header."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy
from numpy.typing import NDArray

from pinchlab._errors import InputError, RunError
from pinchlab._files import plain, write_atomically
from pinchlab._settings import FORMAT_VERSION
from pinchlab.fl_runtime.strategies.protocol import State

# No client's name can hold a control character.
_ARRAY = "\0array"


def write_checkpoint(path: Path, state: State, extra: dict[str, Any]) -> None:
    """An array that appears several times is written once, and is one array again when read."""
    arrays: dict[str, NDArray[Any]] = {}
    names: dict[int, str] = {}

    def encode(value: object) -> Any:
        if isinstance(value, np.generic):
            return value.item()
        if not isinstance(value, np.ndarray) or value.dtype.kind not in "biuf":
            raise TypeError(f"{type(value).__name__} is neither JSON nor an array of numbers")
        name = names.setdefault(id(value), str(len(names)))
        arrays[name] = np.require(value, requirements="C")
        return {_ARRAY: name}

    try:
        text = json.dumps(state, default=encode)
    except (TypeError, ValueError) as error:
        raise RunError(f"cannot checkpoint the strategy's state: {error}") from error
    header = {
        "format_version": str(FORMAT_VERSION),
        "state": text,
        "extra": json.dumps(plain(extra)),
    }
    write_atomically(path, safetensors.numpy.save(arrays, header))


def read_state(path: Path) -> State:
    return _read(path, "state")


def read_extra(path: Path) -> dict[str, Any]:
    """What the caller saved beside the federation. No array is loaded."""
    return _read(path, "extra")


def _read(path: Path, part: str) -> dict[str, Any]:
    arrays: dict[str, NDArray[Any]] = {}

    def decode(node: dict[str, Any]) -> Any:
        if (name := node.get(_ARRAY)) is None:
            return node
        if name not in arrays:
            arrays[name] = np.require(file.get_tensor(name), requirements="W")
        return arrays[name]

    if not path.is_file():
        raise InputError(f"{path}: no such checkpoint")
    try:
        with safetensors.safe_open(path, "np") as file:
            header = file.metadata() or {}
            version = int(header["format_version"])
            if version <= FORMAT_VERSION:
                return dict(json.loads(header[part], object_hook=decode))
    except (OSError, safetensors.SafetensorError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path}: damaged, or not a checkpoint ({error})") from error
    raise InputError(
        f"{path}: version {version} is newer than this pinchlab reads ({FORMAT_VERSION}); "
        "upgrade pinchlab"
    )
