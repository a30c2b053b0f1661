"""Compares two readings of the same stretch of the guide, client by client. No I/O."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import uniform_filter1d

from pinchlab._arrays import Floats
from pinchlab.controller.measuring.mapping.stretch import (
    CLIPPED,
    FADE_POINTS,
    bridged,
    with_shallow_fades,
)

Flags = NDArray[np.bool_]

_SAME_LEVEL_DB = 1.0
"""A receiver's gain may wander by this much between two passes."""
_SAME_FADES_DB = 0.7
"""Fades whose rms difference is below this are the same, however quiet the readings are."""
_SHARE_OF_FADES = 0.25
"""A misalignment of a third of a millimetre leaves this share of the fades' variance."""
_NOISE_MARGIN = 3.0
_CLEAR_SDS = 4.0
_VARIANCE_AT_FLOOR = 5.0
"""Of a reading at the detection floor, in dB squared. It falls in step with the SNR."""
_MOSTLY = 0.8
_DIFFERENCE_ORDER = 6
_DIFFERENCE_GAIN = 924.0
"""What a difference of that order does to the variance of white noise."""
_DB_PER_SHARE = 10 / np.log(10)


@dataclass(frozen=True)
class Agreement:
    """How a second reading of a stretch compares with a first. Arrays hold a value a client."""

    offset_db: Floats
    """The second's mean level less the first's."""
    fade_error: Floats
    """The variance of their difference, in dB squared."""
    same_level: Flags
    same_fades: Flags
    heard: Flags
    """Whether both readings mostly have a signal, and so can say where the carriage is."""

    @property
    def same(self) -> Flags:
        return self.same_level & self.same_fades

    @classmethod
    def of(
        cls, first_db: Floats, second_db: Floats, floor_db: Floats, noise: Floats | None = None
    ) -> Self:
        """Compares levels given as (positions, clients).

        `noise` is the sum of their `noise_variance`s, if a longer stretch has given it.
        """
        first_db, second_db = np.maximum(first_db, floor_db), np.maximum(second_db, floor_db)
        if noise is None:
            noise = noise_variance(first_db) + noise_variance(second_db)
        weights = np.isfinite(first_db) & np.isfinite(second_db)
        count = weights.sum(axis=0).clip(min=1)

        def mean(values: Floats) -> Floats:
            return np.asarray((values * weights).sum(axis=0) / count)

        first, second = with_shallow_fades(first_db), with_shallow_fades(second_db)
        offset_db = mean(second - first)
        fades = np.minimum(mean((first - mean(first)) ** 2), mean((second - mean(second)) ** 2))
        weakest_db = np.minimum(first, second) - floor_db
        noise = noise + _VARIANCE_AT_FLOOR * mean(10 ** (-weakest_db.clip(min=0) / 10))
        allowed = _SAME_FADES_DB**2 + _NOISE_MARGIN * noise + _SHARE_OF_FADES * fades
        clips_alike = np.mean((first_db == CLIPPED) == (second_db == CLIPPED), axis=0) > 0.5
        level_limit_db = _SAME_LEVEL_DB + _CLEAR_SDS * np.sqrt(noise / count)
        fade_error = mean((second - first - offset_db) ** 2)
        return cls(
            offset_db=offset_db,
            fade_error=fade_error,
            same_level=(abs(offset_db) <= level_limit_db) & clips_alike,
            same_fades=fade_error <= allowed,
            heard=is_heard(first_db, floor_db) & is_heard(second_db, floor_db),
        )

    def of_most(self, flags: Flags) -> bool:
        """Whether this is true of more than half of the clients that were heard."""
        return bool(2 * flags[self.heard].sum() > self.heard.sum())


def is_heard(level_db: Floats, floor_db: Floats) -> Flags:
    """Whether each client has a signal at most of these positions."""
    return np.asarray(np.mean(np.isfinite(level_db) & (level_db > floor_db), axis=0) >= _MOSTLY)


def noise_variance(level_db: Floats) -> Floats:
    """Each client's noise in dB squared, from the wiggles that are quicker than any fade."""
    if len(level_db) <= _DIFFERENCE_ORDER:
        return np.zeros(level_db.shape[1])
    power = 10 ** (bridged(level_db) / 10)
    around = np.maximum(uniform_filter1d(power, FADE_POINTS, axis=0), power / FADE_POINTS)
    wiggles = np.diff(power / around, _DIFFERENCE_ORDER, axis=0)
    return np.asarray(_DB_PER_SHARE**2 * np.mean(wiggles**2, axis=0) / _DIFFERENCE_GAIN)
