"""Whole runs with an antenna that follows the uploads, against one at the centre and one parked.

All draw uniformly from one seed, so their rounds hold the same clients.
"""

import argparse
from collections.abc import Mapping
from contextlib import nullcontext
from statistics import fmean
from typing import Any, NamedTuple
from unittest.mock import patch

from benchmarks._experiments import NARROW_HZ, plan_of, starter_run
from benchmarks.run_faults import echo, warnings_of
from pinchlab.controller.optimizer.plan import Following
from pinchlab.controller.studies.statistics import estimate
from pinchlab.fl_runtime.learning.task import Task

SEEDS = range(3000, 3030)
ROUNDS = 30
TRAINED = 3
"""Of the layouts. The others only time their rounds."""
SPEEDS_M_PER_S = (0.1, 0.5)
LINKS = {
    "shared, long rounds": {"rig.link.access": "shared", "rig.physics.bandwidth_hz": NARROW_HZ},
    "shared, short rounds": {"rig.link.access": "shared"},
    "dedicated, long rounds": {"rig.physics.bandwidth_hz": NARROW_HZ},
    "dedicated, short rounds": {},
}
# A fixed antenna has nothing to adapt, so it is not charged for watching the rig.
CENTRE = {"placement": "centre", "adapt.every": 0}
WIRE_SCALE = 10


class CaseResult(NamedTuple):
    round_s: float
    """With all that is charged between the rounds."""
    learning: list[Any]
    travel_m: float
    warnings: list[str]
    following: Following | None


def result(seed: int, changes: Mapping[str, Any], trained: bool) -> CaseResult:
    light = {} if trained else {"evaluate_every": 1000}
    with (
        nullcontext() if trained else patch.object(Task, "learner", echo),
        starter_run(seed, {"sampling": "uniform", "rounds": ROUNDS, **light, **changes}) as run,
    ):
        learning = [each["draws"] for each in run.table("round")]
        learning += [test["accuracy"] for test in run.table("evaluate") if trained]
        summary = run.summary
        round_s = summary["train_s"] / summary["steps"]
        following = plan_of(run).following
        return CaseResult(round_s, learning, summary["travel_m"], warnings_of(run), following)


def _spread(ratios: list[float]) -> str:
    mean = estimate(ratios, geometric=True)
    return f"{mean.mean:.3f} ({mean.low:.3f} to {mean.high:.3f}; least {min(ratios):.3f})"


def on_the_virtual_clock(title: str) -> None:
    def runs(changes: Mapping[str, Any]) -> list[CaseResult]:
        trained = SEEDS[:TRAINED]
        return [result(seed, LINKS[title] | dict(changes), seed in trained) for seed in SEEDS]

    def sooner(own: list[CaseResult], base: list[CaseResult]) -> str:
        return _spread([b.round_s / a.round_s for a, b in zip(own, base, strict=True)])

    centre, parked = runs(CENTRE), runs({})
    print(f"{title}: {fmean(each.round_s for each in centre):.1f} s a round at the centre")
    print(f"  parked, over the centre: {sooner(parked, centre)}")
    for speed in SPEEDS_M_PER_S:
        own = runs({"placement": "follow", "rig.carriage.speed_m_per_s": speed})
        plans = [each.following for each in own if each.following]
        same = sum(a.learning == b.learning for a, b in zip(own, centre, strict=True))
        hours = [each.round_s * ROUNDS / 3600 for each in own]
        print(
            f"  {speed} m/s: over the centre {sooner(own, centre)}; over parked "
            f"{sooner(own, parked)}; no-travel limit {fmean(p.no_travel_gain for p in plans):.2f}; "
            f"follows on {sum(p.follows for p in plans)}; "
            f"{sum(each.travel_m for each in own) / sum(hours):.0f} m/h, planned "
            f"{fmean([p.travel_m_per_h for p in plans], hours):.0f}; same learning on {same}; "
            f"{sum(bool(each.warnings) for each in own)} warned",
            flush=True,
        )


def over_the_wire() -> None:
    """Time runs faster: the band is wider, and the carriage quicker, by the same factor."""
    acceleration = 0.5 * WIRE_SCALE**2
    scaled = {
        "rounds": 8,
        "rig.link.access": "shared",
        "rig.physics.bandwidth_hz": NARROW_HZ * WIRE_SCALE,
        "rig.physics.carriage.grbl_settings": {110: 400_000, 120: 1000 * acceleration},
        "rig.carriage.acceleration_m_per_s2": acceleration,
    }
    designs = {"centre": CENTRE} | {
        f"{speed} m/s": {"placement": "follow", "rig.carriage.speed_m_per_s": speed * WIRE_SCALE}
        for speed in SPEEDS_M_PER_S
    }
    for seed in SEEDS[:3]:
        centre_s = 0.0
        for name, design in designs.items():
            wire, virtual = (
                result(seed, scaled | design | {"uplink": uplink}, trained=True)
                for uplink in ("native", "virtual")
            )
            centre_s = centre_s or wire.round_s
            print(
                f"layout {seed}, {name}: {wire.round_s:.2f} s a round, "
                f"{wire.round_s / virtual.round_s:.3f} of the virtual clock's; "
                f"{centre_s / wire.round_s:.2f} times sooner than the centre; "
                f"same learning {wire.learning == virtual.learning}; warnings {wire.warnings}",
                flush=True,
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--wire", action="store_true", help="through the Grbl driver and sockets")
    if parser.parse_args().wire:
        over_the_wire()
    else:
        for title in LINKS:
            on_the_virtual_clock(title)


if __name__ == "__main__":
    main()
