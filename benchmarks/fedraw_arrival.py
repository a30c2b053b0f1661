"""What a step costs the server, in time and in models held, with no training and no sockets."""

import time
import tracemalloc
from collections import deque
from typing import Any

import numpy as np

from benchmarks._light_task import LightTask, take_step
from pinchlab._clock import RealClock
from pinchlab.fl_runtime.federation import Federation
from pinchlab.fl_runtime.settings import StrategySettings
from pinchlab.fl_runtime.transport import Arrival, Joined, Message, Order, Trained, Transport

MB = 250_000
"""Values in a megabyte of model."""


class EchoTransport(Transport):
    """Answers open orders in random order, each with a new array, as a socket would."""

    def __init__(self, clients: list[str], size: int) -> None:
        self._rng = np.random.default_rng(0)
        self._joining = deque(Joined(name, (1 + len(name), 7, 0)) for name in clients)
        self._open: list[tuple[str, int]] = []
        self._update = self._rng.standard_normal(size, np.float32)
        self.own_s = 0.0
        self.clock = RealClock()

    def send(self, order: Order) -> None:
        self._open.append((order.client, order.task))

    def receive(self, until_s: float) -> Message | None:
        if self._joining:
            return self._joining.popleft()
        if not self._open:
            return None
        began_s = self.clock.now_s()
        client, task = self._open.pop(self._rng.integers(len(self._open)))
        arrival = Arrival(client, task, Trained(self._update.copy()), 0.0, 0.0)
        self.own_s += self.clock.now_s() - began_s
        return arrival


def start(clients: int, size: int, **strategy: Any) -> tuple[Federation, EchoTransport]:
    names = [f"c{number}" for number in range(clients)]
    echo, settings = EchoTransport(names, size), StrategySettings(**strategy)
    federation = Federation(echo, LightTask(size), settings, names, 0, lambda event, keys: None)
    federation.wait_for_clients(10)
    while not take_step(federation).weights:
        pass
    return federation, echo


def step_ms(*cases: tuple[Federation, EchoTransport], steps: int = 400) -> list[float]:
    """Means, so that rare dear steps count. The cases take turns, to share the machine's moods."""
    totals_s = [0.0] * len(cases)
    for _ in range(steps // 20):
        for index, (federation, echo) in enumerate(cases):
            echo.own_s, began_s = 0.0, time.perf_counter()
            for _ in range(20):
                take_step(federation)
            totals_s[index] += time.perf_counter() - began_s - echo.own_s
    return [1e3 * total_s / steps for total_s in totals_s]


def peak_models(clients: int, size: int, steps: int, **strategy: Any) -> float:
    tracemalloc.start()
    federation, _ = start(clients, size, **strategy)
    for _ in range(steps):
        take_step(federation)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return peak / (4 * size) - 1  # less the transport's own array


def main() -> None:
    size = int(4.8 * MB)
    small, large = step_ms(*(start(200, size, name="fedraw", sample_size=k) for k in (10, 100)))
    print(f"FedRAW arrival at 4.8 MB: {small:.2f} ms at K = 10, {large:.2f} ms at K = 100")
    print(f"  ratio {large / small:.2f}   target: at most 1.5")

    print("Peak memory of FedRAW at 4.8 MB, in models   target: K plus a constant, whatever N")
    for clients, k in ((20, 10), (200, 10), (200, 100)):
        models = peak_models(clients, size, 250, name="fedraw", sample_size=k)
        print(f"  N = {clients:3}, K = {k:3}: {models:.1f}")
    models = peak_models(100, 45 * MB, 1, name="fedavg", sample_size=10)
    print(f"Peak memory of FedAvg at 45 MB and K = 10, in models: {models:.1f}")

    print("A step at 4 kB and K = 10   target: flat in N")
    for name in ("fedraw", "fedavg"):
        few, many = step_ms(*(start(n, 1000, name=name) for n in (100, 1000)), steps=2000)
        print(f"  {name}: {few:.3f} ms at N = 100, {many:.3f} ms at N = 1,000")


if __name__ == "__main__":
    main()
