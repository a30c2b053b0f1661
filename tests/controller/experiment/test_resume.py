"""A virtual run that is stopped anywhere and resumed ends exactly as one that never stopped."""

import shutil
from threading import Event

import numpy as np
import pytest

from pinchlab import InputError, Interrupted, RunError
from pinchlab.controller.experiment.running import resume_experiment
from tests.controller.experiment.support import FEDRAW, model_bytes, run_quick

# With a blockage, so that some stops fall in the midst of a change of plan.
DISTURBED = {
    "rounds": 14,
    "arrivals": 90,
    "adapt.every": 2,
    "rig.physics.clients": 6,
    "rig.physics.faults": [{"kind": "blockage", "at_s": 2, "clients": ["c01"], "db": 6}],
    "calibration.model": "guided",
    "checkpoint_every_s": 0.05,
}


def training(run):
    kinds = ("round", "arrival", "aggregate", "evaluate", "decision")
    return [
        {key: value for key, value in event.items() if key not in ("seq", "plan")}
        for event in run.events
        if event["event"] in kinds
    ]


@pytest.mark.parametrize("mode", [{}, FEDRAW], ids=["fedavg", "fedraw"])
def test_a_kill_at_any_point_changes_nothing(experiment, mode):
    folder, copies = experiment.parent / "run", []
    rng = np.random.default_rng(0)

    def copy_as_a_kill_would_leave_it(event):
        rare = event["event"] in ("decision", "plan", "end") or event["seq"] == 12
        if rare or rng.random() < 0.01:
            copies.append(shutil.copytree(folder, experiment.parent / f"killed-{event['seq']}"))

    whole = run_quick(experiment, changes=DISTURBED | mode, observer=copy_as_a_kill_would_leave_it)
    assert whole.table("decision")
    for copy in copies:
        resumed = resume_experiment(copy, report=False)
        assert model_bytes(copy) == model_bytes(folder), copy.name
        assert training(resumed) == training(whole), copy.name


def test_an_interruption_loses_no_round(experiment):
    cancel, changes = Event(), {"rounds": 6, "checkpoint_every_s": 1e6}

    def stop_at_round_three(event):
        if event.get("round") == 3:
            cancel.set()

    with pytest.raises(Interrupted):
        run_quick(experiment, changes=changes, cancel=cancel, observer=stop_at_round_three)
    folder = experiment.parent / "run"
    resume_experiment(folder, report=False)
    assert (folder / "events.jsonl").read_text().count('"event": "round"') == 6
    assert model_bytes(folder) == model_bytes(run_quick(experiment, "whole", changes).folder)


def test_a_full_disk_is_named_and_resumed_from(experiment, monkeypatch):
    changes = {"rounds": 6, "checkpoint_every_s": 0}

    def no_space(*_):
        raise OSError(28, "No space left on device")

    def fill_the_disk(event):
        if event.get("round") == 4:
            monkeypatch.setattr("os.fsync", no_space)

    with pytest.raises(RunError, match="No space left"):
        run_quick(experiment, changes=changes, observer=fill_the_disk)
    monkeypatch.undo()
    resumed = resume_experiment(experiment.parent / "run", report=False)
    assert training(resumed) == training(run_quick(experiment, "whole", changes))


def test_a_finished_run_may_be_lengthened_but_not_changed(experiment):
    folder = run_quick(experiment).folder
    log = (folder / "events.jsonl").read_bytes()
    assert resume_experiment(folder).summary["steps"] == 3
    with pytest.raises(InputError, match="another experiment"):
        resume_experiment(folder, ["local.steps=5"])
    assert (folder / "events.jsonl").read_bytes() == log
    resume_experiment(folder, ["rounds=4"], report=False)
    assert model_bytes(folder) == model_bytes(run_quick(experiment, "long", {"rounds": 4}).folder)
