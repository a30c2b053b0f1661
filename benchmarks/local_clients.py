"""Twenty local clients that really train: their memory, and the error in a timed upload.

With nothing between a client and the server, all of a measured upload time is error.
"""

import sys

import numpy as np
import psutil

from benchmarks._light_task import take_step
from pinchlab.fl_runtime.federation import Federation
from pinchlab.fl_runtime.learning.task import Task
from pinchlab.fl_runtime.network.launcher import LocalClients
from pinchlab.fl_runtime.network.server import Server
from pinchlab.fl_runtime.network.settings import ServerSettings
from pinchlab.fl_runtime.settings import StrategySettings, TaskSettings

NAMES = [f"c{index}" for index in range(20)]
ROUNDS = 30
MOST_GB = 3.0
MOST_ERROR_MS = 5.0


def main() -> None:
    with LocalClients() as local:
        task = Task(TaskSettings(), NAMES, seed=0)
        with Server(ServerSettings(), NAMES, task.layout.digest, task.layout.size) as server:
            local.start(task.settings, NAMES, 0, NAMES, server.address)
            federation = Federation(server, task, StrategySettings(), NAMES, 0, lambda *_: None)
            federation.wait_for_clients(120, local.check)
            alone = [federation.probe([name])[0] for name in NAMES]
            together = [
                arrival for _ in range(ROUNDS) for arrival in take_step(federation).arrivals
            ]
            children = psutil.Process().children(recursive=True)
            gigabytes = sum(child.memory_full_info().pss for child in children) / 1e9
    print(f"memory of the launcher and its clients (PSS): {gigabytes:.2f} GB, under {MOST_GB:g}")
    met = gigabytes < MOST_GB
    for name, arrivals in {"one at a time": alone, "in rounds of 10 draws": together}.items():
        median, high = np.percentile([1000 * arrival.upload_s for arrival in arrivals], [50, 95])
        print(
            f"error in upload_s, {name}: median {median:.1f} ms, at most {MOST_ERROR_MS:g}; "
            f"95th percentile {high:.1f} ms"
        )
        met &= median <= MOST_ERROR_MS
    sys.exit(not met)


if __name__ == "__main__":
    main()
