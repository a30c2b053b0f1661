"""Finds spectral lines: runs of FFT bins above the noise, whether they are our tones or not."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from pinchlab._arrays import Floats
from pinchlab.drivers.radio.spectrum import LOBE_BINS, Spectrum

Bins = NDArray[np.intp]
Mask = NDArray[np.bool_]

IMAGE_RATIO = 100.0
"""A line is an IQ image if the line that mirrors it is this many times stronger."""
CELLS = 32
"""The number of equal parts of the band in which the noise floor is judged."""

_MAX_LINES = 2000
_MIN_CELL_BINS = 64
_FALSE_LINE_CHANCE = 1e-4
# However long the average, a real receiver's floor is not flat enough to trust less.
_MIN_THRESHOLD = 2.0
_MAX_AVERAGES = 64
_LOBE = np.arange(-LOBE_BINS, LOBE_BINS + 1)


@dataclass(frozen=True)
class Lines:
    """The lines of one spectrum. Each array has one entry a line, unless it says otherwise."""

    peak: Bins
    """The line's highest bin."""
    centre: Floats
    """The line's centre of power, in fractional bins."""
    width: Bins
    total: Floats
    """The spectrum summed over the line, noise included."""
    power: Floats
    """A first estimate of the line's power above `rough_floor`."""
    image: Mask
    """Whether it mirrors a much stronger line about 0 Hz, as an IQ imbalance makes it."""
    occupied: Mask
    """For each bin, whether a line covers it."""
    rough_floor: Floats
    """For each bin, the floor that the lines were found against."""

    def spread(self, shape: Floats) -> Floats:
        """Return the power that all the lines put in each bin, if each has this shape."""
        size, twice = len(shape), np.tile(shape, 2)
        total = np.zeros(size)
        for peak, power in zip(self.peak, self.power, strict=True):
            total += power * twice[size - peak : 2 * size - peak]
        return total

    def from_others(self, shape: Floats) -> Floats:
        """Return the power that the other lines put at each line's peak, given their shape."""
        shares = shape[self.peak[:, None] - self.peak]
        np.fill_diagonal(shares, 0)
        total: Floats = shares @ self.power
        return total


def find_lines(spectrum: Spectrum, floor: Floats, searches: Sequence[Bins], borders: Bins) -> Lines:
    """Find the lines above `floor`, and split any that crosses one of the `borders`.

    `searches` holds the bins in which each tone may lie. The highest bin of each counts as a line,
    however low it is.
    """
    power, size = spectrum.power, len(spectrum.power)
    high = power > floor * threshold(spectrum.averages, _FALSE_LINE_CHANCE)
    occupied = _widen(high)
    images, image_borders = _find_images(power, high)
    borders = np.append(borders, image_borders)
    high[[bins[np.argmax(power[bins])] for bins in searches]] = True
    inside = _widen(high)

    begins = inside & ~np.roll(inside, 1)
    begins[borders] = inside[borders]
    count = max(int(begins.sum()), 1)
    bins = np.flatnonzero(inside)
    label = np.cumsum(begins)[bins] % count  # A run may wrap from the last bin to the first.
    width = np.bincount(label)
    peak = bins[np.lexsort((power[bins], label))[np.cumsum(width) - 1]]
    total = np.bincount(label, power[bins]).astype(np.float64)
    centre = peak + np.bincount(label, power[bins] * signed(bins - peak[label], size)) / total
    # A low line gets no power here: masking the highest noise of each search would bias the floor.
    excess = occupied[peak] * np.maximum(total - width * floor[peak], 0) / size
    kept = np.argsort(-excess)[:_MAX_LINES]
    peak = peak[kept]
    return Lines(
        peak, centre[kept], width[kept], total[kept], excess[kept], images[peak], occupied, floor
    )


def signed(bins: Floats | Bins, size: int) -> Floats:
    """Wrap bins, or distances between them, into the range -size/2 to size/2."""
    return (bins + size / 2) % size - size / 2


@lru_cache(maxsize=256)
def threshold(averages: int, chance: float) -> float:
    """Return the multiple of a known floor that a bin of noise exceeds with this chance."""
    averages = min(averages, _MAX_AVERAGES)
    level = -math.log(chance)
    for _ in range(50):  # The gamma distribution's tail, inverted by iteration.
        level = math.log(sum(level**k / math.factorial(k) for k in range(averages)) / chance)
    return max(level / averages, _MIN_THRESHOLD)


def rough_floor(spectrum: Spectrum) -> Floats:
    """Estimate the noise floor of every bin from medians, before the lines are known."""
    size = len(spectrum.power)
    cells = max(min(CELLS, size // _MIN_CELL_BINS), 1)
    cell_bins = size // cells
    medians = np.median(spectrum.power[: cells * cell_bins].reshape(cells, -1), axis=1)
    means = medians / (1 - 1 / (9 * spectrum.averages)) ** 3
    # Take the highest of three neighbouring cells, so that a filter's edge is not seen as a line.
    highest = np.max([np.roll(means, shift) for shift in (-1, 0, 1)], axis=0)
    floor: Floats = highest[np.minimum(np.arange(size) // cell_bins, cells - 1)]
    return floor


def _find_images(power: Floats, high: Mask) -> tuple[Mask, Bins]:
    """Return the peaks that are IQ images, and borders that separate them from nearby peaks."""
    bins = np.flatnonzero(high)
    peaks = bins[power[bins] >= power.take(bins[:, None] + _LOBE, mode="wrap").max(axis=1)]
    heights = np.zeros_like(power)
    heights[peaks] = power[peaks]
    mirrors = heights.take(np.array([-1, 0, 1]) - peaks[:, None], mode="wrap").max(axis=1)
    images = np.zeros_like(high)
    images[peaks] = mirrors > IMAGE_RATIO * power[peaks]
    halfway = (peaks[:-1] + peaks[1:] + 1) // 2
    return images, halfway[np.diff(images[peaks]) & (np.diff(peaks) < 4 * LOBE_BINS)]


def _widen(mask: Mask) -> Mask:
    """Extend a mask by the width of a tone's main lobe on each side."""
    wide = np.zeros_like(mask)
    wide[(np.flatnonzero(mask)[:, None] + _LOBE) % len(mask)] = True
    return wide
