"""Runs that cannot learn are refused, and runs that did not learn say so."""

import json
from dataclasses import replace

import pytest

from pinchlab._errors import InputError
from pinchlab.controller.experiment.running import resume_experiment
from pinchlab.fl_runtime.transport import Trained
from pinchlab.fl_runtime.virtual import VirtualTransport
from tests.controller.experiment.support import QUICK, run_quick, sets, start
from tests.controller.experiment.test_link import TYPED_RIG

ROOM = {"rig": TYPED_RIG, "placement": 1.0}
FEDBUFF = ROOM | {"strategy.name": "fedbuff", "strategy.sample_size": 100}


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        (FEDBUFF | {"arrivals": 50}, "arrivals is 50, but fedbuff first aggregates after"),
        (ROOM | {"uplink": "paced", "server.task_timeout_s": 5}, "quickest upload would take 8.1"),
    ],
)
def test_what_can_be_foreseen_is_refused_before_anything_is_written(experiment, changes, words):
    with pytest.raises(InputError, match=words):
        run_quick(experiment, changes=changes)
    assert not (experiment.parent / "run").exists()


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        (FEDBUFF | {"time_limit_s": 60}, "ended before the strategy first aggregated"),
        (ROOM | {"strategy.deadline_s": 1}, "3 of 3 rounds got no update"),
        (ROOM | {"local.learning_rate": 2, "local.steps": 10}, "training diverged"),
        (ROOM | {"local.learning_rate": 1e-7, "rounds": 20}, "no better than chance. The model"),
        (ROOM | {"rounds": 20}, None),
        (ROOM | {"rounds": 1, "local.steps": 1, "strategy.sample_size": 50}, None),
    ],
)
def test_a_run_that_learned_nothing_says_why(experiment, changes, words):
    summary = run_quick(experiment, changes=changes).summary
    assert summary["outcome"] == "completed"
    assert words in " ".join(summary["warnings"]) if words else summary["warnings"] == []


def test_a_link_that_the_sweep_shows_too_slow_stops_the_run_until_it_is_given_time(experiment):
    changes = {"rig.link.access": "shared", "rig.physics.clients": 3, "server.task_timeout_s": 0.05}
    with pytest.raises(InputError, match="quickest upload would take"):
        run_quick(experiment, changes=changes)
    resumed = resume_experiment(
        experiment.parent / "run", ["server.task_timeout_s=9"], report=False
    )
    assert (resumed.summary["outcome"], resumed.summary["warnings"]) == ("completed", [])


def test_a_longer_run_that_then_learns_takes_the_verdict_back(experiment):
    changes = FEDBUFF | {"strategy.sample_size": 10, "time_limit_s": 20, "arrivals": 100}
    run = run_quick(experiment, changes=changes)
    assert run.summary["warnings"]
    resumed = resume_experiment(run.folder, ["time_limit_s=null"], report=False)
    assert resumed.summary["warnings"] == []


def test_a_lost_client_is_in_the_summary(experiment, monkeypatch):
    receive = VirtualTransport.receive

    def spoiling_b(clock, until_s):
        message = receive(clock, until_s)
        if getattr(message, "client", "") == "b" and hasattr(message, "result"):
            return replace(message, result=Trained(message.result.weights * float("nan")))
        return message

    monkeypatch.setattr(VirtualTransport, "receive", spoiling_b)
    summary = run_quick(experiment, changes=ROOM | {"rounds": 6}).summary
    assert list(summary["lost_clients"]) == ["b"]
    assert any("ended without b (3 tasks in a row failed" in text for text in summary["warnings"])


def test_a_run_states_its_expected_duration_as_it_starts(experiment):
    out = experiment.parent / "run"
    stdout, stderr = start(
        "run", experiment, "--json", "--out", out, *sets(QUICK | ROOM)
    ).communicate()
    hours, minutes, seconds = map(
        int, stderr.split("Expected duration: about ")[1].split()[0].split(":")
    )
    assert 3600 * hours + 60 * minutes + seconds == pytest.approx(
        json.loads(stdout)["train_s"], rel=0.2
    )
