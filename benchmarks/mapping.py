"""How near a plan on the map comes to the best J under the mock's truth, and in what rig time."""

import argparse
from collections import Counter
from collections.abc import Mapping
from typing import Any, NamedTuple
from unittest.mock import patch

import numpy as np
import yaml

from benchmarks._experiments import LAB, Truth, plan_of, starter_run
from benchmarks.run_faults import echo, warnings_of
from pinchlab.fl_runtime.learning.task import Task

_LIGHT = {"data.samples_per_client": 64, "evaluate_every": 1000, "rounds": 10}
_BY_CHANCE = "clients_never_trained"
"""Ten rounds may well leave a client out, which says nothing of the room."""


class Grade(NamedTuple):
    excess: float
    measured_s: float
    warnings: list[str]


def grade(seed: int, changes: Mapping[str, Any]) -> Grade:
    with patch.object(Task, "learner", echo), starter_run(seed, _LIGHT | LAB | changes) as run:
        truth = Truth(run, ripple=True)
        training = next(stage for stage in run.table("stage") if stage["name"] == "train")
        return Grade(
            truth.objective(plan_of(run)) / truth.best_in_fades() - 1,
            training["measured_s"],
            [code for code in warnings_of(run) if code != _BY_CHANCE],
        )


def report(title: str, seeds: range, changes: Mapping[str, Any]) -> None:
    grades = [grade(seed, changes) for seed in seeds]
    excess = np.array([each.excess for each in grades])
    measured_s = np.array([each.measured_s for each in grades])
    warned = Counter(code for each in grades for code in each.warnings)
    print(
        f"{title}: excess J median {np.median(excess):.2%}, worst {excess.max():.2%}, within 5% on "
        f"{(excess <= 0.05).sum()} of {len(seeds)}; rig time median {np.median(measured_s):.0f} s, "
        f"most {measured_s.max():.0f} s, over 265 s on {(measured_s > 265).sum()}; "
        f"warnings {dict(warned)}",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rigs", type=int, default=50)
    parser.add_argument("--first-seed", type=int, default=41000)
    parser.add_argument("--presets", nargs="+", default=["lab", "default"])
    parser.add_argument("--physics", default="{}", help="more of the mock's keys, as YAML")
    options = parser.parse_args()
    seeds = range(options.first_seed, options.first_seed + options.rigs)
    physics = {f"rig.physics.{k}": v for k, v in yaml.safe_load(options.physics).items()}
    for preset in options.presets:
        for access in ("dedicated", "shared"):
            changes = physics | {"rig.physics.preset": preset, "rig.link.access": access}
            report(f"{preset}, {access}", seeds, changes)


if __name__ == "__main__":
    main()
