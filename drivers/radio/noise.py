"""The noise floor under the lines, apart from their leakage and their phase noise."""

import math

import numpy as np

from pinchlab._arrays import Floats
from pinchlab.drivers.radio.lines import Bins, Lines, Mask
from pinchlab.drivers.radio.spectrum import LOBE_BINS, Spectrum

HARMLESS_LEAKAGE = 0.1
"""Of the floor."""

_SIGMAS = 4.0
_MIN_BINS = 16
_SKIRT_MISFIT = 0.3
_RADII = 2.0 ** np.arange(-5, -0.9, 0.5)  # As shares of the band.


class Noise:
    def __init__(self, spectrum: Spectrum, lines: Lines) -> None:
        power = spectrum.power
        self._size = len(power)
        self._bin_variance = spectrum.window.variance_factor / spectrum.averages
        self.skirt_shape = _skirt_shape(self._size)

        leakage = lines.spread(spectrum.window.leakage)
        empty = ~lines.occupied & (leakage < HARMLESS_LEAKAGE * lines.rough_floor)
        empty[np.arange(-LOBE_BINS, LOBE_BINS + 1)] = False
        if np.count_nonzero(empty) < _MIN_BINS:
            empty[np.argsort(leakage)[:_MIN_BINS]] = True

        skirts = lines.spread(self.skirt_shape)
        level, self.phase_noise, self._phase_noise_sd = self._fit_skirts(power, skirts, empty)
        self.spill = leakage + self.phase_noise * skirts
        """What the lines put in each bin."""
        weight = empty / (1 + self.phase_noise * skirts / level) ** 2
        self._sums = np.zeros((5, self._size + 1))
        terms = [empty, weight, weight**2, weight * power, weight * skirts]
        np.cumsum(terms, axis=1, out=self._sums[:, 1:])

    def floor_at(self, bins: Bins) -> tuple[Floats, Floats]:
        """The floor and its standard deviation, from the widest stretch about each bin that
        agrees with every narrower one: the whole band, unless a filter or a signal shapes it."""
        radii = np.maximum(_RADII * self._size, 2 * _MIN_BINS).astype(int)
        lengths = np.minimum(2 * radii + 1, self._size)
        starts = bins[:, None] - lengths // 2
        count, weight, squares, power, skirts = self._sum(starts + lengths) - self._sum(starts)
        enough = (count >= _MIN_BINS) & (weight > 0) & (squares > 0)
        weight, squares = np.where(enough, weight, 1), np.where(enough, squares, 1)
        level, skirts = power / weight, skirts / weight
        skirt = self.phase_noise * skirts
        floor = level - skirt
        variance = self._bin_variance * squares / weight**2

        narrow, wide = np.s_[:, :, None], np.s_[:, None, :]
        scatter = np.sqrt(np.abs(variance[narrow] - variance[wide])) * np.maximum(
            floor[wide] + skirt[narrow], 0
        )
        allowed = _SIGMAS * scatter + _SKIRT_MISFIT * skirt[narrow] + 1e-6 * level[narrow]
        differs = enough[narrow] & (np.abs(floor[wide] - floor[narrow]) > allowed)
        agreed = ~np.logical_or.accumulate(np.triu(differs, 1).any(axis=1), axis=1)
        best = np.arange(len(bins)), agreed.sum(axis=1) - 1
        sd = np.hypot(np.sqrt(variance) * level, self._phase_noise_sd * skirts)[best]
        # A floor that the skirts hide is known only to be under its uncertainty.
        return np.maximum(floor[best], sd), sd

    def share_beyond(self, width: Floats) -> Floats:
        """The power in a line's skirts, as a share of that in its `width` bins."""
        return self.phase_noise * 2 / np.pi / np.tan(np.pi * width / 2 / self._size)

    def _sum(self, stop: Bins) -> Floats:
        turns, rest = np.divmod(stop, self._size)
        return self._sums[:, rest] + turns * self._sums[:, -1, None, None]

    def _fit_skirts(self, power: Floats, skirts: Floats, empty: Mask) -> tuple[float, float, float]:
        """(floor, skirt height, its sd) from the bins nearest the lines. No skirt unless shown."""
        nearest = np.flatnonzero(empty)[np.argsort(-skirts[empty])]
        near, far = (
            _fit_line(skirts[bins], power[bins], self._bin_variance)
            for bins in (nearest[: max(self._size // part, 4 * _MIN_BINS)] for part in (32, 4))
        )
        # A filter's edge can mimic a skirt from afar, but not from close by.
        level, height, sd = far if far[1] < near[1] + _SIGMAS * near[2] else near
        return (level, height, sd) if height > _SIGMAS * sd else (1.0, 0.0, 0.0)


def _skirt_shape(size: int) -> Floats:
    """The spectrum of a phase that walks at random, away from its carrier."""
    distance = np.minimum(np.arange(size), size - np.arange(size))
    shape: Floats = np.sin(np.pi * np.maximum(distance, LOBE_BINS) / size) ** -2
    return shape


def _fit_line(x: Floats, y: Floats, variance: float) -> tuple[float, float, float]:
    """(a, b, sd of b) of y = a + b x, where y's variance is `variance` times its square."""
    scale = float(np.mean(y))
    a, b, sd = scale, 0.0, math.inf
    for _ in range(5):
        weight = (a + max(b, 0) * x) ** -2
        x_mean, y_mean = (float(weight @ values / weight.sum()) for values in (x, y))
        leverage = float(weight @ (x - x_mean) ** 2)
        if leverage == 0:
            break
        b, sd = float(weight @ ((x - x_mean) * y)) / leverage, math.sqrt(variance / leverage)
        a = max(y_mean - b * x_mean, 1e-3 * scale)
        if b < sd:
            break
    return a, b, sd
