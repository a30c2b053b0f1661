"""Bytes and time to an accuracy under each codec, on the shared band of `demo --mode follow`.

q = p, so that a seed draws the same clients and batches whatever the codec and the placement.
"""

import sys
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from threading import Event as Flag
from typing import Any

from benchmarks._experiments import starter_settings
from pinchlab._errors import Interrupted
from pinchlab.controller.experiment.running import run_experiment
from pinchlab.controller.records.events import Event
from pinchlab.controller.records.run import load_run
from pinchlab.controller.records.scores import time_to_target
from pinchlab.controller.settings.goal import Goal
from pinchlab.controller.studies.statistics import estimate

SEEDS = range(10)
TARGET = 0.78
GOAL = Goal("accuracy", lower_is_better=False, level=TARGET)
LAST_ROUNDS = range(81, 101)
"""A run's final accuracy is the mean of their tests."""
MOST_ROUNDS = 400
SCENE = {"rig.link.access": "shared", "rig.physics.bandwidth_hz": 80e3, "sampling": "data"}
CODECS = {
    "none": {"name": "none"},
    "4 bits": {"name": "quantize", "bits": 4},
    "top 1%": {"name": "top_k", "fraction": 0.01},
}
LEAST_SAVING = {"4 bits": 7, "top 1%": 25}
MOST_POINTS_LOST = {"4 bits": 0.5}


@dataclass(frozen=True)
class CaseResult:
    rounds: int
    uploaded_bytes: int
    time_s: float
    travelled: bool
    accuracies: list[float]

    @property
    def final_points(self) -> float:
        return 100 * fmean(self.accuracies[round_] for round_ in LAST_ROUNDS)


def trained(seed: int, design: Mapping[str, Any], least_rounds: int = 0) -> CaseResult:
    tests: list[Event] = []
    enough = Flag()

    def observe(event: Event) -> None:
        if event["event"] == "evaluate":
            tests.append(event)
            if event["step"] >= least_rounds and time_to_target(tests, GOAL, 1).time_s is not None:
                enough.set()

    with tempfile.TemporaryDirectory() as scratch:
        settings = starter_settings(Path(scratch), seed, {"rounds": MOST_ROUNDS, **SCENE, **design})
        folder = Path(scratch, "run")
        with suppress(Interrupted):
            run_experiment(settings, folder, cancel=enough, observer=observe, report=False)
        run = load_run(folder)
    time_s, rounds, _ = time_to_target(tests, GOAL, run.test_every)
    if time_s is None or rounds is None:
        sys.exit(f"MISSED: seed {seed} of {design} was not at {TARGET:.0%} by round {MOST_ROUNDS}")
    uploaded = sum(each["bytes"] for each in run.table("arrival") if each["step"] <= rounds)
    accuracies = [test["accuracy"] for test in tests]
    return CaseResult(rounds, uploaded, time_s, bool(run.table("travel")), accuracies)


def mean(values: Sequence[float], form: str = ".1f", geometric: bool = True) -> tuple[float, str]:
    found = estimate(values, geometric=geometric)
    return found.mean, f"{found.mean:{form}} ({found.low:{form}} to {found.high:{form}})"


def judge(name: str, own: Sequence[CaseResult], plain: Sequence[CaseResult]) -> bool:
    pairs = list(zip(own, plain, strict=True))
    savings = [base.uploaded_bytes / each.uploaded_bytes for each, base in pairs]
    saving, fewer = mean(savings, ".2f")
    gain, points = mean([a.final_points - b.final_points for a, b in pairs], "+.2f", False)
    checks = {f"at least {LEAST_SAVING[name]} times fewer bytes": saving >= LEAST_SAVING[name]}
    if most := MOST_POINTS_LOST.get(name):
        checks[f"ends within {most} points"] = abs(gain) <= most
    print(f"  {fewer} times fewer bytes, least {min(savings):.1f}; ends {points} points from none")
    for check, met in checks.items():
        print(f"  {'met' if met else 'MISSED'}: {check}", flush=True)
    return all(checks.values())


def main() -> None:
    print(f"To {TARGET:.0%} on {len(SEEDS)} paired seeds: geometric means, with 95% intervals")
    parked: dict[str, list[CaseResult]] = {}
    met = []
    for name, codec in CODECS.items():
        parked[name] = own = [trained(seed, {"codec": codec}, LAST_ROUNDS[-1]) for seed in SEEDS]
        following = [trained(seed, {"codec": codec, "placement": "follow"}) for seed in SEEDS]
        sooner = [a.time_s / b.time_s for a, b in zip(own, following, strict=True)]
        print(
            f"{name}: {mean([each.rounds for each in own])[1]} rounds, "
            f"{mean([each.uploaded_bytes / 1e6 for each in own], '.2f')[1]} MB, "
            f"ends at {fmean(each.final_points for each in own):.2f}%\n"
            f"  parked {mean([each.time_s for each in own])[1]} s, "
            f"following {mean([each.time_s for each in following])[1]} s, "
            f"{mean(sooner, '.2f')[1]} times sooner; "
            f"the plan chose to travel on {sum(each.travelled for each in following)} seeds",
            flush=True,
        )
        if name in LEAST_SAVING:
            met.append(judge(name, own, parked["none"]))
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
