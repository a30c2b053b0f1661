"""A mock VNA or power meter that speaks SCPI, with the behaviour that spoils a careless reading.

A trace is old until a sweep has been triggered and waited for. Averaging is on, and mixes in
earlier sweeps until it is cleared. A frequency out of range is silently clamped.
"""

import re
from collections.abc import Callable
from contextlib import suppress

import numpy as np

from pinchlab.mocks.bench import POINTS, Traces, preset_band_hz, traces
from pinchlab.mocks.scene import Scene

_Rule = tuple[str, Callable[..., object]]
"""A command's regular expression, and the function that its groups are passed to."""

_NAMES = {
    "fieldfox": "Keysight Technologies,N9952A",
    "pna": "Keysight Technologies,N5227B",
    "zna": "Rohde-Schwarz,ZNA43-4Port",
    "meter": "pinchlab,power meter",
}
_PRESETS = {
    "fieldfox": {"INIT:CONT": "1"},
    "pna": {
        "SENS:SWE:MODE": "CONT",
        "SENS:SWE:TIME": "0.05",
        "SENS:SWE:GRO:COUN": "1",
        "SENS:AVER:STATE": "1",
        "SENS:AVER:MODE": "SWE",
        "SENS:AVER:COUN": "2",
        "TRIG:SOUR": "IMM",
        "SYST:ACT:CHAN": "1",
        "SYST:CAP:HARD:PORT:COUN": "4",
    },
    "zna": {"INIT:CONT": "1", "INST:NSEL": "1"},
    "meter": {"UNIT:POW": "DBM"},
}
_RANGE = 0.5, 1.5
"""The instrument's frequency range, as multiples of the carrier."""
_MAX_POINTS = 10_001


