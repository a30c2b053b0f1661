"""FedRAW and its ablations on the full Fashion-MNIST, and buffer presence beside the paper's.

python -m benchmarks.fedraw_reference [FOLDER]
"""

import argparse
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks._light_task import take_step
from pinchlab.fl_runtime.federation import Federation
from pinchlab.fl_runtime.influence import arrival_order, replay_buffers
from pinchlab.fl_runtime.learning.task import Task
from pinchlab.fl_runtime.medium import Medium
from pinchlab.fl_runtime.settings import DataSettings, LocalSettings, StrategySettings, TaskSettings
from pinchlab.fl_runtime.virtual import VirtualTransport

CLIENTS = [f"c{number:02}" for number in range(30)]
SEEDS = (42, 123, 456)
ARRIVALS = 2000
TESTS = range(1525, ARRIVALS + 1, 25)
METHODS: dict[str, dict[str, Any]] = {
    "FedFa": {"name": "fedfa"},
    "Deduplication only": {"name": "fedraw", "rarity": "none"},
    "Weighting only": {"name": "fedraw", "deduplicate": False},
    "FedRAW": {"name": "fedraw"},
}
# Slow-down of the rare clients: presence in percent under (FedFa, FedRAW).
PRESENCE_SIMULATED = {1.3: (68.0, 75.8), 5.5: (24.9, 33.9), 11.3: (12.7, 18.4)}
PRESENCE_PAPER = {1.3: (67.6, 76.7), 5.5: (23.8, 33.8), 11.3: (11.6, 17.9)}


def presence(slowdown: float, deduplicate: bool) -> float:
    """Percent of aggregations with one of the 4 rare clients of 30 in a buffer of 10."""
    order = arrival_order([slowdown] * 4 + [1.0] * 26, seed=0, arrivals=400_000)
    members, repeats = replay_buffers(order, 10, deduplicate)
    return 100 * float(np.average((members < 4).any(axis=1), weights=repeats))


def train(task: Task, method: dict[str, Any], seed: int) -> list[float]:
    """AvgRare and GlobalAcc in percent: means of 20 tests, since single ones swing widely."""
    learners = {client: task.learner(client) for client in CLIENTS}
    clock = VirtualTransport(learners, Medium(lambda client, bits: 0.0))
    strategy = StrategySettings(sample_size=10, **method)
    federation = Federation(clock, task, strategy, CLIENTS, seed, lambda event, keys: None)
    federation.wait_for_clients(0)
    tests = [federation.metrics() for _ in range(ARRIVALS) if take_step(federation).number in TESTS]
    return [100 * np.mean([test[key] for test in tests]) for key in ("rare_accuracy", "accuracy")]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, default="/usr/share/datasets/fashion-mnist")
    folder = parser.parse_args().folder

    print(
        "Buffer presence, %: ours / reference simulation / paper (target: within 2 of the second)"
    )
    for slowdown, simulated in PRESENCE_SIMULATED.items():
        cells = [
            f"{name} {presence(slowdown, name == 'FedRAW'):.1f} / {reference} / {paper}"
            for name, reference, paper in zip(
                ("FedFa", "FedRAW"), simulated, PRESENCE_PAPER[slowdown], strict=True
            )
        ]
        print(f"  {slowdown:4} times slower   {'   '.join(cells)}", flush=True)

    settings = TaskSettings(
        data=DataSettings(path=folder, partition="rare"),
        local=LocalSettings(compute_s=(0.8, 1.2), rare_slowdown=2.5),
    )
    tasks = {seed: Task(settings, CLIENTS, seed) for seed in SEEDS}
    print(f"\n{'Method':20}{'AvgRare':>13}{'GlobalAcc':>13}   (mean and sd over seeds {SEEDS})")
    means = {}
    for name, method in METHODS.items():
        results = np.array([train(tasks[seed], method, seed) for seed in SEEDS])
        means[name], sds = results.mean(axis=0), results.std(axis=0, ddof=1)
        row = "".join(f"{m:7.1f} ± {sd:3.1f}" for m, sd in zip(means[name], sds, strict=True))
        print(f"{name:20}{row}", flush=True)
    rare_gain, global_gain = means["FedRAW"] - means["FedFa"]
    print(f"\nFedRAW's AvgRare      {means['FedRAW'][0]:5.1f}   target: at least 55")
    print(f"  over FedFa's        {rare_gain:+5.1f}   target: at least +30")
    print(f"GlobalAcc over FedFa  {global_gain:+5.1f}   target: at least 0")


if __name__ == "__main__":
    main()
