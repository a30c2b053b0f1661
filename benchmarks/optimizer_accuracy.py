"""Is the optimizer global? Against SLSQP, brute force and a grid, on seeded hard instances.

The references take minutes. `--cache FILE` keeps them between runs.
"""

import argparse
import json
from pathlib import Path

import numpy as np

from benchmarks._optimizer_instances import (
    brute_force_reference,
    hard_placement,
    inner_instance,
    paper_objective,
    slsqp_reference,
)
from pinchlab.controller.optimizer.dedicated.inner import best_sampling
from pinchlab.controller.optimizer.solve import solve


def references(seed: int) -> list[float]:
    problem, t = inner_instance(seed)
    brute_force = brute_force_reference(problem, t) if len(t) <= 4 else np.nan
    return [slsqp_reference(problem, t), brute_force]


def inner_result(seed: int) -> float:
    problem, t = inner_instance(seed)
    q = best_sampling(problem, t[None])[0][0]
    feasible = abs(q.sum() - 1) < 1e-9 and (q >= problem.floor).all()
    return float(paper_objective(problem, t, q)) if feasible else np.inf


def placement_result(seed: int) -> tuple[float, float]:
    """How much worse the plan is than the best of 1,001 points, and its reported gap."""
    problem = hard_placement(seed)
    plan = solve(problem, baselines=False)
    found = paper_objective(problem, problem.times([plan.x_m])[0], np.array([*plan.q.values()]))
    grid = best_sampling(problem, problem.times(np.concatenate(problem.grid(1001))))[1]
    return float(found / grid.min() - 1), plan.gap or 0.0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--instances", type=int, default=2000)
    parser.add_argument("--placements", type=int, default=200)
    parser.add_argument("--cache", type=Path)
    options = parser.parse_args()

    known = []
    if options.cache and options.cache.exists():
        known = json.loads(options.cache.read_text())
    known += [references(seed) for seed in range(len(known), options.instances)]
    if options.cache:
        options.cache.write_text(json.dumps(known))
    ours = np.array([inner_result(seed) for seed in range(options.instances)])
    slsqp, brute_force = ours / np.array(known[: options.instances]).T - 1
    brute_force = brute_force[~np.isnan(brute_force)]
    excess, gaps = np.array([placement_result(seed) for seed in range(options.placements)]).T

    print(
        f"{'against':28}{'cases':>6}{'worst excess':>14}{'limit':>9}{'over':>6}{'0.1% better':>13}"
    )
    failures = 0
    for title, values, limit, target in (
        ("20-start SLSQP", slsqp, 1e-6, "1e-6"),
        ("brute force, N <= 4", brute_force, 1e-6, "1e-6"),
        ("1,001-point grid over x", excess, gaps, "the gap"),
    ):
        over = int((~(values <= limit)).sum())
        failures += over
        print(
            f"{title:28}{len(values):6}{values.max():14.1e}{target:>9}{over:6}"
            f"{(values < -1e-3).sum():13}"
        )
    print(f"largest reported gap: {gaps.max():.3e} (asked for 1e-4)")
    raise SystemExit(bool(failures))


if __name__ == "__main__":
    main()
