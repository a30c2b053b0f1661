"""One move of the simulated rig, during which its radios are read without a pause."""

import math
from collections.abc import Generator

import numpy as np

from pinchlab._arrays import Floats
from pinchlab._errors import HardwareError
from pinchlab.controller.rig.level_scale import in_link_bandwidth
from pinchlab.controller.rig.scan import RadioScan, Scan
from pinchlab.controller.rig.stopwatch import Stopwatch
from pinchlab.controller.settings.rig import RigSettings
from pinchlab.drivers.carriage import geometry
from pinchlab.drivers.carriage.settings import Motion
from pinchlab.drivers.carriage.track import Track
from pinchlab.mocks.presets import SAMPLE_RATE_HZ
from pinchlab.mocks.simulation import Simulation
from pinchlab.mocks.streams import Streams

_PART_M = 0.25
_PATH_ERROR_M = 5e-6


class SimulatedScan:
    """Drives a homed, simulated carriage to a target that has been checked."""

    def __init__(
        self,
        simulation: Simulation,
        rig: RigSettings,
        stopwatch: Stopwatch,
        to_m: float,
        speed_m_per_s: float,
        step_m: float,
    ) -> None:
        assert rig.carriage
        assert simulation.progress.believed_m is not None
        self._simulation, self._rig, self._stopwatch = simulation, rig, stopwatch
        self._carriage, self._began_s = rig.carriage, stopwatch.elapsed_s
        motion = Motion(
            speed_m_per_s=speed_m_per_s, acceleration_m_per_s2=rig.carriage.acceleration_m_per_s2
        )
        self._track = Track(motion, simulation.progress.believed_m)
        self._track.head_for(to_m, 0.0)
        self._path_s = _corners_s(self._track)
        self._path_m = np.array([self._track.at(at_s) for at_s in self._path_s.tolist()])
        self._radios = rig.radios_in_use
        discards = {name: r.capture_size(SAMPLE_RATE_HZ)[0] for name, r in self._radios.items()}
        self._streams = Streams(simulation, discards, speed_m_per_s, step_m)
        self._clients = {
            radio: [client for client in rig.clients if client.radio == radio] for radio in discards
        }
        links = rig.mock_links
        self._columns = {
            radio: [self._streams.clients[radio].index(links[client.name]) for client in clients]
            for radio, clients in self._clients.items()
        }

    def parts(self, linger_s: float) -> Generator[Scan, None, None]:
        """Yield the move part by part. However it ends, the carriage is then at rest."""
        streams, end_s = self._streams, self._path_s[-1] + linger_s
        if self._track.legs:
            self._simulation.begin_move()
        try:
            while True:
                with self._stopwatch.running():
                    part = self._read_part(end_s)
                yield part
                if streams.now_s >= end_s - 1e-9 and not any(streams.silent_s.values()):
                    return
        finally:
            self._brake()

    def _read_part(self, end_s: float) -> Scan:
        streams, from_s = self._streams, self._streams.now_s
        for_s = _PART_M / self._track.motion.speed_m_per_s
        if from_s < end_s:
            for_s = min(for_s, end_s - from_s)
        for name, radio in self._radios.items():
            if streams.silent_s[name] >= radio.timeout_s - 1e-9:
                raise HardwareError(f"radio {name}: no samples came from the simulated radio")
            for_s = min(for_s, radio.timeout_s - streams.silent_s[name])
        heard = streams.read(for_s, self._from_home_m)
        inside = (from_s < self._path_s) & (self._path_s < streams.now_s)
        path_s = np.r_[from_s, self._path_s[inside], streams.now_s]
        path_m = np.interp(path_s, self._path_s, self._path_m)
        self._simulation.progress.believed_m = float(path_m[-1])
        radios = {name: self._on_uplink(name, *readings) for name, readings in heard.items()}
        return Scan(self._began_s + path_s, path_m, radios)

    def _from_home_m(self, at_s: Floats) -> Floats:
        x_m: Floats = np.interp(at_s, self._path_s, self._path_m)
        return self._carriage.direction * (x_m - self._carriage.offset_m)

    def _on_uplink(self, radio: str, t_s: Floats, snr_db: Floats) -> RadioScan:
        clients = self._clients[radio]
        offsets_db = np.array([client.uplink_offset_db for client in clients])
        offsets_db += in_link_bandwidth(self._rig, 0.0, SAMPLE_RATE_HZ)
        return RadioScan(
            tuple(client.name for client in clients),
            self._began_s + t_s,
            snr_db[:, self._columns[radio]] + offsets_db,
            self._streams.floor_db + offsets_db,
        )

    def _brake(self) -> None:
        simulation, now_s = self._simulation, self._streams.now_s
        if (here_m := simulation.progress.believed_m) is None or now_s >= self._track.rest_s:
            return
        self._track.brake(now_s)
        rest_m = round(self._track.target_m, 9)
        simulation.continue_move(*(geometry.to_axis(self._carriage, x) for x in (here_m, rest_m)))
        simulation.progress.believed_m = rest_m
        simulation.spend(max(self._track.rest_s - now_s, 0.0))


def _corners_s(track: Track) -> Floats:
    """Return times between which a move from time 0 is straight, to within `_PATH_ERROR_M`."""
    rest_s, acceleration = max(track.rest_s, 0.0), track.motion.acceleration_m_per_s2
    ramp_s = min(track.motion.speed_m_per_s / acceleration, rest_s / 2)
    pieces = math.ceil(ramp_s / math.sqrt(8 * _PATH_ERROR_M / acceleration))
    ramp = np.linspace(0, ramp_s, pieces + 1)
    return np.unique(np.r_[ramp, rest_s - ramp])
