"""The mock against recordings of the real firmware, and against the Zaber protocol's examples."""

import re
import time
from dataclasses import replace

import pytest
import serial

from pinchlab.mocks.carriage.grbl import GrblFirmware
from pinchlab.mocks.carriage.grbl_dialects import GRBL, GRBLHAL
from pinchlab.mocks.carriage.grbl_memory import Memory
from pinchlab.mocks.carriage.mechanics import Motor, Rail
from pinchlab.mocks.carriage.zaber import ZaberFirmware
from tests.drivers.carriage.support import TRANSCRIPTS, read_transcript, wait_until

RECORDED_RAIL = {20: 1, 21: 1, 22: 1, 23: 1, 24: 600, 25: 3000, 26: 25, 27: 2}
RECORDED_RAIL |= {100: 80, 110: 6000, 120: 500, 130: 1000, 132: 2}
# Where a hold or a reset leaves the axis depends on timing.
CUT_SHORT = ("grbl_05", "grbl_06", "grbl_07", "grbl_08", "grbl_14", "grblhal")
TICK_S = 0.001


class Replay:
    """Sends what was recorded. Time passes as recorded, but never past the end of a motion that
    the next report shows to be under way, and for as long as an awaited reply takes."""

    def __init__(self, path):
        self.name, self.rows = path.stem, read_transcript(path)
        factory = self.name.startswith(("grbl_01", "grblhal"))
        dialect = GRBLHAL if self.name.startswith("grblhal") else GRBL
        dialect = replace(dialect, homes_z_first="stock_build" in self.name)
        self.motor = Motor(Rail((0.0, 20_000.0), 5.0, 0.0))
        if factory:
            self.motor.rail.switches_mm = (-1e4, 1e4)
        memory = Memory(dialect, {} if factory else RECORDED_RAIL, 0.0)
        self.firmware = GrblFirmware(self.motor, dialect, memory, boot_s=0.02)
        self.output = b""

    def run(self):
        """Yields (the last thing sent, the recorded reply, the mock's reply)."""
        sent, clock_s = b"", 0.0
        for index, (mark, stamp_s, data) in enumerate(self.rows):
            if mark == "<" and data != b"error:7\r\n":
                yield sent, data.decode().strip(), self.next_line()
            elif mark == ">":
                self.pass_time(stamp_s - clock_s, index, data)
                self.firmware.receive(sent := data)
            elif data == b"port opened":
                self.firmware.power_on()
            elif data == b"motor stalls":
                self.firmware.stall()
            elif data.startswith(b"true") and not self.name.startswith(CUT_SHORT):
                assert self.motor.rail.carriage_mm == pytest.approx(float(data.split()[3]))
            clock_s = stamp_s if mark != "#" else clock_s
        assert self.output + self.firmware.take_output() == b""

    def pass_time(self, seconds, index, data):
        reply = next((text for mark, _, text in self.rows[index:] if mark == "<"), b"")
        if data == b"?" and reply.startswith((b"<Idle", b"<Hold:0")):
            while self.motor.moving:
                self.firmware.advance(TICK_S)
        if self.motor.moving and reply.startswith((b"<Run", b"<Jog", b"<Hold:1")):
            seconds = min(seconds, self.motor.remaining_s / 2)
        self.firmware.advance(max(0.0, seconds))

    def next_line(self):
        for _ in range(20_000):
            self.output += self.firmware.take_output()
            if b"\r\n" in self.output:
                line, _, self.output = self.output.partition(b"\r\n")
                return line.decode()
            self.firmware.advance(TICK_S)
        return None


def without_timing(line, name):
    if name.startswith(CUT_SHORT) or re.match("<(Run|Jog|Hold:1|Home)", line):
        line = re.sub(r"Pos:[-\d.]+|FS:[\d.]+", "#", line)
        line = re.sub(r"Bf:\d+", "Bf", line)
    # Single precision, which the mock does not imitate, decides ties in the last digit.
    return re.sub(r"(Pos:-?\d+\.\d\d)\d,", r"\1,", line)


