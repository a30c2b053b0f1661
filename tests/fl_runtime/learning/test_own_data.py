"""Users' data in PyTorch's usual forms, and their losses, against plain PyTorch."""

from itertools import repeat

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional
from torch.utils.data import DataLoader, IterableDataset, TensorDataset, random_split

import pinchlab
from pinchlab._errors import InputError
from pinchlab.controller.reporting.task_description import describe_task
from pinchlab.fl_runtime.learning import loaders
from pinchlab.fl_runtime.learning.data import load_dataset
from pinchlab.fl_runtime.learning.task import Task
from pinchlab.fl_runtime.settings import DataSettings, TaskSettings
from pinchlab.fl_runtime.transport import Order
from tests.support import ROOT

ROWS = 600  # more than two of a test's batches
Y = torch.arange(ROWS) * 3 // ROWS  # sorted by label, as an ImageFolder is
X = torch.randn(ROWS, 4, generator=torch.Generator().manual_seed(0)) + Y[:, None]
MASK = X.abs() > 0.5
TABLE = TensorDataset(X, Y)
DICTS = [{"input_ids": x, "mask": m, "label": y} for x, m, y in zip(X, MASK, Y, strict=True)]
WEIGHT = torch.tensor([1.0, 1, 10])


@pytest.fixture
def named(monkeypatch):
    """Gives the import path of any object."""

    def name(thing):
        monkeypatch.setitem(globals(), f"own_{id(thing)}", thing)
        return f"{__name__}:own_{id(thing)}"

    return name


@pytest.fixture
def make(named):
    def task(part=TABLE, model=lambda: nn.Linear(4, 3), **local):
        settings = TaskSettings(
            data={"loader": named(lambda: (part, part)), "partition": "iid"},
            model={"name": named(model)},
            local={"steps": 1, "batch_size": ROWS} | local,
        )
        return Task(settings, ["a"], 0)

    return task


def linear(weights):
    """The outputs of a linear model, as a function of its flat weights."""
    return lambda x: x @ weights[:12].view(3, 4).T + weights[12:]


def weighted(outputs, targets, weight):
    return functional.cross_entropy(outputs, targets, weight=weight)


def annotated(outputs, targets, by_class: torch.Tensor, labels):
    assert isinstance(labels, list)
    return functional.cross_entropy(outputs, targets, weight=by_class)


def worst(outputs, targets):
    return functional.cross_entropy(outputs, targets, reduction="none").max()


@pytest.mark.parametrize(
    ("loss", "options", "plain"),
    [
        (nn.CrossEntropyLoss, {"weight": [1, 1, 10]}, nn.CrossEntropyLoss(WEIGHT)),
        (nn.CrossEntropyLoss, {"ignore_index": 0}, nn.CrossEntropyLoss(ignore_index=0)),
        (nn.CrossEntropyLoss, {"reduction": "sum"}, nn.CrossEntropyLoss(reduction="sum")),
        (functional.nll_loss, {"weight": [1, 1, 10]}, nn.NLLLoss(WEIGHT)),
        (weighted, {"weight": [1, 1, 10]}, nn.CrossEntropyLoss(WEIGHT)),
        (annotated, {"by_class": [1, 1, 10], "labels": [0]}, nn.CrossEntropyLoss(WEIGHT)),
        (worst, {}, worst),
    ],
)
def test_a_loss_is_that_of_the_whole_set_in_one_call(make, named, loss, options, plain):
    task = make(loss=named(loss), options=options)
    start = task.initial_weights()
    right = plain(linear(torch.tensor(start))(X), Y).item()
    reported = task.learner("a").train(Order("a", 1, start, 0, measure=True)).loss
    assert [task.evaluate(start)["loss"], reported] == pytest.approx([right] * 2, rel=1e-5)


def test_a_label_of_minus_100_is_ignored_as_pytorch_ignores_it(make):
    labels = torch.where(torch.arange(ROWS) % 4 == 0, -100, Y)
    task = make({"input_ids": X, "mask": MASK, "label": labels}, Masked)
    start = task.initial_weights()
    weights = torch.tensor(start, requires_grad=True)
    outputs = linear(weights)(X * MASK)
    (right := functional.cross_entropy(outputs, labels)).backward()
    scores = task.evaluate(start)
    assert scores["loss"] == pytest.approx(right.item(), rel=1e-5)
    assert scores["accuracy"] == (outputs.argmax(1) == labels).sum().item() / 450
    trained = task.learner("a").train(Order("a", 1, start, 0))
    assert trained.weights == pytest.approx(start - 0.05 * weights.grad.numpy(), abs=1e-6)
    assert task.label_counts("a") == (150, 150, 150)
    assert "300 samples" in task.notes[0]


