"""What the real Grbl, grblHAL and FluidNC do that a plain driver gets wrong."""

import re
from pathlib import Path

import pytest

from pinchlab._errors import HardwareError
from pinchlab.drivers.carriage.checks import check_carriage
from pinchlab.drivers.carriage.grbl_start_up import moves_x
from pinchlab.drivers.carriage.settings import CarriageSettings
from pinchlab.mocks.carriage.grbl_memory import Memory
from tests.drivers.carriage.support import read_transcript, scripted_device, traffic

RECORDED = Path(__file__).parent / "transcripts" / "faults"
HAL = {44: 1, 45: 0}


def findings(**keys):
    return check_carriage(CarriageSettings(**{"port": "virtual"} | keys), 1.0)[1:]


def say(rig, line, seconds):
    rig.firmware.receive(line)
    rig.sleep(seconds)
    return rig.firmware.take_output()


def test_the_mock_homes_outwards_from_the_far_switch_as_recorded(virtual):
    rows = read_transcript(RECORDED / "grbl_homing_on_the_far_switch.txt")
    recorded_mm = [float(data.split()[2]) for _, _, data in rows if data.startswith(b"true")]
    rig = virtual(start_m=recorded_mm[0] / 1000)
    rig.rail.switches_mm = (0.0, recorded_mm[0])
    for true_mm in recorded_mm[1:]:
        assert b"ALARM:8" in say(rig, b"$H\n", 5)
        assert rig.rail.carriage_mm == pytest.approx(true_mm)
    assert len(recorded_mm) == 3


@pytest.mark.parametrize(
    ("firmware", "stored"),
    [("grbl", {}), ("grblhal", HAL), ("grblhal", HAL | {10: 1}), ("fluidnc", {})],
)
def test_nothing_homes_from_the_far_switch(virtual, firmware, stored):
    rig = virtual(firmware=firmware, grbl_settings=stored)
    rig.rail.switches_mm = (-2.0, 105.0)
    with rig.open() as carriage:
        carriage.home()
        with pytest.raises(HardwareError, match=r"ALARM:1.*push the carriage off the switch"):
            carriage.move_to(0.15)
        with pytest.raises(HardwareError, match="switch is pressed"):
            carriage.home()
    with rig.open() as carriage:
        with pytest.raises(HardwareError, match=r"switch is pressed.*push the carriage off"):
            carriage.home()
        assert carriage.describe()["switch_pressed"]
    assert [(f.level, "switch is pressed" in f.message) for f in findings()] == [("error", True)]
    assert rig.rail.visited_mm[1] == pytest.approx(105)
    with rig.open() as carriage:
        rig.rail.drive(-10)
        carriage.home()
    assert rig.rail.carriage_mm == pytest.approx(0, abs=1e-6)


def test_the_mock_refuses_the_far_end_as_grblhal_did(virtual):
    path = RECORDED / "grblhal_far_end_refused.txt"
    stored = {int(n): float(v) for n, v in re.findall(rb"\$(\d+)=([\d.]+)", traffic(path, "<"))}
    *_, homing, move, _ = (data for mark, _, data in read_transcript(path) if mark == ">")
    rig = virtual(firmware="grblhal", grbl_settings=stored)
    assert say(rig, homing, 60).endswith(b"ok\r\n")
    assert b"MPos:-298.000" in say(rig, b"?", 0) and b"ALARM:2" in say(rig, move, 1)


@pytest.mark.parametrize("side", [0, 1])
@pytest.mark.parametrize("steps_per_mm", [78.74, 80, 1600])
@pytest.mark.parametrize(
    ("firmware", "stored", "reach_m"),
    [
        ("grbl", {}, 0.298),
        ("grbl", {13: 1, 10: 0}, 0.298),
        ("grblhal", {}, 0.296),
        ("grblhal", {13: 1}, 0.296),
        ("grblhal", {21: 0}, 0.298),
        ("grblhal", {20: 0}, 0.298),
        ("grblhal", {22: 9}, 0.298),
        ("grblhal_as_grbl", {}, 0.296),
        ("fluidnc", {}, 0.3),
    ],
)
def test_both_ends_on_offer_can_be_reached(virtual, firmware, stored, reach_m, steps_per_mm, side):
    stored = stored | {23: side, 100: steps_per_mm, 130: 300}
    rig = virtual(firmware=firmware, grbl_settings=stored, start_m=0.01 if side else 0.99)
    with rig.open() as carriage:
        assert carriage.allowed == ((0.0, reach_m),)
        carriage.home()
        home_mm = rig.rail.carriage_mm
        for x_m in (0.0, reach_m, 0.0):
            carriage.move_to(x_m)
            assert abs(rig.rail.carriage_mm - home_mm) == pytest.approx(x_m * 1000, abs=0.02)