class Scpi:
    """An instrument's state, and its answers to commands. It does no I/O."""

    def __init__(self, scene: Scene, position_m: Callable[[], float]) -> None:
        physics = scene.world.settings
        assert physics.instrument
        self._scene, self._position_m, self._kind = scene, position_m, physics.instrument
        self._rng = np.random.default_rng([physics.seed, *b"scpi"])
        self._errors: list[str] = []
        self._settings = _PRESETS[self._kind] | {"FORM": "REAL,32"}
        self._band = dict(zip(("STAR", "STOP"), preset_band_hz(physics.carrier_hz), strict=True))
        self._points, self._triggered = POINTS, False
        self._defined, self._selected = {"1": "S11"}, "1"
        self._shown: Traces = self._swept()
        self._averaging = True
        self._rules = self._common() + (self._meter() if self._kind == "meter" else self._vna())

    def answer(self, line: str) -> str | None:
        """Carry out one line, and return its answer or None.

        An unknown command goes to the error queue, and an unknown query gets no answer.
        """
        if self._scene.fault("hung_instrument"):
            return None
        # Everything is on the first channel.
        line = re.sub(r"^(SENS|CALC|INIT)1", r"\1", line.strip())
        for pattern, act in self._rules:
            if match := re.fullmatch(pattern, line):
                with suppress(LookupError, ValueError):
                    result = act(*match.groups())
                    return str(result) if "?" in line else None
                self._errors.append('-224,"Illegal parameter value"')
                return None
        self._errors.append('-113,"Undefined header"')
        return None

    def _common(self) -> list[_Rule]:
        kept = "|".join(self._settings)
        return [
            (r"\*IDN\?", lambda: f"{_NAMES[self._kind]},mock,1"),
            (r"\*OPC\?", self._finish_sweep),
            (r"\*CLS", self._errors.clear),
            (r"SYST:ERR\?", lambda: self._errors.pop(0) if self._errors else '+0,"No error"'),
            (rf"({kept})\?", self._settings.get),
            (rf"({kept}) (\S+)", self._set),
        ]

    def _meter(self) -> list[_Rule]:
        return [(r"READ([1-9]\d*)\?", self._power)]

    def _vna(self) -> list[_Rule]:
        rules: list[_Rule] = [
            (r"SENS:FREQ:(STAR|STOP)\?", lambda end: f"{self._band[end]:+.11E}"),
            (r"SENS:FREQ:(STAR|STOP) (\S+)", self._tune),
            (r"SENS:SWE:POIN\?", lambda: f"{self._points:+d}"),
            (r"SENS:SWE:POIN (\d+)", self._set_points),
            (r"SENS:AVER:CLE", lambda: setattr(self, "_averaging", False)),
            (r"INIT(?::IMM)?", lambda: setattr(self, "_triggered", True)),
        ]
        if self._kind == "fieldfox":
            return [
                *rules,
                (r"CALC:PAR:COUN\?", lambda: len(self._defined)),
                (r"CALC:PAR:COUN ([1-4])", lambda last: self._defined.setdefault(last, "S11")),
                (r"CALC:PAR([1-4]):DEF (S[12][12])", self._define),
                (r"CALC:PAR([1-4]):SEL", self._select),
                (r"CALC:DATA:SDATA\?", self._trace),
            ]
        quote = '"' if self._kind == "pna" else "'"
        rules += [
            (r"CALC:PAR:SEL '(\w+)'(?:,fast)?", self._select),
            (r"CALC:PAR:SEL\?", lambda: f"{quote}{self._selected}{quote}"),
            (r"CALC:DATA\? SDATA", self._trace),
        ]
        if self._kind == "pna":
            return [
                *rules,
                (r"CALC:PAR:CAT:EXT\?", lambda: f'"{self._list_traces()}"'),
                (r"CALC:PAR:EXT '(\w+)',(S\d\d)", self._define),
                (r"DISP:WIND:CAT\?", lambda: '"1"'),
                (r"DISP:WIND:TRAC\d+:FEED '(\w+)'", self._defined.__getitem__),
            ]
        return [
            *rules,
            (r"CALC:PAR:CAT\?", lambda: f"'{self._list_traces()}'"),
            (r"CALC:PAR:SDEF '(\w+)','(S\d\d)'", self._define),
            (r"DISP:TRAC:EFE '(\w+)'", self._defined.__getitem__),
        ]

    def _set(self, key: str, value: str) -> None:
        if key == "SENS:SWE:MODE" and value in ("SING", "GRO"):
            self._triggered, value = True, "HOLD"
        elif (key, value) in (("INIT:CONT", "1"), ("SENS:SWE:MODE", "CONT")):
            self._triggered = False
        self._settings[key] = value

    def _tune(self, end: str, hertz: str) -> None:
        low, high = (share * self._scene.world.settings.carrier_hz for share in _RANGE)
        self._band[end] = min(max(float(hertz), low), high)

    def _set_points(self, points: str) -> None:
        self._points = min(max(int(points), 2), _MAX_POINTS)

    def _list_traces(self) -> str:
        return ",".join(f"{name},{parameter}" for name, parameter in self._defined.items())

    def _define(self, name: str, parameter: str) -> None:
        if int(max(parameter[1:])) > len(self._scene.world.names) + 1:
            raise ValueError
        self._defined[name] = parameter

    def _select(self, name: str) -> None:
        if name not in self._defined:
            raise LookupError
        self._selected = name

    def _swept(self) -> Traces:
        frequency_hz = np.linspace(self._band["STAR"], self._band["STOP"], self._points)
        return traces(self._scene, self._position_m(), frequency_hz, self._rng)

    def _finish_sweep(self) -> int:
        if self._triggered:
            swept = self._swept()
            mixes = self._averaging and swept.shape == self._shown.shape
            self._shown = (swept + self._shown) / 2 if mixes else swept
            self._triggered, self._averaging = False, True
        return 1

    def _trace(self) -> str:
        if fault := self._scene.fault("confused_instrument"):
            return fault.answer
        if self._settings["FORM"] != "ASC,0":
            raise ValueError
        # The feed is port 1, and each client's horn is one of the others.
        first, other = sorted(map(int, self._defined[self._selected][1:]))
        trace = (
            self._shown[:, other - 2] if first == 1 < other else np.full(self._points, 0.05 + 0j)
        )
        return ",".join(f"{z.real:+.6E},{z.imag:+.6E}" for z in trace)

    def _power(self, channel: str) -> str:
        if fault := self._scene.fault("confused_instrument"):
            return fault.answer
        carrier_hz = np.array([self._scene.world.settings.carrier_hz])
        swept = traces(self._scene, self._position_m(), carrier_hz, self._rng)
        power_mw = abs(swept[0, int(channel) - 1]) ** 2
        level = power_mw / 1e3 if self._settings["UNIT:POW"] == "W" else 10 * np.log10(power_mw)
        return f"{level:+.8E}"