@pytest.mark.parametrize(
    "path",
    [path for path in TRANSCRIPTS if path.stem.startswith("grbl_")],
    ids=lambda path: path.stem,
)
def test_grbl_gives_the_recorded_replies(path):
    for sent, recorded, given in Replay(path).run():
        assert without_timing(given, path.stem) == without_timing(recorded, path.stem), sent


def test_grblhal_gives_the_recorded_replies():
    replay = Replay(TRANSCRIPTS[-1])
    # The driver sends no G99, and the recording ends with a hang of the simulator.
    skipped = [i for i, row in enumerate(replay.rows) if row[2] == b"G99\n"]
    replay.rows = replay.rows[: skipped[0]] + replay.rows[skipped[-1] + 5 : -4]
    for sent, recorded, given in replay.run():
        if recorded.startswith("<"):
            # The driver skips the optional fields, whose cadence differs from Grbl's.
            extras = r"\|(Ov|A|H|TLR|WCO|WCS|Sc|MPG|T|P|FW):[^|>]*"
            recorded, given = re.sub(extras, "", recorded), re.sub(extras, "", given)
        assert without_timing(given, "grblhal") == without_timing(recorded, "grblhal"), sent


def test_a_move_takes_the_closed_form_time():
    motor = Motor(Rail((0.0, 1000.0), 5.0, 0.0))
    motor.start(48.0, speed=100.0, acceleration=500.0, switches=True)
    motor.advance(0.1)
    assert motor.position_mm == pytest.approx(500 * 0.1**2 / 2)
    assert motor.remaining_s == pytest.approx(48 / 100 + 100 / 500 - 0.1)


@pytest.mark.parametrize(
    ("sent", "reply"),
    [
        (b"/1 1 04 move abs 1000:EC\n", b"@01 1 04 RJ IDLE WR BADDATA:"),
        (b"/1 1 04 move abs 1000:ED\n", b""),
        (b"/2 home\n", b""),
        (b"/\n", b"@01 0 OK IDLE WR 0\r\n"),
        (b"/1 1 get pos\n", b"@01 1 OK IDLE WR 1000000\r\n"),
        (b"/1 1 dance\n", b"@01 1 RJ IDLE WR BADCOMMAND\r\n"),
    ],
)
def test_an_unhomed_zaber(sent, reply):
    firmware = ZaberFirmware(Motor(Rail((0.0, 1010.0), 5.0, 0.0)), 1000.0, "7.38", {})
    firmware.receive(sent)
    assert re.sub(rb"(?<=:)\w\w\r\n", b"", firmware.take_output()) == reply


@pytest.mark.parametrize("transport", ["pty", "socket"])
def test_opening_reboots_the_board_but_leaves_the_rail(start_mock, transport):
    mock = start_mock(transport=transport)
    for command, position in [(b"$X\nG1 X-100 F6000\nG4 P0\n", b"-100.000"), (b"", b"0.000")]:
        with serial.serial_for_url(mock.driver_settings()["port"], timeout=1) as port:
            # A banner that came before pyserial flushed its input is asked for again.
            while not port.read_until(b"unlock]\r\n").endswith(b"unlock]\r\n"):
                port.write(b"\x18")
            port.timeout = 60
            for line in command.splitlines(keepends=True):
                port.write(line)
                port.read_until(b"ok\r\n")
            port.write(b"?")
            assert b"MPos:" + position in port.read_until(b">")
        wait_until(lambda: not mock._wire.connected)
        assert mock.true_position_m == pytest.approx(0.15)


def test_an_idle_mock_sleeps(start_mock, connect, monkeypatch):
    mock = start_mock()
    connect(mock).home()
    wakings = []
    read = mock._wire.read
    monkeypatch.setattr(mock._wire, "read", lambda: wakings.append(1) or read())
    time.sleep(0.2)
    assert len(wakings) <= 3
