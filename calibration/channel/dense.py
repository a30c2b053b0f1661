"""A client that was read every few millimetres: its map, and the means for a model to fit."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import linalg
from scipy.ndimage import uniform_filter1d

from pinchlab._arrays import Floats
from pinchlab.calibration.channel.denoising import denoise
from pinchlab.calibration.channel.equation import DB
from pinchlab.calibration.channel.level_map import LevelMap
from pinchlab.calibration.channel.observations import Flags, Geometry, Ints, Observations
from pinchlab.calibration.channel.residuals import robust_sd
from pinchlab.calibration.channel.splines import cubic_weights
from pinchlab.calibration.sweep import Sweep

MEAN_OVER_M = 0.05
_LEAST_MEANS = 40
_WIDEST_STEP_M = 0.0052
_FINEST_STEP_M = 0.0002
_UNEVEN_STEPS_M = (0.0005, 0.001)
_SHORTEST_STRETCH_M = 0.2
_LEAST_POSITIONS = 100
_WIDEST_GAP_M = 0.02
_MOST_POINTS = 2_000_000
_OFF_GRID_STEPS = 0.06
_BRIDGED_STEPS = 3.1
_MOST_CLIPPED = 0.2
_UNDER_FLOOR_DB = 3.0
"""A power that is anywhere under the floor is half of it on average."""
_LEAST_FADES_DB = 0.2
_STIFFNESS = 0.003
_TREND_POINTS = 101
_SUREST_POWER = 0.2


class Mapped(NamedTuple):
    level_map: LevelMap
    scatter_db: float
    """Of one reading about the map."""
    has_fades: bool
    """Whether fades or a ripple stand out of the noise, which proves a signal."""


@dataclass(frozen=True, eq=False)
class DenseReadings:
    """One client's readings in order of position. A reading under the floor holds the floor."""

    rows: Ints
    x_m: Floats
    level_db: Floats
    censored: Flags
    clipped: Flags
    stretches: Flags
    """Which readings lie in a stretch that was read densely."""

    def means(self, first_m: float, width_m: float) -> tuple[Ints, Floats, Floats, Flags]:
        """The means over stretches of this width: a row of each, its x, level, and if censored.

        They are means in dB, in which the ripple, and echoes weaker than the direct ray, average
        to exactly zero. A stretch with many clipped readings has lost its crests, and is left out
        unless most are like it.
        """
        cell = np.floor((self.x_m - first_m) / width_m + 1e-6).astype(np.intp)
        firsts = np.flatnonzero(np.diff(cell, prepend=-1))
        usable = ~self.clipped

        def sums(values: Floats | Flags) -> Floats:
            return np.add.reduceat(np.where(usable, values, 0), firsts, dtype=float)

        count = sums(usable)
        clipped = 1 - count / np.diff(firsts, append=len(cell))
        kept = (count > 0) & (clipped <= max(_MOST_CLIPPED, np.median(clipped)))
        count = np.maximum(count, 1)
        censored = sums(self.censored) > count / 2
        level_db = np.where(censored, sums(self.level_db), sums(self._likely_db)) / count
        return (
            self.rows[firsts][kept],
            (sums(self.x_m) / count)[kept],
            level_db[kept],
            censored[kept],
        )

    def fades_db(self, x_m: Floats) -> Floats:
        """The sd of the readings over the length of a mean, near these positions."""
        read_m, level_db = self.x_m[~self.clipped], self.level_db[~self.clipped]
        first, after = (np.searchsorted(read_m, x_m + side * MEAN_OVER_M / 2) for side in (-1, 1))
        sums = np.pad(np.cumsum([level_db, level_db**2], axis=1), ((0, 0), (1, 0)))
        mean, square = (sums[:, after] - sums[:, first]) / np.maximum(after - first, 1)
        return np.asarray(np.sqrt(np.maximum(square - mean**2, 0)))

    @cached_property
    def mapped(self) -> Mapped | None:
        """The client's map, or None if too little was heard."""
        used = self.stretches & ~self.clipped
        if np.sum(used & ~self.censored) < 2 or len(np.unique(self.x_m[used])) < _LEAST_POSITIONS:
            return None
        start_m, step_m, even = _grid(self.x_m[self.stretches])
        index, level_db = (self.x_m[used] - start_m) / step_m, self._likely_db[used]
        index = index.round() if even else index
        points = round((self.x_m[self.stretches][-1] - start_m) / step_m) + 1
        if not _LEAST_POSITIONS <= points <= _MOST_POINTS:
            return None
        nearest = index.round().astype(np.intp)
        counts = np.bincount(nearest, minlength=points)
        known = _bridged(index, points) | (counts > 0)
        raw_db = np.bincount(nearest, level_db, points) / np.maximum(counts, 1)
        if (between := known & ((counts == 0) | (not even))).any():
            raw_db[between] = _spline_db(index, level_db, points)[between]
        raw_db = np.interp(np.arange(points), np.flatnonzero(known), raw_db[known])
        noisy = np.bincount(nearest, ~self.censored[used], points) > 0
        found = denoise(raw_db, noisy)
        noise_db, left_db = float(np.median(found.noise_db)), float(np.median(found.left_db))
        level_map = LevelMap.of(
            start_m,
            step_m,
            np.where(known, found.level_db, np.nan),
            round(left_db, 4),
            found.left_db[::2].round(3).tolist(),
            round(step_m * (noise_db / left_db) ** 2, 5),
        )
        heard = used & ~self.censored
        # The map has followed some of each reading's noise, so the residuals alone say too little.
        apart_db = robust_sd(self.level_db[heard] - level_map.at(self.x_m[heard]))
        return Mapped(
            level_map, max(apart_db, noise_db), found.fades_db > max(noise_db, _LEAST_FADES_DB)
        )

    @cached_property
    def _likely_db(self) -> Floats:
        return self.level_db - _UNDER_FLOOR_DB * self.censored


