"""The note that a link's band is too wide for the fades of one tone to stand for it."""

import numpy as np
from scipy.constants import speed_of_light

from pinchlab.calibration.channel.equation import DB
from pinchlab.calibration.channel.level_map import LevelMap
from pinchlab.controller.optimizer.problem import Problem, remembered

_LEAST_ROOM_M = 3.0
"""Walls stand some metres away, however short the guide is."""
_WINDOW_M = 0.05
_RIPPLE_DB = 0.5
"""A swing under this is the guide's own ripple, and shows no echo."""
_NOTABLE_DB = 0.25


@remembered
def wide_band_notes(problem: Problem) -> list[str]:
    """One note if the band's mean level may be notably below a tone's on a crest.

    Across a band B, an echo that is late by T keeps the share sinc(B T) of its effect. Its
    extra path is taken to be the length of the guide.
    """
    if not problem.map:
        return []
    room = problem.map.room
    depth_db = float(np.median([_fade_depth_db(each) for each in room.channel.maps]))
    path_m = max(room.length_m, _LEAST_ROOM_M)
    coherence_hz, bandwidth_hz = speed_of_light / path_m, room.link.bandwidth_hz
    # A crest stands the root of 2 above the rms of a sinusoid.
    lost_db = 2**0.5 * depth_db * (1 - np.sinc(min(bandwidth_hz / coherence_hz, 1)))
    if depth_db < _RIPPLE_DB or lost_db < _NOTABLE_DB:
        return []
    return [
        f"The link's {bandwidth_hz / 1e6:.3g} MHz may be too wide for a tone to stand for it. The "
        f"map's fades are {depth_db:.1f} dB rms, and echoes that travel {path_m:.2g} m further "
        f"turn through a whole cycle in {coherence_hz / 1e6:.3g} MHz. Over the band, a crest may "
        f"then be up to {lost_db:.1f} dB lower than on the map, and the plan gain less than it "
        "predicts. Time real uploads at the place, and trust the smooth model's answer more."
    ]


def _fade_depth_db(level_map: LevelMap) -> float:
    """The rms swing of the power within a few centimetres, beyond the map's noise."""
    size = max(round(_WINDOW_M / level_map.step_m), 4)
    level_db = level_map.level_db
    power = np.exp(level_db[: len(level_db) // size * size].reshape(-1, size) / DB)
    power = power[np.isfinite(power).all(1)]
    if not len(power):
        return 0.0
    swing_db = DB * np.median(power.std(1) / power.mean(1))
    return float(np.sqrt(max(swing_db**2 - level_map.sd_db**2, 0)))
