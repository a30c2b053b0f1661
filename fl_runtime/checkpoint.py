"""A checkpoint is one safetensors file: the arrays, and everything else as JSON in its header."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import safetensors
from numpy.typing import NDArray

from pinchlab._errors import InputError, RunError
from pinchlab._files import write_atomically
from pinchlab._settings import FORMAT_VERSION
from pinchlab.fl_runtime.strategies.protocol import State

# No client's name can hold a control character.
_ARRAY = "\0array"
_TYPES = {"b1": "BOOL", "i1": "I8", "u1": "U8"} | {
    f"{kind}{size}": f"{kind.upper()}{8 * size}" for kind in "iuf" for size in (2, 4, 8)
}


def split_arrays(state: State) -> tuple[str, dict[str, NDArray[Any]]]:
    """Returns a state as JSON, and its arrays. One that appears several times is named once."""
    arrays: dict[str, NDArray[Any]] = {}
    names: dict[int, str] = {}

    def encode(value: object) -> Any:
        if isinstance(value, np.generic):
            return value.item()
        if not isinstance(value, np.ndarray) or value.dtype.str[1:] not in _TYPES:
            raise TypeError(f"{type(value).__name__} is neither JSON nor an array of numbers")
        name = names.setdefault(id(value), str(len(names)))
        arrays[name] = value
        return {_ARRAY: name}

    return json.dumps(state, default=encode), arrays


def write_checkpoint(path: Path, parts: State) -> None:
    """Saves a state, replacing any earlier file atomically."""
    write_atomically(path, checkpoint_bytes(parts))


def checkpoint_bytes(parts: State) -> Iterator[bytes]:
    """Returns the content of a checkpoint's file, in pieces."""
    try:
        text, arrays = split_arrays(parts)
    except (TypeError, ValueError) as error:
        raise RunError(
            f"cannot checkpoint the state of the strategy or the codec: {error}"
        ) from error
    return _pieces(arrays, {"format_version": str(FORMAT_VERSION), "state": text})


def _pieces(arrays: dict[str, NDArray[Any]], metadata: dict[str, str]) -> Iterator[bytes]:
    """Yields a safetensors file, an array at a time.

    The library's own writer would hold the whole file in memory, twice.
    """
    header: dict[str, Any] = {"__metadata__": metadata}
    # The widest types go first, so that every array is aligned.
    ordered, end = sorted(arrays.items(), key=lambda item: -item[1].itemsize), 0
    for name, array in ordered:
        kind, offsets = _TYPES[array.dtype.str[1:]], [end, end := end + array.nbytes]
        header[name] = {"dtype": kind, "shape": array.shape, "data_offsets": offsets}
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    yield len(text).to_bytes(8, "little") + text
    for _, array in ordered:
        yield array.astype(array.dtype.newbyteorder("<"), copy=False).tobytes()


class StoredCheckpoint(NamedTuple):
    """A checkpoint as it was saved, by this release or an earlier one."""

    format_version: int
    header: dict[str, Any]
    """Each entry of the file's header, decoded. What `write_checkpoint` was given is `state`."""


def read_checkpoint(path: Path, load_arrays: bool = True) -> StoredCheckpoint:
    """Reads a checkpoint's file. Without `load_arrays`, None stands in for each array."""
    arrays: dict[str, NDArray[Any]] = {}

    def decode(node: dict[str, Any]) -> Any:
        if (name := node.get(_ARRAY)) is None:
            return node
        if load_arrays and name not in arrays:
            arrays[name] = np.require(file.get_tensor(name), requirements="W")
        return arrays.get(name)

    if not path.is_file():
        raise InputError(f"{path}: no such checkpoint")
    try:
        with safetensors.safe_open(path, "np") as file:
            texts = file.metadata() or {}
            version = int(texts["format_version"])
            if version <= FORMAT_VERSION:
                header = {key: json.loads(text, object_hook=decode) for key, text in texts.items()}
                return StoredCheckpoint(version, header)
    except (OSError, safetensors.SafetensorError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path}: damaged, or not a checkpoint ({error})") from error
    raise InputError(
        f"{path}: version {version} is newer than this pinchlab reads ({FORMAT_VERSION}); "
        "upgrade pinchlab"
    )


def read_state(path: Path) -> State:
    """Reads back what this process, or one of the same release, gave `write_checkpoint`."""
    return dict(read_checkpoint(path).header["state"])
