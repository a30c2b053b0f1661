"""Whole runs that plan on a map, graded by the mock's truth."""

from threading import Event

import numpy as np
import pytest

from benchmarks import mapping, run_faults
from benchmarks._experiments import LAB, plan_of
from benchmarks.run_faults import calibration_error_db, warnings_of
from pinchlab import HardwareError, Interrupted
from pinchlab.calibration.result import Calibration
from pinchlab.controller.experiment.running import resume_experiment
from pinchlab.controller.measuring.mapping.maps import with_maps_moved
from pinchlab.controller.records.checkpoints import load_checkpoint
from tests.controller.experiment.support import FEDRAW, run_quick, warned
from tests.controller.experiment.test_resume import training

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("untrained")]

SHORT = LAB | {"rig.physics.length_m": 3.0, "rig.physics.clients": 4, "evaluate_every": 1000}
# Rounds take seconds, so that a few dozen of them repay a look at the room.
SLOW_LINK = {"rig.physics.bandwidth_hz": 1e5, "rig.physics.snr_at_1m_db": 25, "adapt.every": 2}


def mapped_run(experiment, *faults, name="run", **changes):
    return run_quick(experiment, name, SHORT | {"rig.physics.faults": list(faults)} | changes)


def stages(run):
    return [stage["name"] for stage in run.table("stage")]


def slip_m(run):
    return abs(load_checkpoint(run.folder, load_arrays=False)["rig"]["slip_m"])


@pytest.mark.parametrize("access", ["dedicated", "shared"])
@pytest.mark.parametrize("preset", ["lab", "default"])
def test_a_still_room_gets_the_best_place_in_time_and_no_warning(preset, access):
    keys = {"rig.physics.preset": preset, "rig.link.access": access}
    grade = mapping.grade(0, keys)
    assert -0.002 < grade.excess < 0.02
    assert grade.measured_s < 280
    assert grade.warnings == []


def test_a_blockage_during_parking_is_said_and_kept_out_of_the_map(experiment):
    blockage = {"kind": "blockage", "at_move": 7, "for_s": 60, "db": 6, "clients": ["c04"]}
    seeds = {"seed": 93018, "rig.physics.seed": 93018, "rig.physics.length_m": 10.0}
    run = mapped_run(experiment, blockage, **seeds)
    [warning] = warned(run, "levels_off_map")
    assert warning["values"]["changes"]["offsets_db"] == {"c04": pytest.approx(-6, abs=0.3)}
    assert calibration_error_db(run) < 1
    assert stages(run).count("sweep") == 1


def test_a_stall_on_the_way_to_park_costs_a_homing_and_no_new_sweep(experiment):
    run = mapped_run(experiment, {"kind": "stall", "at_move": 5})
    [warning] = warned(run, "slip_found")
    assert warning["values"]["slip_m"] == pytest.approx(-warning["values"]["x_m"] / 2, abs=0.02)
    assert (slip_m(run), stages(run).count("sweep")) == (0, 1)


@pytest.mark.parametrize("move", range(6, 16))
def test_a_stall_in_any_small_move_of_parking_leaves_the_antenna_on_its_crest(move):
    keys = SHORT | {"rounds": 2}
    healthy = run_faults.ending(2, **keys)
    end = run_faults.ending(2, [{"kind": "stall", "at_move": move}], **keys)
    assert end.objective < 1.01 * healthy.objective
    assert end.off_m < 0.004


def test_with_no_switch_a_slip_ends_the_run_and_gives_its_size(experiment):
    with pytest.raises(HardwareError, match=r"has slipped by -0\.\d+ m.*by_hand"):
        mapped_run(
            experiment, {"kind": "stall", "at_move": 7}, **{"rig.carriage.homing": "by_hand"}
        )


def test_fades_that_change_before_training_get_a_new_sweep(experiment):
    run = mapped_run(experiment, {"kind": "moved", "at_move": 5, "clients": ["c02"]})
    assert warnings_of(run) == ["room_changed_since_sweep"]
    assert stages(run).count("sweep") == 2


def test_fades_that_change_in_training_are_first_looked_for_nearby(experiment):
    moved = {"kind": "moved", "at_s": 5, "clients": ["c01", "c04"]}
    run = mapped_run(experiment, moved, rounds=60, **SLOW_LINK)
    [warning] = warned(run, "fades_changed")
    assert set(warning["values"]["changes"]["new_fades"]) == {"c01", "c04"}
    assert stages(run).count("sweep") == 1
    assert 0 < abs(run.summary["x_m"] - plan_of(run).x_m) <= 0.31
    after_the_change, last = run.table("plan")[1], run.table("plan")[-1]
    assert last["objective"] < 0.97 * after_the_change["objective"]