def dense_clients(sweep: Sweep, level_db: Floats) -> dict[str, DenseReadings]:
    """The readings of each client that was read densely over some stretch of the guide."""
    order = np.lexsort((sweep.x_m, sweep.client_index))
    ends = np.bincount(sweep.client_index).cumsum()
    censored, clipped = sweep.status == "no_signal", sweep.status == "clipped"
    dense = {}
    for name, rows in zip(sweep.clients, np.split(order, ends[:-1]), strict=True):
        x_m, own_db = sweep.x_m[rows], level_db[rows]
        if len(rows) < _LEAST_POSITIONS or not (stretches := _stretches(x_m)).any():
            continue
        # An unstated floor is no higher than the weakest level that the client did hear.
        weakest_db = own_db[~censored[rows] & ~clipped[rows]].min(initial=np.inf)
        own_db = np.where(np.isfinite(own_db), own_db, weakest_db)
        dense[name] = DenseReadings(rows, x_m, own_db, censored[rows], clipped[rows], stretches)
    return dense


def means_of(
    sweep: Sweep, level_db: Floats, dense: dict[str, DenseReadings], geometry: Geometry
) -> Observations:
    """The observations to fit a model to, with means in place of the dense readings."""
    means = _averaged(sweep, level_db, dense)
    seen = Observations.of(means, means.snr_db, geometry)
    fades_db = np.zeros(len(seen.x_m))
    for client, name in enumerate(seen.names):
        if name in dense and len(x_m := seen.x_m[seen.rows(client)]):
            fades_db[seen.rows(client)] = dense[name].fades_db(x_m)
    return replace(seen, fades_db=fades_db)


def _averaged(sweep: Sweep, level_db: Floats, dense: dict[str, DenseReadings]) -> Sweep:
    first_m, span_m = sweep.x_m.min(), np.ptp(sweep.x_m)
    # Whole stretches fill the sweep, so that the last mean is as good as the rest.
    width_m = span_m / max(round(span_m / MEAN_OVER_M), _LEAST_MEANS) * (1 + 1e-5)
    x_m, level_db, status = sweep.x_m.copy(), level_db.copy(), sweep.status.astype("U9")
    kept = np.ones(len(sweep), bool)
    for readings in dense.values():
        rows, mean_m, mean_db, censored = readings.means(first_m, width_m)
        kept[readings.rows] = False
        # A client whose readings were all clipped keeps one, and so its place in the result.
        kept[rows if len(rows) else readings.rows[readings.clipped.argmax()]] = True
        x_m[rows], level_db[rows] = mean_m, mean_db
        status[rows] = np.where(censored, "no_signal", "ok")
    unknown = np.full(kept.sum(), np.nan)
    columns = x_m[kept], sweep.client[kept], level_db[kept], unknown, status[kept], unknown
    return replace(Sweep(*columns), level=sweep.level)