@pytest.mark.parametrize(
    ("line", "moves"),
    [
        ("G91G0X10", True),
        ("g53 g0 x -990", True),
        ("X.5", True),
        ("G28", True),
        ("G2 Y0 I5", True),
        ("G92X0|G0X5", True),
        ("G10 L20 P1 X0&G0 X#<park>", True),
        ("G21 G54 G90", False),
        ("G92X0", False),
        ("G10L20P1X0Y0", False),
        ("G28.1", False),
        ("G20 (was G0 X10)", False),
        ("G20 ; X10", False),
        ("$X", False),
        ("$HX", False),
    ],
)
def test_which_start_up_lines_move(line, moves):
    assert moves_x(line) == moves


@pytest.mark.parametrize("firmware", ["grbl", "grblhal", "fluidnc"])
def test_a_start_up_line_that_moves_rules_out_homing(virtual, firmware):
    rig = virtual(firmware=firmware, start_up_lines=["G54", "G91G0X10"])
    with rig.open() as carriage, pytest.raises(HardwareError, match=r"G91G0X10` moves.*\$N0="):
        carriage.home()
    assert any(f.level == "error" and "G91G0X10" in f.message for f in findings())
    assert rig.take_visited_mm() == (10, 10)


@pytest.mark.parametrize("firmware", ["grbl", "fluidnc"])
def test_a_start_up_move_begun_by_connecting_is_held(virtual, firmware):
    rig = virtual(firmware=firmware, grbl_settings={20: 0, 22: 0})
    rig.firmware._memory.start_up_lines = ["G91G0X100", ""]
    with pytest.raises(HardwareError, match=r"start-up line .*moves the carriage"):
        rig.open(homing="by_hand")
    rig.sleep(60)
    assert rig.rail.carriage_mm < 12


def test_a_start_up_move_that_cannot_be_read_is_no_home(virtual):
    rig = virtual()
    with rig.open() as carriage:
        rig.firmware._memory.start_up_lines = ["G91G0X10", ""]
        rig.damage_reply = lambda line: line.replace(b">G91G0X10", b">G65P100")
        with pytest.raises(HardwareError, match="a start-up line moves"):
            carriage.home()


def rig_that_starts_by_moving_z(virtual, reports):
    """The mock has no Z motor, so this many of its reports are made to show one."""
    rig, running = virtual(start_up_lines=["G53G0Z-5"]), []

    def run_z(line):
        if line.startswith(b">G53G0Z-5"):
            running.extend([b"<Run"] * reports)
        return line.replace(b"<Idle", running.pop()) if running and b"<Idle" in line else line

    rig.damage_reply = run_z
    return rig


def test_a_start_up_move_of_another_axis_is_not_waited_for_without_end(virtual):
    rig = rig_that_starts_by_moving_z(virtual, reports=1000)
    with rig.open() as carriage, pytest.raises(HardwareError, match="a start-up line moves"):
        carriage.home()


def test_a_start_up_move_of_another_axis_is_waited_for(virtual):
    rig = rig_that_starts_by_moving_z(virtual, reports=5)
    with rig.open() as carriage:
        carriage.home()
        carriage.stop()
        carriage.move_to(0.02)
    assert rig.rail.carriage_mm == pytest.approx(20)


def test_a_start_up_line_that_moves_rules_out_zeroing_by_hand(virtual):
    rig = virtual(grbl_settings={20: 0}, start_up_lines=["G91G0X10"])
    with rig.open(homing="by_hand") as carriage, pytest.raises(HardwareError, match="G91G0X10"):
        carriage.set_position(0.01)


def test_a_homing_that_was_seen_may_end_at_any_machine_x(virtual, monkeypatch):
    monkeypatch.setattr(Memory, "home_mm", -900.0)
    rig = virtual(firmware="grblhal")
    with rig.open() as carriage:
        carriage.home()
        carriage.move_to(0.02)
    assert rig.rail.carriage_mm == pytest.approx(20)


def test_fluidnc_s_home_is_where_its_config_file_says(virtual, monkeypatch):
    monkeypatch.setattr(Memory, "home_mm", -300.0)
    with virtual(firmware="fluidnc").open() as carriage:
        assert carriage.axis.setup.home_mm == -300


@pytest.mark.parametrize(("firmware", "query"), [("grbl", b"$N\n"), ("grblhal", b"$LIM\n")])
def test_a_firmware_that_lacks_a_query_is_served(virtual, firmware, query):
    rig = virtual(firmware=firmware, grbl_settings={10: 1})
    rig.damage_command = lambda data: data.replace(query, b"$Z\n")
    with rig.open() as carriage:
        carriage.home()
        carriage.move_to(0.02)
        carriage.stop()
    assert (rig.rail.carriage_mm, rig.firmware._offset_mm) == (pytest.approx(20), 0)


@pytest.mark.parametrize("mask", [0, 1])
@pytest.mark.parametrize(("firmware", "kept_mm"), [("grblhal", -982), ("grblhal_as_grbl", 0)])
def test_an_offset_that_outlives_a_reset_misleads_nobody(virtual, firmware, kept_mm, mask):
    rig = virtual(firmware=firmware, grbl_settings={10: mask})
    with rig.open() as carriage:
        carriage.home()
        carriage.move_to(0.02)
        carriage.stop()
        assert rig.firmware._offset_mm == kept_mm
        assert carriage.position_m == pytest.approx(0.02)
        carriage.move_to(0.03)
    assert (rig.rail.carriage_mm, rig.firmware._offset_mm) == (pytest.approx(30), 0)


