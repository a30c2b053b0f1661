"""A data set in memory, from files or from a user's loader. NumPy only."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from pinchlab._errors import InputError
from pinchlab.fl_runtime.learning.loaders import Split, call_loader, splits_of, takes_client
from pinchlab.fl_runtime.learning.readers import Array, read_arrays
from pinchlab.fl_runtime.settings import MAX_CLASSES, DataSettings

SHIPPED = Path(__file__).parent / "assets" / "fashion_mnist_subset.npz"
IGNORED_LABEL = -100
"""PyTorch's default `ignore_index`."""
_BANDS = 10
_OR_REALS = "To predict real values, set data.task to regression"
Indices = NDArray[np.int64]


@dataclass(frozen=True)
class Samples:
    """A training set or a test set, with one row of each array for each sample."""

    inputs: Array
    targets: Array
    """What the model is to give: the labels, or real values under regression."""
    labels: Indices
    """What splits, rarity and c go by. Under regression, the band that each target lies in."""
    others: Mapping[str, Array] = field(default_factory=dict)
    """The samples' other keys, such as an attention mask."""

    def scaled_inputs(self, rows: Indices) -> Array:
        """Return a copy of these rows' inputs, with bytes scaled to run from 0 to 1."""
        inputs = self.inputs[rows]
        if inputs.dtype == np.uint8:
            inputs = np.divide(inputs, 255, dtype=np.float32)
        return inputs


@dataclass(frozen=True)
class Dataset:
    """The checked data of a run, or of one client."""

    train: Samples
    test: Samples | None
    classes: int
    origin: str
    band_edges: tuple[float, ...] | None = None
    input_key: str | None = None
    """The key that holds the inputs, if the samples are dicts."""
    unusable_keys: Mapping[str, str] = field(default_factory=dict)
    """Why each of the samples' remaining keys could not be given to a model."""
    ignored_samples: int = 0
    """How many samples were left out for having the `IGNORED_LABEL`."""

    @property
    def regression(self) -> bool:
        return self.band_edges is not None

    @property
    def outputs(self) -> int:
        """How many values a model gives for a sample."""
        return int(self.train.targets[0].size) if self.regression else self.classes

    def miscount(self, classes: int) -> str:
        """Return advice if the labels run from 1 to `classes`, not from 0, or else ""."""
        labels = np.concatenate([part.labels for part in (self.train, self.test) if part])
        if (labels.min(), labels.max()) != (1, classes):
            return ""
        return (
            f"the labels start at 1 and run to {classes}, but pinchlab counts from 0: subtract 1 "
            f"from them, or allow for {classes + 1} classes"
        )


def load_dataset(settings: DataSettings, client: str | None = None) -> Dataset:
    """Read and check a data set. `client` is passed on to a loader that asks for it."""
    train, test = read_splits(settings, client)
    origin = origin_of(settings, client)
    if train is None:
        raise InputError(f"{origin}: the train inputs (x_train) are missing")
    return join_splits([train], test, settings)


def read_splits(settings: DataSettings, client: str | None) -> tuple[Split | None, Split | None]:
    """Return the checked training and test samples of a file, or of one call of a loader."""
    origin = origin_of(settings, client)
    if settings.loader:
        splits = call_loader(settings, client, origin)
    else:
        splits = splits_of(read_arrays(Path(origin)), origin, settings.regression)
    checked = {name: _checked(split, name, settings.regression) for name, split in splits.items()}
    return checked.get("train"), checked.get("test")


def origin_of(settings: DataSettings, client: str | None = None) -> str:
    """Return the name by which messages call the data."""
    if settings.loader and client and takes_client(settings):
        return f"{settings.loader} for client {client}"
    return settings.loader or str(settings.path or SHIPPED)


def join_splits(trains: Sequence[Split], test: Split | None, settings: DataSettings) -> Dataset:
    """Make one data set, whose training samples are those of `trains` in turn."""
    first, origin = trains[0], origin_of(settings)
    for other in trains[1:]:
        _check_alike(first, other, "training")
    if test:
        _check_alike(first, test, "test")
    splits = [*trains, test] if test else list(trains)
    unusable = _unusable_keys(splits)
    keys = [key for key in first.others if key not in unusable]
    parts = [_joined(trains, keys), _joined([test], keys)] if test else [_joined(trains, keys)]
    data = (_banded if settings.regression else _labelled)(parts, settings, origin)
    ignored = sum(split.ignored for split in splits)
    return replace(data, input_key=first.input_key, unusable_keys=unusable, ignored_samples=ignored)


