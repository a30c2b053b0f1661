"""Data set files: IDX (MNIST, Fashion-MNIST, EMNIST), CIFAR-10's binary version, and NPZ."""

import gzip
import math
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pinchlab._errors import InputError

Array = NDArray[Any]
ARRAY_NAMES = ("x_train", "y_train", "x_test", "y_test")
MAX_BYTES = 8 * 2**30

_IDX_NAME = re.compile(
    r"(?P<set>.*?)(?P<split>train|t10k|test)-(?P<part>images|labels)[-.]idx\d-ubyte(\.gz)?", re.I
)
_IDX_TYPES = {8: "u1", 9: "i1", 11: ">i2", 12: ">i4", 13: ">f4", 14: ">f8"}
_CIFAR_FILES = {"train": "data_batch_*.bin", "test": "test_batch.bin"}
_CIFAR_RECORD = 1 + 3 * 32 * 32


def read_arrays(path: Path) -> dict[str, Array]:
    """Read those of `ARRAY_NAMES` that an NPZ file, a folder or an IDX set holds."""
    if not path.exists():
        raise InputError(f"{path}: no such file or folder")
    with _reading(path):
        if path.suffix.lower() == ".npz":
            return _read_npz(path)
        if match := _IDX_NAME.fullmatch(path.name):
            return _read_idx_set(_idx_sets(path.parent)[match["set"]])
        if path.is_dir() and (arrays := _read_folder(path)):
            return arrays
    raise InputError(
        f"{path}: expected an .npz file, or a folder of IDX files (train-images-idx3-ubyte.gz and "
        "so on) or of CIFAR-10's binary version (data_batch_1.bin and so on; not the Python one)"
    )


def data_files(path: Path) -> list[Path]:
    """List the files that `read_arrays` would read for this path."""
    if path.is_dir():
        idx = [file for files in _idx_sets(path).values() for file in files.values()]
        return idx or [file for each in _CIFAR_FILES.values() for file in sorted(path.glob(each))]
    if path.is_file() and (match := _IDX_NAME.fullmatch(path.name)):
        return list(_idx_sets(path.parent)[match["set"]].values())
    return [path]


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (OSError, EOFError, ValueError, MemoryError, zlib.error, zipfile.BadZipFile) as error:
        raise InputError(f"{path}: cannot be read: {error}") from error


def _check_size(path: Path, size: int) -> None:
    if size > MAX_BYTES:
        raise InputError(f"{path}: its arrays pass the limit of {MAX_BYTES // 2**30} GiB")


def _read_folder(folder: Path) -> dict[str, Array]:
    sets = _idx_sets(folder)
    if len(sets) > 1:
        raise InputError(
            f"{folder} holds several IDX sets ({', '.join(f'{name}*' for name in sets)}); "
            "give the path of one set's training images"
        )
    if sets:
        return _read_idx_set(*sets.values())
    arrays = {}
    for split, pattern in _CIFAR_FILES.items():
        if files := sorted(folder.glob(pattern)):
            _check_size(folder, sum(file.stat().st_size for file in files))
            records = np.concatenate([_read_cifar(file) for file in files])
            arrays[f"x_{split}"] = records[:, 1:].reshape(-1, 3, 32, 32)
            arrays[f"y_{split}"] = records[:, 0]
    return arrays


def _idx_sets(folder: Path) -> dict[str, dict[str, Path]]:
    sets: dict[str, dict[str, Path]] = {}
    for file in sorted(folder.iterdir()):
        if file.is_file() and (match := _IDX_NAME.fullmatch(file.name)):
            part = "x" if match["part"].lower() == "images" else "y"
            split = "train" if match["split"].lower() == "train" else "test"
            sets.setdefault(match["set"], {}).setdefault(f"{part}_{split}", file)
    return sets


def _read_idx_set(files: dict[str, Path]) -> dict[str, Array]:
    return {name: _read_idx(file) for name, file in files.items()}


def _read_idx(path: Path) -> Array:
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    with _reading(path), opener(path, "rb") as file:
        magic = file.read(4)
        if len(magic) < 4 or magic[:2] != b"\0\0" or magic[2] not in _IDX_TYPES:
            raise InputError(f"{path}: not an IDX file (a compressed one must be named .gz)")
        dtype = np.dtype(_IDX_TYPES[magic[2]])
        shape = np.frombuffer(file.read(4 * magic[3]), ">u4", magic[3]).tolist()
        size = math.prod(shape) * dtype.itemsize
        _check_size(path, size)
        content = file.read(size + 1)
        if len(content) != size:
            found = "more" if len(content) > size else f"only {len(content)}"
            raise InputError(f"{path}: its header promises {size} bytes, and it holds {found}")
        return np.frombuffer(content, dtype).reshape(shape).astype(dtype.newbyteorder("="))


def _read_cifar(path: Path) -> Array:
    records = np.fromfile(path, np.uint8)
    if records.size % _CIFAR_RECORD or np.any(records[::_CIFAR_RECORD] > 9):
        raise InputError(f"{path}: not whole CIFAR-10 records of {_CIFAR_RECORD} bytes")
    return records.reshape(-1, _CIFAR_RECORD)


def _read_npz(path: Path) -> dict[str, Array]:
    with zipfile.ZipFile(path) as archive:
        _check_size(path, sum(member.file_size for member in archive.infolist()))
    with np.load(path, allow_pickle=False) as file:
        stored = {name.lower(): name for name in file.files}
        if "x_train" not in stored:
            raise InputError(
                f"{path}: expected the arrays {', '.join(ARRAY_NAMES)}; "
                f"found {', '.join(file.files[:10]) or 'none'}"
            )
        return {name: file[stored[name]] for name in ARRAY_NAMES if name in stored}
