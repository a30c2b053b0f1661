"""Whole runs on a band that clients share. Over sockets, a busy host can only add time."""

import json
from itertools import pairwise

import pytest

import pinchlab
from pinchlab._errors import InputError
from pinchlab.controller.experiment.running import resume_experiment
from pinchlab.controller.records.run import load_run
from pinchlab.mocks.physics import World
from pinchlab.mocks.settings import MockSettings
from tests.controller.experiment.support import (
    FEDRAW,
    FEW_STOPS,
    HASTY_CARRIAGE,
    QUICK,
    run_quick,
    sets,
    warned,
)
from tests.controller.experiment.test_link import TINY, TINY_BITS, TYPED_BPS, TYPED_RIG
from tests.fl_runtime.test_medium import last_end_s
from tests.support import run_cli

SHARED = {"rig.link.access": "shared"}
# Placing the antenna for an asynchronous run on a shared band takes seconds.
AT_THE_CENTRE = {"placement": "centre", "sweep.always": True}
NARROW = {"clients": 4, "bandwidth_hz": 1e5, "seed": 1}


def by_round(run):
    arrivals = []
    for event in run.events:
        if event["event"] == "arrival":
            arrivals.append(event)
        elif event["event"] == "round":
            yield event, arrivals
            arrivals = []


def closed_form_s(arrivals, lone_s):
    return last_end_s([(arrival["compute_s"], lone_s[arrival["client"]]) for arrival in arrivals])


def true_lone_s(run):
    world = World(MockSettings(**run.manifest.settings["rig"]["physics"]))
    snr_db = world.snr_db(run.summary["x_m"])[0]
    return {n: world.upload_s(TINY_BITS, db) for n, db in zip(world.names, snr_db, strict=True)}


