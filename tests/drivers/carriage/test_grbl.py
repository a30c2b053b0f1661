"""Each way in which a plain Grbl driver fails."""

import re
import threading

import pytest
import serial

from pinchlab._errors import HardwareError, Interrupted
from pinchlab.drivers.carriage import grbl_session
from pinchlab.drivers.carriage.carriage import open_carriage
from pinchlab.drivers.carriage.grbl_setup import numbers_in
from pinchlab.drivers.carriage.settings import CarriageSettings
from tests.drivers.carriage.support import (
    TRANSCRIPTS,
    read_transcript,
    scripted_device,
    traffic,
    wait_until,
)


@pytest.fixture
def short_boot(monkeypatch):
    monkeypatch.setattr(grbl_session, "_BOOT_S", 0.1)
    monkeypatch.setattr(grbl_session, "_FIRST_ASK_S", 0.02)


@pytest.mark.parametrize(
    ("firmware", "stored"),
    [
        ("grbl", {10: 0}),
        ("grbl", {10: 2, 13: 1, 23: 0}),
        ("grbl", {10: 3, 13: 1, 100: 53.333}),
        ("grblhal", {10: 0, 13: 1}),
        ("grblhal", {22: 7, 23: 6}),
    ],
)
def test_any_report_mask_unit_side_and_work_offset(start_mock, connect, tmp_path, firmware, stored):
    mock = start_mock(firmware=firmware, grbl_settings=stored, work_offset_m=-0.3217)
    carriage = connect(mock, log_path=tmp_path / "log")
    carriage.home()
    for x_m in (0.0, 0.6543, 1.0):
        assert carriage.move_to(x_m) == pytest.approx(x_m, abs=3e-5)
        assert mock.true_position_m == pytest.approx(x_m, abs=3e-5)
    lines = re.sub(rb"[?!\x18]", b"", traffic(tmp_path / "log", ">")).splitlines()
    queries = rb"\$([$#GHIN]|LIM)"
    moves = rb"G21 G90 G93 G1 F1|X-?\d+\.\d+ G(92|43\.1)|F\d+\.\d+ G94|X\.0|G4 P0"
    assert all(re.fullmatch(queries + b"|" + moves, line) for line in lines)


@pytest.mark.parametrize("side", [0, 1])
def test_the_very_end_of_the_travel_trips_no_soft_limit(start_mock, connect, side):
    stored = {13: 1, 23: side, 100: 53.333, 130: 500, 27: 1.01}
    carriage = connect(start_mock(grbl_settings=stored, start_m=0.5), offset_m=0, direction=1)
    carriage.home()
    assert carriage.allowed == ((0.0, 0.49899),)
    assert carriage.move_to(0.49899) == pytest.approx(0.49899, abs=3e-5)


def test_factory_settings_move_nothing(start_mock, connect):
    mock = start_mock(grbl_settings={20: 0, 22: 0})
    with pytest.raises(HardwareError, match=r"homing is turned off.*\$22=1"):
        connect(mock).home()
    assert mock.take_visited_m() == (0.25, 0.25)


def test_the_ok_after_failed_homing_is_not_success(short_boot):
    """The replies are the recorded bytes of the stock build."""
    settings_rows, homing_rows = read_transcript(TRANSCRIPTS[0]), read_transcript(TRANSCRIPTS[10])
    replies = {b"\x18": b"".join(data for _, _, data in homing_rows[1:4])}
    for mark, _, data in settings_rows + homing_rows:
        if mark == ">":
            replies[sent := data] = b""
        elif mark == "#":
            sent = None
        elif sent:
            replies[sent] += data

    def answer(data):
        return b"".join(replies.get(p, b"") for p in re.findall(rb"\$.\n|.", data, re.DOTALL))

    with (
        scripted_device(answer) as (port, heard),
        open_carriage(CarriageSettings(port=port), 1.0) as carriage,
    ):
        with pytest.raises(HardwareError, match=r"ALARM:9.*homes Z first"):
            carriage.home()
        assert not carriage.homed
    assert b"G1" not in heard and b"$X" not in heard


