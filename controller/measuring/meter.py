"""SNR readings in the link's bandwidth, each one logged."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from pinchlab._settings import Settings
from pinchlab.calibration.snr import convert_snr_db
from pinchlab.calibration.sweep import Reading
from pinchlab.controller.rig.rig import Rig
from pinchlab.fl_runtime.dispatch import Emit

Purpose = Literal["sweep", "spot_check", "probe", "scan", "watch"]


class Levels(Settings):
    """The radio clients' SNRs at one position. For a silent client it is the detection floor."""

    snr_db: dict[str, float]
    silent: frozenset[str] = frozenset()
    scatter_db: float = 0.0
    """The sd of one reading; 0 if there was only one."""

    @property
    def heard(self) -> dict[str, float]:
        return {name: snr_db for name, snr_db in self.snr_db.items() if name not in self.silent}


@dataclass(frozen=True)
class Meter:
    rig: Rig
    emit: Emit

    @property
    def x_m(self) -> float:
        assert self.rig.position_m is not None
        return self.rig.position_m

    def begin(self, stage: str, total: int | None = None) -> None:
        self.emit("stage", {"name": stage, "total": total})

    def warn(self, message: str) -> None:
        self.emit("warning", {"message": message})

    def read(self, purpose: Purpose) -> list[Reading]:
        """One reading of each radio client, as its radio gave it."""
        readings = self._read()
        self._log(self._levels([readings]), purpose)
        return readings

    def levels(self, purpose: Purpose, count: int = 1) -> Levels:
        """The mean of `count` readings."""
        levels = self._levels([self._read() for _ in range(count)])
        self._log(levels, purpose)
        return levels

    def in_link_bandwidth(self, reading: Reading) -> float:
        link_hz = self.rig.settings.link.bandwidth_hz
        return float(convert_snr_db(reading.snr_db, reading.noise_bandwidth_hz or link_hz, link_hz))

    def _read(self) -> list[Reading]:
        return [
            Reading(self.x_m, name, r.snr_db, r.noise_bandwidth_hz, r.status, self.rig.elapsed_s)
            for name, r in self.rig.read_snr().items()
        ]

    def _levels(self, repeats: list[list[Reading]]) -> Levels:
        names = [reading.client for reading in repeats[0]]
        snr_db = np.array([list(map(self.in_link_bandwidth, readings)) for readings in repeats])
        silent = (
            np.mean([[r.status == "no_signal" for r in each] for each in repeats], axis=0) > 0.5
        )
        spread = snr_db.std(axis=0, ddof=1) if len(repeats) > 1 and names else [0.0]
        return Levels(
            snr_db=dict(zip(names, snr_db.mean(axis=0).tolist(), strict=True)),
            silent=frozenset(name for name, quiet in zip(names, silent, strict=True) if quiet),
            scatter_db=float(np.median(spread)),
        )

    def _log(self, levels: Levels, purpose: Purpose) -> None:
        if levels.snr_db:
            snr_db = dict.fromkeys(levels.snr_db) | levels.heard
            self.emit("reading", {"x_m": self.x_m, "snr_db": snr_db, "purpose": purpose})
