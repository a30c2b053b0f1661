"""Runs whose q is the data's, or typed."""

import pytest

from pinchlab import InputError
from pinchlab.controller.experiment.running import resume_experiment
from tests.controller.experiment.support import FEDRAW, model_bytes, run_quick
from tests.support import run_cli

FOUR = {"rig.physics.clients": 4}
TYPED = FOUR | {"sampling": {"c01": 0.75, "c02": 0, "c03": 0.25, "c04": 0}}


def test_q_is_each_client_s_share_and_never_adapts(experiment):
    blockage = {"kind": "blockage", "at_s": 1, "clients": ["c01"], "db": 8}
    changes = {"sampling": "data", "rounds": 12, "rig.physics.faults": [blockage]}
    run = run_quick(experiment, changes=FOUR | changes | {"data.samples_per_client": None})
    sizes = {join["client"]: sum(join["label_counts"]) for join in run.table("join")}
    shares = {name: size / sum(sizes.values()) for name, size in sizes.items()}
    assert len(set(sizes.values())) > 1
    assert len(run.table("plan")) > 1
    assert all(plan["q"] == pytest.approx(shares) for plan in run.table("plan"))


def test_only_typed_clients_are_drawn_and_a_resume_changes_nothing(experiment):
    whole = run_quick(experiment, "whole", TYPED | {"rounds": 5})
    assert {name for each in whole.table("round") for name in each["draws"]} == {"c01", "c03"}
    assert any("never draws c02 and c04" in note for note in whole.last("plan")["notes"])
    part = run_quick(experiment, "part", TYPED)
    resume_experiment(part.folder, ["rounds=5"], report=False)
    assert model_bytes(part.folder) == model_bytes(whole.folder)
    with pytest.raises(InputError, match="another experiment"):
        resume_experiment(part.folder, ["sampling.c01=0.75"])


def test_an_asynchronous_run_has_no_use_for_q(experiment):
    run = run_quick(experiment, changes=FEDRAW | TYPED | {"arrivals": 12})
    assert run.summary["q"] is None
    assert {arrival["client"] for arrival in run.table("arrival")} - {"c01", "c03"}


def test_an_unknown_client_is_refused_before_there_is_a_run(experiment):
    out = experiment.parent / "out"
    refusal = run_cli("run", experiment, "--out", out, "--set", "sampling.c1=1", status=2).stderr
    assert "sampling: no client is named 'c1'" in refusal
    assert not out.exists()
