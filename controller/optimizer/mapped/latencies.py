"""The clients' latencies on a map, as a carriage that cannot stop exactly would find them."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike
from scipy.ndimage import uniform_filter1d

from pinchlab._arrays import Floats, covariance_root
from pinchlab.calibration.room import Room

_LEAST_POINTS = 1024
_MOST_POINTS = 200_000
_MOST_NODES = 64


@dataclass(frozen=True, eq=False)
class MappedLatencies:
    """The latencies in a room whose channel has a map. Positions (X,) give latencies (X, N).

    The carriage is taken to rest anywhere within its repeatability, with equal chances.
    """

    room: Room
    bits: ArrayLike
    compute_s: ArrayLike

    @cached_property
    def step_m(self) -> float:
        """The spacing of `x_m`, which is the map's own on any usual guide."""
        length_m = self.room.length_m
        finest_m = min(each.step_m for each in self.room.channel.maps)
        return min(max(finest_m, length_m / _MOST_POINTS), length_m / _LEAST_POINTS)

    @cached_property
    def x_m(self) -> Floats:
        """The allowed positions, a step apart, with the ends of each stretch."""
        return np.concatenate(self._grids)

    @cached_property
    def table(self) -> Floats:
        """Nearly `at(x_m)`, for much less work. It serves to screen the positions."""
        steps = round(self.room.repeatability_m / self.step_m)
        around_m = self.step_m * np.arange(1, steps + 1)
        parts = []
        for grid in self._grids:
            padded = np.concatenate([grid[0] - around_m[::-1], grid, grid[-1] + around_m])
            t = self.exactly_at(padded)
            if steps:
                t = uniform_filter1d(t, 2 * steps + 1, axis=0)[steps:-steps]
            parts.append(t)
        return np.concatenate(parts)

    def exactly_at(self, x_m: Floats) -> Floats:
        return self._from_snr(self.room.channel.snr_db(x_m))

    def at(self, x_m: Floats) -> Floats:
        """The mean latencies when the carriage is sent to each position."""
        return self._mean(self._from_snr(self._snr_around(x_m)))

    def expected(self, x_m: Floats) -> Floats:
        """As `at`, but also the mean over the map's noise, which costs most in a deep fade."""
        snr_db, sd_db = self._snr_around(x_m), self.room.channel.snr_sd_db(x_m)
        return self._mean(self._from_snr(snr_db - sd_db) + self._from_snr(snr_db + sd_db)) / 2

    def plausible(self, x_m: Floats, count: int, rng: np.random.Generator) -> Floats:
        """Latencies (count, X, N) for several truths that the map's noise leaves plausible."""
        channel = self.room.channel
        alike_m = max(float(np.median([each.correlation_m for each in channel.maps])), self.step_m)
        root = covariance_root(np.maximum(1 - np.abs(x_m[:, None] - x_m) / alike_m, 0))
        sd_db = channel.snr_sd_db(x_m)
        errors_db = sd_db * (root @ rng.standard_normal((count, *sd_db.shape)))
        return self._mean(self._from_snr(self._snr_around(x_m)[:, None] + errors_db))

    def smooth(self, x_m: Floats) -> Floats:
        """The latencies by the smooth model alone."""
        return self._from_snr(self.room.channel.without_maps.snr_db(x_m))

    @cached_property
    def _grids(self) -> list[Floats]:
        return [
            np.linspace(low, high, 1 + math.ceil((high - low) / self.step_m - 1e-6))
            for low, high in self.room.allowed
        ]

    @cached_property
    def _rests(self) -> tuple[Floats, Floats]:
        """Where the carriage may rest about its target, and the weight of each such place."""
        spread_m = self.room.repeatability_m
        count = min(2 + int(2 * spread_m / self.step_m), _MOST_NODES) if spread_m else 1
        nodes, weights = np.polynomial.legendre.leggauss(count)
        return spread_m * nodes, weights / 2

    def _snr_around(self, x_m: Floats) -> Floats:
        """SNRs (rests, X, N)."""
        places_m = self._rests[0][:, None] + x_m
        return self.room.channel.snr_db(places_m.ravel()).reshape(*places_m.shape, -1)

    def _mean(self, t: Floats) -> Floats:
        return np.asarray(np.tensordot(self._rests[1], t, 1))

    def _from_snr(self, snr_db: Floats) -> Floats:
        return np.asarray(np.add(self.compute_s, self.room.link.upload_s(self.bits, snr_db)))
