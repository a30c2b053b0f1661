"""A VNA or a power meter that speaks SCPI, with the habits that spoil a careless reading.

A trace is old until a sweep has been triggered and waited for. Averaging is on, and mixes in
earlier sweeps until it is cleared. A frequency out of range is drawn in without a word.
"""

import re
from collections.abc import Callable
from contextlib import suppress

import numpy as np

from pinchlab.mocks.bench import POINTS, Traces, preset_band_hz, traces
from pinchlab.mocks.scene import Scene

_Rule = tuple[str, Callable[..., object]]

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
"""Of the carrier."""
_MOST_POINTS = 10_001


class Scpi:
    """An unknown command goes to the error queue, and an unknown query gets no answer."""

    def __init__(self, scene: Scene, position_m: Callable[[], float]) -> None:
        physics = scene.world.settings
        assert physics.instrument
        self._scene, self._position_m, self._kind = scene, position_m, physics.instrument
        self._rng = np.random.default_rng([physics.seed, *b"scpi"])
        self._errors: list[str] = []
        self._kept = _PRESETS[self._kind] | {"FORM": "REAL,32"}
        self._band = dict(zip(("STAR", "STOP"), preset_band_hz(physics.carrier_hz), strict=True))
        self._points, self._triggered = POINTS, False
        self._defined, self._selected = {"1": "S11"}, "1"
        self._shown: Traces = self._swept()
        self._averaging = True
        self._rules = self._common() + (self._meter() if self._kind == "meter" else self._vna())

    def answer(self, line: str) -> str | None:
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
        kept = "|".join(self._kept)
        return [
            (r"\*IDN\?", lambda: f"{_NAMES[self._kind]},mock,1"),
            (r"\*OPC\?", self._finish),
            (r"\*CLS", self._errors.clear),
            (r"SYST:ERR\?", lambda: self._errors.pop(0) if self._errors else '+0,"No error"'),
            (rf"({kept})\?", self._kept.get),
            (rf"({kept}) (\S+)", self._keep),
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
                (r"CALC:PAR:CAT:EXT\?", lambda: f'"{self._catalogue()}"'),
                (r"CALC:PAR:EXT '(\w+)',(S\d\d)", self._define),
                (r"DISP:WIND:CAT\?", lambda: '"1"'),
                (r"DISP:WIND:TRAC\d+:FEED '(\w+)'", self._defined.__getitem__),
            ]
        return [
            *rules,
            (r"CALC:PAR:CAT\?", lambda: f"'{self._catalogue()}'"),
            (r"CALC:PAR:SDEF '(\w+)','(S\d\d)'", self._define),
            (r"DISP:TRAC:EFE '(\w+)'", self._defined.__getitem__),
        ]

    def _keep(self, key: str, value: str) -> None:
        if key == "SENS:SWE:MODE" and value in ("SING", "GRO"):
            self._triggered, value = True, "HOLD"
        elif (key, value) in (("INIT:CONT", "1"), ("SENS:SWE:MODE", "CONT")):
            self._triggered = False
        self._kept[key] = value

    def _tune(self, end: str, hertz: str) -> None:
        low, high = (share * self._scene.world.settings.carrier_hz for share in _RANGE)
        self._band[end] = min(max(float(hertz), low), high)

    def _set_points(self, points: str) -> None:
        self._points = min(max(int(points), 2), _MOST_POINTS)

    def _catalogue(self) -> str:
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

    def _finish(self) -> int:
        if self._triggered:
            swept = self._swept()
            mixes = self._averaging and swept.shape == self._shown.shape
            self._shown = (swept + self._shown) / 2 if mixes else swept
            self._triggered, self._averaging = False, True
        return 1

    def _trace(self) -> str:
        if fault := self._scene.fault("confused_instrument"):
            return fault.answer
        if self._kept["FORM"] != "ASC,0":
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
        return (
            f"{power_mw / 1e3 if self._kept['UNIT:POW'] == 'W' else 10 * np.log10(power_mw):+.8E}"
        )
