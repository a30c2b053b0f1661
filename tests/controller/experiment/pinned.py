"""Seeded virtual runs whose numbers are pinned in pinned.json, as release f067492 gave them.

After a change that is meant to alter them, pin them anew with
`python -m tests.controller.experiment.pinned`.
"""

import json
import shutil
import tempfile
from pathlib import Path
from unittest.mock import patch

from pinchlab.controller.experiment.running import resume_experiment, run_experiment
from pinchlab.controller.settings.experiment import load_experiment
from pinchlab.fl_runtime.learning.task import Task
from pinchlab.fl_runtime.virtual import Echo
from tests.support import starter_by_stops

NUMBERS = Path(__file__).with_suffix(".json")
COMMON = {
    "uplink": "virtual",
    "rounds": 8,
    "arrivals": 40,
    "evaluate_every": 1000,
    "data.samples_per_client": 64,
    "rig.physics.clients": 6,
    "calibration.model": "guided",
}
FOLLOW = {
    "placement": "follow",
    "rig.link.access": "shared",
    "rig.physics.bandwidth_hz": 85e3,
    "rig.carriage.speed_m_per_s": 0.5,
}
FEDRAW = {"strategy.name": "fedraw", "strategy.sample_size": 4, "data.partition": "rare"}
BLOCKAGE = {"kind": "blockage", "at_s": 1, "clients": ["c01", "c02"], "db": 12}


def with_faults(*faults):
    return {"rig.physics.faults": list(faults)}


RUNS = {
    "parked": {},
    "following": FOLLOW,
    "fedraw": FEDRAW,
    "fedraw_following": FEDRAW | FOLLOW,
    "stall_in_the_sweep": with_faults({"kind": "stall", "at_move": 5}),
    "stall_while_following": FOLLOW | with_faults({"kind": "stall", "at_move": 40}),
    "blockage_and_move": with_faults(BLOCKAGE) | {"rounds": 400, "rig.physics.clients": 12},
    "blockage_while_following": FOLLOW | with_faults(BLOCKAGE | {"at_s": 60, "db": 8}),
    "dead_radio": with_faults({"kind": "dead_radio", "at_s": 1, "for_s": 30}) | {"rounds": 80},
    "resumed": FEDRAW | FOLLOW | {"seed": 1, "checkpoint_every_s": 0},
}


def echo(task, client):
    """A learner that returns the model unchanged, since no pinned number depends on learning."""
    learner = Echo()
    vars(learner).update(label_counts=task.label_counts(client))
    return learner


def run_pinned(name, folder):
    """The run called "resumed" goes on from a copy of its folder, as a kill would leave it."""
    settings = load_experiment(starter_by_stops(folder), COMMON | RUNS[name])

    def copy_in_mid_run(event):
        if name == "resumed" and event["event"] == "arrival" and event["step"] == 17:
            shutil.copytree(folder / "run", folder / "killed")

    with patch.object(Task, "learner", echo):
        run = run_experiment(settings, folder / "run", observer=copy_in_mid_run, report=False)
        return resume_experiment(folder / "killed", report=False) if name == "resumed" else run


def numbers_of(run):
    """Sums and counts that change if any reading, move, draw or upload does."""
    readings, arrivals = run.table("reading"), run.table("arrival")
    summary = run.summary
    return {
        "x_m": summary["x_m"],
        "train_s": summary["train_s"],
        "travel_m": summary["travel_m"],
        "measured_s": next(each["measured_s"] for each in run.events if "measured_s" in each),
        "predicted_round_time_s": summary["predicted_round_time_s"] or 0,
        "q_of_c01": summary["q"]["c01"] if summary["q"] else 0,
        "readings": len(readings),
        "sum_of_snrs_db": sum(db or 0 for each in readings for db in each["snr_db"].values()),
        "arrivals": len(arrivals),
        "sum_of_arrival_places_m": sum(each["x_m"] for each in arrivals),
        "sum_of_upload_times_s": sum(each["upload_s"] for each in arrivals),
        "plans": len(run.table("plan")),
        "moves": len(run.table("move")),
        "decisions": len(run.table("decision")),
        "legs": len(run.table("travel")),
    }


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        numbers = {name: numbers_of(run_pinned(name, Path(scratch, name))) for name in RUNS}
    NUMBERS.write_text(json.dumps(numbers, indent=1) + "\n")
