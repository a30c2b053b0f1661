"""A checkpoint is one safetensors file: the arrays, and everything else as JSON in its header."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
from numpy.typing import NDArray

from pinchlab._errors import InputError, RunError
from pinchlab._files import plain, write_atomically
from pinchlab._settings import FORMAT_VERSION
from pinchlab.fl_runtime.strategies.protocol import State

# No client's name can hold a control character.
_ARRAY = "\0array"
_TYPES = {"b1": "BOOL", "i1": "I8", "u1": "U8"} | {
    f"{kind}{size}": f"{kind.upper()}{8 * size}" for kind in "iuf" for size in (2, 4, 8)
}


def split_arrays(state: State) -> tuple[str, dict[str, NDArray[Any]]]:
    """An array that appears several times is named once, and is one array again when read."""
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


def write_checkpoint(path: Path, state: State, extra: dict[str, Any]) -> None:
    write_atomically(path, checkpoint_bytes(state, extra))


def checkpoint_bytes(state: State, extra: dict[str, Any]) -> Iterator[bytes]:
    """Return the content of a checkpoint's file, in pieces."""
    try:
        text, arrays = split_arrays(state)
    except (TypeError, ValueError) as error:
        raise RunError(
            f"cannot checkpoint the state of the strategy or the codec: {error}"
        ) from error
    header = {
        "format_version": str(FORMAT_VERSION),
        "state": text,
        "extra": json.dumps(plain(extra)),
    }
    return _pieces(arrays, header)


def _pieces(arrays: dict[str, NDArray[Any]], metadata: dict[str, str]) -> Iterator[bytes]:
    """The file, an array at a time. The library's writer would hold it all in memory, twice."""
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
