"""The mock rig with no sockets, threads or sleeps, whose results follow from its seed alone."""

import math
from collections.abc import Mapping
from copy import deepcopy
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

import numpy as np

from pinchlab._arrays import Floats
from pinchlab._errors import HardwareError
from pinchlab.mocks.physics import World
from pinchlab.mocks.presets import SAMPLE_RATE_HZ
from pinchlab.mocks.scene import Scene
from pinchlab.mocks.settings import MockSettings

Estimate = tuple[float, float, Literal["ok", "no_signal", "clipped"], float | None]
"""An SNR, its noise bandwidth, its status and its sd."""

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
    """Where the carriage truly is, which faults are in force, and what the radios hear."""

    def __init__(self, physics: MockSettings) -> None:
        self._physics = physics
        self.progress = _Progress(true_m=min(physics.carriage.start_m, physics.guide_length_m))
        self.scene = Scene(World(physics), lambda kind: self.progress.carriage_faults.append(kind))
        self.scene.set_clock(0.0)

    def home(self) -> float:
        """Returns where on the guide the switch is."""
        if "unplug" in self.progress.carriage_faults:
            self._fail("unplug")
        self.progress.true_m, self.progress.slip_m = self._on_guide(0.0), 0.0
        return self.progress.true_m

    def travel(self, from_m: float, to_m: float) -> None:
        """One move of the motor, in metres from its switch."""
        progress, mechanics = self.progress, self._physics.carriage
        progress.moves += 1
        self.scene.begin_move(progress.moves)
        faults = progress.carriage_faults
        progress.carriage_faults = [kind for kind in faults if kind == "unplug"]
        if faults:
            progress.slip_m -= (to_m - from_m) / 2
        motor_m = self._on_guide(min(max(to_m + progress.slip_m, 0), self._physics.guide_length_m))
        # The carriage stays put until the motor has crossed the slack.
        slack_m = mechanics.backlash_m / 2
        progress.true_m = min(max(progress.true_m, motor_m - slack_m), motor_m + slack_m)
        # Grbl counts steps and cannot tell that a motor stalled. A Zaber stage can.
        if noticed := [kind for kind in faults if kind != "stall" or mechanics.firmware == "zaber"]:
            self._fail(noticed[0])

    def read(self, samples: Mapping[str, int]) -> dict[str, Estimate]:
        """Each of the mock's clients, as heard in so many samples of its radio."""
        physics, x_m = self._physics, self.progress.true_m
        faults = {radio: self.scene.radio_faults(radio) for radio in samples}
        if dead := [radio for radio, kinds in faults.items() if "dead_radio" in kinds]:
            raise HardwareError(f"radio {dead[0]}: no samples came from the simulated radio")
        self.progress.readings += 1
        rng = np.random.default_rng([physics.seed, self.progress.readings, abs(round(x_m * 1e9))])
        levels_db = self.scene.snr_db(x_m) + 10 * np.log10(physics.bandwidth_hz / SAMPLE_RATE_HZ)
        levels_db += rng.normal(0, physics.scatter_db, levels_db.size)
        noises = rng.normal(size=(levels_db.size, 3))
        return {
            name: _estimate(
                db - tone.uplink_offset_db,
                samples[tone.radio] / _WINDOW_BINS,
                noise,
                clipped="clipping" in faults[tone.radio],
            )
            for (name, tone), db, noise in zip(
                physics.tones.items(), levels_db, noises, strict=True
            )
            if tone.radio in samples
        }

    @property
    def true_position_m(self) -> float:
        return self.progress.true_m

    def clear_faults(self) -> None:
        self.progress.carriage_faults.clear()

    @property
    def state(self) -> dict[str, Any]:
        return asdict(self.progress) | {"scene": self.scene.state}

    def restore(self, state: dict[str, Any]) -> None:
        progress = deepcopy(state)
        self.scene.restore(progress.pop("scene"))
        self.progress = _Progress(**progress)

    def _on_guide(self, from_switch_m: float) -> float:
        far = self._physics.carriage.homes_at_far_end
        return round(self._physics.guide_length_m - from_switch_m if far else from_switch_m, 9)

    def _fail(self, kind: str) -> None:
        self.progress.believed_m = None
        raise HardwareError(f"the simulated carriage has the fault {kind}; home it again")


def _estimate(level_db: float, samples: float, noise: Floats, clipped: bool) -> Estimate:
    """What an estimator makes of a tone: its FFT bin, over the noise in the other bins."""
    amplitude = math.sqrt(samples * 10 ** (min(level_db, 200) / 10))
    in_bin = abs(amplitude + complex(noise[0], noise[1]) / math.sqrt(2)) ** 2
    in_bin /= math.exp(noise[2] / math.sqrt(samples))
    threshold = math.log(_SEARCHED_SHARE_OF_BINS * samples / _FALSE_ALARMS)
    if in_bin < threshold:
        floor_db = 10 * math.log10(threshold / samples)
        return floor_db, SAMPLE_RATE_HZ, "clipped" if clipped else "no_signal", None
    snr = (in_bin - 1) / samples
    sd_db = 10 / math.log(10) * math.sqrt((1 + 2 / snr) / samples)
    return 10 * math.log10(snr), SAMPLE_RATE_HZ, "clipped" if clipped else "ok", sd_db
