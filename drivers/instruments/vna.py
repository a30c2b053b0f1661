"""Reads network analysers through scikit-rf. A reading is one fresh sweep's mean power.

Each make is driven step by step, because scikit-rf's `get_sdata` sweeps before it defines its
trace, and `get_snp_network` measures every pair of ports.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import skrf
from numpy.typing import ArrayLike
from skrf.vi import vna as makes
from skrf.vi.vna.keysight.pna import SweepMode as PnaMode
from skrf.vi.vna.rohde_schwarz import SweepMode as RohdeMode

from pinchlab._errors import HardwareError
from pinchlab.drivers.instruments.settings import InstrumentSettings
from pinchlab.drivers.radio.reading import SnrReading

_MAX_MAGNITUDE = 1e6
_MIN_RELATIVE_SPAN = 1e-4
_SET_WITHIN = 1e-6


class _Make:
    """The commands that differ between makes of analyser.

    `sweeper` is the scikit-rf object that holds the band. `mode` is the name and the value of its
    property that stops continuous sweeping.
    """

    mode: tuple[str, object] | None = None

    def __init__(self, vna: Any) -> None:
        self.vna = self.sweeper = vna

    def define(self, parameters: Sequence[str]) -> None:
        """Set up a trace for each S-parameter."""

    def traces(self, parameters: Sequence[str]) -> list[ArrayLike]:
        """Make one fresh sweep, and return each S-parameter's complex values."""
        raise NotImplementedError


class _FieldFox(_Make):
    """Keysight's handheld FieldFox, whose traces are numbered."""

    mode = "is_continuous", False

    def define(self, parameters: Sequence[str]) -> None:
        for trace, parameter in enumerate(parameters, 1):
            self.vna.define_measurement(trace, parameter)

    def traces(self, parameters: Sequence[str]) -> list[ArrayLike]:
        self.vna.write("SENS:AVER:CLE")
        self.vna.sweep()
        traces = []
        for trace in range(1, len(parameters) + 1):
            self.vna.active_trace = trace
            traces.append(self.vna.active_trace_sdata)
        return traces


class _Pna(_Make):
    """Keysight's PNA, whose traces are named."""

    mode: tuple[str, object] = "sweep_mode", PnaMode.HOLD

    def __init__(self, vna: Any) -> None:
        self.vna, self.sweeper = vna, vna.ch1

    def define(self, parameters: Sequence[str]) -> None:
        present = self.sweeper.measurement_names
        for parameter in parameters:
            if f"pinchlab_{parameter}" not in present:
                self.sweeper.create_measurement(f"pinchlab_{parameter}", parameter)

    def traces(self, parameters: Sequence[str]) -> list[ArrayLike]:
        self.sweeper.clear_averaging()
        self.sweeper.sweep()
        traces = []
        for parameter in parameters:
            self.vna.active_measurement = f"pinchlab_{parameter}"
            traces.append(self.sweeper.active_trace_sdata)
        return traces


class _Rohde(_Pna):
    """Rohde & Schwarz's ZNA and ZVA, which scikit-rf drives much as a PNA."""

    mode = "sweep_mode", RohdeMode.SINGLE


class _Nano(_Make):
    """The NanoVNA V2, which does not speak SCPI and always measures S11 and S21."""

    def traces(self, parameters: Sequence[str]) -> list[ArrayLike]:
        swept = dict(zip(("S11", "S21"), self.vna.get_s11_s21(), strict=True))
        return [swept[parameter].s.ravel() for parameter in parameters]


_DRIVERS: dict[str, tuple[Any, type[_Make]]] = {
    "fieldfox": (makes.keysight.FieldFox, _FieldFox),
    "pna": (makes.keysight.PNA, _Pna),
    "zna": (makes.rohde_schwarz.ZNA, _Rohde),
    "zva": (makes.rohde_schwarz.ZVA, _Rohde),
    "nanovna": (makes.nanovna.NanoVNAv2, _Nano),
}


