"""Training with a moving antenna on the virtual clock, against the mock's hidden truth."""

import math

import numpy as np
import pytest

from benchmarks import run_faults
from benchmarks._experiments import plan_of
from pinchlab import HardwareError, load_run
from pinchlab.calibration.result import Calibration
from pinchlab.controller.experiment.running import resume_experiment
from pinchlab.controller.rig.opening import open_rig
from pinchlab.controller.settings.experiment import load_experiment
from pinchlab.mocks.physics import World
from pinchlab.mocks.settings import MockSettings
from tests.controller.experiment.support import FEDRAW, QUICK, run_quick
from tests.controller.experiment.test_faults import rig_state
from tests.controller.policies.support import FOLLOW, NARROW, assert_same_model, by_step, own
from tests.support import run_json


def test_a_position_is_reached_before_anyone_uploads_and_the_way_is_charged(experiment):
    policy = own(experiment, "def place(self, now, clients): return 2.0 + 3 * now.step")
    run = run_quick(experiment, changes=policy | {"adapt.every": 0})
    assert [{each["x_m"] for each in step} for step in by_step(run)] == [{2}, {5}, {8}]
    way_s = 3 / 0.1 + 0.1 / 0.5
    last = run.last("travel")
    assert (last["from_m"], last["ended_s"] - last["began_s"]) == (5, pytest.approx(way_s))
    longest_s = max(each["air_s"] for each in by_step(run)[-1])
    assert run.last("round")["duration_s"] == pytest.approx(way_s + 0.01 + longest_s)
    assert run.last("round")["predicted_s"] == pytest.approx(way_s + longest_s, abs=0.3)
    assert "travel_unchecked" in run_faults.warnings_of(run)


@pytest.mark.parametrize(
    ("access", "waits"), [("shared", True), ("dedicated", True), ("dedicated", False)]
)
def test_each_upload_carries_its_bits_at_the_rates_along_the_track(experiment, access, waits):
    body = f"""
    def select(self, now): return ["c01", "c06", "c03"]
    def place(self, now, clients):
        if {waits}: return [("c06", 9.0), ("c01", 0.5), ("c03", 9.5)]
        # The quickest first, so that the target changes with the others in the air.
        order = sorted(clients, key=now.upload_s(now.x_m).get)
        return [Turn(*turn, waits=False) for turn in zip(order, (now.x_m, 9.0, 0.5))]
    """
    # So hard an acceleration makes each leg a straight line.
    rig = {"rig.link.access": access, "rig.carriage.speed_m_per_s": 0.3}
    rig |= {"rig.carriage.acceleration_m_per_s2": 100, "rig.physics.reflection_db": None}
    run = run_quick(experiment, changes=NARROW | rig | own(experiment, body) | {"adapt.every": 0})
    world, legs = (
        World(MockSettings(**run.manifest.settings["rig"]["physics"])),
        run.table("travel"),
    )
    times_s = [leg[key] for leg in legs for key in ("began_s", "ended_s")]
    places_m = [leg[key] for leg in legs for key in ("from_m", "to_m")]
    assert any(leg["to_m"] not in (9, 0.5, 9.5) for leg in legs), "no target was replaced"
    if access == "shared":
        assert [each["client"] for each in run.table("arrival")] == ["c06", "c01", "c03"] * 3
    for each in run.table("arrival"):
        air_s = each["air_s"] - world.overhead_s
        x_m = np.interp(np.linspace(-air_s, 0, 2000) + each["ended_s"], times_s, places_m)
        snr = 10 ** (world.snr_db(x_m)[:, world.names.index(each["client"])] / 10)
        bits = world.efficiency * 85e3 * np.log2(1 + snr).mean() * air_s
        assert bits == pytest.approx(8 * each["bytes"], rel=0.01)
        assert each["x_m"] == pytest.approx(x_m[-1], abs=0.01)


