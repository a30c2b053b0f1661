"""Whole runs with a fault, graded by the mock's truth."""

import re
import shutil
from threading import Event

import pytest

from benchmarks import run_faults
from benchmarks.run_faults import calibration_error_db
from benchmarks.run_faults import warnings_of as warnings
from pinchlab import HardwareError, Interrupted, load_run
from pinchlab.calibration.result import Calibration
from pinchlab.controller.experiment.running import resume_experiment, run_experiment
from pinchlab.controller.records.checkpoints import load_checkpoint
from pinchlab.controller.rig.opening import open_rig
from pinchlab.controller.settings.experiment import load_experiment
from tests.controller.experiment.support import FEDRAW, QUICK, run_quick
from tests.controller.experiment.test_resume import training

BLOCKED = {"kind": "blockage", "at_s": 1, "clients": ["c01", "c02"], "db": 12}

pytestmark = pytest.mark.usefixtures("untrained")


def faulty(*faults, clients=6, **changes):
    rig = {"rig.physics.clients": clients, "rig.physics.faults": list(faults)}
    return rig | {"evaluate_every": 1000} | changes


def rig_state(run):
    return load_checkpoint(run.folder, load_arrays=False)["rig"]


def off_m(run):
    return abs(rig_state(run)["true_m"] - run.summary["x_m"])


@pytest.mark.parametrize(("clients", "move"), [(6, 2), (6, 5), (6, 9), (6, 10), (2, 4), (1, 4)])
def test_a_stall_is_said_and_mended(experiment, clients, move):
    stall = {"kind": "stall", "at_move": move}
    run = run_quick(experiment, changes=faulty(stall, clients=clients, **{"data.partition": "iid"}))
    assert warnings(run) == ["differs_after_homing"]
    assert off_m(run) < 0.001
    assert calibration_error_db(run) < 0.9


@pytest.mark.slow
def test_a_small_stall_on_the_way_back_from_a_proof_is_mended():
    end = run_faults.ending(5071, [{"kind": "stall", "at_move": 55}], rounds=3)
    assert end.moves > 55
    assert end.off_m < 0.001


def test_a_slip_of_millimetres_does_not_leave_the_antenna_off_the_crest(experiment):
    settings = load_experiment(experiment, QUICK | faulty(clients=12))
    with open_rig(settings.rig, simulated=True) as rig:

        def slip_a_third_of_a_period(event):
            if event.get("name") == "optimize" and event["seq"] < 50:
                rig.restore(rig.state() | {"slip_m": 0.0015})

        run_quick(
            experiment, changes=faulty(clients=12), rig=rig, observer=slip_a_third_of_a_period
        )
        here, smooth = (rig.mock.snr_db(rig.mock.true_position_m, ripple=r) for r in (True, False))
    assert (here - smooth).min() > 0.35


@pytest.mark.slow
def test_a_stall_on_the_last_millimetres_to_the_crest_is_mended_without_a_switch():
    healthy = run_faults.ending(20041, uses=["by_hand"], rounds=3)
    end = run_faults.ending(20041, [{"kind": "stall", "at_move": 19}], ["by_hand"], rounds=3)
    assert end.moves > healthy.moves
    assert end.objective == pytest.approx(healthy.objective, rel=0.02)


@pytest.mark.slow
def test_a_blockage_of_one_of_two_followed_clients_leaves_the_curves_right_once_it_has_passed():
    blockage = {"kind": "blockage", "at_s": 181, "for_s": 41, "clients": ["c02"], "db": 14}
    end = run_faults.ending(20053, [blockage], ["follow", "by_hand", "saved"])
    assert end.error_db < 1.5


@pytest.mark.parametrize("clients", [3, 12])
def test_a_stall_in_an_adaptive_move_is_mended_on_the_training_clock(experiment, clients):
    moves = rig_state(run_quick(experiment, "short", faulty(clients=clients)))["moves"]
    stall = {"kind": "stall", "at_move": moves + 1}
    blocked = BLOCKED | {"clients": ["c01"]}
    run = run_quick(experiment, changes=faulty(blocked, stall, clients=clients, rounds=600))
    assert run.last("decision")["action"] == "move"
    assert warnings(run) == ["differs_after_homing"]
    assert off_m(run) < 0.001
    in_rounds_s = sum(each["duration_s"] for each in run.table("round"))
    worked_s = (
        rig_state(run)["elapsed_s"] - rig_state(load_run(run.folder.parent / "short"))["elapsed_s"]
    )
    assert run.summary["train_s"] - in_rounds_s == pytest.approx(worked_s)


