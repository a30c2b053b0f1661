"""A data set in memory, from files or from a user's loader. NumPy only."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from pinchlab._errors import InputError
from pinchlab.fl_runtime.learning.loaders import as_arrays
from pinchlab.fl_runtime.learning.readers import Array, read_arrays
from pinchlab.fl_runtime.own_code import blaming, call_own
from pinchlab.fl_runtime.settings import MAX_CLASSES, DataSettings

SHIPPED = Path(__file__).parent / "assets" / "fashion_mnist_subset.npz"
_BANDS = 10
_OR_REALS = "To predict real values, set data.task to regression"
Indices = NDArray[np.int64]


@dataclass(frozen=True)
class Samples:
    inputs: Array
    targets: Array
    """What the model is to give: the labels, or real values under regression."""
    labels: Indices
    """What splits, rarity and c go by. Under regression, the band that each target lies in."""

    def batch(self, rows: Indices) -> tuple[Array, Array]:
        """Copies, as a model takes them. Pixels are stored as bytes, a quarter of the memory."""
        inputs = self.inputs[rows]
        if inputs.dtype == np.uint8:
            inputs = np.divide(inputs, 255, dtype=np.float32)
        return inputs, self.targets[rows]


@dataclass(frozen=True)
class Dataset:
    train: Samples
    test: Samples | None
    classes: int
    origin: str
    band_edges: tuple[float, ...] | None = None

    @property
    def regression(self) -> bool:
        return self.band_edges is not None

    @property
    def outputs(self) -> int:
        """How many values a model gives for a sample."""
        return int(self.train.targets[0].size) if self.regression else self.classes

    def miscount(self, classes: int) -> str:
        """The likely cause, if that many classes are one too few because none is numbered 0."""
        labels = np.concatenate([part.labels for part in (self.train, self.test) if part])
        if (labels.min(), labels.max()) != (1, classes):
            return ""
        return (
            f"the labels start at 1 and run to {classes}, but pinchlab counts from 0: subtract 1 "
            f"from them, or allow for {classes + 1} classes"
        )


def load_dataset(settings: DataSettings, client: str | None = None) -> Dataset:
    """`client` is passed on to a loader that asks for it."""
    origin = settings.loader or str(settings.path or SHIPPED)
    if settings.loader:
        with blaming(f"data loader {origin}", InputError):
            arrays = as_arrays(call_own(origin, {"client": client}, settings.options), settings)
    else:
        arrays = read_arrays(Path(origin))

    splits = ["train", "test"] if arrays.keys() & {"x_test", "y_test"} else ["train"]
    parts = [_pair(arrays, split, origin, settings.regression) for split in splits]
    (x_train, y_train), (x_test, y_test) = parts[0], parts[-1]
    for noun, train, test in (("samples", x_train, x_test), ("targets", y_train, y_test)):
        if (a := train.shape[1:]) != (b := test.shape[1:]):
            raise InputError(f"{origin}: training {noun} have shape {a}, but test {noun} {b}")
    if x_train.dtype != x_test.dtype:
        raise InputError(f"{origin}: x_train and x_test hold different types of number")
    return (_banded if settings.regression else _labelled)(parts, settings, origin)


def _labelled(parts: list[tuple[Array, Array]], settings: DataSettings, origin: str) -> Dataset:
    train, *test = (Samples(inputs, labels, labels) for inputs, labels in parts)
    highest = int(max(labels.max() for _, labels in parts))
    data = Dataset(train, next(iter(test), None), settings.classes or max(highest + 1, 2), origin)
    if highest >= data.classes:
        fault = f"{origin} has the label {highest}, but classes is {data.classes}"
        raise InputError("; ".join(filter(None, [fault, data.miscount(data.classes)])))
    return data


def _banded(parts: list[tuple[Array, Array]], settings: DataSettings, origin: str) -> Dataset:
    """Of several targets a sample, the first decides its band."""
    firsts = [targets.reshape(len(targets), -1)[:, 0].astype(float) for _, targets in parts]
    tenths = np.arange(1, _BANDS) / _BANDS
    edges = settings.band_edges or tuple(np.quantile(firsts[0], tenths).tolist())
    train, *test = (
        Samples(*part, np.searchsorted(edges, first, side="right"))
        for part, first in zip(parts, firsts, strict=True)
    )
    return Dataset(train, next(iter(test), None), len(edges) + 1, origin, edges)


def _pair(
    arrays: dict[str, Array], split: str, origin: str, regression: bool
) -> tuple[Array, Array]:
    noun, read = ("targets", _reals) if regression else ("labels", _labels)
    for name, meaning in {f"x_{split}": "inputs", f"y_{split}": noun}.items():
        if name not in arrays:
            raise InputError(f"{origin}: the {split} {meaning} ({name}) are missing")
        if arrays[name].dtype.kind not in "biuf":
            raise InputError(f"{origin}: {name} must hold real numbers, not {arrays[name].dtype}")
        if not arrays[name].size or not arrays[name].ndim:
            raise InputError(f"{origin}: {name} holds no samples")
    inputs = _inputs(arrays[f"x_{split}"], f"{origin}: x_{split}")
    targets = read(arrays[f"y_{split}"], f"{origin}: y_{split}")
    if len(inputs) != len(targets):
        raise InputError(f"{origin}: {len(inputs)} {split} samples, but {len(targets)} {noun}")
    return inputs, targets


def _inputs(inputs: Array, place: str) -> Array:
    if inputs.dtype.kind not in "iu":
        return _reals(inputs, place)
    return _in_rows(inputs if inputs.dtype == np.uint8 else inputs.astype(np.int64, copy=False))


def _in_rows(values: Array) -> Array:
    return values[:, None] if values.ndim == 1 else values


def _reals(values: Array, place: str) -> Array:
    with np.errstate(over="ignore"):
        values = _in_rows(values.astype(np.float32, copy=False))
    finite = np.isfinite(values).reshape(len(values), -1).all(axis=1)
    if not finite.all():
        raise InputError(f"{place}: sample {finite.argmin()} holds NaN or infinity")
    return values


def _labels(labels: Array, place: str) -> Indices:
    if labels.size != len(labels):
        raise InputError(
            f"{place} has shape {labels.shape}; give one label a sample, not one-hot. {_OR_REALS}"
        )
    labels = labels.ravel().astype(np.float64)
    valid = (labels >= 0) & (labels < MAX_CLASSES) & (labels == np.floor(labels))
    if not valid.all():
        raise InputError(
            f"{place}: sample {valid.argmin()} has the label {labels[valid.argmin()]:g}; "
            f"labels are whole numbers from 0 to {MAX_CLASSES - 1}. {_OR_REALS}"
        )
    return labels.astype(np.int64)
