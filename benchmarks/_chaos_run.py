"""The processes of one chaos run: a server that resumes from its checkpoint, and its clients."""

import json
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks._light_task import LightTask, restore, save, take_step
from pinchlab.controller.records.events import EventLog
from pinchlab.fl_runtime.federation import Federation
from pinchlab.fl_runtime.network.client import Host, run_clients
from pinchlab.fl_runtime.network.server import Server
from pinchlab.fl_runtime.network.settings import ServerSettings
from pinchlab.fl_runtime.settings import LocalSettings, StrategySettings
from pinchlab.fl_runtime.transport import Order, Trained, Weights

NAMES = [f"c{index}" for index in range(6)]
SIZE = 5000
TASK = LightTask(SIZE, LocalSettings(compute_s=(0.005, 0.02)))
CHECKPOINT_EVERY = 7


def mark_of(client: str) -> Weights:
    """What this client adds to the model, which thereby keeps a ledger of every update."""
    return (np.arange(SIZE) % len(NAMES) == NAMES.index(client)).astype(np.float32)


@dataclass(frozen=True)
class Marker:
    layout_digest: str = TASK.layout.digest
    label_counts: tuple[int, ...] = (5, 5)

    def train(self, order: Order) -> Trained:
        return Trained(order.weights + mark_of(order.client))


def run_host(address: str, routes: dict[str, str]) -> None:
    run_clients(Host(address, lambda *_: Marker()), routes)


def run_server(
    folder: Path, address: str, strategy: str, steps: int, seed: int, witness: Connection
) -> None:
    """Each event goes to `witness` once the log has accepted it."""
    settings = ServerSettings(bind=address, liveness_timeout_s=0.5, task_timeout_s=1)
    checkpoint = folder / "checkpoint.safetensors"
    with Server(settings, NAMES, TASK.layout.digest, SIZE) as server:
        log = EventLog(folder / "events.jsonl", server.clock.now_s)

        def emit(event: str, fields: dict[str, Any]) -> None:
            witness.send_bytes(json.dumps(log.emit(event, fields)).encode())

        rule = StrategySettings(name=strategy, sample_size=3)
        federation = Federation(server, TASK, rule, NAMES, seed, emit, rejoin_s=120)
        if log.seq >= 0:
            seq = restore(federation, checkpoint) if checkpoint.exists() else -1
            emit("resume", {"from_seq": seq})
        while federation.steps < steps:
            step = take_step(federation)
            if rule.synchronous:
                emit("round", {"round": step.number, "weights": step.weights})
            if step.number % CHECKPOINT_EVERY == 0:
                log.sync()
                save(federation, checkpoint, log.seq)
        np.save(folder / "model.npy", federation.weights)
