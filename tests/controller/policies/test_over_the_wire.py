"""A moving antenna in real time: the Grbl driver, the mock's firmware, and real clients."""

import json
import signal

import pytest

from pinchlab import HardwareError, RunError, load_run
from pinchlab.controller.experiment.running import resume_experiment
from pinchlab.controller.rig.opening import open_rig
from pinchlab.controller.settings.experiment import load_experiment
from tests.controller.experiment.support import (
    BRIEF,
    FEDRAW,
    FEW_STOPS,
    QUICK,
    logged,
    run_quick,
    sets,
    start,
    wait_until,
    warned,
)
from tests.controller.policies.support import assert_same_model, by_step, own
from tests.support import blocks, run_json

WIRED = (
    BRIEF
    | FEW_STOPS
    | {
        "uplink": "native",
        "rig.link.access": "shared",
        "rig.physics.clients": 4,
        "rig.physics.bandwidth_hz": 3e6,
        "rig.physics.carriage.grbl_settings": {110: 300_000, 120: 50_000},
        "rig.carriage.speed_m_per_s": 4,
        "rig.carriage.acceleration_m_per_s2": 50,
    }
)
DOUBTS = ("steps_in_doubt", "steps_unchecked", "slipped_without_switch")
TO_AND_FRO = """
def select(self, now): return ["c01", "c02", "c04"]
def place(self, now, clients): return [("c04", 8.0), ("c01", 2.0), ("c02", 5.0)]
"""


@pytest.mark.parametrize("uplink", ["native", "paced"])
def test_a_route_is_kept_and_learns_what_the_virtual_clock_does(experiment, uplink):
    changes = WIRED | own(experiment, TO_AND_FRO)
    run = run_quick(experiment, changes=changes | {"uplink": uplink})
    assert [each["client"] for each in run.table("arrival")] == ["c04", "c01", "c02"] * 3
    assert run.summary["travel_m"] > 3
    assert not any(warned(run, code) for code in DOUBTS)
    virtual = run_quick(experiment, "virtual", changes | {"uplink": "virtual"})
    assert_same_model(run, virtual)


def test_an_asynchronous_policy_orders_real_clients(experiment):
    body = "def place(self, now, clients): return [('c04', 8) if now.step % 3 else ('c01', 1)]"
    run = run_quick(experiment, changes=WIRED | FEDRAW | {"arrivals": 6} | own(experiment, body))
    assert [each["client"] for each in run.table("arrival")] == ["c01", "c04", "c04"] * 2


def test_ctrl_c_and_a_kill_in_mid_follow_are_resumed_from(experiment):
    folder = experiment.parent / "run"
    changes = QUICK | WIRED | {"placement": "follow", "sampling": "uniform", "rounds": 8}
    changes |= {"rig.physics.bandwidth_hz": 1.5e6, "checkpoint_every_s": 0}
    first = start("run", experiment, "--out", folder, "--json", *sets(changes))
    wait_until(lambda: logged(folder, "round") >= 2, first)
    first.send_signal(signal.SIGINT)
    out, errors = first.communicate()
    assert (first.returncode, json.loads(out)["outcome"]) == (130, "interrupted"), errors
    assert logged(folder, "travel")

    second = start("resume", folder)
    wait_until(lambda: logged(folder, "round") >= 5, second)
    second.kill()
    second.communicate()
    assert run_json("resume", folder)["outcome"] == "completed"
    assert [each["round"] for each in load_run(folder).table("round")] == list(range(1, 9))


def test_faults_in_mid_move_stop_the_carriage_and_are_resumed_from(experiment):
    body = """
    def place(self, now, clients):
        assert now.step != 1 or self.options["mended"]
        return [(name, 0.5 if now.step % 2 else 9.5) for name in clients]
    """
    # So slow that it is still on its way whenever a round ends.
    changes = WIRED | {"rig.carriage.speed_m_per_s": 0.2, "rounds": 4, "adapt.every": 100}
    changes |= own(experiment, body, mended=False)
    folder = experiment.parent / "run"
    with open_rig(load_experiment(experiment, QUICK | changes).rig) as rig:
        with pytest.raises(RunError, match="place at step 1"):
            run_quick(experiment, changes=changes, rig=rig)
        rested_m = rig.mock.true_position_m
        rig.stopwatch.wait(0.3)
        assert rig.mock.true_position_m == rested_m < 9
        assert load_run(folder).last("travel")["to_m"] == pytest.approx(rested_m, abs=0.002)

    changes |= own(experiment, body, mended=True)
    with open_rig(load_experiment(experiment, QUICK | changes).rig) as rig:

        def hit_a_switch(event):
            if event.get("round") == 2:
                rig.mock.inject("limit_switch")

        with pytest.raises(HardwareError, match="ALARM:1"):
            run_quick(experiment, "hit", changes | {"rounds": 99}, rig=rig, observer=hit_a_switch)
    done = load_run(experiment.parent / "hit").last("checkpoint")["step"]
    assert done >= 2
    resumed = resume_experiment(experiment.parent / "hit", [f"rounds={done + 1}"], report=False)
    assert (resumed.summary["outcome"], resumed.summary["steps"]) == ("completed", done + 1)


def test_a_stall_in_mid_move_is_mended_with_a_warning(experiment):
    changes = WIRED | own(
        experiment, "def place(self, now, clients): return 5.0 - now.step % 2 * 2"
    )
    with open_rig(load_experiment(experiment, QUICK | changes).rig) as rig:

        def stall(event):
            if event.get("round") == 1:
                rig.mock.inject("stall")

        run = run_quick(experiment, changes=changes | {"rounds": 4}, rig=rig, observer=stall)
        assert rig.mock.true_position_m == pytest.approx(rig.position_m, abs=0.002)
    assert any(warned(run, code) for code in DOUBTS)


def test_the_manual_s_axis_plug_in_takes_new_targets_in_mid_move(experiment):
    [code] = [body for _, _, body in blocks("carriage.md") if "class SimulatedStage" in body]
    (experiment.parent / "stage.py").write_text(code)
    stage = {"driver": "stage.py:SimulatedStage", "port": "none"}
    link = {"r_m": 0.5, "snr_at_1m_db": 10}
    rig = {
        "waveguide": {"length_m": 2},
        "link": {"bandwidth_hz": 2e6, "access": "shared"},
        "carriage": stage | {"speed_m_per_s": 0.5, "options": {"length_m": 2}},
        "clients": [{"name": "a", "u_m": 0.2, **link}, {"name": "b", "u_m": 1.8, **link}],
    }
    body = """
    def select(self, now): return ["a", "b"]
    def place(self, now, clients): return [("b", 2.0), ("a", 0.0)]
    """
    run = run_quick(experiment, changes={"rig": rig, "uplink": "paced"} | own(experiment, body))
    assert [[each["client"] for each in step] for step in by_step(run)] == [["b", "a"]] * 3
    turns = [leg for leg in run.table("travel") if 0 < leg["to_m"] < 2]
    assert {leg["to_m"] > leg["from_m"] for leg in turns} == {True, False}