def test_following_learns_the_same_model_sooner(experiment):
    same = {"rounds": 6, "sampling": "uniform"}
    follows = run_quick(experiment, "follows", FOLLOW | same)
    parked = run_quick(experiment, "parked", NARROW | same)
    assert_same_model(follows, parked)
    assert follows.summary["train_s"] < parked.summary["train_s"] / 1.15
    travel_m_per_h = 3600 * follows.summary["travel_m"] / follows.summary["train_s"]
    assert travel_m_per_h == pytest.approx(plan_of(follows).following.travel_m_per_h, rel=0.25)
    for each in follows.table("round"):
        assert each["duration_s"] == pytest.approx(each["predicted_s"], rel=0.06)


def test_with_short_rounds_it_stays_parked(experiment, untrained):
    quick = {"rig.physics.bandwidth_hz": 2e7}
    follows = run_quick(experiment, "follows", FOLLOW | quick)
    parked = run_quick(experiment, "parked", FOLLOW | quick | {"placement": "optimal"})
    assert follows.summary["travel_m"] == 0
    assert follows.summary["train_s"] == parked.summary["train_s"]


def test_fedraw_gets_its_arrivals_sooner_and_hears_everyone(experiment, untrained):
    changes = FOLLOW | FEDRAW | {"arrivals": 60}
    follows = run_quick(experiment, "follows", changes)
    parked = run_quick(experiment, "parked", changes | {"placement": "optimal"})
    assert follows.summary["train_s"] < parked.summary["train_s"] / 1.1
    senders = [each["client"] for each in follows.table("arrival")]
    assert min(map(senders.count, follows.manifest.links)) >= 5


def test_it_keeps_to_the_limits_and_never_aims_at_a_no_parking_zone(experiment, untrained):
    rig = {"rig.carriage.limits_m": [2, 8], "rig.carriage.no_parking_m": [[3, 4]]}
    run = run_quick(experiment, changes=FOLLOW | rig | {"rounds": 8})
    assert run.summary["travel_m"] > 20
    assert all(2 <= leg["to_m"] <= 8 for leg in run.table("travel"))
    assert not [each for each in run.table("reading") if 3 < each["x_m"] < 4]


def strike(experiment, kind, moves_in, **changes):
    """The changes for a fault that many moves into training."""
    changes = FOLLOW | {"rounds": 10, "evaluate_every": 100} | changes
    before = run_quick(experiment, "before", changes | {"placement": "optimal", "rounds": 1})
    fault = {"kind": kind, "at_move": rig_state(before)["moves"] + moves_in}
    return changes | {"rig.physics.faults": [fault]}


@pytest.mark.parametrize("moves_in", [2, 5, 8])
def test_a_stall_in_mid_follow_is_said_or_stops_the_run_and_is_mended(
    experiment, untrained, moves_in
):
    folder = experiment.parent / "run"
    try:
        run = run_quick(experiment, changes=strike(experiment, "stall", moves_in))
    except HardwareError as error:
        assert "limit_switch" in str(error)
        run = resume_experiment(folder, ["rig.physics.faults=[]"], report=False)
    assert {"steps_in_doubt", "steps_unchecked"} & set(run_faults.warnings_of(run))
    assert run.summary["steps"] == 10
    assert math.isclose(rig_state(run)["slip_m"], 0, abs_tol=1e-3)


def test_a_limit_switch_in_mid_follow_stops_the_run_which_resumes(experiment):
    changes = strike(experiment, "limit_switch", 8, checkpoint_every_s=1e6)
    with pytest.raises(HardwareError, match="limit_switch"):
        run_quick(experiment, changes=changes)
    stopped = load_run(experiment.parent / "run")
    assert 0 < stopped.last("checkpoint")["step"] == stopped.last("round")["round"] < 10
    resume_experiment(stopped.folder, report=False)
    healthy = run_quick(experiment, "healthy", changes | {"rig.physics.faults": []})
    assert_same_model(stopped, healthy)


def test_a_blockage_while_roaming_gets_a_new_plan_and_is_no_slip(experiment, untrained):
    blockage = {"kind": "blockage", "at_s": 60, "clients": ["c02"], "db": 8}
    run = run_quick(experiment, changes=FOLLOW | {"rounds": 12, "rig.physics.faults": [blockage]})
    assert "c02" in run.table("decision")[0]["trigger"]
    assert not any(warning["about"] == "slip" for warning in run.table("warning"))
    for each in run.table("round")[-3:]:
        assert each["duration_s"] == pytest.approx(each["predicted_s"], rel=0.12)