def _stretches(x_m: Floats) -> Flags:
    """Which of these rising positions lie in a long stretch of close ones."""
    gaps_m = np.diff(x_m, prepend=-np.inf)
    firsts = np.flatnonzero(gaps_m > _WIDEST_GAP_M)
    sizes = np.diff(firsts, append=len(x_m))
    length_m = x_m[firsts + sizes - 1] - x_m[firsts]
    steps = np.add.reduceat(gaps_m > 0, firsts, dtype=np.intp) - 1
    close = (length_m <= _WIDEST_STEP_M * steps) & (length_m > _WIDEST_GAP_M)
    long = close & (length_m >= _SHORTEST_STRETCH_M) & (steps + 1 >= _LEAST_POSITIONS)
    return np.repeat(close & long.any(), sizes)


def _grid(x_m: Floats) -> tuple[float, float, bool]:
    """The start and step of the map's points, and whether the readings lie on them."""
    gaps_m = np.diff(x_m)
    gaps_m = np.where(gaps_m > 1e-9, gaps_m, np.nan)
    usual_m = np.nanmedian(gaps_m)
    step_m = gaps_m[np.abs(gaps_m / usual_m - 1) < 0.4].sum()
    if usual_m >= _FINEST_STEP_M and step_m:
        # Rounded positions give the step only roughly, until it is counted over the whole sweep.
        step_m /= np.sum(np.abs(gaps_m / usual_m - 1) < 0.4)
        index = np.nancumsum(np.round(gaps_m / step_m))
        step_m = round((x_m[-1] - x_m[0]) / index[-1], 12)
        if np.abs((x_m[1:] - x_m[0]) / step_m - index).max() < _OFF_GRID_STEPS:
            return float(x_m[0]), float(step_m), True
    # Passes that nearly coincide leave wide and narrow gaps, and the wide ones set the detail.
    near_m = gaps_m[gaps_m <= _WIDEST_GAP_M]
    step_m = np.clip(near_m @ near_m / near_m.sum(), *_UNEVEN_STEPS_M)
    step_m = max(step_m, near_m.mean())
    return float(x_m[0]), float(np.ptp(x_m) / np.ceil(np.ptp(x_m) / step_m)), False


def _bridged(index: Floats, points: int) -> Flags:
    """Which points lie between two readings that are close enough to tell their level."""
    after = np.searchsorted(index, np.arange(points))
    return np.asarray(np.diff(index, prepend=-np.inf, append=np.inf)[after] <= _BRIDGED_STEPS)


def _spline_db(index: Floats, level_db: Floats, points: int) -> Floats:
    """The level at each point, from a supple spline through the readings' power."""
    grid, size = np.arange(points), points + 3
    trend_db = uniform_filter1d(np.interp(grid, index, level_db), _TREND_POINTS)
    power = np.exp((level_db - np.interp(index, grid, trend_db)) / DB)
    before = np.minimum(index.astype(np.intp), points - 1)
    terms = cubic_weights(index - before)
    # Noise is a share of the power, so a reading in a fade is the surer.
    weighted = terms / (power + _SUREST_POWER) ** 2
    bands, sums, bend = np.zeros((4, size)), np.zeros(size), np.array([1, -3, 3, -1])
    for first in range(4):
        sums += np.bincount(before + first, weighted[first] * (power - 1), size)
        for apart, second in enumerate(range(first, 4)):
            bands[apart] += np.bincount(before + first, weighted[first] * terms[second], size)
            bands[apart, first : first + points] += _STIFFNESS * bend[first] * bend[second]
    bands[0] += 1e-6  # holds the spline in a long gap
    spline = 1 + np.convolve(linalg.solveh_banded(bands, sums, lower=True), [1, 4, 1], "valid") / 6
    least = np.interp(grid, index, power) / 10
    return np.asarray(trend_db + DB * np.log(np.maximum(spline[:points], least)))
