"""Do readings agree with earlier ones, or with a calibration? Both are chi-squared tests."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.stats import chi2

from pinchlab._arrays import Floats
from pinchlab.calibration.result import Calibration
from pinchlab.controller.measuring.meter import Levels, Meter
from pinchlab.controller.settings.rig import RigSettings

CLIENTS_TO_LOCATE = 3
"""With fewer, nearly any change in the room looks like some other position."""
_FALSE_ALARMS = 1e-6
_FALSE_SUSPICIONS = 1e-3
_LEAST_RIPPLE_SD_DB = 0.8
"""A reflection 18 dB down. Ripple moves every client together, so it is allowed for once."""
_LEAST_SCATTER_DB = 0.35
_LEAST_MODEL_SD_DB = 0.2
_RETURN_SD_DB = 0.05
_SHARED_RETURN_SD_DB = 0.1
"""Backlash shifts the ripple a little, and a receiver's gain wanders."""
_NOTABLE_SLIP_M = 0.1
_CLEARLY_WORSE = 4.0
_CLEAR_SDS = 4.0
_GRID = 1001


def difference(
    earlier: Levels,
    later: Levels,
    shared_sd_db: float = _SHARED_RETURN_SD_DB,
    false_alarms: float = _FALSE_ALARMS,
) -> str:
    """How two visits to one place differ; empty if they agree."""
    silent = earlier.silent & later.silent
    names = [name for name in later.snr_db if name in earlier.snr_db and name not in silent]
    if not names:
        return ""
    change_db = np.array([later.snr_db[name] - earlier.snr_db[name] for name in names])
    sd_db = np.array([max(_sd_db(earlier, name), _sd_db(later, name)) for name in names])
    variance = sd_db**2 * (1 / earlier.readings + 1 / later.readings) + _RETURN_SD_DB**2
    if _misfit(change_db[None], variance, shared_sd_db)[0] <= chi2.isf(false_alarms, len(names)):
        return ""
    worst = int(np.argmax(abs(change_db)))
    return f"{names[worst]} differs by {change_db[worst]:+.1f} dB"


def curves_db(
    calibration: Calibration, rig: RigSettings, x_m: Floats | float, names: list[str]
) -> Floats:
    """On the scale of the meter's levels, which are bare in a sweep with no noise reference."""
    if calibration.level != "snr":
        return calibration.level_db(x_m, names)
    return calibration.snr_db(x_m, names, rig.link.bandwidth_hz)


def ripple_sd_db(calibration: Calibration | None) -> float:
    return max(_LEAST_RIPPLE_SD_DB, (calibration and calibration.common_scatter_db) or 0.0)


def departures_db(
    calibration: Calibration | None, levels: Levels, expected_db: Mapping[str, float]
) -> dict[str, float]:
    """The clients that are clearly off their curves, with the ripple that all share taken out."""
    names = [name for name in (calibration.heard if calibration else ()) if name in levels.snr_db]
    residual_db = {name: levels.snr_db[name] - expected_db[name] for name in names}
    heard = [db for name, db in residual_db.items() if name not in levels.silent]
    swing_db = 2 * ripple_sd_db(calibration)
    ripple_db = float(np.clip(np.median(heard or 0.0), -swing_db, swing_db))
    departures = {}
    for name, db in residual_db.items():
        assert calibration
        scatter_db = max(calibration.clients[name].scatter_db or 0.0, _LEAST_SCATTER_DB)
        # A silent client's level is only the most that it can be.
        db = min(db - ripple_db, 0.0) if name in levels.silent else db - ripple_db
        if abs(db) > _CLEAR_SDS * scatter_db:
            departures[name] = db
    return departures