def test_a_drift_of_every_client_is_counted_once(experiment, untrained):
    drift = {"kind": "drift", "at_s": 1, "db": 5, "over_s": 1}
    run = run_quick(experiment, changes=FOLLOW | {"rounds": 12, "rig.physics.faults": [drift]})
    first = Calibration.load(run.folder / "calibration.1.json")
    shift_db = run.calibration.snr_db(5.0, first.heard) - first.snr_db(5.0, first.heard)
    # The ripple, 0.9 dB from crest to trough, cannot be told from a drift that all share.
    assert shift_db.mean() == pytest.approx(-5, abs=1.2)


def test_a_slip_that_only_the_last_proof_finds_puts_every_step_in_doubt(experiment, untrained):
    changes = FOLLOW | {"rounds": 3, "rig.physics.clients": 2, "data.partition": "iid"}
    changes |= own(experiment, "def place(self, now, clients): return 4.0 + now.step / 2")
    with open_rig(load_experiment(experiment, QUICK | changes).rig, simulated=True) as rig:

        def slip(event):
            if event.get("round") == 1:
                rig.restore(rig.state() | {"slip_m": 0.2})

        run = run_quick(experiment, changes=changes, rig=rig, observer=slip)
    [doubt] = [each for each in run.table("warning") if each["code"] == "steps_in_doubt"]
    assert doubt["values"] == {"first_step": 1, "last_step": 3}


def test_zeroed_by_hand_it_stops_for_a_slip_and_not_for_a_blockage(experiment, untrained):
    by_hand = {"rig.carriage.homing": "by_hand", "rig.physics.clients": 4}
    blockage = {"kind": "blockage", "at_s": 60, "clients": ["c01", "c02"], "db": 4}
    changes = FOLLOW | by_hand | {"rounds": 25, "rig.physics.faults": [blockage]}
    assert run_quick(experiment, "blocked", changes).table("decision")
    with pytest.raises(HardwareError, match="Zero it again"):
        run_quick(experiment, changes=strike(experiment, "stall", 8, **by_hand))


def test_a_drift_while_roaming_is_not_blamed_on_the_motor(experiment, untrained):
    drift = {"kind": "drift", "at_s": 1, "clients": ["c01", "c02"], "db": 30, "over_s": 1500}
    changes = FOLLOW | {"rounds": 25, "rig.carriage.speed_m_per_s": 0.1}
    run = run_quick(experiment, changes=changes | {"rig.physics.faults": [drift]})
    assert run.summary["steps"] == 25


@pytest.mark.slow
def test_the_demo_follows_and_draws_its_track(tmp_path):
    summary = run_json("demo", "--mode", "follow", "--out", tmp_path)
    assert (summary["outcome"], summary["uplink"], summary["warnings"]) == (
        "completed",
        "virtual",
        [],
    )
    assert summary["accuracy"] >= 0.7
    # It goes to the clients, and not just from crest to crest.
    assert summary["travel_m"] > 4 * len(load_run(tmp_path).table("round"))
    assert "s track" in (tmp_path / "report.html").read_text()


def test_a_run_with_a_detected_slip_claims_no_gain(experiment, untrained):
    run = run_quick(experiment, changes=strike(experiment, "stall", 19, rounds=8), report=True)
    assert "steps_in_doubt" in run_faults.warnings_of(run)
    report = (run.folder / "report.html").read_text()
    assert "No gain is claimed" in report and "Rounds went" not in report


def test_each_leg_is_recorded_as_it_begins(experiment, untrained):
    policy = own(experiment, "def place(self, now, clients): return 2.0 + 3 * now.step")
    run = run_quick(experiment, changes=policy | {"rig.physics.clients": 4})
    begun = [(each["t_s"], each["from_m"], each["to_m"]) for each in run.table("departure")]
    assert begun == [(leg["began_s"], leg["from_m"], leg["to_m"]) for leg in run.table("travel")]
    assert len(begun) == 3
