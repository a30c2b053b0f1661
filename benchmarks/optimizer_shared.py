"""The optimizer on a shared band, and with rates in steps: against enumeration, and its time."""

import argparse
import time
from collections import defaultdict
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from benchmarks._shared_instances import (
    REGIMES,
    Enumeration,
    capped_bps,
    dedicated,
    large_problem,
    regime,
    simulated_rounds,
    small_problem,
    staircase_bps,
)
from pinchlab.controller.optimizer.problem import Problem
from pinchlab.controller.optimizer.solve import solve

MARGIN = 0.005
STEPPED = {"staircase": staircase_bps, "ceiling": capped_bps}
UPLOAD_BITS = dict(zip(REGIMES, (1.6e7, 2e5, 2e4), strict=True))
TARGETS_S = {30: 1, 1000: 30}


class CaseResult(NamedTuple):
    excess: float
    """The plan's true J over the reference's, less 1."""
    time_error: float
    gap: float | None
    processor_s: float


def against_enumeration(problem: Problem) -> CaseResult:
    start = time.process_time()
    plan = solve(problem)
    processor_s = time.process_time() - start
    exact, t, q = Enumeration(problem), problem.times([plan.x_m]), np.array([*plan.q.values()])
    excess = exact.objective(t, q)[0] / exact.best() - 1
    return CaseResult(
        excess, plan.round_time_s / exact.round_time(t, q)[0] - 1, plan.gap, processor_s
    )


def accuracy(seeds: range) -> None:
    groups = defaultdict(list, {name: [] for name in REGIMES})
    for problem in map(small_problem, seeds):
        groups[regime(problem)].append(against_enumeration(problem))
    for name, rate_bps in STEPPED.items():
        for problem in (small_problem(seed, rate_bps) for seed in seeds[: len(seeds) // 4]):
            groups[f"{name}, shared"].append(against_enumeration(problem))
            groups[f"{name}, dedicated"].append(against_enumeration(dedicated(problem)))

    print("Uploads dominate if, from the centre, their mean is at least the mean compute time;")
    print(f"compute, if it is under a tenth. Where uploads do, all must be within {MARGIN:.1%}.")
    titles = (
        "problems",
        "within",
        "worst J",
        "best J",
        "round time",
        "widest gap",
        "untrue",
        "slowest s",
    )
    print(" " * 21 + "".join(title.rjust(11) for title in titles))
    for name, results in groups.items():
        excess, errors, gaps, seconds = np.array(results, float).reshape(-1, 4).T
        if results:
            print(
                f"{name:21}{len(results):11}{np.sum(excess <= MARGIN):11}{excess.max():11.4%}"
                f"{excess.min():11.4%}{np.abs(errors).max():11.4%}{gaps.max():11.1e}"
                f"{np.sum(excess > gaps):11}{seconds.max():11.2f}".replace("nan", "  -")
            )


def speed() -> None:
    print("\nK = 10, baselines included. The round time is against a million simulated rounds.")
    print(f"{'':32}clients  processor s  wall s  target s  round time")
    cases = {name: (bits,) for name, bits in UPLOAD_BITS.items()}
    cases |= {"staircase, shared": (1.6e7, staircase_bps)}
    for count, target_s in TARGETS_S.items():
        problems = {name: large_problem(count, 0, *case) for name, case in cases.items()}
        problems["staircase, dedicated"] = dedicated(problems["staircase, shared"])
        problems["between, coverage 0.3"] = replace(problems["between"], coverage=0.3)
        for name, problem in problems.items():
            processor_s, wall_s = time.process_time(), time.perf_counter()
            plan = solve(problem)
            processor_s, wall_s = time.process_time() - processor_s, time.perf_counter() - wall_s
            line = f"{name:32}{count:7}{processor_s:13.2f}{wall_s:8.2f}{target_s:10}"
            if plan.access == "shared":
                t, q = problem.times([plan.x_m])[0], np.array([*plan.q.values()])
                mean_s = simulated_rounds(problem, t, q, 10**6).mean()
                line += f"{plan.round_time_s / mean_s - 1:12.3%}"
            print(line, flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["accuracy", "speed"])
    parser.add_argument("--problems", type=int, default=200)
    parser.add_argument("--first-seed", type=int, default=0)
    options = parser.parse_args()
    if options.only != "speed":
        accuracy(range(options.first_seed, options.first_seed + options.problems))
    if options.only != "accuracy":
        speed()


if __name__ == "__main__":
    main()
