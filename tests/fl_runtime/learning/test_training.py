import textwrap
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import safetensors.torch
import torch

from benchmarks._light_task import restore, save, take_step
from pinchlab._errors import InputError, RunError
from pinchlab._plugins import load_object
from pinchlab._settings import validate
from pinchlab.fl_runtime.federation import Federation
from pinchlab.fl_runtime.learning.batches import batches
from pinchlab.fl_runtime.learning.task import Task, own_learner
from pinchlab.fl_runtime.medium import Medium
from pinchlab.fl_runtime.settings import LocalSettings, StrategySettings, TaskSettings
from pinchlab.fl_runtime.transport import Order
from pinchlab.fl_runtime.virtual import VirtualTransport
from tests.fl_runtime.toys import Toy
from tests.support import ROOT, blocks

CLIENTS = [f"c{number}" for number in range(12)]
EXAMPLE = ROOT / "examples" / "own_model"
OWN = """
import numpy as np, torch
from torch import nn

def table(rows=40, zeros=False):
    x = torch.randn(rows, 4, generator=torch.Generator().manual_seed(0))
    data = torch.utils.data.TensorDataset(x, (x[:, 0] > 0).long() * (not zeros))
    return data, data

def each(client):
    return table(zeros=client == "zeros")

def images(shape):
    x = np.random.default_rng(0).integers(256, size=(10, *shape), dtype=np.uint8)
    return {"x_train": x, "y_train": range(10), "x_test": x, "y_test": range(10)}

def net(dropout=0.0):
    first, tied = nn.Linear(4, 4), nn.Linear(4, 4)
    tied.weight = first.weight
    first.bias.requires_grad_(False)
    return nn.Sequential(first, nn.BatchNorm1d(4), nn.Dropout(dropout), tied, nn.Linear(4, 2))

def too_wide():
    return nn.LazyLinear(3)

def broken():
    return 1 / 0
"""


@pytest.fixture
def own(tmp_path):
    (tmp_path / "own.py").write_text(OWN)

    def settings(**given):
        base = {"data": {"loader": "own.py:table"}, "model": {"name": "own.py:net"}}
        return validate(base | given, TaskSettings, "test", tmp_path)

    return settings


def federate(task, clients=CLIENTS, **strategy):
    learners = {client: task.learner(client) for client in clients}
    clock = VirtualTransport(learners, Medium(lambda client, bits: 0.1))
    federation = Federation(clock, task, StrategySettings(**strategy), clients, 0, lambda *_: None)
    federation.wait_for_clients(0)
    return federation


def train(federation, steps):
    for _ in range(steps):
        take_step(federation)
    return federation.metrics()


@pytest.mark.slow
def test_the_defaults_learn_in_rounds():
    assert train(federate(Task(TaskSettings(), CLIENTS, 0)), 25)["accuracy"] > 0.72


@pytest.mark.slow
def test_fedraw_learns_the_rare_labels_that_fedfa_misses():
    settings = TaskSettings(data={"partition": "rare"}, local={"rare_slowdown": 5})
    task, rare = Task(settings, CLIENTS, 0), {}
    for name in ("fedfa", "fedraw"):
        federation = federate(task, name=name, sample_size=5)
        train(federation, 120)
        rare[name] = np.mean([train(federation, 15)["rare_accuracy"] for _ in range(8)])
    assert rare["fedraw"] > rare["fedfa"] + 0.1


