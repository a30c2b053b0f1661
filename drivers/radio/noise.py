"""Estimates the noise floor, leaving out the lines, their leakage and their phase noise."""

import numpy as np

from pinchlab._arrays import Floats
from pinchlab.drivers.radio.lines import Bins, Lines
from pinchlab.drivers.radio.skirts import MISFIT, SIGMAS, fit_skirt
from pinchlab.drivers.radio.spectrum import LOBE_BINS, Spectrum

HARMLESS_LEAKAGE = 0.1
"""The share of the floor under which a line's leakage is ignored."""

_MIN_BINS = 16
_RADII = 2.0 ** np.arange(-5, -0.9, 0.5)
"""The half-widths of the stretches that the floor is averaged over, as shares of the band."""


class NoiseFloor:
    """The noise floor of one spectrum, measured in the bins that hold no line."""

    def __init__(self, spectrum: Spectrum, lines: Lines) -> None:
        power = spectrum.power
        self._size = len(power)
        self._bin_variance = spectrum.window.variance_factor / spectrum.averages

        leakage = lines.spread(spectrum.window.leakage)
        empty = ~lines.occupied & (leakage < HARMLESS_LEAKAGE * lines.rough_floor)
        empty[np.arange(-LOBE_BINS, LOBE_BINS + 1)] = False
        if np.count_nonzero(empty) < _MIN_BINS:
            empty[np.argsort(leakage)[:_MIN_BINS]] = True

        self.skirt = fit_skirt(power, lines, empty, self._bin_variance)
        skirts = self.skirt.per_bin
        self.spill = leakage + skirts
        """The power that the lines' leakage and phase noise put in each bin."""
        weight = empty / (1 + skirts / self.skirt.floor) ** 2
        self._sums = np.zeros((5, self._size + 1))
        terms = [empty, weight, weight**2, weight * power, weight * skirts]
        np.cumsum(terms, axis=1, out=self._sums[:, 1:])

    def floor_at(self, bins: Bins) -> tuple[Floats, Floats]:
        """Return the floor at each of these bins, and its standard deviation.

        Each comes from the widest stretch around its bin that agrees with every narrower one. That
        is the whole band, unless a filter or a signal shapes it.
        """
        radii = np.maximum(_RADII * self._size, 2 * _MIN_BINS).astype(int)
        lengths = np.minimum(2 * radii + 1, self._size)
        starts = bins[:, None] - lengths // 2
        count, weight, squares, power, skirt = self._sum(starts + lengths) - self._sum(starts)
        enough = (count >= _MIN_BINS) & (weight > 0) & (squares > 0)
        weight, squares = np.where(enough, weight, 1), np.where(enough, squares, 1)
        level, skirt = power / weight, skirt / weight
        floor = level - skirt
        variance = self._bin_variance * squares / weight**2

        narrow, wide = np.s_[:, :, None], np.s_[:, None, :]
        scatter = np.sqrt(np.abs(variance[narrow] - variance[wide])) * np.maximum(
            floor[wide] + skirt[narrow], 0
        )
        allowed = SIGMAS * scatter + MISFIT * skirt[narrow] + 1e-6 * level[narrow]
        differs = enough[narrow] & (np.abs(floor[wide] - floor[narrow]) > allowed)
        agreed = ~np.logical_or.accumulate(np.triu(differs, 1).any(axis=1), axis=1)
        best = np.arange(len(bins)), agreed.sum(axis=1) - 1
        sd = np.hypot(np.sqrt(variance) * level, self.skirt.relative_sd * skirt)[best]
        # A floor that the skirts hide is known only to be under its uncertainty.
        return np.maximum(floor[best], sd), sd

    def _sum(self, stop: Bins) -> Floats:
        """Return the running sums up to these bins, which may wrap around the band."""
        turns, rest = np.divmod(stop, self._size)
        return self._sums[:, rest] + turns * self._sums[:, -1, None, None]
