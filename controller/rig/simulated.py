"""The drivers' side of the in-process mock: the rig file's geometry, and the time that it costs."""

from collections.abc import Collection
from contextlib import ExitStack
from threading import Event
from typing import Any

from pinchlab._errors import HardwareError
from pinchlab.controller.rig.glide import Clock, Glide
from pinchlab.controller.rig.rig import Rig
from pinchlab.controller.settings.rig import RigSettings
from pinchlab.drivers.carriage import geometry
from pinchlab.drivers.carriage.settings import CarriageSettings, Motion
from pinchlab.drivers.radio.reading import SnrReading
from pinchlab.mocks.control import Control
from pinchlab.mocks.handle import Curve, MockHandle
from pinchlab.mocks.presets import SAMPLE_RATE_HZ
from pinchlab.mocks.simulation import Simulation

_SWEEP_S = 0.1


class _Carriage:
    def __init__(self, simulation: Simulation, rig: RigSettings) -> None:
        assert rig.carriage
        self._simulation, self._settings, self.allowed = simulation, rig.carriage, rig.parking

    @property
    def position_m(self) -> float | None:
        return self._simulation.progress.believed_m

    def home(self) -> None:
        progress = self._simulation.progress
        if self._settings.homing == "by_hand" and progress.believed_m is not None:
            return
        way_m = progress.true_m, self._simulation.home()
        self._simulation.spend(geometry.move_time_s(self._settings, *way_m))
        progress.believed_m = self._settings.offset_m

    def move_to(self, x_m: float) -> float:
        progress, settings = self._simulation.progress, self._settings
        geometry.check_target(settings, self.allowed, x_m)
        if (from_m := progress.believed_m) is None:
            raise HardwareError("the carriage must be homed before it moves")
        takes_s = geometry.move_time_s(settings, from_m, x_m)
        for stop_m in geometry.route(settings, from_m, float(x_m)):
            if stop_m != from_m:
                self._simulation.travel(*(geometry.to_axis(settings, x) for x in (from_m, stop_m)))
                progress.believed_m = from_m = stop_m
        self._simulation.spend(takes_s)
        return from_m

    def latch(self, fault: str) -> None:
        self._simulation.progress.believed_m = None

    def describe(self) -> dict[str, Any]:
        return {"driver": "simulated"}


class _Glide(Glide):
    """The simulated motor is led along the track, and meets its faults on the way."""

    moves_the_rig = True

    def __init__(self, simulation: Simulation, settings: CarriageSettings, clock: Clock) -> None:
        super().__init__(settings, clock, real_time=False)
        self._simulation, self._settings = simulation, settings
        self._leg_began_s: float | None = None

    def pass_through(self, x_m: float) -> None:
        progress, legs = self._simulation.progress, self.track.legs
        if legs and self._leg_began_s != legs[0].began_s:
            self._leg_began_s = legs[0].began_s
            self._simulation.begin_move()
        if (from_m := progress.believed_m) is not None and from_m != x_m:
            self._simulation.continue_move(
                *(geometry.to_axis(self._settings, x) for x in (from_m, x_m))
            )
            progress.believed_m = x_m

    @property
    def state(self) -> dict[str, Any]:
        return super().state | {"leg_began_s": self._leg_began_s}

    def restore(self, state: dict[str, Any]) -> None:
        super().restore(state)
        self._leg_began_s = state["leg_began_s"]


class _Radios:
    def __init__(self, simulation: Simulation, rig: RigSettings) -> None:
        self._simulation, self._links = simulation, _links(rig, rig.tones)
        self._captures = {n: r.capture_size(SAMPLE_RATE_HZ) for n, r in rig.radios_in_use.items()}
        self._timeout_s = max((r.timeout_s for r in rig.radios_in_use.values()), default=0.0)

    def read(self, cancel: Event | None = None) -> dict[str, SnrReading]:
        try:
            heard = self._simulation.read(self._captures)
        except HardwareError:
            self._simulation.spend(self._timeout_s)
            raise
        samples = max(map(sum, self._captures.values()), default=0)
        self._simulation.spend(samples / SAMPLE_RATE_HZ)
        return {client: SnrReading(*heard[link]) for client, link in self._links.items()}

    def describe(self) -> dict[str, Any]:
        return {radio: {"source": "simulated"} for radio in self._captures}


class _Instrument:
    def __init__(self, simulation: Simulation, rig: RigSettings, name: str) -> None:
        self._simulation, self._name, self._settings = simulation, name, rig.instruments[name]
        self._links = _links(rig, rig.questions[name])

    def read(self, cancel: Event | None = None) -> dict[str, SnrReading]:
        try:
            heard = self._simulation.measure(self._settings.swept_hz, self._settings.points)
        except HardwareError:
            self._simulation.spend(self._settings.timeout_s)
            raise
        self._simulation.spend(_SWEEP_S)
        return {client: SnrReading(heard[link], None) for client, link in self._links.items()}

    def describe(self) -> dict[str, Any]:
        return {self._name: {"driver": "simulated"}}


def _links(rig: RigSettings, clients: Collection[str]) -> dict[str, str]:
    return {client: link for client, link in rig.mock_links.items() if client in clients}


class SimulatedRig(Rig):
    """Its elapsed time is what the moves and readings would take on the rig at full scale."""

    def __init__(
        self, settings: RigSettings, links: dict[str, str | Curve], cancel: Event | None
    ) -> None:
        assert settings.physics
        self._simulation = simulation = Simulation(settings.physics)
        devices = _Carriage(simulation, settings), _Radios(simulation, settings)
        instruments = [_Instrument(simulation, settings, name) for name in settings.questions]
        mock = MockHandle(settings.physics, Control(simulation.scene, simulation).ask, links)
        super().__init__(settings, *devices, mock, ExitStack(), cancel, instruments=instruments)

    @property
    def elapsed_s(self) -> float:
        return self._simulation.progress.elapsed_s

    @property
    def full_scale_s(self) -> float:
        return self.elapsed_s

    def glide(self, motion: Motion, clock: Clock, real_time: bool) -> Glide:
        assert self.settings.carriage
        return _Glide(self._simulation, self.settings.carriage, clock)

    def wait(self, seconds: float) -> None:
        self._simulation.spend(seconds)

    @property
    def state(self) -> dict[str, Any]:
        return self._simulation.state

    def restore(self, state: dict[str, Any]) -> bool:
        self._simulation.restore(state)
        if self.position_m is not None:
            return True
        # It was saved after a fault.
        self.home()
        return False
