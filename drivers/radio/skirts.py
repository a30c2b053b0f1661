"""Fits the phase-noise skirt, which surrounds every spectral line in proportion to its power."""

import math
from dataclasses import dataclass
from functools import cache

import numpy as np

from pinchlab._arrays import Floats
from pinchlab.drivers.radio.lines import CELLS, Bins, Lines, Mask
from pinchlab.drivers.radio.spectrum import LOBE_BINS

SIGMAS = 4.0
"""How many standard deviations a difference must be, to count as real."""
MISFIT = 0.3
"""How far a real skirt may stray from the fitted one, as a share of it."""

# A free oscillator's skirt falls as 1/f^2. A phase-locked loop flattens it inside a corner.
_CORNERS = 2.0 ** np.arange(-11, -5)  # As shares of the band.
_EVIDENCE_FOR_A_CORNER = 5.0  # In log-likelihood.
_MIN_BINS = 64


@dataclass(frozen=True)
class Skirt:
    """The fitted phase noise of one spectrum."""

    shape: Floats
    """The power that a line of unit power puts in a bin, by its circular distance from the peak."""
    per_bin: Floats
    """The power that all the lines' skirts put in each bin."""
    floor: float = 1.0
    relative_sd: float = 0.0

    def share_beyond(self, width: Bins) -> Floats:
        """Return the power in a line's skirt, as a share of that in its `width` bins."""
        size = len(self.shape)
        tails = 2 * np.cumsum(self.shape[size // 2 : 0 : -1])[::-1] / size
        return tails.take(width // 2, mode="clip")


@dataclass(frozen=True)
class _Fit:
    """One fit of a flat floor plus a skirt.

    `sd` is that of `height`, and a lower `cost` is better.
    """

    floor: float
    height: float
    sd: float
    cost: float
    fits_data: bool


def fit_skirt(power: Floats, lines: Lines, empty: Mask, bin_variance: float) -> Skirt:
    """Fit one skirt for all the lines. It is zero unless the `empty` bins clearly show one.

    It uses the bins nearest the lines, and halves their number until one flat floor fits. Farther
    out, a filter's edge could be mistaken for a skirt.
    """
    size = len(power)

    @cache
    def model(corner: float) -> tuple[Floats, Floats]:
        distance = np.minimum(np.arange(size), size - np.arange(size)).clip(min=LOBE_BINS)
        shape = 1 / (np.sin(np.pi * distance / size) ** 2 + (np.pi * corner) ** 2)
        return shape, lines.spread(shape)

    def fit_with(corner: float, bins: Bins) -> _Fit:
        _, per_bin = model(corner)
        return _fit(per_bin[bins], power[bins], bins * CELLS // size, bin_variance)

    nearest = np.flatnonzero(empty)[np.argsort(-model(0.0)[1][empty])]
    for halvings in range(6):
        bins = nearest[: max(len(nearest) >> halvings, _MIN_BINS)]
        corner = 0.0
        fit = fit_with(corner, bins)
        if fit.height > 2 * fit.sd or not fit.fits_data:
            fits = {other: fit_with(other, bins) for other in _CORNERS}
            best = min(fits, key=lambda other: fits[other].cost)
            if fits[best].fits_data and fits[best].cost < fit.cost - _EVIDENCE_FOR_A_CORNER:
                corner, fit = best, fits[best]
        if fit.fits_data:
            break
    if fit.height <= 2 * fit.sd:
        return Skirt(np.zeros(size), np.zeros(size))
    shape, per_bin = model(corner)
    return Skirt(fit.height * shape, fit.height * per_bin, fit.floor, fit.sd / fit.height)


def _fit(skirt: Floats, power: Floats, cell: Bins, variance: float) -> _Fit:
    """Fit power = floor + height * skirt, where power's variance is `variance` times its square."""
    scale = float(np.mean(power))
    floor, height, sd = scale, 0.0, math.inf
    for _ in range(5):
        weight = (floor + height * skirt) ** -2
        mean_skirt, mean_power = (float(weight @ x / weight.sum()) for x in (skirt, power))
        centred = skirt - mean_skirt
        leverage = float(weight @ centred**2)
        if leverage == 0:
            break
        height = max(float(weight @ (centred * power)) / leverage, 0)
        floor = max(mean_power - height * mean_skirt, 1e-3 * scale)
        sd = math.sqrt(variance / leverage)
        if height < sd:
            break
    expected = floor + height * skirt
    misfit = np.bincount(cell, power / expected - 1)
    allowed = SIGMAS * np.sqrt(np.bincount(cell) * variance)
    allowed += MISFIT * np.bincount(cell, 1 - floor / expected)
    cost = float(np.sum(np.log(expected) + power / expected)) / variance
    return _Fit(floor, height, sd, cost, bool(np.all(np.abs(misfit) <= allowed)))
