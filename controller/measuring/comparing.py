"""Chi-squared tests of whether readings agree with earlier ones, or with a calibration."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import chdtri

from pinchlab._arrays import Floats
from pinchlab._warnings.evidence import FitsElsewhere, LevelDiffers, OffCurve
from pinchlab.calibration.result import Calibration
from pinchlab.controller.measuring.levels import Levels
from pinchlab.controller.settings.rig import RigSettings

CLIENTS_TO_LOCATE = 3
"""With fewer clients, nearly any change in the room looks like some other position."""
NOTABLE_SLIP_M = 0.1
"""A smaller slip leaves the smooth curves, and so the plan, practically as they were."""
FALSE_ALARMS = 1e-6
_FALSE_SUSPICIONS = 1e-3
_LEAST_RIPPLE_SD_DB = 0.8
"""The ripple of a reflection 18 dB down. It moves all clients together, so it counts once."""
_LEAST_SCATTER_DB = 0.35
_LEAST_MODEL_SD_DB = 0.2
_RETURN_SD_DB = 0.05
"""How much one client's level may differ when the antenna comes back to a place."""
_SHARED_RETURN_SD_DB = 0.1
"""The same for all clients together: backlash shifts the ripple, and a receiver's gain wanders."""
_CLEARLY_WORSE = 4.0
_CLEAR_SDS = 4.0
_POSITIONS_TRIED = 1001


def difference(
    earlier: Levels,
    later: Levels,
    shared_sd_db: float = _SHARED_RETURN_SD_DB,
    false_alarms: float = FALSE_ALARMS,
) -> LevelDiffers | None:
    """How two visits to one place differ. None if they agree."""
    silent = earlier.silent & later.silent
    names = [name for name in later.snr_db if name in earlier.snr_db and name not in silent]
    if not names:
        return None
    change_db = np.array([later.snr_db[name] - earlier.snr_db[name] for name in names])
    variance = variance_of_change(earlier, later, names)
    if chi_squared(change_db, variance, shared_sd_db) <= chi_squared_limit(
        false_alarms, len(names)
    ):
        return None
    worst = int(np.argmax(abs(change_db)))
    return LevelDiffers(names[worst], float(change_db[worst]))


def is_weaker(later: Levels, earlier: Levels) -> bool:
    """Whether the clients' mean level has fallen by clearly more than noise explains."""
    names = [name for name in later.heard if name in earlier.heard]
    fall_db = sum(earlier.snr_db[name] - later.snr_db[name] for name in names)
    return bool(fall_db > _CLEAR_SDS * np.sqrt(variance_of_change(earlier, later, names).sum()))


def variance_of_change(earlier: Levels, later: Levels, names: list[str]) -> Floats:
    """For each client, the variance of the difference between two visits to one place."""
    sd_db = np.array([max(_sd_db(earlier, name), _sd_db(later, name)) for name in names])
    return np.asarray(sd_db**2 * (1 / earlier.readings + 1 / later.readings) + _RETURN_SD_DB**2)


def chi_squared_limit(chance: float, degrees_of_freedom: int) -> float:
    """Returns the chi-squared that noise alone exceeds with this chance."""
    return float(chdtri(degrees_of_freedom, chance))


def chi_squared(residual_db: Floats, variance: Floats, shared_sd_db: float) -> Floats:
    """Sums over the last axis, the clients, allowing for one error that all of them share."""
    weighted_sum = (residual_db / variance).sum(axis=-1)
    shared = weighted_sum**2 / ((1 / variance).sum() + shared_sd_db**-2)
    return np.asarray((residual_db**2 / variance).sum(axis=-1) - shared)


def curves_db(
    calibration: Calibration, rig: RigSettings, x_m: Floats | float, names: list[str]
) -> Floats:
    """The fitted curves on the meter's scale, which is bare levels if there is no noise figure."""
    if calibration.level != "snr":
        return calibration.level_db(x_m, names)
    return calibration.snr_db(x_m, names, rig.link.bandwidth_hz)


def ripple_sd_db(calibration: Calibration | None) -> float:
    """How much the standing wave may move a reading off the smooth curves."""
    fitted_db = calibration.common_scatter_db if calibration else None
    return max(_LEAST_RIPPLE_SD_DB, fitted_db or 0.0)


def departures_db(
    calibration: Calibration | None, levels: Levels, x_m: float, expected_db: Mapping[str, float]
) -> dict[str, float]:
    """By how much each client is clearly off its curve, once the shared ripple is taken out."""
    if calibration is None:
        return {}
    names = [name for name in calibration.heard if name in levels.snr_db]
    residual_db = {name: levels.snr_db[name] - expected_db[name] for name in names}
    heard_db = [db for name, db in residual_db.items() if name not in levels.silent]
    ripple_db = _shared_ripple_db(heard_db, swing_db=2 * ripple_sd_db(calibration))
    # In a narrow fade, a map is less sure than one reading is.
    sd_db = np.array([_scatter_db(calibration, name) for name in names])
    if calibration.has_map and names:
        sd_db = np.hypot(sd_db, calibration.snr_sd_db(x_m, names)[0])
    departures = {}
    for name, its_sd_db in zip(names, sd_db, strict=True):
        off_db = residual_db[name] - ripple_db
        if name in levels.silent:
            # A silent client's level is only the most that it can be.
            off_db = min(off_db, 0.0)
        if abs(off_db) > _CLEAR_SDS * its_sd_db:
            departures[name] = off_db
    return departures


