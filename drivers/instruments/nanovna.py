"""Reads a NanoVNA V2 or a LiteVNA through scikit-rf. Its data are raw, with no calibration."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import skrf
from skrf.vi.vna.nanovna.nanovna import OP, REG_ADDR, NanoVNAv2

from pinchlab._errors import HardwareError
from pinchlab.drivers.instruments.connection import Connection
from pinchlab.drivers.instruments.settings import InstrumentSettings
from pinchlab.drivers.instruments.units import level_of_trace
from pinchlab.drivers.radio.reading import SnrReading


class _Model(NamedTuple):
    """A model's limits. The device takes any band without complaint, and cannot be asked for it."""

    name: str
    highest_hz: float
    most_points: int


_V2 = _Model("NanoVNA V2", 3e9, 1024)
_PLUS4 = _Model("NanoVNA V2 Plus4", 4.4e9, 65_535)
_LITE = _Model("LiteVNA", 6.3e9, 65_535)
_LOWEST_HZ = 50e3
_DEFAULT_POINTS = 201
_IN_BOOTLOADER = 0xFF


class NanoVna:
    """An open NanoVNA. It always measures both S11 and S21."""

    def __init__(
        self, settings: InstrumentSettings, parameters: Sequence[str], connection: Connection
    ) -> None:
        assert settings.swept_hz
        self._parameters = parameters
        with connection.opening():
            self._vna = NanoVNAv2(connection.address, connection.backend)
        connection.adopt(self._vna._resource)
        (low_hz, high_hz), points = settings.swept_hz, settings.points or _DEFAULT_POINTS
        model = self._read_model()
        if low_hz < _LOWEST_HZ or (settings.frequency_hz or high_hz) > model.highest_hz:
            raise HardwareError(
                f"a {model.name} covers {_LOWEST_HZ:g} to {model.highest_hz:g} Hz, not {low_hz:g} "
                f"to {high_hz:g} Hz; behind a frequency converter, give the analyser's own band"
            )
        if points > model.most_points:
            raise HardwareError(f"a {model.name} sweeps at most {model.most_points} points")
        self._vna.frequency = skrf.Frequency(low_hz, high_hz, points, "Hz")

    def identity(self) -> str:
        return self._read_model().name

    def read(self) -> dict[str, SnrReading]:
        swept = dict(zip(("S11", "S21"), self._vna.get_s11_s21(), strict=True))
        return {
            parameter: level_of_trace(parameter, np.abs(swept[parameter].s.ravel()))
            for parameter in self._parameters
        }

    def describe(self) -> dict[str, Any]:
        band = self._vna.frequency
        return {"band_hz": [float(band.start), float(band.stop)], "points": int(band.npoints)}

    def restore_settings(self) -> None:
        """Do nothing, since the band that it had cannot be read."""

    def _read_model(self) -> _Model:
        variant, board, firmware = (
            self._vna.query(OP.READ, register, 1)[0]
            for register in (
                REG_ADDR.DEVICE_VARIANT,
                REG_ADDR.HARDWARE_REV,
                REG_ADDR.FIRMWARE_MAJOR,
            )
        )
        if variant != 2:
            raise HardwareError("it does not answer as a NanoVNA V2 or a LiteVNA does")
        if firmware == _IN_BOOTLOADER:
            raise HardwareError("it is waiting for a firmware update; turn it off and on")
        if (board, firmware) == (2, 2):
            return _LITE
        return _PLUS4 if board >= 4 else _V2
