"""Damaged commands and replies, judged by where the rail truly goes."""

import itertools
import re
from contextlib import suppress
from dataclasses import replace
from threading import Event

import pytest

from pinchlab._errors import HardwareError, Interrupted
from pinchlab.drivers.carriage.checks import check_carriage
from pinchlab.mocks.carriage import grbl_dialects
from tests.drivers.carriage.virtual import Once, swap


def single_damages(line):
    """Every flipped bit, changed digit and lost run of bytes."""
    damaged = set()
    for at, byte in enumerate(line):
        others = [byte ^ 1 << bit for bit in range(8)] + [*b"0123456789"] * line[
            at : at + 1
        ].isdigit()
        damaged |= {line[:at] + bytes([other]) + line[at + 1 :] for other in others}
        damaged |= {line[:at] + line[end:] for end in range(at + 1, len(line) + 1)}
    return sorted(damaged - {line})


@pytest.mark.slow
@pytest.mark.parametrize(("firmware", "mark"), [("grbl", b"\n"), ("grblhal", b"X")])
def test_no_damage_to_a_move_takes_it_a_millimetre_past_the_limit(virtual, firmware, mark):
    # A move of 30 mm puts a 30 in the line, and G30 is a rapid to the far end.
    rig = virtual(firmware=firmware, grbl_settings={120: 50, 24: 6000, 26: 0})
    with rig.open(limits_m=(0, 0.03), speed_m_per_s=0.05) as carriage:
        carriage.home()
        rig.sent.clear()
        carriage.move_to(0.03)
        lines = dict.fromkeys(data for data in rig.sent if mark in data)
        farthest_mm, refused = 0.0, 0
        for line, damaged in [(each, d) for each in lines for d in single_damages(each)]:
            carriage.home()
            rig.take_visited_mm()
            rig.damage_command = damage = swap(line, damaged)
            try:
                carriage.move_to(0.03)
                assert rig.rail.carriage_mm == pytest.approx(30, abs=0.02), damaged
            except HardwareError:
                refused += 1
            rig.sleep(60)
            low_mm, high_mm = rig.take_visited_mm()
            assert damage.struck and low_mm > -0.02 and high_mm < 31, damaged
            farthest_mm = max(farthest_mm, high_mm)
    assert refused > 200 and farthest_mm == pytest.approx(30.9, abs=0.02)


@pytest.mark.parametrize("inches", [0, 1])
@pytest.mark.parametrize("firmware", ["grbl", "grblhal", "fluidnc"])
def test_a_damaged_speed_starts_nothing(virtual, firmware, inches):
    rig = virtual(firmware=firmware, grbl_settings={13: inches})
    with rig.open(speed_m_per_s=0.02) as carriage:
        carriage.home()
        carriage.move_to(0.01)
        rig.damage_command = swap(b"F1200.000 G94\n", b"F5200.000 G94\n")
        with pytest.raises(HardwareError, match="at 1200 mm/min was not begun"):
            carriage.move_to(0.5)
    assert rig.rail.carriage_mm == pytest.approx(10)


def test_a_target_that_has_lost_its_g92_is_refused_by_the_firmware(virtual):
    rig = virtual()
    with rig.open() as carriage:
        carriage.home()
        rig.damage_command = lambda data: data.replace(b" G92", b"")
        with pytest.raises(HardwareError, match="error:22"):
            carriage.move_to(0.05)


def test_a_mode_damaged_into_relative_moves_starts_nothing(virtual):
    rig = virtual()
    with rig.open() as carriage:
        carriage.home()
        rig.damage_command = lambda data: data.replace(b"G90", b"G91")
        with pytest.raises(HardwareError, match=r"not begun.*G91"):
            carriage.move_to(0.05)


def test_a_move_cancelled_while_it_is_prepared_is_never_sent(virtual):
    rig, cancel = virtual(), Event()
    with rig.open(cancel) as carriage:
        carriage.home()
        rig.damage_command = Once(b"$G\n".__eq__, lambda data: cancel.set() or data)
        with pytest.raises(Interrupted):
            carriage.move_to(0.05)
    assert b"X.0\n" not in rig.sent


def test_a_move_gone_wrong_after_all_is_braked(virtual):
    rig = virtual()
    with rig.open() as carriage:
        carriage.home()
        rig.damage_command = swap(b"X.0\n", b"X900\n")
        with pytest.raises(HardwareError, match="strayed"):
            carriage.move_to(0.05)
    assert not rig.firmware.motor.moving and rig.rail.carriage_mm < 80


@pytest.mark.parametrize("unlocked", [False, True])
@pytest.mark.parametrize(("firmware", "homing"), [("grbl", 1), ("grblhal", 9)])
def test_a_damaged_homing_command_is_no_homing(virtual, firmware, homing, unlocked):
    for damaged in single_damages(b"$H\n"):
        rig = virtual(firmware=firmware, grbl_settings={22: homing})
        with rig.open() as carriage:
            if unlocked:
                carriage.home()
                carriage.move_to(0.01)
            rig.damage_command = swap(b"$H\n", damaged)
            with suppress(HardwareError):
                carriage.home()
            assert carriage.homed == (abs(rig.rail.carriage_mm) < 0.02), damaged