def _shared_ripple_db(residuals_db: list[float], swing_db: float) -> float:
    """The part of the clients' residuals that the standing wave explains."""
    median_db = np.median(residuals_db or 0.0)
    if abs(median_db) > swing_db:
        # Half the clients or more have changed, so only the others can show the ripple.
        median_db = np.median([db for db in residuals_db if abs(db) <= swing_db] or median_db)
    return float(np.clip(median_db, -swing_db, swing_db))


@dataclass(frozen=True)
class CurveMatch:
    """How well one reading fits a calibration: where it was taken, and all along the guide."""

    x_m: Floats
    """The positions tried. The first is the one at which the reading was taken."""
    misfit: Floats
    """The chi-squared at each of them."""
    residual_db: dict[str, float]
    """Each client's level less its curve, at the first."""
    on_map: bool = False
    """Among a map's thousands of fades, some other place fits almost any reading."""

    @classmethod
    def of(
        cls, levels: Levels, here_m: float, calibration: Calibration | None, rig: RigSettings
    ) -> Self:
        x_m = np.append(here_m, np.linspace(0, rig.waveguide.length_m, _POSITIONS_TRIED))
        names = [name for name in calibration.heard if name in levels.heard] if calibration else []
        if not (calibration and names):
            return cls(x_m, np.zeros_like(x_m), {})
        read_db = np.array([levels.snr_db[name] for name in names])
        residual_db = read_db - curves_db(calibration, rig, x_m, names)
        variance = _variance_about_curves(levels, here_m, calibration, names)
        misfit = chi_squared(residual_db, variance, ripple_sd_db(calibration))
        return cls(
            x_m, misfit, dict(zip(names, residual_db[0].tolist(), strict=True)), calibration.has_map
        )

    @property
    def fits_elsewhere(self) -> FitsElsewhere | None:
        """Another position that explains the reading. It may mean a slip, or a changed room."""
        clients, here, least = len(self.residual_db), self.misfit[0], self.misfit.min()
        if (
            clients >= CLIENTS_TO_LOCATE
            and not self.on_map
            and least < chi_squared_limit(_FALSE_SUSPICIONS, clients)
            and here - least > chi_squared_limit(_FALSE_SUSPICIONS, 1)
        ):
            return FitsElsewhere(float(self.x_m[0]), float(self.x_m[self.misfit.argmin()]))
        return None

    @property
    def mismatch(self) -> FitsElsewhere | OffCurve | None:
        """How the reading refutes the calibration. None if they agree."""
        if elsewhere := self.fits_elsewhere:
            return elsewhere
        residual_db = self.residual_db
        if not residual_db or self.misfit[0] <= chi_squared_limit(FALSE_ALARMS, len(residual_db)):
            return None
        worst = max(residual_db, key=lambda name: abs(residual_db[name]))
        return OffCurve(float(self.x_m[0]), worst, residual_db[worst])

    def rules_out_a_slip(self, from_m: float | None = None) -> bool:
        """Whether the reading fits here better than anywhere a notable slip away.

        After one move from `from_m`, only the positions on the way are rivals.
        """
        notable_slips = abs(self.x_m - self.x_m[0]) / NOTABLE_SLIP_M
        rivals = notable_slips >= 1
        if from_m is not None:
            rivals &= (self.x_m - from_m) * (self.x_m - self.x_m[0]) <= 0
        # A rival one notable slip away need only fit worse. One twice as far must be clearly worse.
        margin = _CLEARLY_WORSE * (notable_slips - 1).clip(max=1)
        beaten = self.misfit > self.misfit[0] + margin
        return bool(beaten[rivals].all()) and self.mismatch is None


def _variance_about_curves(
    levels: Levels, x_m: float, calibration: Calibration, names: list[str]
) -> Floats:
    """For each client, the variance of a mean like `levels` about its curve, without the ripple."""
    scatter_db = np.array([_scatter_db(calibration, name) for name in names])
    # Averaging removes the scatter from reading to reading, but not that from place to place.
    averaged_out = levels.scatter_db**2 * (1 - 1 / levels.readings)
    least = _LEAST_MODEL_SD_DB**2 + levels.scatter_db**2 / levels.readings
    variance = (scatter_db**2 - averaged_out).clip(min=least)
    return np.asarray(variance + calibration.snr_sd_db(np.array([x_m]), names)[0] ** 2)


def _scatter_db(calibration: Calibration, name: str) -> float:
    return max(calibration.clients[name].scatter_db or 0.0, _LEAST_SCATTER_DB)


def _sd_db(levels: Levels, name: str) -> float:
    """A client's scatter. A few readings may be close by chance, so it is at least the median."""
    return max(levels.sd_db.get(name, 0.0), levels.scatter_db)