def test_a_blockage_that_lasts_shifts_the_map_and_needs_no_sweep(experiment):
    blockage = {"kind": "blockage", "at_s": 5, "clients": ["c04"], "db": 9}
    run = mapped_run(experiment, blockage, rounds=80, **SLOW_LINK)
    x_m = np.linspace(0, 3, 300)
    before = Calibration.load(run.folder / "calibration.1.json")
    lost_db = before.snr_db(x_m, ["c01", "c04"]) - run.calibration.snr_db(x_m, ["c01", "c04"])
    assert lost_db.mean(axis=0) == pytest.approx([0, 9], abs=0.3)
    assert (warnings_of(run), stages(run).count("sweep")) == ([], 1)


def test_a_saved_map_replaces_the_sweep_until_the_room_or_the_switch_moves(experiment):
    saved = mapped_run(experiment).folder / "calibration.json"
    reused = mapped_run(experiment, name="again", **{"calibration.file": str(saved)})
    assert (warnings_of(reused), "sweep" in stages(reused)) == ([], False)

    moved = mapped_run(
        experiment, {"kind": "moved"}, name="moved", **{"calibration.file": str(saved)}
    )
    assert (warnings_of(moved), "sweep" in stages(moved)) == (["saved_calibration_outdated"], True)

    with_maps_moved(Calibration.load(saved), 0.015).save(saved)
    shifted = mapped_run(experiment, name="shifted", **{"calibration.file": str(saved)})
    [warning] = warned(shifted, "saved_calibration_outdated")
    assert warning["values"]["mismatch"]["shift_m"] == pytest.approx(0.015, abs=0.001)


def test_a_saved_map_of_a_part_of_the_guide_is_not_used(experiment):
    saved = (
        mapped_run(experiment, **{"rig.carriage.limits_m": [0, 0.6]}).folder / "calibration.json"
    )
    run = mapped_run(experiment, name="whole", **{"calibration.file": str(saved)})
    [warning] = warned(run, "saved_calibration_outdated")
    assert warning["values"]["mismatch"] == {"client": "c01"}


def test_after_a_check_in_training_backlash_leaves_the_antenna_where_it_parked(experiment):
    keys = SLOW_LINK | {"rig.physics.carriage.backlash_m": 0.001, "rounds": 20}
    brief = {"kind": "blockage", "at_s": 5, "clients": ["c04"], "db": 1.5}
    run = mapped_run(experiment, brief, **keys)
    true_m = load_checkpoint(run.folder, load_arrays=False)["rig"]["true_m"]
    assert stages(run).count("prove") == 2
    assert true_m - run.summary["x_m"] == pytest.approx(-0.0005, abs=1e-6)


@pytest.mark.parametrize("move", [1, 2, 3])
def test_a_stall_while_a_saved_map_is_checked_is_mended_with_no_sweep(move):
    keys = SHORT | {"rounds": 2}
    end = run_faults.ending(2, [{"kind": "stall", "at_move": move}], ["saved"], **keys)
    assert (end.sweep_readings, end.off_m < 0.001) == (0, True)


@pytest.mark.parametrize("uses", [["follow"], ["follow", "by_hand"]])
def test_following_in_a_still_room_gives_no_warning(uses):
    end = run_faults.ending(103, uses=uses, rounds=8, **LAB)
    assert end.moves > 30
    assert end.warnings == []


def test_a_stall_while_following_is_measured_and_its_steps_are_named():
    end = run_faults.ending(103, [{"kind": "stall", "at_move": 17}], ["follow"], rounds=8, **LAB)
    assert end.warnings == ["slip_found", "steps_in_doubt"]
    assert abs(end.warning_events[0]["values"]["slip_m"]) == pytest.approx(
        end.worst_off_m, abs=0.002
    )
    assert end.says_it_was_misplaced
    assert end.off_m < 0.001


def test_a_move_that_is_undone_during_the_sweep_leaves_no_trace():
    """The new fades are like the old ones around the place where the two passes stop differing."""
    moved = {"kind": "moved", "at_reading": 22, "for_s": 29.5, "clients": ["c03"]}
    end = run_faults.ending(144, [moved], ["follow"], rounds=1, **LAB)
    assert end.warnings == ["passes_disagree"]
    assert end.error_db < 3.5


@pytest.mark.parametrize("mode", [{}, FEDRAW | {"arrivals": 60}], ids=["fedavg", "fedraw"])
def test_a_resumed_run_on_a_map_repeats_the_whole_one(experiment, mode):
    keys = SHORT | {"rounds": 12} | mode
    whole, cancel = run_quick(experiment, "whole", keys), Event()

    def stop_in_training(event):
        if event["event"] == "arrival" and event["step"] >= 6:
            cancel.set()

    with pytest.raises(Interrupted):
        run_quick(experiment, "parts", keys, cancel=cancel, observer=stop_in_training)
    assert training(resume_experiment(experiment.parent / "parts", report=False)) == training(whole)
