"""Reads any SCPI meter that answers a query with one number."""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, cast

from pinchlab._errors import HardwareError
from pinchlab._warnings.readings import LevelLooksLikeWatts
from pinchlab.drivers.instruments.settings import InstrumentSettings
from pinchlab.drivers.instruments.units import MILLIWATTS, NO_SIGNAL, OVERLOADED, level_of
from pinchlab.drivers.radio.reading import SnrReading

_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?", re.IGNORECASE)
_SCPI_INFINITY = 9.9e37
_SCPI_NAN = 9.91e37
_LIKE_WATTS = 1e-4
"""A positive level under this, from a meter said to be in dB or dBm, is probably in watts."""


class ScpiMeter:
    """An open meter. It calls `opened` with its VISA resource before it sends anything."""

    def __init__(
        self, settings: InstrumentSettings, queries: Sequence[str], opened: Callable[[Any], None]
    ) -> None:
        import pyvisa

        assert settings.address and settings.unit
        self._unit, self._queries = settings.unit, queries
        manager = pyvisa.ResourceManager(f"@{settings.backend}")
        self._resource = cast(Any, manager.open_resource(settings.address))
        opened(self._resource)
        self._resource.read_termination = self._resource.write_termination = "\n"
        if settings.setup:
            self._resource.write("*CLS")
        for command in settings.setup:
            self._resource.write(command)
            error = self._resource.query("SYST:ERR?").strip()
            if not re.match(r"[-+]?0\b", error):
                raise HardwareError(f"it refuses the setup command {command!r}: {error!r:.100}")

    def identity(self) -> str:
        return str(self._resource.query("*IDN?")).strip()

    def read(self) -> dict[str, SnrReading]:
        return {query: self._level(query) for query in self._queries}

    def describe(self) -> dict[str, Any]:
        return {"unit": self._unit}

    def restore_settings(self) -> None:
        """Do nothing: the user asked for the setup commands, so they stay in force."""

    def _level(self, query: str) -> SnrReading:
        answer = self._resource.query(query).strip()
        said = f"it answered {query} with {answer!r:.60}"
        if not _NUMBER.fullmatch(answer):
            raise HardwareError(f"{said}, which is not one number")
        value = float(answer)
        if math.isclose(value, _SCPI_NAN, rel_tol=1e-4):
            raise HardwareError(f"{said}, SCPI's `not a number`; check its sensor and trigger")
        if math.isclose(abs(value), _SCPI_INFINITY, rel_tol=1e-4):
            return OVERLOADED if value > 0 else NO_SIGNAL
        try:
            reading = level_of(value, self._unit)
        except ValueError as error:
            raise HardwareError(f"{said}: {error}") from None
        if self._unit not in MILLIWATTS and 0 < value < _LIKE_WATTS:
            return replace(reading, warnings=(LevelLooksLikeWatts(value, self._unit),))
        return reading
