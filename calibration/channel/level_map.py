"""One client's level along the guide, measured so densely that it shows every fade."""

from functools import cached_property
from typing import Self

import numpy as np
from pydantic import Field
from scipy.ndimage import map_coordinates, spline_filter1d, uniform_filter1d

from pinchlab._arrays import Floats
from pinchlab._settings import NonNegative, Positive, Settings

_DEEPEST_BETWEEN_POINTS = 0.1
"""A spline may swing below zero in a deep fade, so it is held to this share of its neighbours."""
_PLACING_SD_M = 0.00015
_FADE_ERROR = 0.08
"""A reading on the move averages over a step, and so misses this share of the fades' swing."""
_FADE_SPAN_POINTS = 21
_DB_PER_SHARE = 10 / np.log(10)


class LevelMap(Settings):
    """Levels at even steps along the guide. A step that was not measured holds None.

    Between its points the power follows a cubic spline, since fades are sinusoids in power.
    """

    start_m: float
    step_m: Positive
    level_db: tuple[float | None, ...] = Field(min_length=2)
    sd_db: NonNegative
    """The noise that is left in one point."""

    @classmethod
    def of(cls, start_m: float, step_m: float, level_db: Floats, sd_db: float) -> Self:
        """A map from an array in which NaN marks the steps that were not measured."""
        rounded = tuple(None if db != db else db for db in level_db.round(2).tolist())
        return cls.model_construct(
            start_m=float(start_m), step_m=float(step_m), level_db=rounded, sd_db=float(sd_db)
        )

    @cached_property
    def x_m(self) -> Floats:
        return self.start_m + self.step_m * np.arange(len(self.level_db), dtype=float)

    @cached_property
    def points_db(self) -> Floats:
        """`level_db` as an array, with NaN for None."""
        return np.array(self.level_db, float)

    def at(self, x_m: Floats) -> Floats:
        """The level at any positions. It is NaN where nothing was measured."""
        index = (x_m - self.start_m) / self.step_m
        power = map_coordinates(self._spline, [index], prefilter=False, mode="mirror")
        least = _DEEPEST_BETWEEN_POINTS * 10 ** (self._between(self.points_db, x_m) / 10)
        return np.asarray(10 * np.log10(np.maximum(power, least)))

    def sd_at(self, x_m: Floats) -> Floats:
        """How far the level at rest may be from `at`. It is large in a deep, narrow fade."""
        return self._between(self._sd_points_db, x_m)

    def shifted(self, offset_db: float) -> Self:
        return self.of(self.start_m, self.step_m, self.points_db + offset_db, self.sd_db)

    def __eq__(self, other: object) -> bool:
        # The cached arrays take no part.
        return isinstance(other, LevelMap) and self.model_dump() == other.model_dump()

    def _between(self, values: Floats, x_m: Floats) -> Floats:
        """Straight lines between the points. The map reaches one step beyond each end."""
        inside = abs(x_m - x_m.clip(self.x_m[0], self.x_m[-1])) <= self.step_m
        return np.where(inside, np.interp(x_m, self.x_m, values), np.nan)

    @cached_property
    def _power(self) -> Floats:
        """The power at each point, with the gaps bridged so that they do not bend the spline."""
        known = np.isfinite(self.points_db)
        if not known.any():
            return np.ones(len(known))
        return np.asarray(10 ** (np.interp(self.x_m, self.x_m[known], self.points_db[known]) / 10))

    @cached_property
    def _spline(self) -> Floats:
        return np.asarray(spline_filter1d(self._power, mode="mirror"))

    @cached_property
    def _sd_points_db(self) -> Floats:
        power = self._power
        swing = np.sqrt(
            uniform_filter1d(
                (power - uniform_filter1d(power, _FADE_SPAN_POINTS)) ** 2, _FADE_SPAN_POINTS
            ).clip(min=0)
        )
        misplaced = np.gradient(power, self.step_m) * _PLACING_SD_M
        share = np.hypot(misplaced, _FADE_ERROR * swing) / power
        sd_db = np.hypot(self.sd_db, _DB_PER_SHARE * share)
        return np.where(np.isfinite(self.points_db), sd_db, np.nan)
