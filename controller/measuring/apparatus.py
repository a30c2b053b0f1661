"""The things that every measuring procedure works with."""

from dataclasses import dataclass
from typing import Self

from pinchlab.calibration.setting import Setting
from pinchlab.controller.measuring.meter import Meter
from pinchlab.controller.records.recorder import Recorder
from pinchlab.controller.rig.antenna import Antenna
from pinchlab.controller.rig.rig import Rig
from pinchlab.controller.rig.stopwatch import Stopwatch
from pinchlab.controller.settings.experiment import SweepSettings
from pinchlab.controller.settings.rig import RigSettings


@dataclass(frozen=True)
class Apparatus:
    """An antenna, a meter and a recorder, with the settings that say how to measure."""

    antenna: Antenna
    meter: Meter
    recorder: Recorder
    stopwatch: Stopwatch
    rig: RigSettings
    settings: SweepSettings

    @classmethod
    def of(cls, rig: Rig, recorder: Recorder, settings: SweepSettings) -> Self:
        return cls(
            rig.antenna, Meter(rig, recorder), recorder, rig.stopwatch, rig.settings, settings
        )

    def go_to(self, setting: Setting) -> float:
        """Sets the antenna and makes the meter ready there. Returns the position reached."""
        x_m = self.antenna.set(setting)
        self.meter.discard_old_samples()
        return x_m