@pytest.mark.slow
@pytest.mark.parametrize("mask", [0, 1], ids=["WPos", "MPos"])
def test_no_byte_lost_from_a_report_is_a_fault(virtual, mask):
    rig = virtual(grbl_settings={10: mask, 24: 6000, 26: 0}, work_offset_m=-0.3217, start_m=0)
    with rig.open() as carriage:
        # 14 reports span a homing and a move; the longest has 72 bytes. Each place is
        # tried in every third report.
        for report, at in [(nth, at) for nth in range(14) for at in range(nth % 3, 72, 3)]:
            lose = Once(re.compile(b"<").match, lambda r, at=at: r[:at] + r[at + 1 :], report)
            rig.damage_reply = lose
            carriage.home()
            assert carriage.move_to(0.002) == pytest.approx(0.002)
            assert lose.struck and rig.rail.carriage_mm == pytest.approx(2)


@pytest.mark.parametrize("x_m", [0.05, 0.95], ids=["off the path", "near the target"])
def test_one_false_report_does_not_cut_a_move_short(virtual, x_m):
    rig = virtual()
    with rig.open() as carriage:
        carriage.home()
        lose_a_digit = Once(
            re.compile(rb"<Run\|MPos:-9").match, lambda r: r.replace(b"-9", b"-", 1)
        )
        rig.damage_reply = lose_a_digit
        assert carriage.move_to(x_m) == pytest.approx(x_m)
    assert lose_a_digit.struck


@pytest.mark.parametrize(
    ("start", "damaged"),
    [
        (b"[GC:", b"[GC:G1 G54 G17\xff\r\n"),
        (b"[GC:", b"[GC:G1 G5 F600]\r\n"),
        (b"[G28", b"error:7\r\n"),
    ],
)
def test_a_bad_reply_to_a_query_is_asked_for_again(virtual, start, damaged):
    rig = virtual(firmware="grblhal")
    with rig.open() as carriage:
        carriage.home()
        if start == b"[GC:":
            carriage.move_to(0.01)
        rig.damage_reply = damage = Once(lambda line: line.startswith(start), lambda _: damaged)
        carriage.move_to(0.02)
    assert damage.struck and rig.rail.carriage_mm == pytest.approx(20)


def test_a_cable_that_damages_every_report_is_a_fault(virtual):
    rig = virtual()
    with rig.open() as carriage:
        carriage.home()
        rig.damage_reply = lambda line: line.replace(b"MPos", b"Mos")
        with pytest.raises(HardwareError, match="check the cable"):
            carriage.move_to(0.5)
    assert rig.rail.carriage_mm == pytest.approx(0, abs=1e-6)


@pytest.mark.parametrize("firmware", ["grbl", "grblhal", "grblhal_as_grbl", "fluidnc"])
def test_targets_between_steps_add_up_to_no_drift_wear_or_leftover(virtual, firmware):
    rig = virtual(firmware=firmware, work_offset_m=-0.3217, start_up_lines=["G20 G91"])
    with rig.open() as carriage:
        carriage.home()
        for count in range(1, 101):
            carriage.move_to(count * 0.105e-3)
            assert rig.rail.carriage_mm == pytest.approx(count * 0.105, abs=0.007)
    assert (rig.firmware._memory.g92_writes, rig.firmware._offset_mm) == (0, -321.7)


def test_a_grblhal_with_no_x_tool_offset_moves_by_g92_and_is_warned_of_wear(virtual, monkeypatch):
    dialect = replace(grbl_dialects.GRBLHAL, has_x_tool_offset=False)
    monkeypatch.setitem(grbl_dialects.DIALECTS, "grblhal", dialect)
    rig = virtual(firmware="grblhal", grbl_settings={44: 1})
    with rig.open() as carriage:
        carriage.home()
        carriage.move_to(0.02)
    assert (rig.rail.carriage_mm, rig.firmware._memory.g92_writes) == (pytest.approx(20), 1)
    assert [found.remedy for found in check_carriage(carriage.settings, 1.0)[1:]] == ["set $384=1"]


@pytest.mark.parametrize("damaged", [b"$23=0\r\n", b"$2=1\r\n", b""])
def test_a_damaged_setting_does_not_turn_the_rail_around(virtual, damaged):
    rig = virtual(grbl_settings={20: 0, 21: 0})
    rig.damage_reply = damage = swap(b"$23=1\r\n", damaged)
    with rig.open() as carriage:
        carriage.home()
        carriage.move_to(0.02)
    assert damage.struck and rig.rail.carriage_mm == pytest.approx(20)


def test_settings_that_never_read_alike_are_a_fault(virtual):
    rig, count = virtual(), itertools.count()
    rig.damage_reply = lambda line: line.replace(b"$0=10", b"$0=%d" % next(count))
    with pytest.raises(HardwareError, match="the settings differs each time"):
        rig.open()


@pytest.mark.parametrize("nth", range(3))
def test_a_report_that_has_lost_its_pin_hides_no_pressed_switch(virtual, nth):
    rig = virtual(start_m=1)
    rig.rail.drive(10)
    with rig.open() as carriage:
        rig.damage_reply = Once(re.compile(b"<").match, lambda r: r.replace(b":X", b":"), nth)
        with pytest.raises(HardwareError, match="switch is pressed"):
            carriage.home()
    assert rig.rail.visited_mm[1] == pytest.approx(1010)


@pytest.mark.parametrize("mask", [0, 1], ids=["WPos", "MPos"])
def test_a_digit_lost_from_a_listed_offset_is_no_fault(virtual, mask):
    rig = virtual(firmware="grblhal", grbl_settings={10: mask}, work_offset_m=-0.3217)
    with rig.open() as carriage:
        rig.damage_reply = damage = swap(
            b"[G54:-321.700,0.000,0.000]\r\n", b"[G54:-31.700,0.000,0.000]\r\n"
        )
        carriage.home()
        carriage.move_to(0.02)
    assert damage.struck and rig.rail.carriage_mm == pytest.approx(20)
