"""The default plan against a fixed antenna, with real training on the virtual clock.

The learning depends on q and not on x. So each q is trained once a layout, and its draws are then
only timed at another place.
"""

import math
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import median
from typing import Any

from benchmarks._experiments import plan_of, starter_run
from pinchlab.controller.optimizer.plan import Plan
from pinchlab.controller.records.scores import time_to_target
from pinchlab.controller.studies.statistics import estimate

SEEDS = range(2000, 2080)
TARGET = 0.79
MOST_ROUNDS = 200

# A fixed antenna has nothing to adapt, so it is not charged for watching the rig.
_FIXED = {"adapt.every": 0}
_NO_LEARNING = {"local.steps": 1, "local.batch_size": 1, "evaluate_every": MOST_ROUNDS}


@dataclass(frozen=True)
class CaseResult:
    rounds: int
    time_s: float
    draws: list[dict[str, int]]
    plan: Plan


def trained(seed: int, design: Mapping[str, Any]) -> CaseResult:
    until_target = {"rounds": MOST_ROUNDS, "target_accuracy": TARGET, "stop_at_target": True}
    with starter_run(seed, until_target | dict(design)) as run:
        timing = time_to_target(run.table("evaluate"), run.manifest.goal, run.test_every)
        if timing.step is None or timing.time_s is None:
            # A run that missed has no time, so no speed-up could be given.
            sys.exit(f"MISSED: seed {seed} of {design} was not at {TARGET:.0%} by its last round")
        draws = [each["draws"] for each in run.table("round")]
        return CaseResult(timing.step, timing.time_s, draws, plan_of(run))


def timed(seed: int, design: Mapping[str, Any], learned: CaseResult) -> CaseResult:
    """The rounds of `learned`, with the antenna elsewhere."""
    with starter_run(seed, {"rounds": learned.rounds, **_NO_LEARNING, **design}) as run:
        assert [each["draws"] for each in run.table("round")] == learned.draws
        time_s = run.summary["train_s"]
        return CaseResult(learned.rounds, time_s, learned.draws, plan_of(run))


def layout(seed: int) -> dict[str, CaseResult]:
    uniform = trained(seed, _FIXED | {"placement": "centre", "sampling": "uniform"})
    by_data = trained(seed, _FIXED | {"placement": "centre", "sampling": "data"})
    return {
        "plan": trained(seed, {}),
        "centre, uniform q": uniform,
        "centre, q = p": by_data,
        "feed, uniform q": timed(
            seed, _FIXED | {"placement": "feed", "sampling": "uniform"}, uniform
        ),
        "best x, q = p": timed(seed, {"sampling": "data"}, by_data),
    }


def _mean(values: Sequence[float], form: str = ".3f") -> str:
    found = estimate(values, geometric=True)
    assert found.low and found.high
    margin = math.sqrt(found.high / found.low) - 1
    return f"{found.mean:{form}} ({found.low:{form}} to {found.high:{form}}; ±{margin:.1%})"


def _compare(pairs: Sequence[tuple[CaseResult, CaseResult]]) -> None:
    """Each pair is a design and its baseline, on one layout."""
    time = [base.time_s / own.time_s for own, base in pairs]
    rounds = [base.rounds / own.rounds for own, base in pairs]
    f = [base.plan.step_s / own.plan.step_s for own, base in pairs]
    j = [base.plan.objective / own.plan.objective for own, base in pairs]
    factors = {
        "round time": ([t / r for t, r in zip(time, rounds, strict=True)], f),
        "rounds": (rounds, [both / one for both, one in zip(j, f, strict=True)]),
        "time": (time, j),
    }
    for name, (found, predicted) in factors.items():
        print(f"  {name}: trained {_mean(found)}, predicted {_mean(predicted)}")


def main() -> None:
    layouts = [layout(seed) for seed in SEEDS]
    print(f"To {TARGET:.0%} on {len(layouts)} layouts: geometric means, with 95% intervals")
    for name in layouts[0]:
        results = [each[name] for each in layouts]
        rounds = [result.rounds for result in results]
        print(
            f"{name}: {_mean([result.time_s for result in results], '.1f')} s; "
            f"{_mean(rounds, '.1f')} rounds, median {median(rounds):g}, "
            f"{sum(count < 20 for count in rounds)} under 20"
        )
    compared = [("plan", name) for name in layouts[0] if name != "plan"]
    for design, baseline in [*compared, ("best x, q = p", "centre, q = p")]:
        print(f"{design}, times sooner than {baseline} (target: intervals within ±7%)")
        _compare([(each[design], each[baseline]) for each in layouts])


if __name__ == "__main__":
    main()
