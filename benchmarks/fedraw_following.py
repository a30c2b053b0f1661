"""FedRAW with an antenna that follows against one that is parked, for equal time on one band."""

from typing import Any

import numpy as np

from benchmarks._experiments import NARROW_HZ, starter_run
from pinchlab.controller.studies.statistics import estimate

SEEDS = range(4000, 4020)
TIME_S = 1800.0
"""About 180 arrivals when parked, so the model is still learning."""
DESIGNS: dict[str, dict[str, Any]] = {
    "parked": {},
    "follow, 0.1 m/s": {"placement": "follow"},
    "follow, 0.5 m/s": {"placement": "follow", "rig.carriage.speed_m_per_s": 0.5},
}
_COMMON = {
    "rig.link.access": "shared",
    "rig.physics.bandwidth_hz": NARROW_HZ,
    "strategy": {"name": "fedraw", "sample_size": 8},
    "data.partition": "rare",
    "arrivals": 100_000,
    "evaluate_every": 5,
    "time_limit_s": TIME_S,
}


def scores(seed: int, design: dict[str, Any]) -> list[float]:
    """AvgRare and GlobalAcc in points, over the last quarter of the time; and the arrivals."""
    with starter_run(seed, _COMMON | design) as run:
        late = [test for test in run.table("evaluate") if test["train_s"] >= 0.75 * TIME_S]
        points = np.mean([(t["metrics"]["rare_accuracy"], t["accuracy"]) for t in late], axis=0)
        return [*(100 * points), run.summary["steps"]]


def _interval(values: list[float], form: str) -> str:
    found = estimate(values)
    return f"{found.mean:{form}} ({found.low:{form}} to {found.high:{form}})"


def main() -> None:
    runs = {name: np.array([scores(s, design) for s in SEEDS]) for name, design in DESIGNS.items()}
    for name, own in runs.items():
        print(name)
        for column, metric in enumerate(("AvgRare", "GlobalAcc", "arrivals")):
            gain = _interval((own - runs["parked"])[:, column].tolist(), "+.1f")
            print(f"  {metric}: {_interval(own[:, column].tolist(), '.1f')}; less parked {gain}")


if __name__ == "__main__":
    main()