def test_local_training_is_torchs_sgd(own, tmp_path):
    local = {"steps": 4, "batch_size": 40, "momentum": 0.9, "weight_decay": 0.01}
    task = Task(own(local=local), ["a"], 0)
    trained = task.learner("a").train(Order("a", 1, task.initial_weights(), 7, measure=True))
    task.save_model(tmp_path / "before", task.initial_weights())
    task.save_model(tmp_path / "after", trained.weights)

    model, (x, y) = (
        load_object(f"{tmp_path}/own.py:net")(),
        load_object(f"{tmp_path}/own.py:table")()[0].tensors,
    )
    model.load_state_dict(safetensors.torch.load_file(tmp_path / "before"))
    assert trained.loss == pytest.approx(torch.nn.CrossEntropyLoss()(model.eval()(x), y).item())
    optimizer, norms = torch.optim.SGD(model.train().parameters(), 0.05, 0.9, weight_decay=0.01), []
    for _ in range(4):
        optimizer.zero_grad()
        torch.nn.CrossEntropyLoss()(model(x), y).backward()
        norms.append(torch.nn.utils.clip_grad_norm_(model.parameters(), np.inf).item())
        optimizer.step()
    torch.testing.assert_close(safetensors.torch.load_file(tmp_path / "after"), model.state_dict())
    assert trained.gradient_norm == pytest.approx(max(norms), rel=1e-4)
    assert task.layout.size == 16 + 4 + 4 * 4 + 1 + 4 + 10


def test_training_depends_on_the_order_alone(own):
    settings = own(model={"name": "own.py:net", "options": {"dropout": 0.5}})
    task, elsewhere = Task(settings, ["a", "b"], 3), Task(settings, ["a", "b"], 3)
    orders = [Order(name, 1, task.initial_weights(), seed) for name in "ab" for seed in (1, 2)]
    users_state = torch.get_rng_state()
    alone = [task.learner(order.client).train(order).weights.tobytes() for order in orders]
    learners = {name: elsewhere.learner(name) for name in "ab"}
    with ThreadPoolExecutor(4) as pool:
        together = pool.map(lambda o: learners[o.client].train(o).weights.tobytes(), orders[::-1])
    assert list(together)[::-1] == alone and len(set(alone)) == 4
    assert torch.equal(users_state, torch.get_rng_state())


@pytest.mark.parametrize("local", [{"batch_size": 1}, {"epochs": 2, "batch_size": 13}])
def test_batch_norm_survives_a_batch_of_one(own, local):
    federation = federate(Task(own(local=local), ["a"], 0), ["a"], sample_size=1)
    assert train(federation, 15)["accuracy"] > 0.85


def test_epochs_see_every_sample_and_steps_take_full_batches():
    rows, rng = np.arange(10, 20), np.random.default_rng(0)
    epochs = list(batches(rows, LocalSettings(epochs=2, batch_size=4), rng))
    assert [len(batch) for batch in epochs] == [4, 4, 2] * 2
    assert sorted(np.concatenate(epochs[3:])) == list(rows)
    assert [len(b) for b in batches(rows, LocalSettings(steps=5, batch_size=4), rng)] == [4] * 5


@pytest.mark.parametrize(
    ("name", "shape", "parameters"),
    [
        ("mlp", [28, 28], 50_890),
        ("cnn_mnist", [28, 28], 1_199_882),
        ("cnn_cifar", [3, 32, 32], 2_175_626),
        ("cnn_cifar", [32, 32, 3], 2_175_626),
    ],
)
def test_built_in_models_have_their_sizes_and_train(own, name, shape, parameters):
    data = {"loader": "own.py:images", "options": {"shape": shape}}
    local = {"steps": 2, "learning_rate": 0.01}
    task = Task(own(data=data, model={"name": name}, local=local), ["a"], 0)
    assert task.layout.parameters.stop == parameters
    trained = task.learner("a").train(Order("a", 1, task.initial_weights(), 0, measure=True))
    assert task.evaluate(trained.weights)["loss"] < trained.loss


def test_a_host_with_its_own_data_matches_the_servers_layout(own):
    server = Task(own(model={}), ["a"], 0)
    learner = own_learner(own(model={}, data={"loader": "own.py:each"}), "zeros")
    assert learner.label_counts == (40, 0) and learner.layout_digest == server.layout.digest
    assert own_learner(own(model={"hidden": [8]}), "a").layout_digest != server.layout.digest


