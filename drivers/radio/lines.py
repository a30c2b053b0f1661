"""Lines: the runs of bins that stand above the noise, whether or not anyone asked for them."""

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
CELLS = 32

_MAX_LINES = 2000
_MIN_CELL_BINS = 64
_NOISE_BINS_TAKEN_FOR_LINES = 1e-4
# However long the average, a real receiver's floor is not flat enough to trust less.
_MIN_THRESHOLD = 2.0
_MAX_AVERAGES = 64
_LOBE = np.arange(-LOBE_BINS, LOBE_BINS + 1)


@dataclass(frozen=True)
class Lines:
    peak: Bins
    centre: Floats
    """In bins, to a fraction of one."""
    width: Bins
    total: Floats
    """The spectrum summed over the line, noise included."""
    power: Floats
    """A first figure for the line's power, above `rough_floor`."""
    image: Mask
    """Whether it mirrors a much stronger line about 0 Hz, as an IQ imbalance makes it."""
    occupied: Mask
    rough_floor: Floats

    def spread(self, shape: Floats) -> Floats:
        """What all the lines put in each bin, if each has this shape about its peak."""
        size, twice = len(shape), np.tile(shape, 2)
        total = np.zeros(size)
        for peak, power in zip(self.peak, self.power, strict=True):
            total += power * twice[size - peak : 2 * size - peak]
        return total

    def from_others(self, shape: Floats) -> Floats:
        """The same at each line's peak, without that line's own share."""
        shares = shape[self.peak[:, None] - self.peak]
        np.fill_diagonal(shares, 0)
        total: Floats = shares @ self.power
        return total


def find_lines(spectrum: Spectrum, floor: Floats, searches: Sequence[Bins], borders: Bins) -> Lines:
    """The highest bin of each search is a line too, however low. No line crosses a border."""
    power, size = spectrum.power, len(spectrum.power)
    high = power > floor * threshold(spectrum.averages, _NOISE_BINS_TAKEN_FOR_LINES)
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
    """Bins, or distances between them, wrapped into -size/2 to size/2."""
    return (bins + size / 2) % size - size / 2


@lru_cache(maxsize=256)
def threshold(averages: int, chance: float) -> float:
    """The multiple of a known floor that a bin of noise exceeds with this chance."""
    averages = min(averages, _MAX_AVERAGES)
    level = -math.log(chance)
    for _ in range(50):  # The gamma distribution's tail, inverted by iteration.
        level = math.log(sum(level**k / math.factorial(k) for k in range(averages)) / chance)
    return max(level / averages, _MIN_THRESHOLD)


def rough_floor(spectrum: Spectrum) -> Floats:
    """A floor for every bin, from medians, before anything is known of the lines."""
    size = len(spectrum.power)
    cells = max(min(CELLS, size // _MIN_CELL_BINS), 1)
    cell_bins = size // cells
    medians = np.median(spectrum.power[: cells * cell_bins].reshape(cells, -1), axis=1)
    means = medians / (1 - 1 / (9 * spectrum.averages)) ** 3
    # The highest of three cells, or the edge of a filter would pass for a line.
    highest = np.max([np.roll(means, shift) for shift in (-1, 0, 1)], axis=0)
    floor: Floats = highest[np.minimum(np.arange(size) // cell_bins, cells - 1)]
    return floor


def _find_images(power: Floats, high: Mask) -> tuple[Mask, Bins]:
    """The peaks that are IQ images, and borders that part them from the peaks beside them."""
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
    wide = np.zeros_like(mask)
    wide[(np.flatnonzero(mask)[:, None] + _LOBE) % len(mask)] = True
    return wide