class Vna:
    """An open network analyser.

    It calls `opened` with its VISA resource before it sends anything.
    """

    def __init__(
        self, settings: InstrumentSettings, parameters: Sequence[str], opened: Callable[[Any], None]
    ) -> None:
        driver, make = _DRIVERS[settings.driver]
        self._parameters, self._speaks_scpi = parameters, make is not _Nano
        self._vna = _with_open_callback(driver, opened)(settings.address, f"@{settings.backend}")
        self._make = make(self._vna)
        sweeper = self._make.sweeper
        self._original_settings = {"frequency": sweeper.frequency}
        if self._speaks_scpi:
            self._vna.clear_errors()
            self._vna.query_format = makes.ValuesFormat.ASCII
        if self._make.mode:
            # While it sweeps on, a trace may be partly from before the move.
            name, held = self._make.mode
            self._original_settings[name] = getattr(sweeper, name)
            setattr(sweeper, name, held)
        try:
            self._band = self._set_band(settings)
            self._make.define(parameters)
            self._check_errors(f"setting up {', '.join(parameters)}")
        except HardwareError:
            self.restore_settings()
            raise

    def identity(self) -> str:
        return str(self._vna.id).strip()

    def read(self) -> dict[str, SnrReading]:
        traces = zip(self._parameters, self._make.traces(self._parameters), strict=True)
        levels = {parameter: self._level(parameter, trace) for parameter, trace in traces}
        self._check_errors("sweeping")
        band = self._make.sweeper.frequency
        if band != self._band:
            raise HardwareError(f"its band was changed from {self._band} to {band}; put it back")
        return levels

    def describe(self) -> dict[str, Any]:
        band = self._band
        return {"band_hz": [float(band.start), float(band.stop)], "points": int(band.npoints)}

    def restore_settings(self) -> None:
        """Put back the band and the sweep mode that the analyser was found with."""
        for name, value in self._original_settings.items():
            setattr(self._make.sweeper, name, value)

    def _set_band(self, settings: InstrumentSettings) -> Any:
        """Set the band that the settings ask for, check that it was taken, and return it."""
        sweeper, found = self._make.sweeper, self._original_settings["frequency"]
        wanted = settings.swept_hz or (found.start, found.stop)
        if not settings.swept_hz and found.span < _MIN_RELATIVE_SPAN * found.center:
            raise HardwareError(
                f"it is set to one frequency, {found.center:g} Hz, so it has no band to average "
                "over; give band_hz or frequency_hz"
            )
        if settings.swept_hz or settings.points:
            sweeper.frequency = skrf.Frequency(*wanted, settings.points or found.npoints, "Hz")
        band = sweeper.frequency
        # An analyser silently clamps a frequency to its own range.
        if not np.allclose([band.start, band.stop], wanted, rtol=_SET_WITHIN, atol=1):
            raise HardwareError(
                f"it sweeps {band.start:g} to {band.stop:g} Hz when asked for {wanted[0]:g} to "
                f"{wanted[1]:g} Hz; is that within its range?"
            )
        return band

    def _check_errors(self, doing: str) -> None:
        if not self._speaks_scpi:
            return
        error = self._vna.query("SYST:ERR?")
        if int(error.split(",")[0]) != 0:
            raise HardwareError(f"it reports an error in {doing}: {error.strip()!r:.100}")

    def _level(self, parameter: str, trace: ArrayLike) -> SnrReading:
        magnitude = np.abs(np.asarray(trace, complex))
        if len(magnitude) != self._band.npoints:
            raise HardwareError(
                f"its {parameter} has {len(magnitude)} points, not the sweep's {self._band.npoints}"
            )
        # SCPI writes infinity as 9.9e37, and `not a number` as 9.91e37.
        if not (np.all(magnitude < _MAX_MAGNITUDE) and magnitude.any()):
            raise HardwareError(
                f"its {parameter} is empty, or holds values that are not measurements "
                f"(up to {magnitude.max():.3g}); check its calibration and source power"
            )
        return SnrReading(float(10 * np.log10(np.mean(magnitude**2))), None)


def _with_open_callback(driver: Any, opened: Callable[[Any], None]) -> Any:
    """Return a subclass of a scikit-rf driver that calls `opened` once it has connected.

    The driver's constructor opens its resource with no time-out and talks at once, so this is the
    only moment at which a time-out can be set.
    """

    class Opening(makes.VNA):  # type: ignore[misc]
        """Comes after the driver in the method order, so it runs before the driver talks."""

        def __init__(self, address: str, backend: str) -> None:
            super().__init__(address, backend)
            opened(self._resource)

    return type(driver.__name__, (driver, Opening), {})