@dataclass(frozen=True)
class Match:
    """How badly readings fit a calibration at each of `x_m`. The first is where they were taken."""

    x_m: Floats
    misfit: Floats
    residual_db: dict[str, float]

    @classmethod
    def of(cls, calibration: Calibration | None, meter: Meter, levels: Levels) -> Self:
        return cls.at(meter.x_m, calibration, meter.rig.settings, levels)

    @classmethod
    def at(
        cls, here_m: float, calibration: Calibration | None, rig: RigSettings, levels: Levels
    ) -> Self:
        names = [
            name for name in (calibration.heard if calibration else ()) if name in levels.heard
        ]
        x_m = np.append(here_m, np.linspace(0, rig.waveguide.length_m, _GRID))
        if not (calibration and names):
            return cls(x_m, np.zeros_like(x_m), {})
        expected_db = curves_db(calibration, rig, x_m, names)
        residual_db = np.array([levels.snr_db[name] for name in names]) - expected_db
        scatter_db = np.array([calibration.clients[name].scatter_db or 0.0 for name in names])
        # Averaging removes the scatter from reading to reading, but not that from place to place.
        averaged_out = levels.scatter_db**2 * (1 - 1 / levels.readings)
        variance = scatter_db.clip(min=_LEAST_SCATTER_DB) ** 2 - averaged_out
        variance = variance.clip(min=_LEAST_MODEL_SD_DB**2 + levels.scatter_db**2 / levels.readings)
        variance += calibration.snr_sd_db(x_m[:1], names)[0] ** 2
        misfit = _misfit(residual_db, variance, ripple_sd_db(calibration))
        return cls(x_m, misfit, dict(zip(names, residual_db[0].tolist(), strict=True)))

    @property
    def elsewhere_m(self) -> float | None:
        """Another position that explains the readings. It may mean a slip, or a changed room."""
        clients, here, least = len(self.residual_db), self.misfit[0], self.misfit.min()
        if (
            clients >= CLIENTS_TO_LOCATE
            and least < chi2.isf(_FALSE_SUSPICIONS, clients)
            and here - least > chi2.isf(_FALSE_SUSPICIONS, 1)
        ):
            return float(self.x_m[self.misfit.argmin()])
        return None

    @property
    def surprise(self) -> str:
        """How the readings differ from the calibration; empty if they agree."""
        here, residual_db = f"at x = {self.x_m[0]:.3f} m", self.residual_db
        if (elsewhere_m := self.elsewhere_m) is not None:
            return f"{here}, the SNRs are those of x = {elsewhere_m:.2f} m"
        if not residual_db or self.misfit[0] <= chi2.isf(_FALSE_ALARMS, len(residual_db)):
            return ""
        worst = max(residual_db, key=lambda name: abs(residual_db[name]))
        return f"{here}, {worst} is {residual_db[worst]:+.1f} dB from its curve"

    def rules_out_a_slip(self, from_m: float | None = None) -> bool:
        """Whether the readings fit here better than anywhere, or anywhere on the way from there."""
        slips = abs(self.x_m - self.x_m[0]) / _NOTABLE_SLIP_M
        rivals = slips >= 1
        if from_m is not None:
            rivals &= (self.x_m - from_m) * (self.x_m - self.x_m[0]) <= 0
        # A notable slip need only fit worse, and one of twice that, clearly worse.
        margin = _CLEARLY_WORSE * (slips - 1).clip(max=1)
        return bool(np.all((self.misfit > self.misfit[0] + margin)[rivals])) and not self.surprise


def _sd_db(levels: Levels, name: str) -> float:
    """A few readings may be close by chance, so no client counts as steadier than most."""
    return max(levels.sd_db.get(name, 0.0), levels.scatter_db)


def _misfit(residual: Floats, variance: Floats, shared_sd_db: float) -> Floats:
    """Chi-squared of each row, with the level that all clients share integrated out."""
    shared = (residual / variance).sum(axis=1) ** 2 / ((1 / variance).sum() + shared_sd_db**-2)
    return np.asarray((residual**2 / variance).sum(axis=1) - shared)
