"""A server and real clients with no modem between them: the air here carries whole packets."""

import queue
import time
from contextlib import contextmanager
from dataclasses import dataclass, field
from types import SimpleNamespace

from pinchlab.fl_runtime.air.mac import MacScheduler
from pinchlab.fl_runtime.network.server import Server
from pinchlab.fl_runtime.network.settings import ServerSettings
from pinchlab.fl_runtime.transport import Joined
from tests.fl_runtime.network.support import LAYOUT, SIZE, AddOne, clients, expect

RATE_HZ = 1e4
# Sizes that divide neither each other nor an update.
LADDER = [
    SimpleNamespace(index=i, name=f"s{i}", snr_db=db, packet_bytes=size, bits_per_sample=bits)
    for i, (db, size, bits) in enumerate([(0, 113, 1), (5, 229, 2), (10, 347, 3), (15, 461, 4)])
]
RADIO = {"uplink": "radio", "rig.link.access": "shared", "rig.physics.bandwidth_hz": 1e6}


class Air:
    """The ear, and the log of all that was sent. `tamper` may change a burst's packets."""

    ladder, sample_rate_hz, lost_samples = LADDER, RATE_HZ, False

    def __init__(self):
        self.bursts, self.log, self.snr_db = queue.SimpleQueue(), [], {}
        self.tamper = lambda name, scheme, packets: packets
        self.listening, self.tones_db = False, {}

    def signal_s(self, scheme, packets):
        return packets * 1e-6

    def listen(self):
        self.listening = True

    def stop_listening(self):
        self.listening = False

    def hear_tones(self, tones_hz):
        self.listen()
        time.sleep(0.002)
        return {hz: db for hz, db in dict(self.tones_db).items() if db is not None}

    def take_warnings(self):
        return []

    def hear(self, begin, is_over):
        begin()
        while not (is_over() and self.bursts.empty()):
            try:
                yield self.bursts.get(timeout=0.002)
            except queue.Empty:
                continue


@dataclass
class FakeTransmitter:
    air: Air
    name: str
    tone_hz: float | None = None
    sample_rate_hz: float = RATE_HZ
    ladder: list = field(default_factory=lambda: LADDER)
    underruns: int = 0
    piloting: bool = False

    def send(self, packets, scheme, stop):
        air, chosen, snr_db = self.air, LADDER[scheme], self.air.snr_db.get(self.name, 20)
        assert all(len(packet) <= chosen.packet_bytes for packet in packets)
        air.log.append((self.name, scheme, list(packets)))
        packets = [packet if snr_db >= chosen.snr_db else None for packet in packets]
        if snr_db >= -3:
            packets = air.tamper(self.name, scheme, packets)
            air.bursts.put(SimpleNamespace(scheme=chosen, snr_db=snr_db, packets=packets))
        return self.underruns

    def pilot(self, on):
        self.piloting = on
        self.air.tones_db[self.tone_hz] = 20 if on else None


def radio_server(air, names, tones_hz=None, **settings):
    band = MacScheduler(air, tones_hz or {})
    server = Server(ServerSettings(**settings), names, LAYOUT, SIZE, shared_band=True, band=band)
    return server, band


@contextmanager
def on_the_air(*names, tones_hz=None):
    air, tones_hz = Air(), tones_hz or {}
    transmitters = {name: FakeTransmitter(air, name, tones_hz.get(name)) for name in names}
    server, band = radio_server(air, names, tones_hz)
    band.set_forecasts(dict.fromkeys(names, 20.0), 0.0, False)
    with (
        server,
        clients(server.address, {name: AddOne() for name in names}, transmitters=transmitters),
    ):
        for _ in names:
            expect(server, Joined)
        yield SimpleNamespace(server=server, band=band, air=air, transmitters=transmitters)
