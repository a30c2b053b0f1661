"""Seeded runs in which clients and the server are killed, and links cut, at random.

A run passes if it completes, if every event that was logged is still in the log, and if replaying
the log gives the server's final model, as it would not if any update had been counted twice.
"""

import argparse
import json
import multiprocessing
import os
import random
import signal
import socket
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack
from multiprocessing.process import BaseProcess
from pathlib import Path

import numpy as np

from benchmarks._chaos_run import NAMES, SIZE, mark_of, run_host, run_server
from benchmarks._cuttable_link import CuttableLink
from pinchlab._arrays import Floats
from pinchlab.controller.records.events import Event, counted, read_events

STEPS = {"fedavg": 60, "fedraw": 250, "fedbuff": 250}
FAULTS = ("kill server", "kill clients", "stop clients", "cut link", "freeze link")
EXTRA_FAULTS = 4
HOSTS = 3
PATIENCE_S = 240

_PROCESSES = multiprocessing.get_context("forkserver")
_PROCESSES.set_forkserver_preload(["benchmarks._chaos_run"])


class Night:
    """One run, and everything that is done to it."""

    def __init__(self, seed: int, folder: Path, stack: ExitStack) -> None:
        self.strategy = list(STEPS)[seed % len(STEPS)]
        self.witnessed: list[Event] = []
        self.faults: Counter[str] = Counter()
        self._seed, self._folder, self._stack = seed, folder, stack
        self._rng = random.Random(seed)
        # Bound but not listening: it keeps the port ours while the server is down.
        holder = stack.enter_context(socket.socket())
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", 0))
        self._address = f"tcp://127.0.0.1:{holder.getsockname()[1]}"
        self._links = [stack.enter_context(CuttableLink(self._address)) for _ in range(HOSTS)]
        self._hosts = [self._start_host(index) for index in range(HOSTS)]
        self._stopped: list[tuple[float, BaseProcess]] = []
        self._start_server()

    def run(self) -> None:
        kinds = [*FAULTS, *self._rng.choices(FAULTS, k=EXTRA_FAULTS)]
        due = sorted((self._rng.uniform(0.02, 0.9) * STEPS[self.strategy], kind) for kind in kinds)
        step_event = "round" if self.strategy == "fedavg" else "arrival"
        steps, deadline = 0, time.monotonic() + PATIENCE_S
        while True:
            assert time.monotonic() < deadline, "the run stalled"
            self._wake_stopped()
            if self._witness.poll(0.02):
                if not self._hear():
                    break
                if self.witnessed[-1]["event"] == step_event:
                    steps += 1
            if due and steps >= due[0][0]:
                time.sleep(self._rng.uniform(0, 0.01))
                self._inflict(due.pop(0)[1], self._rng.randrange(HOSTS))
        self._server.join()
        assert self._server.exitcode == 0, "the server failed"

    def _hear(self) -> bool:
        try:
            self.witnessed.append(json.loads(self._witness.recv_bytes()))
        except (EOFError, OSError):
            return False
        return True

    def _inflict(self, kind: str, index: int) -> None:
        self.faults[kind] += 1
        host = self._hosts[index]
        if kind == "kill server":
            _end(self._server)
            while self._hear():
                pass
            self._start_server()
        elif kind == "kill clients":
            _end(host)
            self._hosts[index] = self._start_host(index)
        elif kind == "stop clients":
            _signal(host, signal.SIGSTOP)
            self._stopped.append((time.monotonic() + self._rng.uniform(0.1, 1.2), host))
        elif kind == "cut link":
            self._links[index].cut()
        else:
            self._links[index].freeze()

    def _wake_stopped(self) -> None:
        for stopped in [item for item in self._stopped if item[0] < time.monotonic()]:
            self._stopped.remove(stopped)
            _signal(stopped[1], signal.SIGCONT)

    def _start_server(self) -> None:
        self._witness, theirs = _PROCESSES.Pipe(duplex=False)
        self._stack.callback(self._witness.close)
        run = (self._folder, self._address, self.strategy, STEPS[self.strategy], self._seed)
        with theirs:
            self._server = self._start(run_server, *run, theirs)

    def _start_host(self, index: int) -> BaseProcess:
        # The first host's heartbeats go round its link, as they do on a mock rig.
        link = self._links[index].address
        routes = dict.fromkeys(NAMES[index::HOSTS], link)
        return self._start(run_host, link if index else self._address, routes)

    def _start(self, target: Callable[..., None], *arguments: object) -> BaseProcess:
        process = _PROCESSES.Process(target=target, args=arguments, daemon=True)
        process.start()
        self._stack.callback(_end, process)
        return process


def _signal(process: BaseProcess, number: int) -> None:
    if process.pid and process.is_alive():
        os.kill(process.pid, number)


def _end(process: BaseProcess) -> None:
    process.kill()
    process.join()


def replay(strategy: str, events: list[Event]) -> Floats:
    """The model that the log describes, worked out with none of the runtime's code."""
    versions = [np.zeros(SIZE)]
    latest = {}
    for event in events:
        if event["event"] == "round":
            steps = (weight * mark_of(client) for client, weight in event["weights"].items())
            versions.append(sum(steps, versions[-1]))
        elif event["event"] == "arrival" and strategy == "fedraw":
            latest[event["client"]] = versions[-1 - event["staleness"]] + mark_of(event["client"])
        elif event["event"] == "aggregate":
            slots = list(zip(event["buffer"], event["weights"], strict=True))
            if strategy == "fedraw":
                versions.append(sum((a * latest[client] for client, a in slots), np.zeros(SIZE)))
            else:
                versions.append(sum((a * mark_of(client) for client, a in slots), versions[-1]))
    return versions[-1]


def check(strategy: str, witnessed: list[Event], logged: list[Event], model: Floats) -> None:
    assert [event["seq"] for event in logged] == list(range(len(logged))), "the log has a gap"
    assert all(logged[e["seq"] : e["seq"] + 1] == [e] for e in witnessed), "an event was lost"
    tasks = [event["task"] for event in logged if event["event"] == "arrival"]
    assert len(set(tasks)) == len(tasks), "a task arrived twice"
    kept = counted(logged)
    steps = sum(e["event"] == ("round" if strategy == "fedavg" else "arrival") for e in kept)
    assert steps == STEPS[strategy], f"{steps} steps count, not {STEPS[strategy]}"
    assert np.allclose(model, replay(strategy, kept), 0, 1e-3), "the model is not the log's"


def survive(seed: int, folder: Path) -> tuple[Night, list[Event]]:
    with ExitStack() as stack:
        night = Night(seed, folder, stack)
        night.run()
    logged, _ = read_events(folder / "events.jsonl")
    check(night.strategy, night.witnessed, logged, np.load(folder / "model.npy"))
    return night, logged


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--runs", type=int, default=50)
    runs = parser.parse_args().runs
    faults: Counter[str] = Counter()
    events: Counter[str] = Counter()
    passed = 0
    for seed in range(runs):
        with tempfile.TemporaryDirectory() as folder:
            try:
                night, logged = survive(seed, Path(folder))
            except AssertionError as error:
                print(f"seed {seed}: {error}", flush=True)
                continue
        passed += 1
        faults += night.faults
        events.update(event["event"] for event in logged)
    for title, counts in {"faults": faults, "events": events}.items():
        print(f"{title}: " + ", ".join(f"{count:,} {kind}" for kind, count in counts.most_common()))
    print(f"complete, no event lost, no update counted twice: {passed} of {runs} (target: all)")
    sys.exit(passed < runs)


if __name__ == "__main__":
    main()
