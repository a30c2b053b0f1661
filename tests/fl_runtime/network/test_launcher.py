"""Local clients as real processes, with torch."""

import os
import signal
import socket
import subprocess
import sys

import numpy as np
import psutil
import pytest

from pinchlab._errors import InputError, RunError
from pinchlab._sockets import ListenKeys, create_keys
from pinchlab.fl_runtime.learning.task import Task
from pinchlab.fl_runtime.network import launcher
from pinchlab.fl_runtime.network.launcher import LocalClients
from pinchlab.fl_runtime.network.server import Server
from pinchlab.fl_runtime.network.settings import ServerSettings
from pinchlab.fl_runtime.settings import TaskSettings
from pinchlab.fl_runtime.transport import Arrival, Joined, Left, Order
from tests.fl_runtime.network.support import expect, serve, until

NAMES = ["a", "b", "c", "remote"]


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.slow
@pytest.mark.parametrize("fork", [True, False])
def test_local_clients_train_their_own_shares_and_leave_no_process(fork, tmp_path, monkeypatch):
    monkeypatch.setattr(launcher, "can_fork", lambda task: fork)
    monkeypatch.setattr(launcher, "MAX_FORKED" if fork else "MAX_SPAWNED", 2)
    public, secret = create_keys(tmp_path, "server")
    settings = ServerSettings(keys=ListenKeys(secret_key=secret, allowed_keys=(public,)))
    with LocalClients() as local:
        task = Task(TaskSettings(), NAMES, seed=3)
        with Server(settings, NAMES, task.layout.digest, task.layout.size) as server:
            here = NAMES[:3]
            local.start(task.settings, NAMES, 3, here, server.address, server.local_keys)
            until(lambda: local.check() or len(local.pids) == 3)
            joined = {expect(server, Joined) for _ in here}
            assert joined == {Joined(name, task.label_counts(name)) for name in here}
            for name in here:
                order = Order(name, 1, task.initial_weights(), seed=5)
                server.send(order)
                here = task.learner(name).train(order).weights
                assert np.array_equal(expect(server, Arrival).result.weights, here)

            pids = local.pids
            assert pids["a"] == pids["c"] != pids["b"]
            os.kill(pids["b"], signal.SIGKILL)
            assert expect(server, Left).client == "b"
            local.check()
            if fork:
                os.kill(pids["a"], signal.SIGSTOP)
    assert all(map(is_gone, pids.values()))


@pytest.mark.parametrize(
    ("body", "kind", "words"),
    [
        ("print('noise'); raise KeyError('no such layer')", InputError, "no such layer"),
        ("import os; os._exit(9)", RunError, "client a died as it started"),
    ],
)
def test_a_client_that_cannot_start_raises_its_cause(tmp_path, body, kind, words):
    (tmp_path / "net.py").write_text(f"def build():\n    {body}\n")
    settings = TaskSettings(model={"name": f"{tmp_path}/net.py:build"})
    with LocalClients() as local, serve() as server:
        local.start(settings, NAMES, 0, ["a"], server.address)
        with pytest.raises(kind, match=words):
            until(local.check)


CONTROLLER = """
import sys, time
from pinchlab.fl_runtime.network.launcher import LocalClients
from pinchlab.fl_runtime.settings import TaskSettings

local = LocalClients()
local.start(TaskSettings(), "ab", 0, "ab", sys.argv[1])
while len(local.pids) < 2:
    time.sleep(0.02)
print("ready", flush=True)
time.sleep(600)
"""


@pytest.mark.slow
def test_no_process_outlives_a_killed_controller():
    with socket.create_server(("127.0.0.1", 0)) as mute:
        address = f"tcp://127.0.0.1:{mute.getsockname()[1]}"
        command = [sys.executable, "-c", CONTROLLER, address]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as controller:
            controller.stdout.readline()
            family = psutil.Process(controller.pid).children(recursive=True)
            family[-1].suspend()
            controller.kill()
    assert len(family) == 3
    until(lambda: all(is_gone(process.pid) for process in family))
