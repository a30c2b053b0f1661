"""One client's level along the guide, measured so densely that it shows every fade."""

from collections.abc import Sequence
from functools import cached_property
from typing import Annotated, Any, Self, cast

import numpy as np
from numpy.typing import NDArray
from pydantic import PlainSerializer, PlainValidator

from pinchlab._arrays import Floats
from pinchlab._settings import NonNegative, Positive, Settings
from pinchlab.calibration.channel.equation import DB
from pinchlab.calibration.channel.splines import cubic_weights

FAINTEST_ECHO_DB = -30.0
"""Echoes that are weaker than this against the direct ray cannot be told on a map."""
_DEEPEST_BETWEEN_POINTS = 0.1
"""A spline may swing below zero in a deep fade, so it is held to this share of a point's power."""
_PLACING_SD_M = 0.00015
_FADE_ERROR = 0.08
"""A reading on the move averages over a step, and so misses this share of the fades' swing."""
_FADE_ERROR_STEP_M = 0.001
"""Beyond this step the share grows as its square, since fades then fall between the points."""
_FADE_SPAN_POINTS = 21
_MOST_LEVEL_DB = 1000.0
_PADDING = 3
_FOUR_POINTS = np.arange(-1, 3)[:, None] + _PADDING


def _as_array(given: Any) -> Floats:
    levels = given.tolist() if isinstance(given, np.ndarray) else given
    if not isinstance(levels, list | tuple) or len(levels) < 2:
        raise ValueError("should be a list of two or more levels")
    if not all(
        kind in (int, type(None)) or issubclass(kind, float) for kind in {*map(type, levels)}
    ):
        raise ValueError("should hold only numbers, and null where nothing was measured")
    try:
        level_db = np.array(levels, float)
    except OverflowError:
        level_db = np.array([np.inf])
    if np.any(np.abs(level_db) > _MOST_LEVEL_DB):
        raise ValueError(f"should hold levels within {_MOST_LEVEL_DB:g} dB of 0")
    return level_db


def _as_list(level_db: Floats) -> list[float | None]:
    levels: list[float | None] = level_db.round(2).tolist()
    for index in np.flatnonzero(np.isnan(level_db)).tolist():
        levels[index] = None
    return levels