def test_a_carriage_pushed_in_training_goes_back_and_the_calibration_stands(experiment):
    settings = load_experiment(experiment, QUICK | faulty(rounds=70))
    with open_rig(settings.rig, simulated=True) as rig:

        def push(event):
            if event.get("round") == 2:
                state = rig.state()
                rig.restore(state | {"true_m": state["true_m"] + 1, "slip_m": 1.0})

        run = run_experiment(
            settings, experiment.parent / "run", rig=rig, observer=push, report=False
        )
    assert warnings(run) == ["differs_after_homing", "steps_in_doubt"]
    assert run.table("warning")[1]["values"]["first_step"] <= 3
    assert off_m(run) < 0.001
    assert calibration_error_db(run) < 0.6


def test_a_blockage_that_looks_like_a_stall_does_not_fail_the_run(experiment):
    moves = rig_state(run_quick(experiment, "healthy", faulty(clients=4)))["moves"]
    for move in range(moves, 2, -5):
        blockage = {"kind": "blockage", "at_move": move, "clients": ["c01", "c02"], "db": 4}
        run = run_quick(experiment, f"at-{move}", faulty(blockage, clients=4))
        assert off_m(run) < 0.001
        assert run.summary["outcome"] == "completed"
        first = Calibration.load(experiment.parent / "healthy" / "calibration.json")
        was_db, is_db = (each.snr_db(3.0, ["c01", "c04"])[0] for each in (first, run.calibration))
        assert is_db - was_db == pytest.approx([-4, 0], abs=0.7), move


def test_a_rig_zeroed_by_hand_goes_on_with_a_warning(experiment):
    by_hand = {"rig.carriage.homing": "by_hand"}
    assert warnings(run_quick(experiment, "healthy", faulty(**by_hand))) == []
    run = run_quick(experiment, changes=faulty({"kind": "stall", "at_move": 6}, **by_hand))
    assert off_m(run) > 0.5
    assert "slip_suspected_without_switch" in warnings(run)


def test_a_run_that_keeps_stalling_fails_and_leaves_no_calibration(experiment):
    stalls = [{"kind": "stall", "at_move": move} for move in range(3, 150, 4)]
    with pytest.raises(HardwareError, match="stalls or slips"):
        run_quick(experiment, changes=faulty(*stalls, **{"sweep.max_stops": 10, "placement": 9.0}))
    assert load_run(experiment.parent / "run").calibration is None


@pytest.mark.parametrize("when", [{"at_s": 1}, {"at_move": 12}], ids=["training", "parking"])
def test_clipping_is_named_and_not_taken_for_a_fade(experiment, when):
    run = run_quick(experiment, changes=faulty({"kind": "clipping", **when}, rounds=60))
    unproved = ["position_unreadable"] if "at_move" in when else []
    assert warnings(run) == ["receiver_clipping", *unproved]
    assert run.table("decision") == []
    assert calibration_error_db(run) < 0.6


@pytest.mark.parametrize("db", [15, 60])
def test_a_short_dropout_moves_nothing_and_leaves_the_calibration_alone(experiment, db):
    dropout = {"kind": "blockage", "at_s": 1, "for_s": 8, "clients": ["c01"], "db": db}
    changes = FEDRAW | {"arrivals": 1500, "adapt.every": 2}
    run = run_quick(experiment, changes=faulty(dropout, clients=12, **changes))
    assert run.summary["train_s"] > 50
    assert (len(run.table("decision")), len(run.table("move")), warnings(run)) == (2, 1, [])
    assert run.calibration == Calibration.load(run.folder / "calibration.1.json")


