"""SNR readings in the link's bandwidth, each one logged."""

import math
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from pydantic import Field

from pinchlab._settings import Settings
from pinchlab._words import name_list
from pinchlab.calibration.sweep import Reading, Sweep
from pinchlab.controller.rig.levels import in_link_bandwidth, level_kind
from pinchlab.controller.rig.rig import Rig
from pinchlab.drivers.radio.reading import SnrReading
from pinchlab.fl_runtime.dispatch import Emit

Purpose = Literal["sweep", "spot_check", "probe", "scan", "proof", "watch"]
Expected = Mapping[str, float] | None
"""Roughly what the SNRs should be. A client that is silent against all odds is waited for."""

_WELL_ABOVE_FLOOR_DB = 6.0
_PAUSE_S = 2.0
_MOST_PAUSES = 15
_CLIPPED = "the receiver is clipping, so its readings are left out; lower its gain"


class Levels(Settings):
    """The measured clients' mean SNRs at one position.

    For a silent client it is the detection floor. One with no floor, or that clipped, is left out.
    """

    snr_db: dict[str, float]
    silent: frozenset[str] = frozenset()
    readings: int = 1
    sd_db: dict[str, float] = Field(default_factory=dict)
    """Of one reading; empty if there was only one."""
    scatter_db: float = 0.0
    """The median of those."""

    @property
    def heard(self) -> dict[str, float]:
        return {name: snr_db for name, snr_db in self.snr_db.items() if name not in self.silent}


@dataclass(frozen=True)
class Meter:
    rig: Rig
    emit: Emit
    _said: set[str] = field(default_factory=set)

    @property
    def x_m(self) -> float:
        assert self.rig.position_m is not None
        return self.rig.position_m

    def begin(self, stage: str, total: int | None = None) -> None:
        self.emit("stage", {"name": stage, "total": total})

    def warn(self, message: str) -> None:
        self.emit("warning", {"message": message})

    def warn_once(self, message: str, subject: str = "") -> None:
        """Messages that differ only in their subject or their numbers count as one."""
        if (gist := re.sub(r"[-+]?\d[\d.,]*", "", message)) not in self._said:
            self._said.add(gist)
            self.warn(f"{subject}: {message}" if subject else message)

    def move_to(self, x_m: float) -> float:
        x_m = self.rig.move_to(x_m)
        if self.rig.settings.tones:
            # A radio may buffer more than its `discard`, and then first tells of the last position.
            self.rig.read_snr()
        return x_m

    def read(self, purpose: Purpose, count: int, expected: Expected = None) -> list[Reading]:
        """`count` readings of each client on a live device, as that gave them."""
        for pauses_left in range(_MOST_PAUSES, -1, -1):
            readings = [
                reading
                for _ in range(count)
                for reading in self.noted(self.rig.read_snr(), self.x_m)
            ]
            if not (pauses_left and self._dropped_out(readings, expected or {})):
                break
            self.rig.wait(_PAUSE_S)
        if (levels := self.mean_of(readings)).snr_db:
            snr_db = dict.fromkeys(levels.snr_db) | levels.heard
            self.emit("reading", {"x_m": self.x_m, "snr_db": snr_db, "purpose": purpose})
        return readings

    def levels(self, purpose: Purpose, count: int = 1, expected: Expected = None) -> Levels:
        return self.mean_of(self.read(purpose, count, expected))

    def mean_of(self, readings: Sequence[Reading]) -> Levels:
        unusable = {r.client for r in readings if r.status == "clipped" or math.isnan(r.snr_db)}
        snr_db, silent = defaultdict(list), defaultdict(list)
        for reading in readings:
            if reading.client not in unusable:
                snr_db[reading.client].append(self._in_link_bandwidth(reading))
                silent[reading.client].append(reading.status == "no_signal")
        sd_db = {name: float(np.std(db, ddof=1)) for name, db in snr_db.items() if len(db) > 1}
        return Levels(
            snr_db={name: float(np.mean(db)) for name, db in snr_db.items()},
            silent=frozenset(name for name, quiet in silent.items() if np.mean(quiet) > 0.5),
            readings=min(map(len, snr_db.values()), default=1),
            sd_db=sd_db,
            scatter_db=float(np.median([*sd_db.values()] or 0.0)),
        )

    def sweep_of(self, readings: Sequence[Reading]) -> Sweep:
        return Sweep.of(readings, level_kind(self.rig.settings))

    def noted(self, heard: Mapping[str, SnrReading], x_m: float) -> list[Reading]:
        """As readings taken there, now. Their doubts become warnings."""
        doubts = defaultdict(list)
        for name, reading in heard.items():
            for doubt in reading.warnings + (_CLIPPED,) * (reading.status == "clipped"):
                doubts[doubt].append(name)
        for doubt, names in doubts.items():
            self.warn_once(doubt, f"reading {name_list(names)}")
        return [
            Reading(x_m, name, r.snr_db, r.noise_bandwidth_hz, r.status, self.rig.elapsed_s)
            for name, r in heard.items()
        ]

    def _dropped_out(self, readings: list[Reading], expected: Mapping[str, float]) -> bool:
        return any(
            expected[reading.client] > self._in_link_bandwidth(reading) + _WELL_ABOVE_FLOOR_DB
            for reading in readings
            if reading.status == "no_signal" and reading.client in expected
        )

    def _in_link_bandwidth(self, reading: Reading) -> float:
        return in_link_bandwidth(self.rig.settings, reading.snr_db, reading.noise_bandwidth_hz)
