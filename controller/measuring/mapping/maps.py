"""Questions about a calibration's maps, and changes to them. No I/O."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from pinchlab._arrays import Floats, Intervals
from pinchlab.calibration.channel.level_map import LevelMap
from pinchlab.calibration.result import Calibration
from pinchlab.controller.settings.rig import RigSettings
from pinchlab.controller.settings.sweep import SweepSettings

_END_M = 0.02
"""So much may be missing at each end of a map that counts as whole."""


def uses_map(settings: SweepSettings, rig: RigSettings, calibration: Calibration | None) -> bool:
    """Whether there is a map, and a rig that can check itself against it."""
    return calibration is not None and calibration.has_map and settings.is_continuous(rig)


def is_mapped(calibration: Calibration, x_m: Floats, names: Sequence[str]) -> NDArray[np.bool_]:
    """Whether each client's map has a level at each position, as (positions, clients)."""
    maps = (calibration.clients[name].map for name in names)
    unmapped = np.zeros(len(x_m), bool)
    return np.column_stack([~np.isnan(each.at(x_m)) if each else unmapped for each in maps])


def partly_mapped(calibration: Calibration, names: Sequence[str], allowed: Intervals) -> list[str]:
    """Those of these clients whose maps do not reach both ends of the allowed stretches."""
    low_m, high_m = allowed[0][0] + _END_M, allowed[-1][1] - _END_M
    maps = {name: calibration.clients[name].map for name in names if name in calibration.heard}
    return [
        n for n, each in maps.items() if not each or each.x_m[0] > low_m or each.x_m[-1] < high_m
    ]


def with_maps_moved(calibration: Calibration, by_m: float) -> Calibration:
    """The calibration with every map moved along the guide."""

    def moved(each: LevelMap) -> LevelMap:
        noise = each.sd_db, each.local_sd_db, each.correlation_m
        return LevelMap.of(round(each.start_m + by_m, 6), each.step_m, each.level_db, *noise)

    maps = {name: moved(fit.map) for name, fit in calibration.clients.items() if fit.map}
    return calibration.with_maps(maps)


def with_short_maps(calibration: Calibration, maps: Mapping[str, LevelMap]) -> Calibration:
    """The calibration with these clients' maps replaced by ones that cover only a stretch.

    Elsewhere their fades are now unknown, so a reading may stray as far as the fades go.
    """
    fits = {name: calibration.clients[name] for name in maps}
    changed = {
        name: fit.model_copy(update={"map": maps[name], "scatter_db": fit.rms_db})
        for name, fit in fits.items()
    }
    return calibration.model_copy(update={"clients": calibration.clients | changed})