def test_a_long_silence_is_said_once_and_shifts_no_curve(experiment):
    silence = {"kind": "blockage", "at_s": 1, "for_s": 45, "clients": ["c01"], "db": 60}
    changes = FEDRAW | {"arrivals": 3000, "adapt.every": 2}
    run = run_quick(experiment, changes=faulty(silence, clients=12, **changes))
    assert run.summary["train_s"] > 85
    assert warnings(run) == ["clients_fell_silent"]
    assert len(run.table("move")) == 1
    assert calibration_error_db(run) < 0.7


def test_a_change_that_ends_during_the_move_is_taken_out_of_the_calibration(experiment):
    run = run_quick(experiment, changes=faulty(BLOCKED | {"for_s": 80}, clients=12, rounds=300))
    assert "move" in [decision["action"] for decision in run.table("decision")]
    assert calibration_error_db(run) < 1.2


def test_a_change_too_late_to_answer_is_said(experiment):
    late = run_quick(experiment, "late", faulty(BLOCKED, rounds=4))
    assert warnings(late) == ["plan_out_of_date"]
    assert list(late.table("warning")[0]["values"]["change"]["shifts_db"]) == ["c01", "c02"]
    assert warnings(run_quick(experiment, "short", faulty(BLOCKED, rounds=8))) == ["move_forgone"]


def test_a_calibration_left_shifted_by_a_change_that_has_passed_is_said(experiment):
    blockage = BLOCKED | {"for_s": 70, "clients": ["c01"]}
    changes = faulty(blockage, placement="centre", rounds=1000, time_limit_s=100)
    run = run_quick(experiment, changes=changes)
    assert calibration_error_db(run) > 10
    assert warnings(run) == ["change_unconfirmed"]


@pytest.mark.parametrize("untimed", [{}, {"calibration.efficiency": 0.5}])
def test_a_stall_before_parking_at_the_feed_hits_no_switch(experiment, untimed):
    stall = {"kind": "stall", "at_move": 5}
    run = run_quick(experiment, changes=faulty(stall, placement="feed", **untimed))
    # From the feed, so few rounds may never draw the farthest clients, which is said at the end.
    assert [each["code"] for each in run.table("warning") if each["about"] != "ending"] == [
        "differs_after_homing"
    ]
    assert off_m(run) < 0.001


@pytest.mark.parametrize("over_s", [550, 650, 750])
def test_a_drift_that_ends_in_the_last_try_is_not_blamed_on_the_motor(experiment, over_s):
    drift = {"kind": "drift", "clients": ["c02"], "db": 15, "over_s": over_s}
    assert off_m(run_quick(experiment, changes=faulty(drift))) < 0.001


def test_a_saved_calibration_does_not_pass_a_check_that_clipped(experiment):
    saved = {
        "calibration.file": str(run_quick(experiment, "a", faulty()).folder / "calibration.json")
    }
    with pytest.raises(HardwareError, match="clipped"):
        run_quick(experiment, changes=faulty({"kind": "clipping"}, **saved))


def test_a_dead_radio_warns_once_and_is_noticed_when_it_is_back(experiment):
    dead = {"kind": "dead_radio", "at_s": 1, "for_s": 70}
    run = run_quick(experiment, changes=faulty(dead, BLOCKED | {"db": 2}, rounds=150))
    assert warnings(run).count("radios_lost") == 1
    lost, back = run.table("watch")
    assert (lost["radios"], back["radios"]) == ("lost", "back")
    assert run.table("decision")[0]["step"] == back["step"]
    in_rounds_s = sum(each["duration_s"] for each in run.table("round"))
    assert run.summary["train_s"] - in_rounds_s < 12


def test_radios_that_die_during_a_move_leave_the_antenna_where_the_plan_says(experiment):
    moves = rig_state(run_quick(experiment, "short", faulty(clients=12)))["moves"]
    dead = {"kind": "dead_radio", "at_move": moves + 2}
    run = run_quick(experiment, changes=faulty(BLOCKED, dead, clients=12, rounds=150))
    assert rig_state(run)["moves"] == moves + 3
    assert off_m(run) < 0.001


