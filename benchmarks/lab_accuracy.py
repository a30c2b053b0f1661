"""Time to accuracy in the `lab` room, with real training on the virtual clock.

Each baseline is a typical spot within 5 cm of its place. It gets the q that is best there, as the
plan does, and is not charged for watching the rig.
"""

import argparse
import math
import sys
from collections.abc import Mapping
from statistics import median
from typing import Any, NamedTuple

from benchmarks._experiments import LAB, NARROW_HZ, plan_of, starter_run
from pinchlab.controller.records.run import Run
from pinchlab.controller.records.scores import time_to_target
from pinchlab.controller.studies.statistics import estimate

TARGET = 0.79
_UNTIL_TARGET = {"rounds": 300, "target_accuracy": TARGET, "stop_at_target": True}
LINKS = {
    "dedicated, short rounds": {},
    "shared, long rounds": {"rig.link.access": "shared", "rig.physics.bandwidth_hz": NARROW_HZ},
}
BASELINES = ("centre", "smooth")


class Result(NamedTuple):
    rounds: int
    time_s: float
    measured_s: float

    @property
    def round_s(self) -> float:
        return self.time_s / self.rounds


def result_of(run: Run) -> Result:
    timing = time_to_target(run.table("evaluate"), run.manifest.goal, run.test_every)
    if timing.step is None or timing.time_s is None:
        # A run that missed has no time, so no speed-up could be given.
        sys.exit(f"MISSED: seed {run.manifest.seed} was not at {TARGET:.0%} by its last round")
    training = next(stage for stage in run.table("stage") if stage["name"] == "train")
    return Result(timing.step, timing.time_s, training["measured_s"])


def layout(seed: int, link: Mapping[str, Any]) -> dict[str, Result]:
    keys = LAB | _UNTIL_TARGET | link
    with starter_run(seed, keys) as parked:
        results, plan = {"parked": result_of(parked)}, plan_of(parked)
        # The others use the same map, which spares them the sweep and changes nothing else.
        keys |= {"calibration.file": str(parked.folder / "calibration.1.json")}
        designs = {
            name: {"placement": plan.baselines[name].x_m, "adapt.every": 0} for name in BASELINES
        }
        if plan.access == "shared":
            designs["following"] = {"placement": "follow"}
        for name, design in designs.items():
            with starter_run(seed, keys | design) as run:
                results[name] = result_of(run)._replace(measured_s=results["parked"].measured_s)
    return results


def _mean(values: list[float], form: str = ".2f") -> str:
    found = estimate(values, geometric=True)
    return f"{found.mean:{form}} ({found.low:{form}} to {found.high:{form}})"


def _rounds_to_repay(own: Result, base: Result) -> float:
    saved_s = base.round_s - own.round_s
    return own.measured_s / saved_s if saved_s > 0 else math.inf


def report(title: str, layouts: list[dict[str, Result]]) -> None:
    print(f"{title}: to {TARGET:.0%} on {len(layouts)} layouts; geometric means, 95% intervals")
    for name in layouts[0]:
        own = [each[name] for each in layouts]
        times, rounds = [r.time_s for r in own], [float(r.rounds) for r in own]
        print(f"  {name}: {_mean(times, '.1f')} s, {_mean(rounds, '.1f')} rounds")
    for name in (name for name in layouts[0] if name not in BASELINES):
        for baseline in BASELINES:
            pairs = [(each[name], each[baseline]) for each in layouts]
            sooner = _mean([base.time_s / own.time_s for own, base in pairs])
            shorter = _mean([base.round_s / own.round_s for own, base in pairs])
            print(f"  {name} against {baseline}: sooner {sooner}, rounds shorter {shorter}")
        repaid = [_rounds_to_repay(each[name], each["centre"]) for each in layouts]
        print(
            f"  {name} repays its measuring after a median of {median(repaid):.0f} rounds "
            f"({min(repaid):.0f} to {max(repaid):.0f})",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--layouts", type=int, default=16)
    parser.add_argument("--first-seed", type=int, default=42000)
    options = parser.parse_args()
    seeds = range(options.first_seed, options.first_seed + options.layouts)
    for title, link in LINKS.items():
        report(title, [layout(seed, link) for seed in seeds])


if __name__ == "__main__":
    main()
