"""Whole runs with one random fault each, graded by the mock's truth against a healthy twin."""

import argparse
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple
from unittest.mock import patch

import numpy as np

from benchmarks._experiments import Truth, starter_run
from pinchlab._errors import PinchlabError
from pinchlab.controller.optimizer.plan import Plan
from pinchlab.controller.records.checkpoints import load_checkpoint
from pinchlab.controller.records.folder import PLAN
from pinchlab.controller.records.run import Run
from pinchlab.fl_runtime.learning.task import Task
from pinchlab.fl_runtime.virtual import Echo
from pinchlab.mocks.carriage.settings import CARRIAGE_FAULTS
from pinchlab.mocks.physics import World
from pinchlab.mocks.settings import MockSettings

Fault = dict[str, Any]

FAULTS_A_RIG = 5
MOST_OFF_M = 0.1
MOST_EXCESS = 0.05
MOST_WORSE_DB = 2.0
_LIGHT = {
    "data.samples_per_client": 64,
    "evaluate_every": 1000,
    "checkpoint_every_s": 1e6,
    "rounds": 150,
}
_NONE = "(?!)"
"""For faults that a run must outlive."""
# Each kind of fault, and the words that an error must have to be a true account of it.
_TRUE_CAUSES = {
    "stall": "limit_switch",
    "carriage": "carriage has the fault",
    "dead_radio": "no samples came",
    "stale_samples": _NONE,
    "clipping": "clip",
    "blockage": "no signal from|no client is heard",
    "dropout": _NONE,
    "drift": "no signal from|no client is heard",
}
_CHANCES = np.array([4, 1, 1, 1, 1, 3, 2, 2]) / 15
_COLUMNS = ("right", "right, warned", "wrong, warned", "stopped", "WRONG IN SILENCE", "FALSE CAUSE")


class Ending(NamedTuple):
    off_m: float
    """From where the run says that the antenna is."""
    objective: float
    """J where the antenna truly is, with the last q, in the room as it is without the fault."""
    error_db: float
    """The calibration's worst, in that room."""
    passed: bool
    """Whether every fault was over before the run was."""
    warnings: list[str]
    moves: int
    rig_s: float
    train_s: float


def echo(task: Task, client: str) -> Echo:
    """Nothing that is graded depends on what is learned, so no time is spent on it."""
    learner = Echo()
    vars(learner).update(label_counts=task.label_counts(client))
    return learner


def warnings_of(run: Run) -> list[str]:
    """The codes of a run's warnings. That an echo learned nothing would hide a silent run."""
    codes = (warning["code"] for warning in run.table("warning"))
    return [code for code in codes if code != "nothing_learned"]


def calibration_error_db(run: Run) -> float:
    """Against the room as it is once every fault is over."""
    world, x_m = World(MockSettings(**run.manifest.settings["rig"]["physics"])), np.linspace(1, 9)
    assert run.calibration
    fitted_db = run.calibration.snr_db(x_m, world.names, world.bandwidth_hz)
    return float(abs(fitted_db - world.snr_db(x_m, False)).max())


def ending(seed: int, faults: Sequence[Fault] = (), **changes: Any) -> Ending:
    rig = {"rig.physics.clients": 2 + seed % 11, "rig.physics.faults": list(faults)}
    untrained = patch.object(Task, "learner", echo)
    with untrained, starter_run(seed, _LIGHT | rig | changes) as run:
        state, plan = (
            load_checkpoint(run.folder, load_arrays=False)["rig"],
            Plan.load(run.folder / PLAN),
        )
        scene = state["scene"]
        passed = all(
            start_s is not None and start_s + (fault["for_s"] or np.inf) <= scene["clock_s"]
            for fault, start_s in scene["faults"]
        )
        return Ending(
            abs(state["true_m"] - run.summary["x_m"]),
            Truth(run, ripple=True).objective(plan.model_copy(update={"x_m": state["true_m"]})),
            calibration_error_db(run),
            passed,
            warnings_of(run),
            state["moves"],
            state["elapsed_s"],
            run.summary["train_s"],
        )


