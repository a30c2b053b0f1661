"""Data, its partition and a model, joined into what the server and the clients each need."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from pinchlab._errors import InputError, RunError
from pinchlab._files import write_atomically
from pinchlab._plugins import source_digest
from pinchlab._words import count, name_list
from pinchlab.fl_runtime.layout import Layout
from pinchlab.fl_runtime.learning.client_data import load_for_each_client, unused_keys
from pinchlab.fl_runtime.learning.data import IGNORED_LABEL, Dataset, Indices, Samples, load_dataset
from pinchlab.fl_runtime.learning.fingerprint import DataFingerprint
from pinchlab.fl_runtime.learning.loaders import takes_client
from pinchlab.fl_runtime.learning.metrics import errors, scores
from pinchlab.fl_runtime.learning.partition import claimed_counts, partition
from pinchlab.fl_runtime.settings import TaskSettings
from pinchlab.fl_runtime.transport import Learner, Order, Trained, Weights

if TYPE_CHECKING:
    from pinchlab.fl_runtime.learning.trainer import Trainer

LabelCounts = Mapping[str, tuple[int, ...]]
"""By client: how many samples of each label it holds."""


class Task:
    """What a run learns: its data, each client's share of it, and its model.

    The model is first built by `layout`, `learner` or a model's weights, so fork before then.
    """

    def __init__(
        self,
        settings: TaskSettings,
        clients: Sequence[str],
        seed: int,
        remote: Collection[str] = (),
    ) -> None:
        """`remote` names the clients on other hosts, whose own data cannot be loaded here."""
        self.settings, self.local, self.seed = settings, settings.local, seed
        self.clients = tuple(clients)
        self.code_digests = {key: source_digest(at) for key, at in settings.client_code.items()}
        self.is_split = not takes_client(settings.data)
        if self.is_split:
            data = load_dataset(settings.data)
            shares = partition(settings.data, data.train.labels, data.classes, clients, seed)
        else:
            data, shares = load_for_each_client(settings.data, clients, remote)
        self._stand_ins = set() if self.is_split else set(remote)
        self._data, self.origin = data, data.origin
        self.classes, self.band_edges = data.classes, data.band_edges
        self._rows, self.rare_clients = shares.rows, shares.rare_clients
        self._counts = {client: _count(data, rows) for client, rows in self._rows.items()}
        if not self.local.plain_sgd:
            # torch.optim would take seconds to import this in each process that is forked.
            import_module("torch._dynamo")

    @cached_property
    def _trainer(self) -> "Trainer":
        return _make_trainer(self.settings, self._data, self.seed)

    @property
    def layout(self) -> Layout:
        return self._trainer.layout

    @cached_property
    def fingerprint(self) -> DataFingerprint | None:
        """The fingerprint of the training data, unless each client has data of its own."""
        if not self.is_split:
            return None
        train = self._data.train
        others = [train.others[key] for key in self._trainer.passed_keys]
        return DataFingerprint.of([train.inputs, train.targets, *others])

    @cached_property
    def fingerprints_by_part(self) -> dict[str, DataFingerprint]:
        """The fingerprint of each part of the data that this host trains or tests on, by name."""
        train, test = self._data.train, self._data.test
        parts: list[tuple[str, Samples, Indices | slice]] = []
        if self.is_split:
            parts.append(("the training set", train, slice(None)))
        else:
            loaded_here = [client for client in self.clients if client not in self._stand_ins]
            parts += [(f"{name}'s training set", train, self._rows[name]) for name in loaded_here]
        if test:
            parts.append(("the test set", test, slice(None)))
        found = {}
        for name, samples, rows in parts:
            found[name] = DataFingerprint.of([samples.inputs[rows], samples.targets[rows]])
            for key in self._trainer.passed_keys:
                found[f"{key} of {name}"] = DataFingerprint.of([samples.others[key][rows]])
        return found

    @property
    def notes(self) -> list[str]:
        """Sentences for the user, on any of their data or settings that the run does not use."""
        notes, data = [], self._data
        keys = [*data.train.others, *data.unusable_keys]
        if left_out := [key for key in keys if key not in self._trainer.passed_keys]:
            notes.append(
                f"The model is not given the samples' {name_list(left_out)}. It is given only "
                "the keys that its forward() names."
            )
        if data.ignored_samples:
            notes.append(
                f"Training and tests leave out {count(data.ignored_samples, 'sample')} with the "
                f"label {IGNORED_LABEL}."
            )
        if not self.is_split and (unused := unused_keys(self.settings.data)):
            notes.append(
                f"The loader gives each client its own data, so {name_list(unused)} "
                "can have no effect."
            )
        return notes

    def initial_weights(self) -> Weights:
        """Return the model before training. Only a server asks, so it needs a test set."""
        if self._data.test is None:
            raise InputError(f"{self._data.origin}: the server needs a test set (x_test, y_test)")
        return self._trainer.initial_weights

    def rehearse(self, metric: str) -> None:
        """Train and test once, so that a fault shows before the rig moves. `metric` must exist."""
        weights = self.initial_weights()
        try:
            self._trainer.rehearse(self._rows)
            # A test can be slow, and this one is always there.
            usual = "rmse" if self._data.regression else "accuracy"
            if metric == usual and not self.settings.metrics and "loss" not in self.local.own_code:
                return
            found = list(self.evaluate(weights))
        except RunError as error:
            raise InputError(str(error)) from error
        if metric not in found:
            raise InputError(f"target.metric: this run has no {metric}; it has {', '.join(found)}")

    def label_counts(self, client: str) -> tuple[int, ...]:
        """Return a client's true count of each label, whatever it reports."""
        return self._counts[client]

    def held_counts(self, reported: LabelCounts) -> dict[str, tuple[int, ...]]:
        """Return the label counts of the data that each client trains on, as far as is known.

        A client on another host may have data of its own, which only its report tells of.
        """
        known = {name: self._counts[name] for name in self.clients if name not in self._stand_ins}
        misreporting = known.keys() & self.settings.data.misreport.keys()
        return known | {
            name: counts
            for name, counts in reported.items()
            if name not in misreporting and len(counts) == self.classes
        }

    def unlike_their_shares(self, reported: LabelCounts) -> tuple[str, ...]:
        """Return the clients that reported other labels than the server has for them."""
        known = self.held_counts({})
        return tuple(name for name, own in known.items() if reported.get(name, own) != own)

    def learner(self, client: str) -> Learner:
        """Return a client's learner. All share one model and one copy of the data."""
        counts = claimed_counts(self.settings.data, client, self._counts[client])
        return _ClientLearner(self._trainer, self._rows[client], counts, self.layout.digest)

    def evaluate(self, weights: Weights, reported: LabelCounts | None = None) -> dict[str, float]:
        """Return a model's metrics on the test set. `reported` has the clients' own counts."""
        test = self._data.test
        assert test is not None
        predicted, measured = self._trainer.test(test, weights)
        if self._data.regression:
            return errors(test.targets, predicted) | measured
        held = self.held_counts(reported or {}) or self._counts
        counts, is_rare = np.array(list(held.values())), np.isin(list(held), self.rare_clients)
        rare_labels = self.settings.data.labels_counted_rare
        return scores(test.labels, predicted, counts, rare_labels, is_rare) | measured

    def save_model(self, path: Path, weights: Weights) -> None:
        write_atomically(path, self._trainer.serialised(weights))


def own_learner(settings: TaskSettings, client: str) -> Learner:
    """Return a learner that trains on all of this host's training data."""
    data = load_dataset(settings.data, client)
    trainer = _make_trainer(settings, data, seed=0)
    rows = np.arange(len(data.train.labels))
    counts = claimed_counts(settings.data, client, _count(data, rows))
    return _ClientLearner(trainer, rows, counts, trainer.layout.digest)


@dataclass(frozen=True)
class _ClientLearner:
    """One client's rows of the data, and the trainer that it shares with the others."""

    trainer: "Trainer"
    rows: Indices
    label_counts: tuple[int, ...]
    layout_digest: str

    def train(self, order: Order) -> Trained:
        return self.trainer.train(self.rows, order)


def _count(data: Dataset, rows: Indices) -> tuple[int, ...]:
    return tuple(np.bincount(data.train.labels[rows], minlength=data.classes).tolist())


def _make_trainer(settings: TaskSettings, data: Dataset, seed: int) -> "Trainer":
    from pinchlab.fl_runtime.learning.trainer import Trainer

    return Trainer(settings, data, seed)
