"""Calls a user's data loader, and turns whatever it returns into arrays."""

import random
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence, Sized
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

import numpy as np

from pinchlab._errors import InputError
from pinchlab._plugins import load_object
from pinchlab.fl_runtime.learning.readers import ARRAY_NAMES, Array
from pinchlab.fl_runtime.learning.sample_keys import input_and_target_keys
from pinchlab.fl_runtime.own_code import blaming, call_own, named_by
from pinchlab.fl_runtime.settings import DataSettings

MAX_STREAMED_SAMPLES = 1_000_000
MAX_STREAMED_BYTES = 2**30
# The key of the target in a pair whose input is a dict.
_TARGET = "(target)"
_SAMPLE_FORMS = (
    "a sample is (input, target). For a model of several inputs, make each sample a dict, "
    "with the keys that forward() names and a label"
)


@dataclass(frozen=True)
class Split:
    """Training or test samples as they were read, with one row of each array for each sample."""

    origin: str
    inputs: Array
    targets: Array
    input_key: str | None = None
    others: Mapping[str, Array] = field(default_factory=dict)
    """The other keys of samples that are dicts."""
    unusable: Mapping[str, str] = field(default_factory=dict)
    """Why each remaining key makes no array of numbers."""
    ignored: int = 0
    """How many samples were left out because their label says to ignore them."""


def takes_client(settings: DataSettings) -> bool:
    """Whether the loader gives each client data of its own."""
    if not settings.loader or "client" in settings.options:
        return False
    with blaming(f"data loader {settings.loader}", InputError):
        return bool(named_by(load_object(settings.loader), {"client": None}))


def call_loader(settings: DataSettings, client: str | None, origin: str) -> dict[str, Split]:
    """Return whichever of the "train" and "test" samples the loader gives."""
    assert settings.loader
    client = client if takes_client(settings) else None
    # Importing the file must not use up the seeded numbers on one host and not on another.
    load_object(settings.loader)
    with blaming(f"data loader {origin}", InputError), _seeded(zlib.crc32(str(client).encode())):
        given = call_own(settings.loader, {"client": client}, settings.options)
        return as_splits(given, settings, origin)


def as_splits(given: Any, settings: DataSettings, origin: str) -> dict[str, Split]:
    """Read what a loader returned."""
    if isinstance(given, Mapping):
        if not {"train", "test"} & given.keys():
            arrays = {
                name: _stacked(given[name], f"{origin}: {name}")
                for name in ARRAY_NAMES
                if name in given
            }
            return splits_of(arrays, origin, settings.regression)
        given = given.get("train"), given.get("test")
    if not (isinstance(given, tuple | list) and len(given) == 2):
        raise TypeError(f"it must return (train, test), or a dict of {', '.join(ARRAY_NAMES)}")
    return {
        name: _split(_columns(part, f"{origin}: {name}"), settings, origin, name)
        for name, part in zip(("train", "test"), given, strict=True)
        if part is not None
    }


def splits_of(arrays: Mapping[str, Array], origin: str, regression: bool) -> dict[str, Split]:
    """Pair up arrays that are named as in an NPZ file."""
    splits = {}
    for split in ("train", "test"):
        meanings = {f"x_{split}": "inputs", f"y_{split}": "targets" if regression else "labels"}
        if not meanings.keys() & arrays.keys():
            continue
        for name, meaning in meanings.items():
            if name not in arrays:
                raise InputError(f"{origin}: the {split} {meaning} ({name}) are missing")
        splits[split] = Split(origin, arrays[f"x_{split}"], arrays[f"y_{split}"])
    return splits


@contextmanager
def _seeded(seed: int) -> Iterator[None]:
    """Seed the global generators, so that a shuffle or a random split is alike on every host."""
    import torch

    python_state, numpy_state = random.getstate(), np.random.get_state()
    with torch.random.fork_rng([]):
        random.seed(seed)
        np.random.seed(seed)
        torch.default_generator.manual_seed(seed)
        try:
            yield
        finally:
            random.setstate(python_state)
            np.random.set_state(numpy_state)


def _columns(part: Any, place: str) -> Mapping[Any, Any] | Sequence[Any]:
    """Return a set of samples as columns: a dict of them, or the inputs and the targets."""
    from torch.utils.data import DataLoader, default_collate

    if isinstance(part, Mapping | tuple):
        return part
    if not isinstance(part, DataLoader):
        return _transposed(_samples(part, place), place)
    # Its batching is left out, since drop_last would lose samples.
    if _is_indexed(part.dataset):
        order: Iterable[Any]
        indices: Iterable[Any]
        if part.batch_sampler is not None and part.batch_size is None:
            order, indices = part.batch_sampler, chain.from_iterable(part.batch_sampler)
        else:
            order = indices = part.sampler
        chosen = (part.dataset[index] for index in indices)
        samples = list(chosen) if isinstance(order, Sized) else _drained(chosen, place)
    else:
        samples = _samples(part.dataset, place)
    if part.batch_sampler is None:
        return _transposed(list(map(part.collate_fn, samples)), place)
    if part.collate_fn is default_collate:
        return _transposed(samples, place)
    # In one call, so that a function that pads gives every sample the same length.
    columns: Mapping[Any, Any] | Sequence[Any] = part.collate_fn(samples)
    return columns


