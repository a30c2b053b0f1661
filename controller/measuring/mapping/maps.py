"""Questions about a calibration's maps, and changes to them. No I/O."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from pinchlab._arrays import Floats
from pinchlab.calibration.channel.level_map import LevelMap
from pinchlab.calibration.result import Calibration
from pinchlab.controller.settings.rig import RigSettings
from pinchlab.controller.settings.sweep import SweepSettings


def uses_map(settings: SweepSettings, rig: RigSettings, calibration: Calibration | None) -> bool:
    """Whether there is a map, and a rig that can check itself against it."""
    return calibration is not None and calibration.has_map and settings.is_continuous(rig)


def is_mapped(calibration: Calibration, x_m: Floats, names: Sequence[str]) -> NDArray[np.bool_]:
    """Whether each client's map has a level at each position, as (positions, clients)."""
    maps = (calibration.clients[name].map for name in names)
    unmapped = np.zeros(len(x_m), bool)
    return np.column_stack([~np.isnan(each.at(x_m)) if each else unmapped for each in maps])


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