@pytest.mark.parametrize("given", [3, [3, 3, 3]])
def test_pos_weight_becomes_a_tensor(named, given):
    wanted = functional.one_hot(Y).float()
    settings = TaskSettings(
        data={"loader": named(lambda: ((X, wanted),) * 2), "task": "regression"},
        model={"name": named(lambda: nn.Linear(4, 3))},
        local={"loss": "torch.nn:BCEWithLogitsLoss", "options": {"pos_weight": given}},
    )
    task = Task(settings, ["a"], 0)
    outputs = linear(torch.tensor(task.initial_weights()))(X)
    right = nn.BCEWithLogitsLoss(pos_weight=torch.tensor(3.0))(outputs, wanted).item()
    assert task.evaluate(task.initial_weights())["loss"] == pytest.approx(right, rel=1e-5)


class Masked(nn.Linear):
    def __init__(self):
        super().__init__(4, 3)

    def forward(self, input_ids, mask=None, label=None):
        assert label is None
        return super().forward(input_ids if mask is None else input_ids * mask)


class MaskFirst(Masked):
    def forward(self, mask, x):
        assert mask.dtype == torch.bool
        return super().forward(x, mask)


def by_keyword(model, batches, optimizer, loss):
    for inputs, targets in batches:
        loss(model(**inputs.to("cpu")), targets).backward()
        optimizer.step()


@pytest.mark.parametrize(
    ("part", "model", "local"),
    [
        (DICTS, Masked, {}),
        (DICTS, MaskFirst, {}),
        (DICTS, Masked, {"train": f"{__name__}:by_keyword"}),
        (
            DICTS,
            Masked,
            {"train": f"{ROOT}/examples/fedprox/fedprox.py:train", "options": {"mu": 0}},
        ),
        (DataLoader(DICTS, 64, shuffle=True), Masked, {}),
        ({"input_ids": X, "mask": MASK, "label": Y}, Masked, {}),
        (({"input_ids": X, "mask": MASK}, Y), Masked, {}),
        (
            [({"input_ids": s["input_ids"], "mask": s["mask"]}, s["label"]) for s in DICTS],
            Masked,
            {},
        ),
    ],
)
def test_other_keys_reach_a_forward_that_names_them(make, part, model, local):
    task = make(part, model, **local)
    start = task.initial_weights()
    weights = torch.tensor(start, requires_grad=True)
    (right := functional.cross_entropy(linear(weights)(X * MASK), Y)).backward()
    trained = task.learner("a").train(Order("a", 1, start, 0, measure=True))
    assert [task.evaluate(start)["loss"], trained.loss] == pytest.approx([right.item()] * 2, 1e-5)
    assert trained.gradient_norm == pytest.approx(weights.grad.norm().item(), rel=1e-4)
    assert trained.weights == pytest.approx(start - 0.05 * weights.grad.numpy(), abs=1e-6)
    assert task.notes == []


@pytest.mark.slow
def test_keys_that_are_left_out_are_said(make):
    [note] = make([sample | {"path": "a.png"} for sample in DICTS]).notes
    assert "mask and path" in note


@pytest.mark.parametrize(
    ("mask", "cause"), [(MASK[0, :2], "sample 5 has mask of shape"), (None, "sample 5 has no mask")]
)
def test_a_faulty_key_matters_only_if_forward_names_it(make, mask, cause):
    samples = [*DICTS[:5], DICTS[5] | {"mask": mask}, *DICTS[6:]]
    make(samples).rehearse("accuracy")
    with pytest.raises(InputError, match=cause):
        make(samples, Masked).rehearse("accuracy")


class Stream(IterableDataset):
    def __iter__(self):
        buffer = torch.empty(4)
        for x, y in TABLE:
            yield buffer.copy_(x), int(y)


def padded(samples):
    inputs, labels = zip(*samples, strict=True)
    return nn.utils.rnn.pad_sequence(inputs, batch_first=True), torch.stack(labels)


