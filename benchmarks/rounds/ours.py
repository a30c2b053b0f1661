"""pinchlab as a run uses it: Server, Federation, FedAvg, heartbeats and the event log."""

import tempfile
import time
from pathlib import Path

from benchmarks._light_clients import EchoLearner
from benchmarks._light_task import LightTask
from benchmarks.rounds.harness import CLIENTS, Case, measure
from pinchlab._sockets import ConnectKeys, ListenKeys
from pinchlab.controller.records.events import EventLog
from pinchlab.fl_runtime.federation import Federation
from pinchlab.fl_runtime.network.client import Host, run_clients
from pinchlab.fl_runtime.network.server import Server
from pinchlab.fl_runtime.network.settings import ServerSettings
from pinchlab.fl_runtime.settings import StrategySettings

NAMES = [f"c{index}" for index in range(CLIENTS)]


def client(case: Case, index: int) -> None:
    address, keys = f"tcp://127.0.0.1:{case.port}", None
    if case.keys:
        folder = Path(case.keys)
        keys = ConnectKeys(
            secret_key=folder / "client.key_secret", server_key=folder / "server.key"
        )
    learner = EchoLearner(LightTask(case.size).layout.digest)
    run_clients(Host(address, lambda *_: learner, keys), {NAMES[index]: address})


def server(case: Case) -> list[float]:
    keys = ListenKeys()
    if case.keys:
        folder = Path(case.keys)
        keys = ListenKeys(secret_key=folder / "server.key_secret", allowed_keys=(folder,))
    settings = ServerSettings(bind=f"tcp://127.0.0.1:{case.port}", keys=keys)
    task = LightTask(case.size)
    # Draws with replacement would repeat some clients, and so move fewer bytes than the floor.
    q, everyone = dict.fromkeys(NAMES, 1 / CLIENTS), dict.fromkeys(NAMES, (1, 1 / CLIENTS))
    round_s = []
    with (
        tempfile.TemporaryDirectory() as run,
        Server(settings, NAMES, task.layout.digest, case.size) as transport,
    ):
        log = EventLog(Path(run) / "events.jsonl", transport.clock.now_s)
        federation = Federation(transport, task, StrategySettings(), NAMES, 0, log.emit)
        federation.wait_for_clients(60)
        for _ in range(case.rounds):
            started = time.perf_counter()
            federation.draw(q)
            step = federation.run_round(everyone)
            log.emit("round", {"round": step.number, "draws": step.draws, "weights": step.weights})
            round_s.append(time.perf_counter() - started)
            assert len(step.arrivals) == CLIENTS
        log.close()
    return round_s


if __name__ == "__main__":
    measure(server, client)