def test_a_run_stopped_while_a_change_waits_resumes_to_the_same_numbers(experiment):
    folder, copy = experiment.parent / "run", experiment.parent / "killed"

    def copy_as_a_kill_would_leave_it(event):
        if event.get("round") == 12:
            shutil.copytree(folder, copy)

    changes = faulty(BLOCKED, clients=12, rounds=120)
    whole = run_quick(experiment, changes=changes, observer=copy_as_a_kill_would_leave_it)
    assert [(each["step"] > 12, each["action"]) for each in whole.table("decision")] == [
        (False, "resample"),
        (True, "move"),
    ]
    assert training(resume_experiment(copy, report=False)) == training(whole)


@pytest.mark.slow
@pytest.mark.parametrize("seed", [1001, 1002, 1012, 1013])
def test_a_healthy_run_with_few_clients_gives_no_warning(seed):
    assert run_faults.ending(seed, rounds=10).warnings == []


def test_a_sweep_far_short_of_its_precision_still_warns(experiment):
    run = run_quick(experiment, changes=faulty(**{"sweep.precision_db": 0.02}))
    assert warnings(run) == ["sweep_imprecise"]


def passing_blockage(seed, at_move, for_s, **changes):
    fault = {"kind": "blockage", "at_move": at_move, "for_s": for_s, "db": 10.4}
    faults = [fault | {"clients": ["c01", "c02", "c03"]}]
    return run_faults.ending(seed, faults, rounds=3, **changes)


@pytest.mark.slow
@pytest.mark.parametrize(("seed", "at_move", "for_s"), [(5094, 9, 51.1), (5083, 8, 62)])
def test_a_passing_blockage_is_taken_neither_for_ripple_nor_for_a_shadow(seed, at_move, for_s):
    assert passing_blockage(seed, at_move, for_s).error_db < 1


@pytest.mark.slow
def test_a_blockage_that_a_spline_swallows_is_said():
    end = passing_blockage(5083, at_move=8, for_s=62, **{"calibration.model": "measured"})
    assert end.error_db > 5
    assert "stops_disagree" in end.warnings


@pytest.mark.slow
def test_the_benchmark_sees_a_stall_that_nothing_proves():
    healthy, stall = run_faults.ending(4), [{"kind": "stall", "at_move": 2}]
    assert run_faults.grade(4, "stall", stall, healthy)[0] == "right, warned"
    unproved = {"sweep.prove_position": False}
    assert run_faults.grade(4, "stall", stall, healthy, **unproved)[0] == "WRONG IN SILENCE"


def test_a_second_client_that_falls_silent_is_named_too(experiment):
    first = {"kind": "blockage", "at_s": 1, "clients": ["c01"], "db": 60}
    second = first | {"at_s": 12, "clients": ["c02"]}
    changes = FEDRAW | {"arrivals": 500, "adapt.every": 2, "adapt.hold_s": 3}
    run = run_quick(experiment, changes=faulty(first, second, **changes))
    silences = [each for each in run.table("warning") if each["code"] == "clients_fell_silent"]
    assert [each["subject"] for each in silences] == [["c01"], ["c02"]]


@pytest.mark.parametrize("clients", [2, 4, 12])
def test_a_move_is_recorded_before_it_begins_and_takes_no_longer_than_weighed(experiment, clients):
    changes = faulty(BLOCKED | {"clients": ["c01"]}, clients=clients, rounds=5000)
    changes |= {"adapt.hold_s": 0, "time_limit_s": 5000}
    rig_s, cancel = [], Event()
    with open_rig(load_experiment(experiment, QUICK | changes).rig, simulated=True) as rig:

        def time_the_move(event):
            if event.get("action") == "move" or (len(rig_s) == 1 and event["event"] == "plan"):
                rig_s.append(rig.stopwatch.elapsed_s)
            if len(rig_s) == 2 and event["event"] == "round":
                cancel.set()

        with pytest.raises(Interrupted):
            run_quick(experiment, changes=changes, rig=rig, observer=time_the_move, cancel=cancel)
    run = load_run(experiment.parent / "run")
    decision = run.last("decision")
    weighed_s = float(re.search(r"take (\d+) s", decision["reason"])[1])
    took_s = rig_s[1] - rig_s[0]
    assert decision["seq"] < run.last("move")["seq"]
    assert 1 < took_s < 1.05 * weighed_s + 2
    if "prove" in [each["name"] for each in run.table("stage") if each["seq"] > decision["seq"]]:
        assert took_s > 0.95 * weighed_s
