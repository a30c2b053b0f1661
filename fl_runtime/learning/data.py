"""A labelled data set in memory, from files or from a user's loader. NumPy only."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pinchlab._errors import InputError
from pinchlab.fl_runtime.learning.readers import ARRAY_NAMES, Array, read_arrays
from pinchlab.fl_runtime.own_code import blaming, call_own
from pinchlab.fl_runtime.settings import MAX_CLASSES, DataSettings

SHIPPED = Path(__file__).parent / "assets" / "fashion_mnist_subset.npz"
Indices = NDArray[np.int64]


@dataclass(frozen=True)
class Samples:
    inputs: Array
    labels: Indices

    def batch(self, rows: Indices) -> tuple[Array, Indices]:
        """Copies, as a model takes them. Pixels are stored as bytes, a quarter of the memory."""
        inputs = self.inputs[rows]
        if inputs.dtype == np.uint8:
            inputs = np.divide(inputs, 255, dtype=np.float32)
        return inputs, self.labels[rows]


@dataclass(frozen=True)
class Dataset:
    train: Samples
    test: Samples | None
    classes: int
    origin: str


def load_dataset(settings: DataSettings, client: str | None = None) -> Dataset:
    """`client` is passed on to a loader that asks for it."""
    origin = settings.loader or str(settings.path or SHIPPED)
    if settings.loader:
        with blaming(f"data loader {origin}", InputError):
            arrays = _as_arrays(call_own(origin, {"client": client}, settings.options))
    else:
        arrays = read_arrays(Path(origin))

    train = _samples(arrays, "train", origin)
    test = _samples(arrays, "test", origin) if arrays.keys() & {"x_test", "y_test"} else None
    if test and (a := train.inputs.shape[1:]) != (b := test.inputs.shape[1:]):
        raise InputError(f"{origin}: training samples have shape {a}, but test samples {b}")
    if test and train.inputs.dtype != test.inputs.dtype:
        raise InputError(f"{origin}: x_train and x_test hold different types of number")
    highest = int(max(part.labels.max() for part in (train, test) if part))
    if settings.classes and highest >= settings.classes:
        raise InputError(f"{origin} has the label {highest}, but classes is {settings.classes}")
    return Dataset(train, test, settings.classes or max(highest + 1, 2), origin)


def _as_arrays(given: Any) -> dict[str, Array]:
    if isinstance(given, Mapping):
        return {name: np.asarray(given[name]) for name in ARRAY_NAMES if name in given}
    if not (isinstance(given, tuple | list) and len(given) == 2):
        raise TypeError(f"it must return (train, test), or a dict of {', '.join(ARRAY_NAMES)}")
    arrays = {}
    for split, part in zip(("train", "test"), given, strict=True):
        if part is None:
            continue
        if not isinstance(part, tuple):
            # A torch Dataset, or any other sequence of (input, label).
            pairs = [part[index] for index in range(len(part))]
            part = [np.asarray(x) for x, _ in pairs], [np.asarray(y) for _, y in pairs]
        arrays[f"x_{split}"], arrays[f"y_{split}"] = map(np.asarray, part)
    return arrays


def _samples(arrays: dict[str, Array], split: str, origin: str) -> Samples:
    for name, meaning in {f"x_{split}": "inputs", f"y_{split}": "labels"}.items():
        if name not in arrays:
            raise InputError(f"{origin}: the {split} {meaning} ({name}) are missing")
        if arrays[name].dtype.kind not in "biuf":
            raise InputError(f"{origin}: {name} must hold real numbers, not {arrays[name].dtype}")
        if not arrays[name].size or not arrays[name].ndim:
            raise InputError(f"{origin}: {name} holds no samples")
    inputs = _inputs(arrays[f"x_{split}"], f"{origin}: x_{split}")
    labels = _labels(arrays[f"y_{split}"], f"{origin}: y_{split}")
    if len(inputs) != len(labels):
        raise InputError(f"{origin}: {len(inputs)} {split} samples, but {len(labels)} labels")
    return Samples(inputs, labels)


def _inputs(inputs: Array, place: str) -> Array:
    if inputs.ndim == 1:
        inputs = inputs[:, None]
    if inputs.dtype == np.uint8:
        return inputs
    if inputs.dtype.kind in "iu":
        return inputs.astype(np.int64, copy=False)
    with np.errstate(over="ignore"):
        inputs = inputs.astype(np.float32, copy=False)
    finite = np.isfinite(inputs).reshape(len(inputs), -1).all(axis=1)
    if not finite.all():
        raise InputError(f"{place}: sample {finite.argmin()} holds NaN or infinity")
    return inputs


def _labels(labels: Array, place: str) -> Indices:
    if labels.size != len(labels):
        raise InputError(f"{place} has shape {labels.shape}; give one label a sample, not one-hot")
    labels = labels.ravel().astype(np.float64)
    valid = (labels >= 0) & (labels < MAX_CLASSES) & (labels == np.floor(labels))
    if not valid.all():
        raise InputError(
            f"{place}: sample {valid.argmin()} has the label {labels[valid.argmin()]:g}; "
            f"labels are whole numbers from 0 to {MAX_CLASSES - 1}"
        )
    return labels.astype(np.int64)
