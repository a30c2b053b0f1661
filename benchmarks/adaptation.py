"""How soon, and how well, a run answers a change in the rig; and that it holds still otherwise."""

import argparse
from typing import NamedTuple

import numpy as np

from benchmarks._experiments import Truth, plan_of, starter_run
from pinchlab.controller.optimizer.plan import Plan
from pinchlab.controller.records.folder import PLAN

CHANGES = 40
QUIET_RUNS = 10
_AT_S = 12.0
# Training is cut to the least, since the timings do not depend on it.
_LIGHT = {"local.steps": 1, "evaluate_every": 1000, "rounds": 500}


class Answer(NamedTuple):
    gap: float
    """How far above the new optimum the old plan was."""
    rounds: float
    closed: float
    moved: bool


def answer(seed: int, rounds: int = 500) -> Answer:
    """Blocks one to three neighbouring clients by 2 to 10 dB."""
    rng = np.random.default_rng(seed)
    count, loss_db = rng.integers(1, 4), np.zeros(12)
    blocked = rng.integers(0, 13 - count) + np.arange(count)
    loss_db[blocked] = db = float(rng.uniform(2, 10))
    fault = {
        "kind": "blockage",
        "at_s": _AT_S,
        "db": db,
        "clients": [f"c{i + 1:02}" for i in blocked],
    }
    with starter_run(seed, _LIGHT | {"rig.physics.faults": [fault], "rounds": rounds}) as run:
        truth = Truth(run, True, loss_db)
        old, new = truth.objective(plan_of(run)), truth.objective(Plan.load(run.folder / PLAN))
        best, decisions = truth.best(), run.table("decision")
        before = sum(each["t_s"] - each["duration_s"] < _AT_S for each in run.table("round"))
        noticed_after = decisions[0]["step"] - before if decisions else np.inf
        return Answer(
            old / best - 1, noticed_after, (old - new) / (old - best), len(run.table("move")) > 1
        )


def disturbances(seed: int) -> tuple[int, int]:
    """The moves and the decisions of an undisturbed run, after it first parked."""
    with starter_run(seed, _LIGHT) as run:
        return len(run.table("move")) - 1, len(run.table("decision"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=500, help="of the blocked runs")
    options = parser.parse_args()
    answers = [answer(seed, options.rounds) for seed in range(CHANGES)]
    gap, rounds, closed, moved = np.array([each for each in answers if each.gap >= 0.1]).T
    print(f"{len(gap)} of {CHANGES} blockages left the old plan 10% or more above the optimum")
    print(
        f"noticed within {rounds.max():.0f} rounds at worst (target 10); moved in {moved.sum():.0f}"
    )
    print(
        f"gap closed: median {np.median(closed):.0%}, least {closed.min():.0%}; "
        f"80% or more in {(closed >= 0.8).sum()} (target all)",
        flush=True,
    )
    moves, decisions = np.sum([disturbances(seed) for seed in range(QUIET_RUNS)], axis=0)
    print(f"{QUIET_RUNS} undisturbed runs of 500 rounds: {moves} moves, {decisions} decisions")


if __name__ == "__main__":
    main()