@pytest.mark.parametrize("uplink", ["virtual", "paced"])
def test_a_round_takes_the_time_of_the_closed_form(experiment, uplink):
    changes = {"rig": TYPED_RIG, "uplink": uplink, "local.compute_s": [0.05, 0.4]}
    run = run_quick(experiment, changes=TINY | changes | SHARED | {"placement": 1.0})
    lone_s = {name: TINY_BITS / rate_bps for name, rate_bps in TYPED_BPS.items()}
    for event, arrivals in by_round(run):
        expected_s = closed_form_s(arrivals, lone_s)
        assert event["duration_s"] > 0.999 * expected_s > max(lone_s.values())
        for arrival in arrivals:
            assert (arrival["bytes"], arrival["x_m"]) == (TINY_BITS // 8, 1.0)
            assert arrival["upload_s"] >= arrival["air_s"] > 0.999 * lone_s[arrival["client"]]
        if uplink == "virtual":
            assert (event["duration_s"], event["predicted_s"]) == pytest.approx((expected_s,) * 2)
            assert sum(a["air_s"] for a in arrivals) == pytest.approx(
                sum(lone_s[name] for name in event["draws"])
            )


def test_asynchronous_uploads_never_overlap_and_come_as_often_as_planned(experiment, untrained):
    changes = FEDRAW | SHARED | {"arrivals": 150, "evaluate_every": 1000, "adapt.every": 0}
    run = run_quick(experiment, changes=changes)
    for earlier, later in pairwise(run.table("arrival")):
        assert later["t_s"] - later["air_s"] >= earlier["t_s"] - 1e-5
    plan = json.loads((run.folder / "plan.json").read_text())
    assert 150 / run.summary["train_s"] == pytest.approx(plan["arrivals_per_s"], rel=0.06)


@pytest.mark.parametrize(
    "strategy", [{"rounds": 4}, FEDRAW | {"arrivals": 16}], ids=["sync", "fedraw"]
)
def test_training_over_the_mocks_relay_takes_turns(experiment, strategy):
    changes = TINY | SHARED | strategy | {"rig.physics": NARROW, "uplink": "native"}
    changes |= FEW_STOPS | HASTY_CARRIAGE | AT_THE_CENTRE
    assert run_cli("run", experiment, "--out", experiment.parent / "run", *sets(changes)).stdout
    run = load_run(experiment.parent / "run")
    lone_s, arrivals = true_lone_s(run), run.table("arrival")
    assert run.summary["train_s"] > 0.9 * sum(lone_s[a["client"]] for a in arrivals[1:])
    assert sum(a["air_s"] for a in arrivals) < 0.8 * sum(a["upload_s"] for a in arrivals)
    assert run.calibration.latency.together_slowdown is None
    assert (
        run.table("evaluate")[-1]["metrics"]["loss"] < run.table("evaluate")[0]["metrics"]["loss"]
    )


def test_a_shared_run_resumes_to_the_same_numbers_and_only_as_shared(experiment):
    changes = FEDRAW | SHARED | AT_THE_CENTRE | {"evaluate_every": 10}
    whole = run_quick(experiment, "whole", changes | {"arrivals": 40})
    folder = run_quick(experiment, "part", changes | {"arrivals": 20}).folder
    with pytest.raises(InputError, match=r"must keep link\.access"):
        resume_experiment(folder, ["rig.link.access=dedicated"])
    resumed = resume_experiment(folder, ["arrivals=40"], report=False)
    for key in ("client", "upload_s", "air_s"):
        assert [a[key] for a in resumed.table("arrival")] == [
            a[key] for a in whole.table("arrival")
        ]


@pytest.mark.parametrize(
    ("truth", "said", "code"),
    [("shared", "dedicated", "uploads_contend"), ("dedicated", "shared", "band_not_shared")],
)
def test_probes_notice_when_the_rig_file_has_the_wrong_access(experiment, truth, said, code):
    run = run_quick(experiment, changes={"rig.physics.access": truth, "rig.link.access": said})
    assert warned(run, code)


@pytest.mark.parametrize("access", ["dedicated", "shared"])
@pytest.mark.parametrize("rates", [None, "staircase"])
def test_a_virtual_run_times_the_mocks_link(experiment, access, rates):
    changes = {"rig.link.access": access, "rig.physics.rates": rates, "rounds": 10}
    run = run_quick(experiment, changes=changes)
    predicted_s, measured_s = (run.summary[f"{k}_round_time_s"] for k in ("predicted", "measured"))
    assert predicted_s == pytest.approx(measured_s, rel=0.1 if rates else 0.04)
    assert bool(run.calibration.latency.rates) == bool(rates)
    assert (run.last("probe")["seq"] > run.table("move")[0]["seq"]) == bool(rates)
    assert run.summary["warnings"] == []
    assert run.table("evaluate")[0]["t_s"] == 0


def test_a_rig_that_leaves_access_out_gets_a_note(experiment):
    run = run_quick(experiment, changes={"rig.link.access": None})
    assert any("link.access is not given" in note for note in run.last("plan")["notes"])


@pytest.mark.parametrize("at_s", [None, 3], ids=["never heard", "lost in training"])
def test_a_dead_client_does_not_hold_the_band_for_good(experiment, at_s):
    blocked = {"kind": "blockage", "clients": ["c02"], "db": 60, "at_s": at_s}
    changes = {"rig.physics": {"clients": 4, "faults": [blocked]}, "strategy.name": "fedfa"}
    changes |= {"strategy.sample_size": 2, "arrivals": 30, "calibration.skip_no_signal": True}
    summary = run_quick(
        experiment, changes=changes | SHARED | {"server.task_timeout_s": 20}
    ).summary
    assert summary["train_s"] < (150 if at_s else 30)
    assert "c02" in " ".join(summary["warnings"])


def test_clients_that_a_deadline_starves_are_named(experiment):
    changes = {"rig.physics.clients": 6, "rounds": 6, "strategy.deadline_s": 1.0}
    run = run_quick(experiment, changes=changes | SHARED)
    starved = {name for each in run.table("round") for name in each["dropped"]}
    starved -= {arrival["client"] for arrival in run.table("arrival")}
    endings = [each["message"] for each in run.table("warning") if each.get("about") == "ending"]
    assert starved
    assert all(name in " ".join(endings) for name in starved)


def test_a_calibration_carries_its_link_to_the_optimizer(experiment):
    run = run_quick(experiment, changes=SHARED)
    plan = pinchlab.optimize(calibration=run.calibration)
    assert plan.access == "shared"
    assert any("link.bandwidth_hz = 2e+06; link.access = shared" in note for note in plan.notes)
    changes = {"link.access": "dedicated"}
    assert pinchlab.optimize(calibration=run.calibration, changes=changes).access == "dedicated"


def test_an_open_rig_can_be_trained_on_with_another_access(experiment):
    (file := experiment.parent / "typed.yaml").write_text(json.dumps(TYPED_RIG))
    changes = QUICK | SHARED | {"rig.link.gap_db": 3}
    with pinchlab.open_rig(file) as rig, pytest.warns(UserWarning, match="gap_db is ignored"):
        run = pinchlab.train(experiment, experiment.parent / "run", rig=rig, changes=changes)
    assert any(arrival["upload_s"] > arrival["air_s"] for arrival in run.table("arrival"))
