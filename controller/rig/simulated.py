"""A mock rig with no sockets, threads or sleeps, whose results follow from its seed alone."""

import math
from contextlib import ExitStack
from copy import deepcopy
from dataclasses import asdict, dataclass, field
from threading import Event
from typing import Any

import numpy as np

from pinchlab._arrays import Floats
from pinchlab._errors import HardwareError, InputError
from pinchlab.calibration.snr import convert_snr_db
from pinchlab.controller.rig.links import Curve
from pinchlab.controller.rig.rig import Rig
from pinchlab.controller.settings.rig import RigSettings
from pinchlab.drivers.carriage import geometry
from pinchlab.drivers.carriage.settings import CarriageSettings
from pinchlab.drivers.radio.reading import SnrReading
from pinchlab.mocks.carriage.settings import driver_settings
from pinchlab.mocks.handle import MockHandle
from pinchlab.mocks.physics import World
from pinchlab.mocks.presets import SAMPLE_RATE_HZ
from pinchlab.mocks.scene import Scene
from pinchlab.mocks.settings import Fault, MockSettings

_FALSE_ALARMS = 1e-5
_SEARCHED_SHARE_OF_BINS = 0.04
_WINDOW_BINS = 2.0
"""The noise bandwidth of a window that keeps many tones apart."""


@dataclass
class _Progress:
    believed_m: float | None = None
    true_m: float = 0.0
    slip_m: float = 0.0
    moves: int = 0
    readings: int = 0
    elapsed_s: float = 0.0
    carriage_faults: list[str] = field(default_factory=list)


class Simulation:
    """The hidden side: where the carriage truly is, and which faults are in force."""

    def __init__(self, physics: MockSettings) -> None:
        self.physics = physics
        self.progress = _Progress(true_m=min(physics.carriage.start_m, physics.guide_length_m))
        self.scene = Scene(World(physics), lambda kind: self.progress.carriage_faults.append(kind))
        self.scene.set_clock(0.0)

    def now(self) -> tuple[float, Floats]:
        return self.progress.true_m, self.scene.loss_db()

    def inject(self, fault: Fault) -> None:
        self.scene.inject(fault)

    def clear_faults(self) -> None:
        self.scene.clear()
        self.progress.carriage_faults.clear()

    def set_clock(self, t_s: float) -> None:
        self.scene.set_clock(t_s)

    def open_uplink(self, server: str, links: dict[str, Any]) -> dict[str, str]:
        raise InputError("a simulated rig has no uplink for real clients; use the virtual clock")


class _Carriage:
    def __init__(self, simulation: Simulation, settings: CarriageSettings, length_m: float) -> None:
        self._simulation = simulation
        self._settings = settings
        self._length_m = length_m
        mechanics = simulation.physics.carriage
        self._truth = CarriageSettings(**driver_settings(mechanics, length_m, settings.port))
        self.allowed = geometry.allowed_intervals(settings, length_m)

    @property
    def position_m(self) -> float | None:
        return self._simulation.progress.believed_m

    def home(self) -> None:
        progress, home_m = self._simulation.progress, self._truth.offset_m
        if "unplug" in progress.carriage_faults:
            self._fail("unplug")
        progress.elapsed_s += geometry.move_time_s(self._settings, progress.true_m, home_m)
        progress.believed_m, progress.true_m, progress.slip_m = self._settings.offset_m, home_m, 0.0

    def move_to(self, x_m: float) -> float:
        progress = self._simulation.progress
        geometry.check_target(self._settings, self.allowed, x_m)
        if progress.believed_m is None:
            raise HardwareError("the carriage must be homed before it moves")
        progress.elapsed_s += geometry.move_time_s(self._settings, progress.believed_m, x_m)
        for stop_m in geometry.route(self._settings, progress.believed_m, float(x_m)):
            if stop_m != progress.believed_m:
                self._travel(progress.believed_m, stop_m)
        return progress.believed_m

    def latch(self, fault: str) -> None:
        self._simulation.progress.believed_m = None

    def describe(self) -> dict[str, Any]:
        return {"driver": "simulated"}

    def _travel(self, from_m: float, to_m: float) -> None:
        progress, mechanics = self._simulation.progress, self._simulation.physics.carriage
        progress.moves += 1
        self._simulation.scene.begin_move(progress.moves)
        faults = progress.carriage_faults
        progress.carriage_faults = [kind for kind in faults if kind == "unplug"]
        start_m, end_m = (geometry.to_axis(self._settings, x_m) for x_m in (from_m, to_m))
        if faults:
            progress.slip_m -= (end_m - start_m) / 2
        motor_m = geometry.to_guide(
            self._truth, min(max(end_m + progress.slip_m, 0), self._length_m)
        )
        # The carriage stays put until the motor has crossed the slack.
        slack_m = mechanics.backlash_m / 2
        progress.true_m = min(max(progress.true_m, motor_m - slack_m), motor_m + slack_m)
        progress.believed_m = to_m
        # Grbl counts steps and cannot tell that a motor stalled. A Zaber stage can.
        if noticed := [kind for kind in faults if kind != "stall" or mechanics.firmware == "zaber"]:
            self._fail(noticed[0])

    def _fail(self, kind: str) -> None:
        self._simulation.progress.believed_m = None
        raise HardwareError(f"the simulated carriage has the fault {kind}; home it again")


