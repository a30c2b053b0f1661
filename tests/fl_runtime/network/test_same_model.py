"""Fed the same arrivals, the ZeroMQ server and the virtual clock give the same model."""

import numpy as np
import pytest

from benchmarks._light_task import take_step
from pinchlab.fl_runtime.federation import Federation
from pinchlab.fl_runtime.learning.task import Task
from pinchlab.fl_runtime.medium import Medium
from pinchlab.fl_runtime.network.server import Server
from pinchlab.fl_runtime.network.settings import ServerSettings
from pinchlab.fl_runtime.settings import ASYNCHRONOUS, SYNCHRONOUS, StrategySettings, TaskSettings
from pinchlab.fl_runtime.virtual import VirtualTransport
from tests.fl_runtime.network.support import PATIENCE_S, clients

NAMES = ["a", "b", "c", "d"]


@pytest.fixture(scope="module")
def task():
    return Task(TaskSettings(local={"steps": 2, "compute_s": None}), NAMES, seed=1)


def train(transport, task, name):
    events = []
    strategy = StrategySettings(name=name, sample_size=3)
    federation = Federation(transport, task, strategy, NAMES, 1, lambda *e: events.append(e))
    federation.wait_for_clients(PATIENCE_S)
    for _ in range(4 if strategy.synchronous else 14):
        take_step(federation)
    return federation.weights, [fields["client"] for kind, fields in events if kind == "arrival"]


@pytest.mark.parametrize("name", SYNCHRONOUS + ASYNCHRONOUS)
def test_both_transports_give_the_same_bits(task, name):
    learners = {client: task.learner(client) for client in NAMES}
    with (
        Server(ServerSettings(), NAMES, task.layout.digest, task.layout.size) as server,
        clients(server.address, learners),
    ):
        real, arrivals = train(server, task, name)

    # The virtual links deliver the nth real arrival at n seconds.
    turns = {c: iter([n for n, who in enumerate(arrivals, 1) if who == c]) for c in NAMES}

    def upload_time(client, bits):
        return next(turns[client], 1000) - transport.clock.now_s()

    transport = VirtualTransport(learners, Medium(upload_time))
    virtual, replayed = train(transport, task, name)
    assert replayed == arrivals
    assert np.array_equal(real, virtual) and not np.array_equal(real, task.initial_weights())
