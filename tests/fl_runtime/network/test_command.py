"""`pinchlab client`, as a user runs it."""

import signal
import subprocess
from contextlib import contextmanager

import numpy as np
import pytest
from typer.testing import CliRunner

from pinchlab._errors import InputError
from pinchlab._sockets import ListenKeys, create_keys
from pinchlab.controller.cli import client as command
from pinchlab.fl_runtime.learning.task import Task
from pinchlab.fl_runtime.network.server import Server
from pinchlab.fl_runtime.network.settings import ServerSettings
from pinchlab.fl_runtime.network.share import share_of
from pinchlab.fl_runtime.settings import TaskSettings
from pinchlab.fl_runtime.transport import Arrival, Joined, Order
from tests import forked
from tests.fl_runtime.network.support import PATIENCE_S, expect, serve
from tests.support import PINCHLAB

NAMES = ["a", "b", "c"]
LAB = """
import numpy as np
from torch import nn

def load():
    x = np.random.default_rng(0).normal(size=(90, 4))
    return (x, x[:, 0] > 0), (x, x[:, 0] > 0)

def build(width):
    return nn.Sequential(nn.Linear(4, width), nn.BatchNorm1d(width), nn.Linear(width, 2))
"""


@contextmanager
def running(*arguments, cwd=None):
    line = [*PINCHLAB, "client", *map(str, arguments)]
    with forked.popen(line, stderr=subprocess.PIPE, text=True, cwd=cwd) as process:
        try:
            yield process
        finally:
            process.kill()


@pytest.mark.slow
def test_clients_with_keys_and_their_own_code_serve_two_runs_and_stop_on_ctrl_c(tmp_path):
    (tmp_path / "lab.py").write_text(LAB)
    _, secret = create_keys(tmp_path, "server")
    public, _ = create_keys(tmp_path, "bench")
    settings = TaskSettings(
        data={"loader": f"{tmp_path}/lab.py:load", "partition": "iid"},
        model={"name": f"{tmp_path}/lab.py:build", "options": {"width": 3}},
    )
    with serve() as server:
        keys = ListenKeys(secret_key=secret, allowed_keys=(public,))
        listening = ServerSettings(bind=server.bound_address, keys=keys)
    flags = "--data lab.py:load --model lab.py:build"
    flags += " --secret-key bench.key_secret --server-key server.key"
    with running(listening.bind, "a", "c", *flags.split(), cwd=tmp_path) as process:
        for seed in (1, 2):
            task = Task(settings, NAMES, seed)
            layout, share = task.layout, share_of(task)
            with Server(listening, NAMES, layout.digest, layout.size, share=share) as server:
                assert {expect(server, Joined).client for _ in "ac"} == {"a", "c"}
                order = Order("c", 1, task.initial_weights(), seed=4)
                server.send(order)
                here = task.learner("c").train(order).weights
                assert np.array_equal(expect(server, Arrival).result.weights, here)
        process.send_signal(signal.SIGINT)
        said = process.communicate(timeout=PATIENCE_S)[1]
    assert process.returncode == 130 and "Traceback" not in said
    assert said.count(f"a: joined {listening.bind} with 30 samples") == 2


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--data x --own-data y", "not both"),
        ("--data missing.npz", "missing.npz: no such file or folder"),
        ("--own-data missing.py:load", "cannot load"),
        ("--model resnet", "not one of: mlp"),
        ("--set local.devise=cpu", "did you mean device"),
        ("--secret-key a.key_secret", "go together"),
        ("--secret-key a.key_secret --server-key b.key", "a.key_secret: no such file"),
        ("b\x07", "control characters"),
    ],
)
def test_a_slip_on_the_command_line_is_named_at_once(flags, words, monkeypatch):
    monkeypatch.setattr(command, "cancel_on_signals", command.Event)
    with serve() as server:
        result = CliRunner().invoke(command.commands, [server.address, "a", *flags.split()])
    assert isinstance(result.exception, InputError) and words in str(result.exception)


@pytest.mark.parametrize("address", ["127.0.0.1:5555", "tcp://127.0.0.1:*", "ipc://x"])
def test_an_address_must_name_a_host_and_a_port(address):
    result = CliRunner().invoke(command.commands, [address, "a"])
    assert isinstance(result.exception, InputError) and address in str(result.exception)