class LevelMap(Settings):
    """Levels at even steps along the guide. A step that was not measured is NaN, or null in JSON.

    Between its points the power follows a cubic spline, since fades are sinusoids in power.
    """

    start_m: float
    step_m: Positive
    sd_db: NonNegative
    """The noise that is left in a typical point."""
    local_sd_db: tuple[NonNegative, ...] = ()
    """The same at even steps from end to end, if it is known: a weak stretch is noisier."""
    correlation_m: NonNegative = 0.0
    """The length over which that noise is alike."""
    level_db: Annotated[Floats, PlainValidator(_as_array), PlainSerializer(_as_list)]

    @classmethod
    def of(
        cls,
        start_m: float,
        step_m: float,
        level_db: Floats,
        sd_db: float,
        local_sd_db: Sequence[float] = (),
        correlation_m: float = 0.0,
    ) -> Self:
        """A map from an array, with its levels rounded as a file holds them."""
        made = cls.model_construct(
            start_m=float(start_m),
            step_m=float(step_m),
            sd_db=float(sd_db),
            local_sd_db=tuple(local_sd_db),
            correlation_m=float(correlation_m),
            level_db=level_db.round(2),
        )
        return cast(Self, made)

    @cached_property
    def x_m(self) -> Floats:
        return self.start_m + self.step_m * np.arange(len(self.level_db), dtype=float)

    def at(self, x_m: Floats) -> Floats:
        """The level at any positions. It is NaN where nothing was measured."""
        return levels_at([self], x_m).ravel()

    def sd_at(self, x_m: Floats) -> Floats:
        """How far the level at rest may be from `at`. It is large in a deep, narrow fade."""
        unmeasured = np.isnan(self._least_power[self._locate(x_m)[0]])
        return np.where(unmeasured, np.nan, np.interp(x_m, self.x_m, self._sd_points_db))

    def shifted(self, offset_db: float | Floats) -> Self:
        level_db, noise = self.level_db + offset_db, (self.local_sd_db, self.correlation_m)
        return self.of(self.start_m, self.step_m, level_db, self.sd_db, *noise)

    def draw(self, rng: np.random.Generator) -> Self:
        """A random map, which differs from this one by the noise that is left in it."""
        alike = max(round(self.correlation_m / self.step_m), 1)
        white = rng.standard_normal(len(self.level_db) + alike - 1)
        sums = np.concatenate([[0.0], white.cumsum()])
        return self.shifted((sums[alike:] - sums[:-alike]) / alike**0.5 * self._noise_db)

    def __eq__(self, other: object) -> bool:
        # The cached arrays take no part.
        return isinstance(other, LevelMap) and self.model_dump() == other.model_dump()

    def _locate(self, x_m: Floats) -> tuple[NDArray[np.intp], Floats]:
        """For each position, its nearest point in `_least_power`, and its place among the points.

        The map reaches one step beyond each end.
        """
        last = len(self.level_db) - 1
        index = (x_m - self.start_m) / self.step_m
        inside = np.abs(index - last / 2) <= last / 2 + 1
        index = np.where(inside, index, 0.0)
        nearest = np.minimum((index + 0.5).astype(np.intp), last)
        return np.where(inside, nearest, last + 1), index

    @cached_property
    def _power(self) -> Floats:
        """The power at each point, with the gaps bridged so that they do not bend the spline."""
        level_db, known = self.level_db, np.isfinite(self.level_db)
        if not known.any():
            return np.ones(len(known))
        if not known.all():
            level_db = np.interp(self.x_m, self.x_m[known], level_db[known])
        return np.exp(level_db / DB)

    @cached_property
    def _least_power(self) -> Floats:
        """The least power near each point. It is NaN in a gap, and so is one more entry."""
        least = np.where(np.isnan(self.level_db), np.nan, _DEEPEST_BETWEEN_POINTS * self._power)
        return np.append(least, np.nan)

    @cached_property
    def _spline(self) -> Floats:
        # SciPy is imported late in this module, since a rig opens without it.
        from scipy.ndimage import spline_filter1d

        return np.pad(spline_filter1d(self._power, mode="mirror"), _PADDING, "reflect")

    @cached_property
    def _noise_db(self) -> Floats:
        local_db = self.local_sd_db or (self.sd_db,)
        return np.interp(self.x_m, np.linspace(self.x_m[0], self.x_m[-1], len(local_db)), local_db)

    @cached_property
    def _sd_points_db(self) -> Floats:
        from scipy.ndimage import uniform_filter1d

        power = self._power
        fades = power - uniform_filter1d(power, _FADE_SPAN_POINTS)
        swing = np.sqrt(uniform_filter1d(fades**2, _FADE_SPAN_POINTS).clip(min=0))
        misplaced = np.gradient(power, self.step_m) * _PLACING_SD_M
        missed = np.clip(_FADE_ERROR * (self.step_m / _FADE_ERROR_STEP_M) ** 2, _FADE_ERROR, 1)
        share = np.hypot(misplaced, missed * swing) / power
        return np.asarray(np.hypot(self._noise_db, DB * share))


def levels_at(maps: Sequence[LevelMap], x_m: Floats) -> Floats:
    """Each map's level (map, X), with NaN where it has none. Maps on one grid share the work."""
    power, grid = np.empty((len(maps), len(x_m))), None
    for row, each in zip(power, maps, strict=True):
        if grid != (grid := (each.start_m, each.step_m, len(each.level_db))):
            nearest, index = each._locate(x_m)
            before = np.floor(index)
            points, weights = before.astype(np.intp) + _FOUR_POINTS, cubic_weights(index - before)
        spline = np.einsum("kx,kx->x", each._spline.take(points), weights)
        np.maximum(spline, each._least_power.take(nearest), out=row)
    np.log(power, out=power)
    power *= DB
    return power
