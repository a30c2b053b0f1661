"""The things that every measuring procedure works with."""

from collections.abc import Callable, Generator
from contextlib import closing
from dataclasses import dataclass
from typing import Self

import numpy as np

from pinchlab._warnings.measuring import ReceiverClipping
from pinchlab.calibration.result import Calibration
from pinchlab.calibration.setting import Setting
from pinchlab.controller.measuring.mapping.maps import uses_map
from pinchlab.controller.measuring.meter import Meter
from pinchlab.controller.records.recorder import Recorder
from pinchlab.controller.rig.antenna import Antenna
from pinchlab.controller.rig.rig import Rig
from pinchlab.controller.rig.scan import Scan
from pinchlab.controller.rig.stopwatch import Stopwatch
from pinchlab.controller.settings.rig import RigSettings
from pinchlab.controller.settings.sweep import MAX_LAG_S, SweepSettings, map_step_m


@dataclass(frozen=True)
class Apparatus:
    """An antenna, a meter and a recorder, with the settings that say how to measure."""

    antenna: Antenna
    meter: Meter
    recorder: Recorder
    stopwatch: Stopwatch
    rig: RigSettings
    settings: SweepSettings
    _scan: Callable[[float, float, float, float], Generator[Scan, None, None]]

    @classmethod
    def of(cls, rig: Rig, recorder: Recorder, settings: SweepSettings) -> Self:
        meter = Meter(rig, recorder)
        return cls(rig.antenna, meter, recorder, rig.stopwatch, rig.settings, settings, rig.scan)

    @property
    def is_continuous(self) -> bool:
        """Whether the guide is swept on the move, and not by stops."""
        return self.settings.is_continuous(self.rig)

    def uses_map(self, calibration: Calibration | None) -> bool:
        return uses_map(self.settings, self.rig, calibration)

    def go_to(self, setting: Setting) -> float:
        """Sets the antenna and makes the meter ready there. Returns the position reached."""
        x_m = self.antenna.set(setting)
        self.meter.discard_old_samples()
        return x_m

    def scan(self, to_m: float, speed_m_per_s: float) -> Generator[Scan, None, None]:
        """Reads the clients on the way to a position, and warns of the readings' doubts."""
        with closing(self._scan(to_m, speed_m_per_s, map_step_m(self.rig), MAX_LAG_S)) as parts:
            for part in parts:
                for radio in part.radios.values():
                    for doubt in radio.warnings:
                        self.recorder.warn_once(doubt)
                    if np.isnan(radio.snr_db).any():
                        self.recorder.warn_once(ReceiverClipping(clients=radio.clients))
                yield part

    def scan_whole(self, to_m: float, speed_m_per_s: float) -> Scan:
        return Scan.join(list(self.scan(to_m, speed_m_per_s)))
