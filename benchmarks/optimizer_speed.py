"""The optimizer's time and memory at a gap of 1e-4, beside the paper's Algorithm 1 at N = 30."""

import argparse
import time
import tracemalloc

import numpy as np

from benchmarks._optimizer_instances import typical_placement
from pinchlab.controller.optimizer.plan import Plan
from pinchlab.controller.optimizer.problem import Problem
from pinchlab.controller.optimizer.solve import Method, solve

COUNTS = (10, 30, 100, 300, 1000)
SEEDS = range(3)
FLOORS = (0.0, 0.3)


def timed(problem: Problem, method: Method = "branch_and_bound") -> tuple[float, Plan]:
    """The whole plan is timed, baselines included."""
    start = time.perf_counter()
    plan = solve(problem, gap=1e-4, method=method)
    return time.perf_counter() - start, plan


def peak_mb(problem: Problem) -> float:
    tracemalloc.start()
    solve(problem)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--no-reference", action="store_true", help="skip Algorithm 1 (minutes)")
    options = parser.parse_args()
    timed(typical_placement(3, 0), "algorithm_1")

    print(f"K = 10; seconds, the slowest of {len(SEEDS)} layouts")
    titles = "".join(f"N={count}".rjust(9) for count in COUNTS)
    print(f"coverage{titles}  growth from N=100  MB at N=1000")
    for coverage in FLOORS:
        seconds = [
            max(timed(typical_placement(count, seed, coverage=coverage))[0] for seed in SEEDS)
            for count in COUNTS
        ]
        power = np.polyfit(np.log(COUNTS[2:]), np.log(seconds[2:]), 1)[0]
        memory_mb = peak_mb(typical_placement(COUNTS[-1], 0, coverage=coverage))
        cells = "".join(f"{value:9.3f}" for value in seconds)
        print(f"{coverage:8}{cells}{'N^':>15}{power:.2f}{memory_mb:14.0f}", flush=True)
    print(f"{'target':8}{'<= 30':>45}{'about N^1':>19}{'<= 1000':>14}")
    if options.no_reference:
        return

    print("\nN = 30: coverage  Algorithm 1 (s)  ours (s)  speed-up (>= 300)  J / its J - 1 (<= 0)")
    for coverage in FLOORS:
        problem = typical_placement(30, 0, coverage=coverage)
        (ours_s, ours), (theirs_s, theirs) = timed(problem), timed(problem, "algorithm_1")
        print(
            f"{coverage:16}{theirs_s:17.1f}{ours_s:10.3f}{theirs_s / ours_s:19.0f}"
            f"{ours.objective / theirs.objective - 1:22.1e}",
            flush=True,
        )


if __name__ == "__main__":
    main()