class _Radios:
    def __init__(self, simulation: Simulation, settings: RigSettings) -> None:
        self._simulation = simulation
        self._bandwidth_hz = settings.link.bandwidth_hz
        self._links = settings.mock_links
        self._tones = simulation.physics.tones
        self._captures = {
            radio: settings.radios[radio].capture_size(SAMPLE_RATE_HZ)
            for radio, _ in settings.tones.values()
        }

    def read(self, cancel: Event | None = None) -> dict[str, SnrReading]:
        scene, progress = self._simulation.scene, self._simulation.progress
        faults = {radio: scene.radio_faults(radio) for radio in self._captures}
        if dead := [radio for radio, kinds in faults.items() if "dead_radio" in kinds]:
            raise HardwareError(f"radio {dead[0]}: no samples came from the simulated radio")
        progress.readings += 1
        progress.elapsed_s += max(map(sum, self._captures.values()), default=0) / SAMPLE_RATE_HZ
        physics, x_m = self._simulation.physics, progress.true_m
        rng = np.random.default_rng([physics.seed, progress.readings, abs(round(x_m * 1e9))])
        to_radio_db = convert_snr_db(0.0, self._bandwidth_hz, SAMPLE_RATE_HZ)
        levels_db = scene.snr_db(x_m) + to_radio_db
        levels_db += rng.normal(0, physics.scatter_db, levels_db.size)
        heard = {}
        for (name, tone), level_db, noise in zip(
            self._tones.items(), levels_db, rng.normal(size=(levels_db.size, 3)), strict=True
        ):
            if tone.radio in self._captures:
                heard[name] = _estimate(
                    level_db - tone.uplink_offset_db,
                    self._captures[tone.radio][1] / _WINDOW_BINS,
                    noise,
                    clipped="clipping" in faults[tone.radio],
                )
        return {client: heard[link] for client, link in self._links.items()}

    def describe(self) -> dict[str, Any]:
        return {radio: {"source": "simulated"} for radio in self._captures}


def _estimate(level_db: float, samples: float, noise: Floats, clipped: bool) -> SnrReading:
    """What an estimator makes of a tone: its FFT bin, over the noise in the other bins."""
    amplitude = math.sqrt(samples * 10 ** (min(level_db, 200) / 10))
    in_bin = abs(amplitude + complex(noise[0], noise[1]) / math.sqrt(2)) ** 2
    in_bin /= math.exp(noise[2] / math.sqrt(samples))
    threshold = math.log(_SEARCHED_SHARE_OF_BINS * samples / _FALSE_ALARMS)
    if in_bin < threshold:
        floor_db = 10 * math.log10(threshold / samples)
        return SnrReading(floor_db, SAMPLE_RATE_HZ, "clipped" if clipped else "no_signal")
    snr = (in_bin - 1) / samples
    sd_db = 10 / math.log(10) * math.sqrt((1 + 2 / snr) / samples)
    return SnrReading(10 * math.log10(snr), SAMPLE_RATE_HZ, "clipped" if clipped else "ok", sd_db)


class SimulatedRig(Rig):
    """Its elapsed time is what the moves and readings would take on the rig at full scale."""

    def __init__(
        self, settings: RigSettings, links: dict[str, str | Curve], cancel: Event | None
    ) -> None:
        assert settings.physics
        self._simulation = simulation = Simulation(settings.physics)
        carriage = settings.carriage or CarriageSettings(port="none")
        super().__init__(
            settings,
            _Carriage(simulation, carriage, settings.waveguide.length_m),
            _Radios(simulation, settings),
            MockHandle(settings.physics, simulation, links),
            ExitStack(),
            cancel,
        )

    @property
    def elapsed_s(self) -> float:
        return self._simulation.progress.elapsed_s

    @property
    def state(self) -> dict[str, Any]:
        return asdict(self._simulation.progress) | {"scene": self._simulation.scene.state}

    def restore(self, state: dict[str, Any]) -> None:
        progress = deepcopy(state)
        self._simulation.scene.restore(progress.pop("scene"))
        self._simulation.progress = _Progress(**progress)