def _is_indexed(data: Any) -> bool:
    from torch.utils.data import IterableDataset

    can_index = isinstance(data, Sized) and hasattr(data, "__getitem__")
    return can_index and not isinstance(data, IterableDataset)


def _samples(data: Any, place: str) -> list[Any]:
    if _is_indexed(data):
        return [data[index] for index in range(len(data))]
    return _drained(data, place)


def _drained(stream: Iterable[Any], place: str) -> list[Any]:
    """Return copies of a stream's samples, since it may fill the same buffer for each."""
    samples, size = [], 0

    def copy(value: Any) -> Any:
        nonlocal size
        if hasattr(value, "__array__"):
            array = np.asarray(value).copy()
            size += array.nbytes
            return array
        if isinstance(value, tuple | list):
            size += 8 * len(value)
            return [copy(each) for each in value]
        if isinstance(value, Mapping):
            return {key: copy(each) for key, each in value.items()}
        return value

    for sample in stream:
        samples.append(copy(sample))
        if len(samples) > MAX_STREAMED_SAMPLES or size > MAX_STREAMED_BYTES:
            raise InputError(
                f"{place} data goes on past the limit for a stream, which is "
                f"{MAX_STREAMED_SAMPLES:,} samples or {MAX_STREAMED_BYTES // 2**20:,} MiB; "
                "end it with itertools.islice, or return a list, arrays or a Dataset with a length"
            )
    return samples


def _transposed(samples: Sequence[Any], place: str) -> Mapping[Any, Any] | Sequence[Any]:
    if samples and isinstance(samples[0], Mapping):
        return {key: [sample.get(key) for sample in samples] for key in samples[0]}
    for index, sample in enumerate(samples):
        has_parts = isinstance(sample, tuple | list) or np.ndim(sample) > 0
        if not has_parts or len(sample) != 2:
            found = f"has {len(sample)} parts" if has_parts else "is a single value"
            raise InputError(f"{place} sample {index} {found}, but {_SAMPLE_FORMS}")
    inputs, targets = [sample[0] for sample in samples], [sample[1] for sample in samples]
    if inputs and isinstance(inputs[0], Mapping):
        return _transposed(inputs, place), targets
    return inputs, targets


def _split(
    columns: Mapping[Any, Any] | Sequence[Any], settings: DataSettings, origin: str, name: str
) -> Split:
    place = f"{origin}: {name}"
    if not isinstance(columns, Mapping):
        if len(columns) != 2:
            raise InputError(f"{place} data has {len(columns)} parts, but {_SAMPLE_FORMS}")
        inputs, targets = columns
        if not isinstance(inputs, Mapping):
            return Split(origin, _stacked(inputs, place), _stacked(targets, place, "target"))
        columns = {**inputs, _TARGET: targets}
        settings = settings.model_copy(update={"target_key": _TARGET})
    first_sample = {key: _first(column) for key, column in columns.items()}
    input_key, target_key = input_and_target_keys(first_sample, settings)
    inputs = _stacked(columns[input_key], place, input_key)
    targets = _stacked(columns[target_key], place, target_key)
    others, unusable = {}, {}
    for key, column in columns.items():
        if key not in (input_key, target_key):
            try:
                others[str(key)] = _other_input(column, name, key, targets.shape[:1])
            except InputError as error:
                unusable[str(key)] = str(error)
    return Split(origin, inputs, targets, str(input_key), others, unusable)


def _first(column: Any) -> Any:
    return next(iter(column), 0) if np.iterable(column) and not isinstance(column, str) else column


def _other_input(column: Any, place: str, key: object, count: tuple[int, ...]) -> Array:
    values = _stacked(column, place, key)
    if values.dtype.kind not in "biuf" or values.shape[:1] != count:
        raise InputError("it does not hold numbers for every sample")
    if values.dtype.kind == "f":
        return values.astype(np.float32, copy=False)
    return values if values.dtype in (bool, np.uint8) else values.astype(np.int64, copy=False)


def _stacked(column: Any, place: str, key: object = "input") -> Array:
    """Return one value of each sample as one array, or name a sample that does not fit."""
    if not isinstance(column, list | tuple):
        return np.asarray(column)
    rows: list[Array] = []
    for index, value in enumerate(column):
        if value is None:
            raise InputError(f"{place} sample {index} has no {key}")
        try:
            rows.append(np.asarray(value))
        except ValueError:
            raise InputError(
                f"{place} sample {index} has parts of different shapes as its {key}, "
                f"but {_SAMPLE_FORMS}"
            ) from None
        if rows[-1].shape != rows[0].shape:
            raise InputError(
                f"{place} sample {index} has {key} of shape {rows[-1].shape}, but sample 0 has "
                f"{rows[0].shape}; pad or crop them all to one shape"
            )
    return np.asarray(rows)
