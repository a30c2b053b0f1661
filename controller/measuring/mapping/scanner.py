"""The scanner, which reads the clients while the carriage moves, at a speed they keep up with."""

from collections.abc import Generator
from contextlib import closing

import numpy as np

from pinchlab._errors import HardwareError
from pinchlab._warnings.mapping import SweepSlowed
from pinchlab._warnings.measuring import ReceiverClipping
from pinchlab.controller.measuring.mapping.stretch import ScannedStretch
from pinchlab.controller.records.recorder import Recorder
from pinchlab.controller.rig.rig import Rig
from pinchlab.controller.rig.scan import Scan
from pinchlab.controller.settings.sweep import MAX_LAG_S, map_step_m

LEAST_SHARE_READ = 0.6
"""The readings keep up if at least this share of the steps has one."""
_MOST_HALVINGS = 4


class TooFewReadings(HardwareError):
    """Even at its lowest speed, the carriage passes most steps between two readings."""


class Scanner:
    """Makes a rig's scans. A sweep or a check begins at full speed, and slows down if it must."""

    def __init__(self, rig: Rig, recorder: Recorder) -> None:
        self._rig, self._recorder = rig, recorder
        self._step_m = map_step_m(rig.settings)
        self._halvings = 0
        self.is_ruled_out = False
        """Set once a sweep has found that no speed gives enough readings."""

    def parts(self, to_m: float) -> Generator[Scan, None, None]:
        """Yields the readings on the way to a position. Closing it brakes the carriage."""
        speed_m_per_s = self._top_speed_m_per_s / 2**self._halvings
        with closing(self._rig.scan(to_m, speed_m_per_s, self._step_m, MAX_LAG_S)) as parts:
            for part in parts:
                self._warn_of_doubts(part)
                yield part

    def there_and_back(self, turn_m: float, back_m: float) -> tuple[Scan, Scan]:
        """Scans to one position and back to another, again more slowly if readings are too few."""
        self._halvings = 0
        while True:
            there, back = (Scan.join(list(self.parts(to_m))) for to_m in (turn_m, back_m))
            stretch = ScannedStretch(back, {}, self._rig.settings.measured, self._step_m)
            if stretch.share_read >= LEAST_SHARE_READ:
                return there, back
            self.slow_down()

    def slow_down(self) -> None:
        if self._halvings == _MOST_HALVINGS:
            raise TooFewReadings(
                f"the radios' readings are too few even at 1/{2**_MOST_HALVINGS} of the carriage's "
                "speed; lower their sample rate if they lose samples, or set sweep.method to stops"
            )
        self._halvings += 1
        self._recorder.warn_once(SweepSlowed(self._top_speed_m_per_s))

    @property
    def _top_speed_m_per_s(self) -> float:
        assert self._rig.settings.carriage
        return self._rig.settings.carriage.speed_m_per_s

    def _warn_of_doubts(self, part: Scan) -> None:
        for radio in part.radios.values():
            for doubt in radio.warnings:
                self._recorder.warn_once(doubt)
            if np.isnan(radio.snr_db).any():
                self._recorder.warn_once(ReceiverClipping(clients=radio.clients))
