"""A run whose position and q are both pinned measures that position alone."""

import shutil

import pytest

from benchmarks import run_faults
from pinchlab.controller.experiment.running import resume_experiment
from pinchlab.controller.preflight.forecast import forecast
from pinchlab.controller.rig.opening import open_rig
from pinchlab.controller.settings.experiment import load_experiment
from pinchlab.controller.settings.mode import Mode
from pinchlab.fl_runtime.learning.task import Task
from tests.controller.experiment.support import FEDRAW, QUICK, run_quick
from tests.controller.experiment.test_faults import faulty, off_m
from tests.controller.experiment.test_resume import training

PINNED = {"placement": 2.0, "sampling": "uniform"}


@pytest.fixture(autouse=True)
def untrained(monkeypatch):
    monkeypatch.setattr(Task, "learner", run_faults.echo)


@pytest.mark.parametrize(
    ("changes", "needs_curves"),
    [
        (PINNED, False),
        ({"placement": "centre", "sampling": "data"}, False),
        (FEDRAW | {"placement": "feed"}, False),
        ({"placement": 2.0}, True),
        ({"sampling": "uniform"}, True),
        (PINNED | {"placement": "follow"}, True),
        (PINNED | {"policy": "mine.py:Mine"}, True),
        (PINNED | {"sweep.always": True}, True),
        (PINNED | {"sweep.precision_db": 0.3}, True),
        (PINNED | {"calibration.model": "friis"}, True),
    ],
)
def test_curves_are_measured_if_they_are_used_or_asked_for(experiment, changes, needs_curves):
    assert Mode.of(load_experiment(experiment, changes)).needs_curves == needs_curves


def test_it_trains_as_a_swept_run_does_after_far_less_measuring(experiment):
    changes = faulty(**PINNED)
    run = run_quick(experiment, changes=changes)
    swept = run_quick(experiment, "swept", changes | {"sweep.always": True})
    assert (run.sweep, run.calibration, {e["x_m"] for e in run.table("reading")}) == (
        None,
        None,
        {2},
    )
    for key in ("measured_round_time_s", "predicted_round_time_s"):
        assert run.summary[key] == pytest.approx(swept.summary[key], rel=0.03)
    assert [each["centre_s"] for each in run.table("round")] == [None] * 3

    # From home to 2 m, home again and back, at 0.1 m/s.
    measured_s = next(each["measured_s"] for each in run.events if "measured_s" in each)
    assert 60 < measured_s < 80
    assert forecast(load_experiment(experiment, QUICK | changes)).moves_m == [2.0]


def test_a_stall_on_the_way_there_is_still_mended(experiment):
    run = run_quick(experiment, changes=faulty({"kind": "stall", "at_move": 1}, **PINNED))
    assert run_faults.warnings_of(run) == ["differs_after_homing"]
    assert off_m(run) < 0.001


def test_a_push_in_training_is_found_at_the_end(experiment):
    changes = faulty(rounds=8, **PINNED)
    with open_rig(load_experiment(experiment, QUICK | changes).rig, simulated=True) as rig:

        def push(event):
            if event.get("round") == 2:
                rig.restore(rig.state() | {"true_m": 3.0, "slip_m": 1.0})

        run = run_quick(experiment, changes=changes, rig=rig, observer=push)
    assert "steps_in_doubt" in run_faults.warnings_of(run)


def test_it_resumes_to_the_same_numbers_after_a_change(experiment):
    folder, copy = experiment.parent / "run", experiment.parent / "killed"

    def copy_as_a_kill_would_leave_it(event):
        if event.get("round") == 12:
            shutil.copytree(folder, copy)

    blockage = {"kind": "blockage", "at_s": 1, "clients": ["c01"], "db": 6}
    changes = faulty(blockage, rounds=20, **PINNED, **{"adapt.hold_s": 1})
    whole = run_quick(experiment, changes=changes, observer=copy_as_a_kill_would_leave_it)
    assert whole.table("decision")
    assert "steps_in_doubt" not in run_faults.warnings_of(whole)
    assert training(resume_experiment(copy, report=False)) == training(whole)


@pytest.mark.parametrize(("for_s", "swept"), [(25, False), (60, True)])
def test_a_client_that_is_silent_there_is_waited_for_and_then_swept_for(experiment, for_s, swept):
    dropout = {"kind": "blockage", "at_move": 1, "for_s": for_s, "clients": ["c02"], "db": 60}
    run = run_quick(experiment, changes=faulty(dropout, **PINNED))
    assert (run.sweep is not None, len(run.summary["q"])) == (swept, 6)