def _check_alike(first: Split, other: Split, noun: str) -> None:
    whose = noun if other.origin == first.origin else f"{other.origin} gives {noun}"
    pairs = {"samples": (first.inputs, other.inputs), "targets": (first.targets, other.targets)}
    for part, (ours, theirs) in pairs.items():
        if ours.shape[1:] != theirs.shape[1:]:
            raise InputError(
                f"{first.origin}: training {part} have shape {ours.shape[1:]}, but {whose} {part} "
                f"{theirs.shape[1:]}; pad or crop them all to one shape"
            )
    if first.inputs.dtype != other.inputs.dtype:
        raise InputError(
            f"{first.origin}: training samples are {first.inputs.dtype}, but {whose} samples "
            f"{other.inputs.dtype}, which are different types of number"
        )


def _unusable_keys(splits: Sequence[Split]) -> dict[str, str]:
    unusable = {key: why for split in splits for key, why in split.unusable.items()}
    for key in sorted({key for split in splits for key in split.others} - unusable.keys()):
        if not all(key in split.others for split in splits):
            unusable[key] = "some training or test samples lack it"
        elif len({split.others[key].shape[1:] for split in splits}) > 1:
            unusable[key] = "its shape differs between the sets; pad them all to one shape"
    return unusable


def _joined(splits: Sequence[Split], keys: Sequence[str]) -> Split:
    def join(arrays: list[Array]) -> Array:
        return arrays[0] if len(arrays) == 1 else np.concatenate(arrays)

    return replace(
        splits[0],
        inputs=join([split.inputs for split in splits]),
        targets=join([split.targets for split in splits]),
        others={key: join([split.others[key] for split in splits]) for key in keys},
    )


def _labelled(parts: list[Split], settings: DataSettings, origin: str) -> Dataset:
    train, *test = (Samples(p.inputs, p.targets, p.targets, p.others) for p in parts)
    highest = int(max(part.targets.max() for part in parts))
    data = Dataset(train, next(iter(test), None), settings.classes or max(highest + 1, 2), origin)
    if highest >= data.classes:
        fault = f"{origin} has the label {highest}, but classes is {data.classes}"
        raise InputError("; ".join(filter(None, [fault, data.miscount(data.classes)])))
    return data


def _banded(parts: list[Split], settings: DataSettings, origin: str) -> Dataset:
    """Label each sample of a regression with the band that its first target lies in."""
    firsts = [part.targets.reshape(len(part.targets), -1)[:, 0].astype(float) for part in parts]
    tenths = np.arange(1, _BANDS) / _BANDS
    edges = settings.band_edges or tuple(np.quantile(firsts[0], tenths).tolist())
    train, *test = (
        Samples(part.inputs, part.targets, np.searchsorted(edges, first, side="right"), part.others)
        for part, first in zip(parts, firsts, strict=True)
    )
    return Dataset(train, next(iter(test), None), len(edges) + 1, origin, edges)


def _checked(split: Split, name: str, regression: bool) -> Split:
    origin = split.origin
    noun, read = ("targets", _reals) if regression else ("labels", _labels)
    for array_name, array in {f"x_{name}": split.inputs, f"y_{name}": split.targets}.items():
        if array.dtype.kind not in "biuf":
            raise InputError(f"{origin}: {array_name} must hold real numbers, not {array.dtype}")
        if not array.size or not array.ndim:
            raise InputError(f"{origin}: {array_name} holds no samples")
    inputs = _inputs(split.inputs, f"{origin}: x_{name}")
    targets = read(split.targets, f"{origin}: y_{name}")
    if len(inputs) != len(targets):
        raise InputError(f"{origin}: {len(inputs)} {name} samples, but {len(targets)} {noun}")
    checked = replace(split, inputs=inputs, targets=targets)
    return checked if regression else _without_ignored(checked, name)


def _without_ignored(split: Split, name: str) -> Split:
    """Leave out the samples that PyTorch's losses ignore, so that no count or score has them."""
    kept = split.targets != IGNORED_LABEL
    if kept.all():
        return split
    if not kept.any():
        raise InputError(f"{split.origin}: every {name} sample has the label {IGNORED_LABEL}")
    return replace(
        split,
        inputs=split.inputs[kept],
        targets=split.targets[kept],
        others={key: values[kept] for key, values in split.others.items()},
        ignored=int(np.count_nonzero(~kept)),
    )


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
    valid |= labels == IGNORED_LABEL
    if not valid.all():
        raise InputError(
            f"{place}: sample {valid.argmin()} has the label {labels[valid.argmin()]:g}; "
            f"labels are whole numbers from 0 to {MAX_CLASSES - 1}, or {IGNORED_LABEL} to leave "
            f"a sample out. {_OR_REALS}"
        )
    return labels.astype(np.int64)
