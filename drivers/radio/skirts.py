"""Phase noise: the skirt that every line wears, in proportion to its power."""

import math
from dataclasses import dataclass
from functools import cache

import numpy as np

from pinchlab._arrays import Floats
from pinchlab.drivers.radio.lines import CELLS, Bins, Lines, Mask
from pinchlab.drivers.radio.spectrum import LOBE_BINS

SIGMAS = 4.0
MISFIT = 0.3
"""How far a real skirt may stray from the fitted one, as a share of it."""

# A free oscillator's skirt falls as 1/f^2. A phase-locked loop flattens it inside a corner.
_CORNERS = 2.0 ** np.arange(-11, -5)  # As shares of the band.
_EVIDENCE_FOR_A_CORNER = 5.0  # In log-likelihood.
_MIN_BINS = 64


@dataclass(frozen=True)
class Skirt:
    shape: Floats
    """What a line of unit power puts in the bin this far (circularly) from its peak."""
    per_bin: Floats
    """The same, summed over the lines."""
    floor: float = 1.0
    relative_sd: float = 0.0

    def share_beyond(self, width: Bins) -> Floats:
        """The power in a line's skirt, as a share of that in its `width` bins."""
        size = len(self.shape)
        tails = 2 * np.cumsum(self.shape[size // 2 : 0 : -1])[::-1] / size
        return tails.take(width // 2, mode="clip")


@dataclass(frozen=True)
class _Fit:
    floor: float
    height: float
    sd: float
    cost: float
    explains: bool


def fit_skirt(power: Floats, lines: Lines, empty: Mask, bin_variance: float) -> Skirt:
    """Fitted to as many of the empty bins nearest the lines as one flat floor explains, since
    farther out a filter's edge could pass for a skirt. Zero unless the bins show one."""
    size = len(power)

    @cache
    def model(corner: float) -> tuple[Floats, Floats]:
        distance = np.minimum(np.arange(size), size - np.arange(size)).clip(min=LOBE_BINS)
        shape = 1 / (np.sin(np.pi * distance / size) ** 2 + (np.pi * corner) ** 2)
        return shape, lines.spread(shape)

    nearest = np.flatnonzero(empty)[np.argsort(-model(0.0)[1][empty])]
    for halvings in range(6):
        bins = nearest[: max(len(nearest) >> halvings, _MIN_BINS)]
        data = power[bins], bins * CELLS // size, bin_variance
        corner, fit = 0.0, _fit(model(0.0)[1][bins], *data)
        if fit.height > 2 * fit.sd or not fit.explains:
            fits = {other: _fit(model(other)[1][bins], *data) for other in _CORNERS}
            best = min(fits, key=lambda other: fits[other].cost)
            if fits[best].explains and fits[best].cost < fit.cost - _EVIDENCE_FOR_A_CORNER:
                corner, fit = best, fits[best]
        if fit.explains:
            break
    if fit.height <= 2 * fit.sd:
        return Skirt(np.zeros(size), np.zeros(size))
    shape, per_bin = model(corner)
    return Skirt(fit.height * shape, fit.height * per_bin, fit.floor, fit.sd / fit.height)


def _fit(skirt: Floats, power: Floats, cell: Bins, variance: float) -> _Fit:
    """power = floor + height * skirt, where power's variance is `variance` times its square."""
    scale = float(np.mean(power))
    floor, height, sd = scale, 0.0, math.inf
    for _ in range(5):
        weight = (floor + height * skirt) ** -2
        mean_skirt, mean_power = (float(weight @ x / weight.sum()) for x in (skirt, power))
        centred = skirt - mean_skirt
        if (leverage := float(weight @ centred**2)) == 0:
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