@pytest.mark.parametrize(
    ("answer", "words"),
    [
        (lambda data: b"", "no reply"),
        (lambda data: data + b"\n", "no Grbl"),
        (lambda data: b"ok\r\n", "no Grbl"),
        (lambda data: b"$GPGGA,123519,4807.038,N\r\n\xff\xfe" * 20, "no Grbl"),
        (lambda data: b"Grbl 0.9j ['$' for help]\r\n", "too old|no reply"),
    ],
    ids=["silent", "echo", "always ok", "gps", "old banner"],
)
def test_another_device_is_sent_no_line(short_boot, answer, words):
    with scripted_device(answer) as (port, heard), pytest.raises(HardwareError, match=words):
        open_carriage(CarriageSettings(port=port, reply_timeout_s=0.2), 1.0)
    assert set(heard) <= set(b"?\x18")


@pytest.mark.parametrize(
    ("left", "moving"),
    [
        (b"$X\nG1 X-200 F6\n", True),
        (b"$X\n$J=G91 X-200 F6\n", True),
        (b"$X\nG1 X-200 F6\n!", False),
        (b"$X\nG20 G91\nG1 F100 X-3", False),
        (b"$X\nG1 X10 F600\n", False),
        (b"$HX\n", False),
    ],
    ids=["running", "jogging", "held", "half a line", "locked up", "stuck in Home"],
)
def test_a_board_that_does_not_reboot_is_taken_over(start_mock, connect, short_boot, left, moving):
    mock = start_mock(reboot_on_open=False, time_scale=50)
    with serial.Serial(mock.driver_settings()["port"], timeout=0.1) as port:
        while not port.readline().startswith(b"<"):
            port.write(b"?")
        port.timeout = 60
        port.write(left.removesuffix(b"!"))
        port.read_until(b"error:3" if b"$HX" in left else b"ok")
        port.write(b"!" * left.endswith(b"!"))
        wait_until(lambda: mock.moving == moving)
    carriage = connect(mock, reply_timeout_s=3)
    assert not mock.moving
    carriage.home()
    carriage.move_to(0.1)
    assert mock.true_position_m == pytest.approx(0.1)


def test_a_restart_between_moves_is_noticed_before_moving(start_mock, connect):
    mock = start_mock(grbl_settings={20: 0, 22: 0})
    carriage = connect(mock, homing="by_hand")
    carriage.set_position(0.25)
    with mock._lock:
        mock._firmware.power_on()
    with pytest.raises(HardwareError, match="restarted"):
        carriage.move_to(0.5)
    assert mock.moves == 0


@pytest.mark.slow
@pytest.mark.parametrize("command", [b"$H", b"G1", b"X.0", b"G4"])
def test_a_lost_ok_is_a_fault_and_no_hang(start_mock, connect, monkeypatch, command):
    mock = start_mock()
    carriage = connect(mock)
    carriage.home()
    read, write, sent = mock._wire.read, mock._wire.write, bytearray()
    monkeypatch.setattr(mock._wire, "read", lambda: (sent.extend(data := read()), data)[1])
    monkeypatch.setattr(
        mock._wire, "write", lambda data: write(data.replace(b"ok\r\n", b"", command in sent))
    )
    carriage.axis._session.timeout_s = 0.3
    with pytest.raises(HardwareError, match=r"confirmed|no reply"):
        carriage.home() if command == b"$H" else carriage.move_to(0.1)
    assert not carriage.homed


def test_cancelled_homing_stops_and_leaves_no_reference(start_mock, connect):
    mock = start_mock(time_scale=5, grbl_settings={25: 10})
    cancel = threading.Event()
    carriage = connect(mock, cancel)
    threading.Thread(target=lambda: (wait_until(lambda: mock.moving), cancel.set())).start()
    with pytest.raises(Interrupted):
        carriage.home()
    assert not mock.moving and not carriage.homed


def test_passwords_in_the_settings_are_not_kept():
    listing = {75: "12345678", 100: "80", 110: "500", 120: "10", 130: "200", 330: "4321"}
    assert set(numbers_in(listing)) == {100, 110, 120, 130}
