"""Lines a map up with readings at rest, whose backlash and lag differ from a pass's. No I/O."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from pinchlab._arrays import Floats
from pinchlab._warnings.evidence import OffMap
from pinchlab.calibration.result import Calibration
from pinchlab.controller.measuring.comparing import chi_squared_limit, curves_db
from pinchlab.controller.measuring.levels import Levels
from pinchlab.controller.settings.rig import RigSettings
from pinchlab.controller.settings.sweep import map_step_m

_SHIFTS_TRIED = np.linspace(-4, 4, 161)
"""In steps of the map. A shift of one step is as likely as an error of one sd."""
_LEAST_SD_DB = 0.05
_FALSE_ALARMS = 0.005
"""This is high, since a false alarm only has the spots read again."""


@dataclass(frozen=True)
class Alignment:
    """Where some spots that were read at rest lie in the map."""

    calibration: Calibration
    rig: RigSettings
    shift_m: float
    """How much further along the map they lie than the carriage says."""
    offsets_db: dict[str, float]
    """Each client's level less its map. A level may drift while the fades stay put."""

    @classmethod
    def of(
        cls,
        spots: Mapping[float, Levels],
        calibration: Calibration,
        rig: RigSettings,
        changes: OffMap | None,
    ) -> Self:
        new_fades = changes.new_fades if changes else ()
        heard = (
            name for name in calibration.heard if all(name in at.heard for at in spots.values())
        )
        if not (names := [name for name in heard if name not in new_fades]):
            return cls(calibration, rig, 0.0, {})
        shifts_m, readings = (
            map_step_m(rig) * _SHIFTS_TRIED,
            min(at.readings for at in spots.values()),
        )
        tried_m, shape = (shifts_m[:, None] + list(spots)).ravel(), (-1, len(spots), len(names))
        read_db = np.array([[levels.snr_db[name] for name in names] for levels in spots.values()])
        residual_db = read_db - curves_db(calibration, rig, tried_m, names).reshape(shape)
        weights = 1 / _variance(calibration, tried_m, names, readings).reshape(shape)
        offset_db = (weights * residual_db).sum(axis=1) / weights.sum(axis=1)
        misfit = weights * (residual_db - offset_db[:, None]) ** 2 - np.log(weights)
        best = np.argmin(misfit.sum(axis=(1, 2)) + _SHIFTS_TRIED**2)
        offsets_db = dict(zip(names, offset_db[best].tolist(), strict=True))
        return cls(calibration, rig, float(shifts_m[best]), offsets_db)

    def foresees(self, x_m: float, levels: Levels) -> bool:
        """Whether a later reading nearby is as the map and the spots say that it should be."""
        if not (names := [name for name in self.offsets_db if name in levels.snr_db]):
            return True
        on_map_m = np.array([x_m + self.shift_m])
        read_db = np.array([levels.snr_db[name] - self.offsets_db[name] for name in names])
        residual_db = read_db - curves_db(self.calibration, self.rig, on_map_m, names)
        # The offsets are about as uncertain as the reading.
        variance = _variance(self.calibration, on_map_m, names, levels.readings / 2)
        return bool(
            (residual_db**2 / variance).sum() <= chi_squared_limit(_FALSE_ALARMS, len(names))
        )


def _variance(calibration: Calibration, x_m: Floats, names: list[str], readings: float) -> Floats:
    """That of a mean of so many readings about the map, as (positions, clients)."""
    scatter_db = np.array([calibration.clients[name].scatter_db or 0.0 for name in names])
    of_the_map = calibration.snr_sd_db(x_m, names) ** 2
    return np.asarray(of_the_map + scatter_db**2 / readings + _LEAST_SD_DB**2)
