"""FedRAW at the chosen position against the centre, when the rare clients are at the far end."""

import argparse
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks._experiments import starter_run
from pinchlab.controller.studies.statistics import estimate

SEEDS = 5
_TIME_S = 28.0
"""About 2,200 arrivals at the centre."""


def layout(seed: int, data: Path) -> dict[str, Any]:
    """26 common clients at 0 to 6 m and 4 rare ones at 8.5 to 10 m."""
    rng = np.random.default_rng(seed)
    places = np.append(rng.uniform(0, 6, 26), rng.uniform(8.5, 10, 4)).tolist()
    link = {"snr_at_1m_db": 20, "loss_db_per_m": 0.5}
    clients = [
        {"name": f"c{i:02}", "u_m": u_m, "r_m": float(rng.uniform(1, 2.5)), **link}
        for i, u_m in enumerate(places)
    ]
    return {
        "rig": {"waveguide": {"length_m": 10}, "link": {"bandwidth_hz": 2e6}, "clients": clients},
        "strategy": {"name": "fedraw", "sample_size": 10},
        "data": {
            "path": str(data),
            "partition": "rare",
            "common_holders": 20,
            "rare_clients": [client["name"] for client in clients[-4:]],
        },
        "arrivals": 100_000,
        "evaluate_every": 50,
        "time_limit_s": _TIME_S,
    }


def scores(seed: int, data: Path, placement: str) -> list[float]:
    """AvgRare and GlobalAcc in points, over the last quarter of the time; x; and the arrivals."""
    with starter_run(seed, layout(seed, data) | {"placement": placement}) as run:
        late = [test for test in run.table("evaluate") if test["train_s"] >= 0.75 * _TIME_S]
        points = 100 * np.mean(
            [(t["metrics"]["rare_accuracy"], t["accuracy"]) for t in late], axis=0
        )
        return [*points, run.summary["x_m"], run.summary["steps"]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("/usr/share/datasets/fashion-mnist"))
    data = parser.parse_args().data.resolve()
    chosen, centre = (
        np.array([scores(seed, data, placement) for seed in range(SEEDS)])
        for placement in ("optimal", "centre")
    )
    for name, runs in (("chosen", chosen), ("centre", centre)):
        rare, overall, x_m, arrivals = runs.mean(axis=0)
        print(
            f"{name}: x {x_m:.2f} m, AvgRare {rare:.1f}, GlobalAcc {overall:.1f}, "
            f"{arrivals:.0f} arrivals"
        )
    for column, (metric, target) in enumerate((("AvgRare", 5), ("GlobalAcc", -1))):
        gain = estimate((chosen - centre)[:, column].tolist())
        print(
            f"{metric}: {gain.mean:+.1f} ({gain.low:+.1f} to {gain.high:+.1f}); target {target:+}"
        )


if __name__ == "__main__":
    main()
