"""The data that the ripple is fitted to, and the models of its noise."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pinchlab._arrays import Floats
from pinchlab.calibration.ripple.wave import fading

_NEIGHBOURHOOD_M = 0.03
_LOCAL_VARIANCES = (1.0, 8.0, 60.0)
_STEADY_SHARE = 0.1


@dataclass(frozen=True, eq=False)
class Series:
    """One level for each stop, as a probe that moves with the pinch would read it.

        level_db = -loss * x_m + ripple + nuisance @ z + noise

    `z` holds unknown standard normal numbers, and `nuisance` has a column for each. They stand for
    the unknown gain and, with fixed receivers, for the errors in their places.
    """

    x_m: Floats
    level_db: Floats
    nuisance: Floats
    least_noise_db: float

    @property
    def span_m(self) -> float:
        return float(self.x_m[-1] - self.x_m[0])

    @cached_property
    def from_middle_m(self) -> Floats:
        return np.asarray(self.x_m - (self.x_m[0] + self.x_m[-1]) / 2)

    @cached_property
    def from_last_m(self) -> Floats:
        return np.asarray(self.x_m[-1] - self.x_m)

    @cached_property
    def first_neighbours(self) -> list[int]:
        """The first stop of each group of stops that are close enough to share multipath."""
        firsts, x_m = [0], self.x_m
        while (after := np.searchsorted(x_m, x_m[firsts[-1]] + _NEIGHBOURHOOD_M)) < len(x_m):
            firsts.append(int(after))
        return firsts


@dataclass(frozen=True, eq=False)
class NoiseModel:
    """How a series' noise varies and correlates between stops. Its size is left to the fit."""

    sd: Floats
    firsts: list[int]
    local_variance: float = 0.0
    """The variance of the part that each group of neighbouring stops shares."""

    @classmethod
    def steady(cls, series: Series) -> list["NoiseModel"]:
        """Return white noise, and then any models in which a fine scan's stops share an error."""
        firsts, ones = series.first_neighbours, np.ones_like(series.x_m)
        variances = [0.0]
        if 4 <= len(firsts) <= len(ones) - 4:
            variances += _LOCAL_VARIANCES
        return [cls(ones, firsts, variance) for variance in variances]

    @classmethod
    def of_blurred_ripple(cls, series: Series, loss_db_per_m: float) -> "NoiseModel":
        """Model a ripple that the positions are too rough to follow, as noise that grows with x."""
        power = fading(loss_db_per_m, series.from_last_m) ** 2
        variance = _STEADY_SHARE + (1 - _STEADY_SHARE) * power / power.mean()
        return cls(np.sqrt(variance), series.first_neighbours)

    def whiten(self, values: Floats) -> Floats:
        """Transform values, with stops on the last axis, so that this noise becomes white."""
        values = values / self.sd
        if not self.local_variance:
            return values
        sizes = self._sizes
        shrink = (1 - 1 / np.sqrt(1 + sizes * self.local_variance)) / sizes
        shared = np.add.reduceat(values, self.firsts, axis=-1) * shrink
        return np.asarray(values - np.repeat(shared, sizes, axis=-1))

    @property
    def log_size(self) -> float:
        """Half the logarithm of its covariance's determinant."""
        return float(np.log(self.sd).sum() + np.log1p(self._sizes * self.local_variance).sum() / 2)

    @property
    def _sizes(self) -> np.typing.NDArray[np.intp]:
        return np.diff(self.firsts, append=len(self.sd))
