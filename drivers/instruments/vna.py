"""Reads a SCPI network analyser. A reading is the mean power of a fresh, fully averaged trace.

scikit-rf's drivers for these makes are not used. They clear the device at each sweep, which
pyvisa-py cannot do over USB, and they fail unless channel 1 is the active one.
"""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from pinchlab._errors import HardwareError
from pinchlab.drivers.instruments.connection import Connection
from pinchlab.drivers.instruments.settings import InstrumentSettings
from pinchlab.drivers.instruments.units import level_of_trace
from pinchlab.drivers.instruments.vna_makes import MAKES
from pinchlab.drivers.radio.reading import SnrReading

_BAND = ("FREQ:STAR", "FREQ:STOP", "SWE:POIN")
_SWEEPS_START_TO_STOP = ("LIN", "LOG")
_MIN_RELATIVE_SPAN = 1e-4
_SET_WITHIN = 1e-6


class Vna:
    """An open network analyser. It measures on the channel that was active when it was opened."""

    def __init__(
        self, settings: InstrumentSettings, parameters: Sequence[str], connection: Connection
    ) -> None:
        self._make, self._connection = MAKES[settings.driver], connection
        connection.open()
        self._channel = self._active_channel()
        self._traces = {
            parameter: self._make.trace_name(self._channel, number, parameter)
            for number, parameter in enumerate(parameters, 1)
        }
        try:
            self._set_up(settings)
        except HardwareError:
            with suppress(HardwareError):
                self.restore_settings()
            raise

    def identity(self) -> str:
        return self._connection.identity()

    def read(self) -> dict[str, SnrReading]:
        make, connection = self._make, self._connection
        connection.write(self._on_channel("SENS{channel}:AVER:CLE"))
        for _ in range(1 if make.sweeps_per_trigger else self._sweeps):
            connection.write(self._on_channel(make.trigger))
            connection.ask("*OPC?")
        self._check_errors("sweeping")
        self._check_requirements()
        levels = {parameter: self._level(parameter) for parameter in self._traces}
        self._check_errors("sending its traces")
        return levels

    def describe(self) -> dict[str, Any]:
        start_hz, stop_hz, points = self._band()
        return {
            "channel": int(self._channel or 1),
            "sweep_type": self._sweep_type(),
            "band_hz": [start_hz, stop_hz],
            "points": points,
            "sweeps_averaged": self._sweeps_averaged(),
        }

    def restore_settings(self) -> None:
        self._connection.restore_settings()

    def _on_channel(self, command: str, trace: str = "") -> str:
        return command.format(channel=self._channel, trace=trace)

    def _ask(self, query: str) -> str:
        return self._connection.ask(self._on_channel(query)).strip("'\"+").upper()

    def _active_channel(self) -> str:
        """Return the active channel's number, or nothing for a make that has no channels."""
        query = self._make.active_channel
        return str(max(int(self._connection.ask(query)), 1)) if query else ""

    def _set_up(self, settings: InstrumentSettings) -> None:
        make, connection = self._make, self._connection
        self._check_requirements()
        for setting, value in make.holds.items():
            connection.change(self._on_channel(setting), value)
        self._set_band(settings)
        self._points, self._sweeps = self._band()[2], self._sweeps_averaged()
        if make.sweeps_per_trigger:
            connection.change(self._on_channel(make.sweeps_per_trigger), str(self._sweeps))
        make.define_traces(connection, self._channel, self._traces)
        self._check_errors(f"setting up {', '.join(self._traces)}")

    def _set_band(self, settings: InstrumentSettings) -> None:
        """Set the band and the points that the rig file asks for, and check what was taken."""
        wanted_hz, connection = settings.swept_hz, self._connection
        if wanted_hz and self._make.sweep_type:
            connection.change(self._on_channel(self._make.sweep_type), "LIN")
        if (sweep_type := self._sweep_type()) not in _SWEEPS_START_TO_STOP:
            raise _no_band(f"its sweep type is {sweep_type:.20}")
        start, stop, points = (f"SENS{self._channel}:{name}" for name in _BAND)
        if wanted_hz:
            # A start above the stop moves the stop, so that is read first.
            connection.remember(stop)
            connection.change(start, repr(wanted_hz[0]))
            connection.write(f"{stop} {wanted_hz[1]!r}")
        if settings.points:
            connection.change(points, str(settings.points))
        start_hz, stop_hz, _ = self._band()
        if not wanted_hz and stop_hz - start_hz < _MIN_RELATIVE_SPAN * stop_hz:
            raise _no_band(f"it is set to one frequency, {start_hz:g} Hz")
        # An analyser silently clamps a frequency to its own range.
        if wanted_hz and not np.allclose([start_hz, stop_hz], wanted_hz, rtol=_SET_WITHIN, atol=1):
            raise HardwareError(
                f"it sweeps {start_hz:g} to {stop_hz:g} Hz when asked for {wanted_hz[0]:g} to "
                f"{wanted_hz[1]:g} Hz; is that within its range?"
            )

    def _band(self) -> tuple[float, float, int]:
        start_hz, stop_hz, points = (float(self._ask(f"SENS{{channel}}:{name}?")) for name in _BAND)
        return start_hz, stop_hz, int(points)

    def _sweep_type(self) -> str:
        return self._ask(f"{self._make.sweep_type}?") if self._make.sweep_type else "LIN"

    def _sweeps_averaged(self) -> int:
        for query, answer in self._make.averages_sweeps_if.items():
            if not self._ask(query).startswith(answer):
                return 1
        return int(float(self._ask("SENS{channel}:AVER:COUN?")))

    def _check_requirements(self) -> None:
        for query, needed, problem in self._make.requires:
            if self._ask(query) != needed:
                raise HardwareError(problem)

    def _check_errors(self, doing: str) -> None:
        if errors := self._connection.take_errors():
            raise HardwareError(f"it reports an error in {doing}: {errors[0]!r:.100}")

    def _level(self, parameter: str) -> SnrReading:
        self._connection.write(self._on_channel(self._make.select, self._traces[parameter]))
        parts = np.array(self._ask(self._make.data).split(","), float)
        if len(parts) != 2 * self._points:
            raise HardwareError(
                f"its {parameter} has {len(parts) / 2:g} points, not the sweep's {self._points}"
            )
        return level_of_trace(parameter, np.hypot(parts[::2], parts[1::2]))


def _no_band(because: str) -> HardwareError:
    return HardwareError(
        f"{because}, so it has no band to average over; give band_hz or frequency_hz"
    )
