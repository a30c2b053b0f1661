"""One channel of the mock VNA: its band, its traces, and the sweeps that it has averaged."""

from collections.abc import Callable
from typing import ClassVar

import numpy as np

from pinchlab._arrays import Floats
from pinchlab.mocks.bench import POINTS, Traces, preset_band_hz

_RANGE = 0.5, 1.5
"""The instrument's frequency range, as multiples of the carrier."""
_MAX_POINTS = 10_001


class VnaChannel:
    """A trace is old until a sweep has been triggered and waited for.

    Averaging is on, and mixes in earlier sweeps until it is cleared. A frequency out of range is
    silently clamped, and only a linear or logarithmic sweep heeds the start and the stop.
    """

    PRESETS: ClassVar[dict[str, dict[str, str]]] = {
        "fieldfox": {"INIT:CONT": "1", "SENS:AVER:MODE": "SWE", "SENS:AVER:COUN": "2"},
        "pna": {
            "SENS:SWE:MODE": "CONT",
            "SENS:SWE:TYPE": "LIN",
            "SENS:SWE:TIME": "0.05",
            "SENS:SWE:GRO:COUN": "1",
            "SENS:AVER:STATE": "1",
            "SENS:AVER:MODE": "SWE",
            "SENS:AVER:COUN": "2",
        },
        "zna": {
            "INIT:CONT": "1",
            "SENS:SWE:TYPE": "LIN",
            "SENS:SWE:COUN": "1",
            "SENS:AVER:STATE": "1",
            "SENS:AVER:COUN": "2",
        },
    }

    def __init__(
        self, kind: str, carrier_hz: float, measure: Callable[[Floats], Traces], selected: str
    ) -> None:
        self._measure = measure
        self._range_hz = [share * carrier_hz for share in _RANGE]
        self.settings = dict(self.PRESETS[kind])
        self.band_hz = dict(zip(("STAR", "STOP"), preset_band_hz(carrier_hz), strict=True))
        self.points, self.sweeps_due = POINTS, 0
        self.defined: dict[str, str] = {}
        """The S-parameter of each trace, by its name."""
        self.selected = selected
        self._shown = self._sweep()
        self._sweeps_in_average = 1

    def set(self, key: str, value: str) -> None:
        if key == "SENS:SWE:MODE" and value in ("SING", "GRO"):
            self.sweeps_due = 1 if value == "SING" else int(self.settings["SENS:SWE:GRO:COUN"])
            value = "HOLD"
        elif (key, value) in (("INIT:CONT", "1"), ("SENS:SWE:MODE", "CONT")):
            self.sweeps_due = 0
        self.settings[key] = value

    def tune(self, end: str, frequency_hz: float) -> None:
        """Set the start or the stop, and push the other along if it is in the way."""
        low_hz, high_hz = self._range_hz
        frequency_hz = self.band_hz[end] = min(max(frequency_hz, low_hz), high_hz)
        if self.band_hz["STAR"] > self.band_hz["STOP"]:
            self.band_hz = dict.fromkeys(self.band_hz, frequency_hz)

    def set_points(self, points: int) -> None:
        self.points = min(max(points, 2), _MAX_POINTS)

    def clear_average(self) -> None:
        self._sweeps_in_average = 0

    def trigger(self) -> None:
        self.sweeps_due = int(self.settings.get("SENS:SWE:COUN", "1"))

    def finish_sweeps(self) -> None:
        is_on = self.settings.get("SENS:AVER:STATE", "1") == "1"
        over_sweeps = is_on and self.settings.get("SENS:AVER:MODE", "SWE") == "SWE"
        most = int(self.settings["SENS:AVER:COUN"]) if over_sweeps else 1
        for _ in range(self.sweeps_due):
            swept = self._sweep()
            if swept.shape != self._shown.shape:
                self._shown, self._sweeps_in_average = swept, 0
            self._sweeps_in_average = min(self._sweeps_in_average + 1, most)
            self._shown = self._shown + (swept - self._shown) / self._sweeps_in_average
        self.sweeps_due = 0

    def selected_trace(self) -> Traces:
        # The feed is port 1, and each client's horn is one of the others.
        first, other = sorted(map(int, self.defined[self.selected][1:]))
        return self._shown[:, other - 2] if first == 1 < other else np.full(self.points, 0.05 + 0j)

    def _sweep(self) -> Traces:
        ends_hz = self.band_hz["STAR"], self.band_hz["STOP"]
        spacing: dict[str, Callable[..., Floats]] = {"LIN": np.linspace, "LOG": np.geomspace}
        if spaced := spacing.get(self.settings.get("SENS:SWE:TYPE", "LIN")):
            return self._measure(spaced(*ends_hz, self.points))
        return self._measure(np.full(self.points, self._range_hz[0]))
