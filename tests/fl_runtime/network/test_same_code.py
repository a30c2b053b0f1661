"""A client trains exactly as the server's own would, or is refused with the remedy."""

import json
import shutil

import numpy as np
import pytest

from pinchlab._errors import InputError
from pinchlab._settings import validate, with_changes
from pinchlab.fl_runtime.learning.fingerprint import DataFingerprint
from pinchlab.fl_runtime.learning.task import Task
from pinchlab.fl_runtime.network.share import LearnerFactory, check_local_task, share_of
from pinchlab.fl_runtime.settings import TaskSettings
from pinchlab.fl_runtime.transport import Order

FILES = {
    "config.py": "GAIN = 1.0",
    "data.py": """
import numpy as np

def load(noise=1.0, root="", seed=0):
    x = np.random.default_rng(seed).normal(size=(60, 4)) * noise + len(root)
    samples = [{"input": row, "shift": row[0], "label": i % 2} for i, row in enumerate(x)]
    return samples, samples

def each(client, noise=1.0):
    return load(noise, seed=ord(client or "z"))
""",
    "net.py": """
from torch import nn
from config import GAIN

class Net(nn.Linear):
    def __init__(self, scale=1.0, file=""):
        super().__init__(4, 2)
        self.scale = scale * GAIN
    def forward(self, x, shift=0):
        return self.scale * super().forward(x + shift[:, None])
""",
    "loss.py": """
from torch.nn.functional import cross_entropy

def focal(outputs, targets, weight=None, file=""):
    return cross_entropy(outputs, targets, weight)

other = focal
""",
}
CODE = {"data.loader": "data.py:load", "model.name": "net.py:Net", "local.loss": "loss.py:focal"}
NUMBERS = {"data.options.noise": 3, "model.options.scale": 2, "local.options.weight": [1, 5]}
EACH = {"data.loader": "data.py:each"}


@pytest.fixture
def hosts(tmp_path, monkeypatch):
    """Makes the server's task. The working folder is the client's copy of its files."""
    (server := tmp_path / "secret").mkdir()
    for name, text in FILES.items():
        (server / name).write_text(text)
    monkeypatch.chdir(shutil.copytree(server, tmp_path / "client"))

    def task(changes):
        given = with_changes({}, CODE | changes)
        return Task(validate(given, TaskSettings, "test", server), ["a", "b"], 0)

    return task


def join(task, here, own_data=False):
    share = json.dumps(share_of(task))
    assert "secret" not in share
    named = {key: value for key, value in (CODE | here).items() if value}
    return LearnerFactory(named, own_data)("b", json.loads(share))


@pytest.mark.parametrize("loader", [{}, EACH])
def test_a_copy_of_the_code_trains_alike_with_the_servers_options(hosts, loader):
    task = hosts(NUMBERS | loader)
    order = Order("b", 1, task.initial_weights(), seed=9)
    remote = join(task, loader).train(order).weights
    assert np.array_equal(remote, task.learner("b").train(order).weights)


@pytest.mark.parametrize(
    ("there", "here", "asked", "remedy"),
    [
        ({}, {"data.loader": None}, "give --data", {}),
        ({}, {"model.name": None}, "give --model FILE.py:Net", {}),
        ({}, {"local.loss": "mse"}, "give --set local.loss=FILE.py:focal", {}),
        ({}, {"local.loss": "loss.py:other"}, "local.loss=FILE.py:focal", {}),
        (EACH, {}, "give --data FILE.py:each", EACH),
        ({}, EACH, "give it as --own-data", {}),
        ({}, {"data.options.seed": 1}, "is not the server's", {}),
        ({"local.options.file": "/secret"}, {}, "--set local.options.file=", None),
        ({"model.options.file": "/secret"}, {}, "--set model.options.file=", None),
        ({"data.options.root": "/secret"}, {}, "--set its data.options.root", None),
    ],
)
def test_a_client_is_told_what_to_give_and_then_joins(hosts, there, here, asked, remedy):
    task = hosts(there)
    with pytest.raises(InputError, match=asked):
        join(task, here)
    assert join(task, there if remedy is None else remedy).label_counts == task.label_counts("b")


@pytest.mark.parametrize("file", ["config.py", "net.py", "loss.py", "data.py"])
def test_a_client_whose_code_differs_is_refused(hosts, tmp_path, file):
    (tmp_path / "client" / file).write_text(FILES[file] + "\nGAIN = 2")
    with pytest.raises(InputError, match=f"the code in .*{file}.* differs"):
        join(hosts(EACH), EACH)


def test_a_host_with_its_own_data_may_have_its_own_loader(hosts, tmp_path):
    (tmp_path / "client" / "data.py").write_text(FILES["data.py"].replace("60", "10"))
    assert join(hosts(NUMBERS), {}, own_data=True).label_counts == (5, 5)


def test_a_local_client_is_refused_other_data_or_an_edited_file(hosts, tmp_path):
    share = share_of(hosts({}))
    check_local_task(hosts({}), share)
    with pytest.raises(InputError, match="seed any generator"):
        check_local_task(hosts({"data.options.seed": None}), share)
    (tmp_path / "secret" / "config.py").write_text("GAIN = 2.0")
    with pytest.raises(InputError, match="differs from what the server loaded"):
        check_local_task(hosts({}), share)


def test_a_fingerprint_allows_rounding_and_no_other_difference():
    images = np.random.default_rng(0).random((2000, 28, 28), np.float32)
    one_changed = images.copy()
    one_changed[1234] = images[0]
    fingerprint = DataFingerprint.of([images])
    assert fingerprint.matches(DataFingerprint.of([np.nextafter(images, np.float32(2))]))
    for other in (one_changed, images[::-1], images.swapaxes(1, 2), images[1:], images * 1.001):
        assert not fingerprint.matches(DataFingerprint.of([other]))