@pytest.mark.parametrize("mask", [0, 1])
@pytest.mark.parametrize("firmware", ["grbl", "grblhal"])
def test_start_up_lines_that_only_set_offsets_change_nothing(virtual, firmware, mask):
    lines = ["G10 L20 P1 X7", "G92 X3"]
    rig = virtual(firmware=firmware, grbl_settings={10: mask}, start_up_lines=lines)
    with rig.open() as carriage:
        carriage.home()
        carriage.move_to(0.05)
        carriage.stop()
        assert carriage.move_to(0.02) == pytest.approx(0.02)
    assert rig.rail.carriage_mm == pytest.approx(20)


def test_doctor_passes_the_recorded_fluidnc():
    replies, sent = {}, None
    for mark, _, data in read_transcript(RECORDED / "fluidnc_doctor_home_move.txt"):
        if mark == ">":
            sent = None if data in replies else data
            replies.setdefault(data, b"")
        elif sent:
            replies[sent] += data

    def answer(data):
        parts = re.findall(rb"\$.*\n|!\?|.", data) or [data]
        return b"".join(replies.get(p, b"ok\n" if p == b"\n" else b"error:3\n") for p in parts)

    with scripted_device(answer) as (port, _):
        [found] = check_carriage(CarriageSettings(port=port), 0.3)
    assert found.level == "ok" and re.match("FluidNC 4.0 .* 0 to 0.3 m", found.message)


def test_fluidnc_is_judged_by_its_config_file(virtual):
    virtual(firmware="fluidnc")
    assert findings() == []
    [fast] = findings(speed_m_per_s=0.02)
    assert "`axes/x/homing/seek_mm_per_min: 1200`" in fast.remedy
    [zone] = findings(keep_out_m=[(-0.1, -0.001)])
    assert "the home switch, at x = -0.002 m" in zone.message


def test_fluidnc_is_given_the_time_that_its_slow_homing_takes(virtual):
    rig = virtual(firmware="fluidnc", grbl_settings={25: 100, 130: 50}, start_m=0.045)
    with rig.open() as carriage:
        carriage.home()
    assert rig.rail.carriage_mm == pytest.approx(0, abs=1e-6)


@pytest.mark.parametrize(
    ("firmware", "stored"),
    [("grbl", {}), ("grblhal", {}), ("grblhal", {39: 0}), ("grblhal", {10: 4607}), ("fluidnc", {})],
)
def test_an_orphaned_homing_is_stopped_within_a_few_centimetres(virtual, firmware, stored):
    rig = virtual(firmware=firmware, grbl_settings=stored, start_m=0.9)
    say(rig, b"$H\n", 1)
    rig.take_visited_mm()
    with rig.open(reply_timeout_s=5) as carriage:
        carriage.stop()
    rig.sleep(60)
    low_mm, high_mm = rig.take_visited_mm()
    assert high_mm > 800 and high_mm - low_mm < 35


def test_an_orphaned_move_is_braked_and_not_stopped_dead(virtual):
    rig = virtual(start_m=0.9)
    say(rig, b"$X\nG1 X-800 F6000\n", 1)
    with rig.open() as carriage:
        assert carriage.describe()["state"] == "Idle"
    assert rig.rail.carriage_mm == pytest.approx(800, abs=3)


@pytest.mark.parametrize(("mask", "answers"), [(511, False), (511 + 4096, True)])
def test_grblhal_reports_its_homing_only_if_set_to(virtual, mask, answers):
    rig = virtual(firmware="grblhal", grbl_settings={10: mask}, start_m=0.9)
    assert say(rig, b"$H\n", 1).count(b"<Home") == 1
    assert (b"<Home" in say(rig, b"?", 1)) == answers


@pytest.mark.parametrize("firmware", ["grblhal", "grblhal_as_grbl"])
def test_grblhal_is_known_under_any_banner_and_moves_with_39_off(virtual, firmware):
    rig = virtual(firmware=firmware, grbl_settings={39: 0, 100: 1600}, start_m=0.5)
    with rig.open() as carriage:
        carriage.home()
        carriage.move_to(0.1)
        assert carriage.describe()["firmware"] == "GrblHAL 1.1f"
    assert rig.rail.carriage_mm == pytest.approx(100)
    assert [found.remedy for found in findings()] == ["set $44=1 and $45=0"]


def test_a_true_grbl_1_1f_is_still_grbl(virtual):
    rig = virtual()
    rig.damage_reply = lambda line: line.replace(b"1.1h", b"1.1f")
    with rig.open() as carriage:
        carriage.home()
        assert carriage.describe()["firmware"] == "Grbl 1.1f"
