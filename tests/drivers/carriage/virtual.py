"""The Grbl driver and the mock firmware on one simulated clock, so that a test can try every
damage to a line, and measure distances that in real time would depend on the host."""

from pinchlab.drivers.carriage import grbl, grbl_session
from pinchlab.drivers.carriage.carriage import open_carriage
from pinchlab.drivers.carriage.ownership import PositionRecord
from pinchlab.drivers.carriage.settings import CarriageSettings
from pinchlab.mocks.carriage.device import build_firmware
from pinchlab.mocks.carriage.settings import MockCarriageSettings

TICK_S = 0.025


class VirtualRig:
    """Serves as both the driver's port and its clock. Opening it reboots nothing."""

    def __init__(self, monkeypatch, **keys):
        keys = {"time_scale": 1, "backlash_m": 0, "start_m": 0.01} | keys
        self.firmware = build_firmware(MockCarriageSettings(**keys), 1.0)
        self.rail = self.firmware.motor.rail
        self.damage_command = self.damage_reply = lambda data: data
        self.sent, self._now_s, self._unread = [], 0.0, b""
        self.sleep(1.0)
        self.firmware.take_output()
        monkeypatch.setattr(grbl, "SerialPort", lambda *_: self)
        # Writing it would take most of these tests' time.
        monkeypatch.setattr(PositionRecord, "save", lambda *_: None)
        for module in (grbl, grbl_session):
            monkeypatch.setattr(module, "time", self)

    def open(self, cancel=None, **keys):
        given = {"port": "virtual", "settle_s": 0, "reply_timeout_s": 1} | keys
        return open_carriage(CarriageSettings(**given), 1.0, cancel=cancel)

    def take_visited_mm(self):
        visited, self.rail.visited_mm = self.rail.visited_mm, (self.rail.carriage_mm,) * 2
        return visited

    def monotonic(self):
        return self._now_s

    def sleep(self, seconds):
        self._now_s += seconds
        self.firmware.advance(seconds)

    def write(self, data):
        self.sent.append(data)
        self.firmware.receive(self.damage_command(data))

    @property
    def waiting(self):
        lines = self.firmware.take_output().splitlines(keepends=True)
        self._unread += b"".join(map(self.damage_reply, lines))
        return len(self._unread)

    def read(self):
        if not self.waiting:
            self.sleep(TICK_S)
        data, self._unread = self._unread, b""
        return data

    def close(self):
        pass


class Once:
    """Damages the first message that `wanted` picks, or the one after `skip` such."""

    def __init__(self, wanted, damage, skip=0):
        self.wanted, self.damage, self.skip = wanted, damage, skip

    def __call__(self, data):
        if not self.wanted(data):
            return data
        self.skip -= 1
        return self.damage(data) if self.skip == -1 else data

    @property
    def struck(self):
        return self.skip < 0


def swap(line, other):
    return Once(line.__eq__, lambda _: other)
