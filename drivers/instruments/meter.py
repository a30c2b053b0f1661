"""Reads any SCPI meter that answers a query with one number."""

import math
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from pinchlab._errors import HardwareError
from pinchlab._warnings.readings import LevelLooksLikeWatts
from pinchlab.drivers.instruments.connection import Connection
from pinchlab.drivers.instruments.settings import InstrumentSettings
from pinchlab.drivers.instruments.units import (
    MILLIWATTS,
    NO_SIGNAL,
    OVERLOADED,
    level_of,
    unit_written,
)
from pinchlab.drivers.radio.reading import SnrReading

_LEVEL = re.compile(r"([-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?)\s*([a-z]*)", re.IGNORECASE)
_STARTS_A_MEASUREMENT = re.compile(r"(?:^|;)\s*:?(?:READ|INIT(?:IATE)?)(\d*)", re.IGNORECASE)
_READINGS_BY_ERROR = {"overload": OVERLOADED, "log error": NO_SIGNAL}
"""The errors that describe the signal, in Keysight's words. A power under zero has no logarithm."""
_SCPI_INFINITY = 9.9e37
_SCPI_NAN = 9.91e37
_LIKE_WATTS = 1e-4
"""A positive level under this, from a meter said to be in dB or dBm, is probably in watts."""


class ScpiMeter:
    """An open meter. The user's setup commands stay in force after it closes."""

    def __init__(
        self, settings: InstrumentSettings, queries: Sequence[str], connection: Connection
    ) -> None:
        assert settings.unit
        self._unit, self._queries, self._connection = settings.unit, queries, connection
        connection.open()
        self._keeps_errors = connection.keeps_errors()
        for command in settings.setup:
            connection.write(command)
            if errors := self._take_errors():
                raise HardwareError(f"it refuses the setup command {command!r}: {errors[0]!r:.100}")
        self._stop_free_running()

    def identity(self) -> str:
        return self._connection.identity()

    def read(self) -> dict[str, SnrReading]:
        return {query: self._measure(query) for query in self._queries}

    def describe(self) -> dict[str, Any]:
        return {"unit": self._unit}

    def restore_settings(self) -> None:
        self._connection.restore_settings()

    def _stop_free_running(self) -> None:
        """Stop the channels that the queries start, since a running one refuses READ? and INIT."""
        started = {n for query in self._queries for n in _STARTS_A_MEASUREMENT.findall(query)}
        for channel in sorted(started):
            running = self._connection.ask_if_known(f"INIT{channel}:CONT?")
            if running is None:
                return
            if running.lstrip("+").upper() in ("1", "ON"):
                self._connection.change(f"INIT{channel}:CONT", "OFF")

    def _take_errors(self) -> list[str]:
        return self._connection.take_errors() if self._keeps_errors else []

    def _measure(self, query: str) -> SnrReading:
        answer = self._connection.ask(query)
        said = f"it answered {query} with {answer!r:.60}"
        reading = None
        for error in self._take_errors():
            known = [each for words, each in _READINGS_BY_ERROR.items() if words in error.lower()]
            if not known:
                raise HardwareError(f"{said}, but reports {error!r:.100}")
            reading = reading or known[0]
        try:
            return reading or self._level(answer)
        except ValueError as error:
            raise HardwareError(f"{said}: {error}") from None

    def _level(self, answer: str) -> SnrReading:
        """Return the level in an answer, in the answer's own unit if it has one."""
        if not (match := _LEVEL.fullmatch(answer)):
            raise ValueError("that is not one number")
        value, unit = float(match[1]), unit_written(match[2], self._unit)
        if not unit:
            raise ValueError(f"that is not a level in {self._unit}, the `unit` in the rig file")
        if math.isclose(value, _SCPI_NAN, rel_tol=1e-4):
            raise ValueError("that is SCPI's `not a number`; check its sensor and trigger")
        if math.isclose(abs(value), _SCPI_INFINITY, rel_tol=1e-4):
            return OVERLOADED if value > 0 else NO_SIGNAL
        reading = level_of(value, unit)
        if not match[2] and unit not in MILLIWATTS and 0 < value < _LIKE_WATTS:
            return replace(reading, warnings=(LevelLooksLikeWatts(value, self._unit),))
        return reading