def test_a_client_can_misreport_its_labels(own):
    task = Task(own(data={"loader": "own.py:table", "misreport": {"a": [1]}}), ["a"], 0)
    assert task.learner("a").label_counts == (0, 40) and min(task.label_counts("a")) > 0


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"model": {"name": "own.py:broken"}}, r"own.py:broken, line \d+: ZeroDivisionError"),
        ({"data": {"loader": "own.py:broken"}}, r"data loader .*line \d+: ZeroDivisionError"),
        ({"model": {"name": "own.py:too_wide"}}, r"logits of shape \(2, 2\), not \(2, 3\)"),
        ({"model": {"name": "own.py:table"}}, "tuple, not a torch.nn.Module"),
        ({"model": {"name": "own.py:absent"}}, "cannot load"),
        ({"model": {"name": "own.py:net", "options": {"depth": 1}}}, "keyword argument 'depth'"),
        ({"data": {"loader": "own.py:net"}}, r"must return \(train, test\)"),
        ({"model": {"name": "cnn_mnist"}}, "takes images"),
        ({"local": {"device": "cuda:99"}}, "CUDA devices"),
    ],
)
def test_faults_in_users_code_are_located(own, given, cause):
    with pytest.raises(InputError, match=cause):
        Task(own(**given), ["a"], 0).initial_weights()


def test_a_run_with_dropout_and_batch_norm_resumes_bit_for_bit(own, tmp_path):
    settings = own(model={"name": "own.py:net", "options": {"dropout": 0.3}}, local={"steps": 2})
    whole, resumed = (
        federate(Task(settings, CLIENTS[:4], 0), CLIENTS[:4], name="fedraw", sample_size=3)
        for _ in range(2)
    )
    train(whole, 9)
    save(whole, tmp_path / "saved")
    restore(resumed, tmp_path / "saved")
    assert train(whole, 9) == train(resumed, 9)
    assert whole.weights.tobytes() == resumed.weights.tobytes()


@pytest.mark.slow
def test_the_example_model_data_and_strategy_learn():
    given = {
        "data": {"loader": "modulations.py:load", "partition": "iid"},
        "model": {"name": "modulations.py:Classifier"},
    }
    task = Task(validate(given, TaskSettings, "test", EXAMPLE), CLIENTS, 0)
    federation = federate(task, name=f"{EXAMPLE}/median.py:Median", sample_size=3)
    assert train(federation, 10)["accuracy"] > 0.9


@pytest.mark.parametrize(
    ("body", "kind", "cause"),
    [
        ("synchronous = None", InputError, "True or False"),
        ("add = lambda self, update: update.age", RunError, r"Mine, line \d+: AttributeError"),
        ("aggregate = lambda self, m: Aggregate(m[1:], [], [])", RunError, r"shape \(7,\)"),
        ("aggregate = lambda self, m: Aggregate(m + np.nan, [], [])", RunError, "NaN"),
    ],
)
def test_faults_in_a_users_strategy_are_located(body, kind, cause, tmp_path):
    source = (EXAMPLE / "median.py").read_text() + "\nclass Mine(Median):\n"
    (tmp_path / "mine.py").write_text(source + textwrap.indent(body, "    "))
    with pytest.raises(kind, match=cause):
        Toy({"name": f"{tmp_path}/mine.py:Mine"}).run(1)


def test_the_manuals_strategy_runs_with_its_options(tmp_path):
    [code] = [body for _, _, body in blocks("learning.md") if "class FedAsync" in body]
    (tmp_path / "mine.py").write_text(code)
    toy = Toy({"name": f"{tmp_path}/mine.py:FedAsync", "options": {"mix": 0.5}})
    ((client, share),) = toy.run(1)[0].weights.items()
    assert share == 0.5 and toy.federation.weights[7] % 1 == 0
    np.testing.assert_allclose(
        toy.federation.weights[:5], toy.learners[client].history[0][1][:5] / 2
    )
