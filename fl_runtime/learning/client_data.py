"""The data of a run whose loader takes `client`, and so gives each client its own."""

from collections.abc import Collection, Sequence

import numpy as np

from pinchlab._errors import InputError
from pinchlab.fl_runtime.learning.data import Dataset, join_splits, origin_of, read_splits
from pinchlab.fl_runtime.learning.loaders import Split
from pinchlab.fl_runtime.learning.partition import Partition, check_names_and_labels
from pinchlab.fl_runtime.settings import DataSettings

_PARTITION_KEYS = ("partition", "alpha", "samples_per_client", "rare_holders", "common_holders")


def load_for_each_client(
    settings: DataSettings, clients: Sequence[str], remote: Collection[str]
) -> tuple[Dataset, Partition]:
    """Return the clients' training samples as one data set, and the rows that are each one's.

    The call with no client gives the test set. A remote client's data is on its own host, so that
    call's samples stand in for it, in forecasts and in the trial before a run.
    """
    servers_train, test = _read_for_server(settings)
    parts = {name: _read_for(name, settings) for name in clients if name not in remote}
    stand_in = servers_train or test
    splits = [*parts.values(), stand_in] if remote else list(parts.values())
    data = join_splits(splits, test, settings)
    check_names_and_labels(settings, data.train.labels, data.classes, clients)

    ends = np.cumsum([len(split.targets) for split in splits])
    blocks = np.split(np.arange(ends[-1]), ends[:-1])
    rows = dict(zip(parts, blocks, strict=False))
    for index, name in enumerate(sorted(remote)):
        rows[name] = blocks[-1][index % len(blocks[-1]) :: len(remote)]
    rare_clients = tuple(name for name in clients if name in settings.rare_clients)
    return data, Partition({name: rows[name] for name in clients}, rare_clients)


def unused_keys(settings: DataSettings) -> list[str]:
    """Return the keys that were set to shape a partition, which such a run does not make."""
    usual = DataSettings()
    changed = [key for key in _PARTITION_KEYS if getattr(settings, key) != getattr(usual, key)]
    return [f"data.{key}" for key in changed]


def _read_for_server(settings: DataSettings) -> tuple[Split | None, Split]:
    remedy = "The server calls the loader with client=None for its test set: return (None, test)"
    try:
        train, test = read_splits(settings, None)
    except InputError as error:
        raise InputError(f"{error}. {remedy}") from error
    if test is None:
        raise InputError(f"{settings.loader}: the server needs a test set. {remedy}")
    return train, test


def _read_for(client: str, settings: DataSettings) -> Split:
    train, _ = read_splits(settings, client)
    if train is None:
        raise InputError(f"{origin_of(settings, client)}: it gives no training samples")
    return train
