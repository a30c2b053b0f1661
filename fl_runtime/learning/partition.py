"""Which client holds which training samples. The same seed gives the same answer on every host."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pinchlab._errors import InputError
from pinchlab._words import name_list
from pinchlab.fl_runtime.learning.data import Indices
from pinchlab.fl_runtime.seeds import Purpose, stream
from pinchlab.fl_runtime.settings import DataSettings


@dataclass(frozen=True)
class Partition:
    """The rows of the training set that each client holds, and which clients are rare."""

    rows: dict[str, Indices]
    """Disjoint, and none empty."""
    rare_clients: tuple[str, ...]


def partition(
    settings: DataSettings, labels: Indices, classes: int, clients: Sequence[str], seed: int
) -> Partition:
    """Deal the training samples to the clients."""
    check_names_and_labels(settings, labels, classes, clients)
    _check_sizes(settings, labels, clients)
    rng = stream(seed, Purpose.PARTITION)
    stock = np.bincount(labels, minlength=classes)
    rare = [clients.index(client) for client in settings.rare_clients]
    if settings.partition == "iid":
        shares = np.array_split(rng.permutation(len(labels)), len(clients))
    else:
        if settings.partition == "rare":
            wanted = len(settings.labels_counted_rare) * settings.rare_holders
            rare = rare or rng.permutation(len(clients))[:wanted].tolist()
            counts = _rare_counts(settings, stock, len(clients), rare, rng)
        elif settings.samples_per_client:
            counts = _mixes(settings.alpha, settings.samples_per_client, stock, len(clients), rng)
        else:
            chances = rng.dirichlet(np.full(len(clients), settings.alpha), classes)
            counts = rng.multinomial(stock, chances).T
        shares = _deal(labels, _none_empty(counts), rng)
    rows = [np.sort(rng.permutation(share)[: settings.samples_per_client]) for share in shares]
    return Partition(dict(zip(clients, rows, strict=True)), tuple(clients[i] for i in sorted(rare)))


def claimed_counts(settings: DataSettings, client: str, counts: tuple[int, ...]) -> tuple[int, ...]:
    """Return the label counts that a client reports, which `misreport` may falsify."""
    if client not in settings.misreport:
        return counts
    claim = np.resize(settings.misreport[client], sum(counts))
    return tuple(np.bincount(claim, minlength=len(counts)).tolist())


def check_names_and_labels(
    settings: DataSettings, labels: Indices, classes: int, clients: Sequence[str]
) -> None:
    """Refuse settings that name a client or a label that the run lacks."""
    for key, names in {
        "rare_clients": settings.rare_clients,
        "misreport": settings.misreport,
    }.items():
        for name in names:
            if name not in clients:
                known = name_list(clients)
                raise InputError(f"data.{key}: {name!r} is not one of the clients ({known})")
    for label in settings.labels_counted_rare:
        if label not in labels:
            raise InputError(f"data.rare_labels: no training sample has the label {label}")
    for client, claim in settings.misreport.items():
        if max(claim) >= classes:
            raise InputError(f"data.misreport.{client}: the labels end at {classes - 1}")


def _check_sizes(settings: DataSettings, labels: Indices, clients: Sequence[str]) -> None:
    each = settings.samples_per_client or 1
    if len(clients) * each > len(labels):
        raise InputError(
            f"data: {len(clients)} clients need at least {each} training samples each, and there "
            f"are {len(labels)} in all; lower samples_per_client or use more data"
        )
    if settings.partition == "rare":
        for key in ("rare_holders", "common_holders"):
            if (getattr(settings, key) or 0) > len(clients):
                raise InputError(f"data.{key}: more than the {len(clients)} clients")


def _rare_counts(
    settings: DataSettings, stock: Indices, clients: int, rare: list[int], rng: np.random.Generator
) -> Indices:
    """Return counts, clients by labels, with each label split evenly between its holders."""
    rare_labels = settings.labels_counted_rare
    holds = np.zeros((clients, len(stock)), bool)
    each = settings.rare_holders
    if settings.rare_clients:
        each = math.ceil(len(rare) / len(rare_labels))
    for label, holders in zip(rare_labels, np.resize(rare, (len(rare_labels), each)), strict=True):
        holds[holders, label] = True
    present = np.flatnonzero(stock).tolist()
    common = [label for label in present if label not in rare_labels]
    if not common:
        raise InputError("data.rare_labels: at least one label must be left common")
    for label in common:
        count = settings.common_holders or math.ceil(2 * clients / 3)
        holds[rng.permutation(clients)[:count], label] = True
    for client in np.flatnonzero(~holds.any(axis=1)):
        holds[client, rng.choice(common)] = True

    counts = np.zeros(holds.shape, np.int64)
    for label in present:
        holders = rng.permutation(np.flatnonzero(holds[:, label]))
        counts[:, label] = np.bincount(np.resize(holders, stock[label]), minlength=clients)
    return counts


def _mixes(
    alpha: float, each: int, stock: Indices, clients: int, rng: np.random.Generator
) -> Indices:
    """Return counts, clients by labels, for clients of equal size with their own label mixes."""
    counts = np.zeros((clients, len(stock)), np.int64)
    left = stock.copy()
    for held in counts:
        mix = rng.dirichlet(np.full(len(stock), alpha)) + 1e-12
        while missing := each - held.sum():
            chances = np.where(left > 0, mix, 0.0)
            taken = np.minimum(rng.multinomial(missing, chances / chances.sum()), left)
            held += taken
            left -= taken
    return counts


def _none_empty(counts: Indices) -> Indices:
    """Give each client that has no sample one from the largest client."""
    sizes = counts.sum(axis=1)
    for client in np.flatnonzero(sizes == 0):
        donor = sizes.argmax()
        label = counts[donor].argmax()
        counts[donor, label] -= 1
        counts[client, label] += 1
        sizes[donor] -= 1
    return counts


def _deal(labels: Indices, counts: Indices, rng: np.random.Generator) -> list[Indices]:
    """Pick each client's rows at random, to match its count of each label."""
    owners = np.full(len(labels), -1)
    for label, column in enumerate(counts.T):
        rows = rng.permutation(np.flatnonzero(labels == label))[: column.sum()]
        owners[rows] = np.repeat(np.arange(len(counts)), column)
    return [np.flatnonzero(owners == client) for client in range(len(counts))]
