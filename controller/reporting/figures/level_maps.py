"""Panels for a dense sweep: one client's map with its model, and the pinch's pattern."""

import numpy as np
from matplotlib.axes import Axes

from pinchlab.calibration.channel.learned_pattern import LearnedPattern
from pinchlab.calibration.channel.level_map import LevelMap
from pinchlab.calibration.result import Calibration
from pinchlab.controller.reporting.figures.style import BLUE, INK

_COLUMNS = 400
"""A map has far more points than a panel has pixels, so it is drawn as this many ranges."""
_MODEL_POINTS = 300
_BAND_SDS = 1.96
_DEEPEST_DB = 12.0
"""How far under the model's lowest level a panel shows the fades."""


def draw_client(axes: Axes, calibration: Calibration, name: str, colour: str) -> None:
    """Draw one client's smooth model, over its map if it has one."""
    x_m = np.linspace(*calibration.swept_m or (0.0, 1.0), _MODEL_POINTS)
    model_db = calibration.without_maps().level_db(x_m, [name])[:, 0]
    if level_map := calibration.clients[name].map:
        _draw_ranges(axes, level_map, colour)
    axes.plot(x_m, model_db, color=INK, linewidth=0.9)
    axes.set_ylim(bottom=max(axes.get_ylim()[0], model_db.min() - _DEEPEST_DB))


def _draw_ranges(axes: Axes, level_map: LevelMap, colour: str) -> None:
    firsts = np.arange(0, len(level_map.x_m), -(-len(level_map.x_m) // _COLUMNS))
    low_db, high_db = (ends.reduceat(level_map.level_db, firsts) for ends in (np.fmin, np.fmax))
    x_m = np.add.reduceat(level_map.x_m, firsts) / np.diff(firsts, append=len(level_map.x_m))
    axes.fill_between(x_m, low_db, high_db, color=colour, alpha=0.55, linewidth=0.4)


def draw_pattern(axes: Axes, pattern: LearnedPattern) -> None:
    """Draw the learned pattern. Angles that no survey settled get no scale."""
    gain_db, reach_db = np.array(pattern.gain_db), _BAND_SDS * np.array(pattern.sd_db)
    axes.plot(pattern.angle_deg, gain_db, color=BLUE)
    axes.set(xlim=(0, 180), ylim=(gain_db.min() - 3, 3), ylabel="gain (dB)")
    if pattern.anchored:
        band = gain_db - reach_db, gain_db + reach_db
        axes.fill_between(pattern.angle_deg, *band, color=BLUE, alpha=0.2, linewidth=0)
        axes.set(xticks=range(0, 181, 30), xlabel="angle from the guide's axis (degrees)")
    else:
        axes.set(xticks=[], xlabel="angle: survey one client to give it a scale")
    band_words = ", with its 95% band" if pattern.anchored else ""
    axes.set_title(f"The pinch's pattern{band_words}", loc="left", fontsize=10, color=INK)