def random_fault(rng: np.random.Generator, seed: int, healthy: Ending) -> tuple[str, Fault]:
    """At one of the healthy run's moves or, if it needs none, as often during its training."""
    kind = str(rng.choice(list(_TRUE_CAUSES), p=_CHANCES))
    fault: Fault = {"kind": kind, "at_move": int(rng.integers(1, healthy.moves + 1))}
    if kind == "carriage":
        fault["kind"] = str(rng.choice([each for each in CARRIAGE_FAULTS if each != "stall"]))
    if kind in ("stall", "carriage"):
        return kind, fault
    if rng.random() < 0.5:
        fault = {"kind": kind, "at_s": rng.uniform(0, healthy.train_s)}
    if rng.random() < 0.75:
        fault["for_s"] = float(2 * 60 ** rng.random())
    if kind == "stale_samples":
        fault["samples"] = int(rng.integers(5_000, 100_000))
    if kind in ("blockage", "dropout", "drift"):
        fault |= {"clients": _some_clients(rng, seed), "db": rng.uniform(2, 15)}
    if kind == "dropout":
        fault |= {"kind": "blockage", "db": 60, "for_s": rng.uniform(1, 20)}
    if kind == "drift":
        fault["over_s"] = rng.uniform(10, 300)
    return kind, fault


def _some_clients(rng: np.random.Generator, seed: int) -> list[str]:
    """One to three neighbours or, one time in five, all."""
    names = [f"c{i + 1:02}" for i in range(2 + seed % 11)]
    first = rng.integers(len(names))
    return names if rng.random() < 0.2 else names[first : first + rng.integers(1, 4)]


def grade(
    seed: int, kind: str, faults: Sequence[Fault], healthy: Ending, **changes: Any
) -> tuple[str, str]:
    """One of the columns, and the facts behind it."""
    try:
        end = ending(seed, faults, **changes)
    except PinchlabError as error:
        return "stopped" if re.search(_TRUE_CAUSES[kind], str(error)) else "FALSE CAUSE", str(error)
    excess = end.objective / healthy.objective - 1
    facts = f"{end.off_m:.2f} m off, J {excess:+.1%}, curves {end.error_db:.1f} dB off"
    worse = excess > MOST_EXCESS or end.error_db > healthy.error_db + MOST_WORSE_DB
    if end.off_m > MOST_OFF_M or (end.passed and worse):
        return "wrong, warned" if end.warnings else "WRONG IN SILENCE", facts
    return "right, warned" if end.warnings else "right", facts


def trials(seed: int, healthy: Ending) -> Iterator[tuple[str, list[Fault]]]:
    rng = np.random.default_rng(seed)
    for _ in range(FAULTS_A_RIG):
        kind, fault = random_fault(rng, seed, healthy)
        yield kind, [fault]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rigs", type=int, default=100, help=f"each gets {FAULTS_A_RIG} faults")
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--healthy", action="store_true", help="only the runs with no fault")
    options = parser.parse_args()
    tally: dict[str, Counter[str]] = defaultdict(Counter)
    twins = []
    for seed in range(options.first_seed, options.first_seed + options.rigs):
        twins.append(healthy := ending(seed))
        if healthy.warnings:
            print(f"seed {seed}, healthy: {healthy.warnings}", flush=True)
        for kind, faults in () if options.healthy else trials(seed, healthy):
            column, facts = grade(seed, kind, faults, healthy)
            tally[kind][column] += 1
            if not column.startswith("right") and kind != "carriage":
                print(f"seed {seed}, {column}: {faults}: {facts}", flush=True)
    tally["all"] = sum(tally.values(), Counter())
    print(f"{'':14}", *_COLUMNS, sep="  ")
    for kind in (*_TRUE_CAUSES, "all"):
        print(f"{kind:14}", *(f"{tally[kind][c]:{len(c)}}" for c in _COLUMNS), sep="  ")
    rig_s = [twin.rig_s for twin in twins]
    print(
        f"{sum(bool(twin.warnings) for twin in twins)} of {len(twins)} healthy runs warned; their "
        f"rig time: median {np.median(rig_s):.0f} s, mean {np.mean(rig_s):.0f} s, "
        f"most {max(rig_s):.0f} s"
    )


if __name__ == "__main__":
    main()
