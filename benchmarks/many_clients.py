"""The cost of one update with 100 to 1,000 light clients, all on real connections."""

import subprocess
import sys
import time
from collections import Counter
from contextlib import ExitStack
from typing import Any

from benchmarks._light_task import LightTask, take_step
from pinchlab._children import stop_child
from pinchlab.fl_runtime.federation import Federation
from pinchlab.fl_runtime.network.server import Server
from pinchlab.fl_runtime.network.settings import ServerSettings
from pinchlab.fl_runtime.settings import StrategySettings

COUNTS = (100, 1000)
PROCESSES = 10
SIZE = 25_000
SECONDS = 6.0
"""Long enough to include the heartbeats of 1,000 clients."""
MOST_GROWTH = 1.5


def measure(count: int, strategy: StrategySettings) -> tuple[float, float, float]:
    """Seconds until all had joined; then wall time, and the server's CPU time, per update."""
    names, task = [f"c{index}" for index in range(count)], LightTask(SIZE)
    events: Counter[str] = Counter()

    def emit(event: str, fields: dict[str, Any]) -> None:
        events[event] += 1

    with ExitStack() as stack:
        server = stack.enter_context(Server(ServerSettings(), names, task.layout.digest, SIZE))
        command = [sys.executable, "-m", "benchmarks._light_clients", server.address, str(SIZE)]
        for first in range(PROCESSES):
            host = subprocess.Popen([*command, *names[first::PROCESSES]], stdin=subprocess.PIPE)
            stack.callback(stop_child, host)
        federation = Federation(server, task, strategy, names, 0, emit)
        federation.wait_for_clients(120)
        joined_s = server.clock.now_s()
        while events["arrival"] < 2 * count:
            take_step(federation)
        before, wall_s, cpu_s = events["arrival"], time.perf_counter(), time.process_time()
        while time.perf_counter() < wall_s + SECONDS:
            take_step(federation)
        updates = events["arrival"] - before
        wall_s, cpu_s = time.perf_counter() - wall_s, time.process_time() - cpu_s
    assert events["join"] == count and not events["leave"] + events["refused"], events
    return joined_s, wall_s / updates, cpu_s / updates


def main() -> None:
    met = True
    for name in ("fedraw", "fedavg"):
        print(f"{name}, 0.1 MB\n  clients  joined in  per update  server's CPU")
        costs = []
        for count in COUNTS:
            # FedRAW keeps every client busy. A round does so only if it draws that many.
            strategy = StrategySettings(name=name, sample_size=count if name == "fedavg" else 10)
            joined_s, wall_s, cpu_s = measure(count, strategy)
            print(f"  {count:7}  {joined_s:7.1f} s  {1e3 * wall_s:7.3f} ms  {1e3 * cpu_s:9.3f} ms")
            costs.append(wall_s)
        growth = costs[-1] / costs[0]
        print(f"  {COUNTS[-1]} against {COUNTS[0]}: {growth:.2f} times, at most {MOST_GROWTH}")
        met &= growth <= MOST_GROWTH
    sys.exit(not met)


if __name__ == "__main__":
    main()
