"""The pinch's pattern, as calibration.json holds it."""

from typing import Self

import numpy as np
from pydantic import Field, model_validator

from pinchlab._settings import NonNegative, Settings

ASK_FOR_A_SURVEY = (
    "The levels give each client's curve, but not its place, since the pinch's pattern was not "
    "known. One surveyed client settles all the places and the pattern's angles: pass its u_m and "
    "r_m with --geometry to `pinchlab calibrate`, or set `calibration.geometry` in an experiment."
)


class LearnedPattern(Settings):
    """The gain against the beam's, over the angles at which the sweep saw a client.

    An angle is from the guide's axis, and 0 points away from the feed.
    """

    anchored: bool
    """Whether a survey settled the angles. If not, they are one choice of many that fit alike."""
    angle_deg: tuple[float, ...] = Field(min_length=2)
    gain_db: tuple[float, ...]
    sd_db: tuple[NonNegative, ...]

    @model_validator(mode="after")
    def _check_points(self) -> Self:
        if not len(self.angle_deg) == len(self.gain_db) == len(self.sd_db):
            raise ValueError("angle_deg, gain_db and sd_db must be equally long")
        if np.any(np.diff(self.angle_deg) <= 0):
            raise ValueError("angle_deg must rise")
        return self

    @property
    def in_words(self) -> str:
        if not self.anchored:
            return "learned from the sweep, but for its angles"
        angle_deg, gain_db = np.array(self.angle_deg), np.array(self.gain_db)
        beam, seen = gain_db.argmax(), f"{angle_deg[0]:.0f}° to {angle_deg[-1]:.0f}°"
        if np.all(gain_db + 2 * np.array(self.sd_db) > -1):
            return f"even, as far as the sweep can tell, from {seen}"
        words = f"strongest at {angle_deg[beam]:.0f}° from the guide's axis"
        if angle_deg[0] <= 90 <= angle_deg[-1]:
            level_db, sd_db = (np.interp(90, angle_deg, each) for each in (gain_db, self.sd_db))
            words += f", and {abs(level_db):.1f} ± {sd_db:.1f} dB weaker broadside"
        return f"{words} (seen from {seen})"