RAGGED = [(x[: 1 + i // 150], y) for i, (x, y) in enumerate(TABLE)]
FORMS = {
    "a stream": Stream,
    "a generator": lambda: (sample for sample in zip(X.tolist(), Y.tolist(), strict=True)),
    "a DataLoader": lambda: DataLoader(TABLE, 64, drop_last=True),
    "a DataLoader of a stream": lambda: DataLoader(Stream(), 64),
    "a DataLoader with no batches": lambda: DataLoader(TABLE, None),
    "a batch sampler": lambda: DataLoader(TABLE, batch_sampler=[range(7), range(7, ROWS)]),
}


def read(named, part):
    return load_dataset(DataSettings(loader=named(lambda: (part(), None)))).train


@pytest.mark.parametrize("form", FORMS)
def test_every_sample_of_a_stream_or_a_data_loader_is_read(named, form):
    train = read(named, FORMS[form])
    assert np.array_equal(train.inputs, X) and np.array_equal(train.labels, Y)


def test_a_data_loaders_sampler_and_collate_function_are_obeyed(named):
    train = read(named, lambda: DataLoader(RAGGED, 2, sampler=[0, 1, 599], collate_fn=padded))
    assert np.array_equal(
        train.inputs, X[[0, 1, 599]] * torch.tensor([[1, 0, 0, 0]] * 2 + [[1] * 4])
    )


def test_a_random_split_is_the_same_on_every_host_and_leaves_the_generators_alone(named):
    def part():
        return DataLoader(random_split(TABLE, [0.5, 0.5])[0], shuffle=True)

    first = read(named, part).inputs
    torch.rand(1)
    state = torch.get_rng_state()
    assert np.array_equal(read(named, part).inputs, first)
    assert torch.equal(torch.get_rng_state(), state)


@pytest.mark.parametrize(
    ("part", "cause"),
    [
        (RAGGED, r"sample 150 has input of shape \(2,\), but sample 0 has \(1,\); pad"),
        (DataLoader(RAGGED, 8), "sample 150 .* pad"),
        (([x for x, _ in RAGGED], Y), "sample 150 .* pad"),
        ([{"input": x, "label": y} for x, y in RAGGED], "sample 150 .* pad"),
        (TensorDataset(X, X, Y), "sample 0 has 3 parts.*make each sample a dict"),
        ((X, X, Y), "has 3 parts.*make each sample a dict"),
        ([((x, x[:2]), y) for x, y in TABLE], "sample 0 has parts.*make each sample a dict"),
        (Y, "sample 0 is a single value"),
        (repeat(([1.0], 0)), "limit for a stream.*islice"),
        (repeat((np.zeros(2**17), 0)), "limit for a stream.*islice"),
        (DataLoader(TABLE, sampler=repeat(0)), "limit for a stream"),
    ],
)
def test_samples_that_cannot_be_read_are_named_with_the_remedy(named, monkeypatch, part, cause):
    monkeypatch.setattr(loaders, "MAX_STREAMED_SAMPLES", 1000)
    monkeypatch.setattr(loaders, "MAX_STREAMED_BYTES", 2**22)
    with pytest.raises(InputError, match=cause):
        read(named, lambda: part)


def one_label_each(client):
    if client is None:
        return None, (X[::2], Y[::2])
    label = "abc".index(client)
    return (X[label == Y][: 10 + label], Y[label == Y][: 10 + label]), None


def test_a_loader_that_takes_client_gives_each_its_own_samples_unsplit():
    data = {"loader": f"{__name__}:one_label_each", "alpha": 5}
    task = Task(TaskSettings(data=data), "abc", 0)
    counts = [task.learner(client).label_counts for client in "abc"]
    assert counts == [(10, 0, 0), (0, 11, 0), (0, 0, 12)]
    assert "data.alpha" in task.notes[0]


def test_the_server_tests_on_what_it_gets_for_no_client(named):
    model = {"name": named(lambda: nn.Linear(4, 3))}
    task = Task(TaskSettings(data={"loader": named(one_label_each)}, model=model), "ab", 0)
    outputs = linear(torch.tensor(task.initial_weights()))(X[::2])
    right = functional.cross_entropy(outputs, Y[::2]).item()
    assert task.evaluate(task.initial_weights())["loss"] == pytest.approx(right, rel=1e-5)


def test_a_remote_clients_data_is_never_loaded_on_the_server(named):
    settings = TaskSettings(data={"loader": named(one_label_each)})
    task = Task(settings, ["far", "b"], 0, remote=["far"])
    task.rehearse("accuracy")
    assert task.label_counts("b") == (0, 11, 0)


def test_a_remote_clients_metrics_follow_the_labels_that_it_reports(named):
    model = {"name": named(lambda: nn.Linear(4, 3))}
    task = Task(TaskSettings(data={"loader": named(one_label_each)}, model=model), "abc", 0, "bc")
    # This model gives every sample the label 0.
    weights = np.array([0] * 12 + [1, 0, 0], np.float32)
    reported = {"a": (10, 0, 0), "b": (1, 3, 0), "c": (2, 2, 0)}
    assert task.evaluate(weights, reported)["worst_clients_accuracy"] == 0.25
    assert task.held_counts(reported) == reported
    assert task.unlike_their_shares(reported) == ()


def test_a_run_records_that_its_data_was_not_split(experiment):
    changes = {"uplink": "virtual", "rounds": 1, "rig.physics.clients": 3}
    changes["data.loader"] = f"{__name__}:the_same_for_all"
    manifest = pinchlab.train(experiment, experiment.parent / "run", changes=changes).manifest
    assert manifest.trained.samples == 3 * ROWS
    assert "Dirichlet" not in describe_task(manifest).text


def the_same_for_all(client):
    return TABLE, TABLE


@pytest.mark.parametrize(
    ("loader", "cause"),
    [
        (lambda client: (TABLE, None), "needs a test set.*client=None"),
        (lambda client: {"a": (TABLE, TABLE)}[client], "KeyError.*client=None"),
        (lambda client: (None, TABLE), "for client a: it gives no training samples"),
        (lambda client: ((X[:, : 3 if client == "b" else 4], Y), TABLE), "for client b gives"),
    ],
)
def test_a_fault_in_a_loader_that_takes_client_names_the_call(named, loader, cause):
    with pytest.raises(InputError, match=cause):
        Task(TaskSettings(data={"loader": named(loader)}), "ab", 0)
