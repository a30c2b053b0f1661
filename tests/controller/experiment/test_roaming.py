"""Slips while the antenna follows the uploads, graded by where it truly was."""

import pytest

from benchmarks import run_faults
from pinchlab import HardwareError

BY_HAND = ["follow", "by_hand"]
TWO_CLIENTS = {"rig.physics.clients": 2, "rig.carriage.speed_m_per_s": 0.1, "rounds": 30}


def stall(move):
    return [{"kind": "stall", "at_move": move}]


@pytest.mark.slow
def test_two_clients_and_no_switch_are_told_before_training_what_would_not_show():
    [warning] = run_faults.ending(92015, uses=BY_HAND, **TWO_CLIENTS).warning_events
    assert warning["code"] == "small_slips_invisible"
    assert 0.1 < warning["values"]["least_visible_m"] < 0.73


@pytest.mark.slow
def test_a_slip_with_no_switch_stops_the_run():
    with pytest.raises(HardwareError, match=r"slipped by about \+0\.[6-9]"):
        run_faults.ending(92015, stall(42), BY_HAND, **TWO_CLIENTS)


@pytest.mark.slow
def test_a_slip_with_no_switch_that_only_the_last_check_finds_is_measured():
    end = run_faults.ending(92015, stall(48), BY_HAND, **TWO_CLIENTS)
    assert end.warnings[-1] == "slipped_without_switch"
    assert abs(end.warning_events[-1]["values"]["slip_m"]) == pytest.approx(end.off_m, abs=0.25)
    assert end.off_m > 0.5 and end.says_it_was_misplaced
    assert not end._replace(warning_events=end.warning_events[:-1]).says_it_was_misplaced


@pytest.mark.slow
def test_travel_that_dead_radios_left_unchecked_is_named():
    end = run_faults.ending(11, [{"kind": "dead_radio", "at_s": 1}, *stall(50)], ["follow"])
    assert end.misplaced_steps and end.says_it_was_misplaced


@pytest.mark.slow
@pytest.mark.parametrize("move", [55, 57])
def test_the_steps_named_as_in_doubt_include_every_one_that_was_wrong(move):
    end = run_faults.ending(11, stall(move), ["follow"])
    assert len(end.misplaced_steps) > 3
    [doubt] = [each["values"] for each in end.warning_events if each["code"] == "steps_in_doubt"]
    assert doubt["first_step"] <= min(end.misplaced_steps)
    assert doubt["last_step"] == max(end.misplaced_steps)
    assert end.off_m < 0.001
