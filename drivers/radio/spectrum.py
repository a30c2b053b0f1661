"""Computes averaged power spectra of any number of samples, in bounded memory."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from threading import Event
from typing import Protocol

import numpy as np

from pinchlab._arrays import Floats
from pinchlab._errors import check_cancel
from pinchlab.drivers.radio.protocol import Samples

LOBE_BINS = 4
"""Half the width of a steady tone's main lobe, under either window."""
SEGMENT = 65_536
"""The FFT's length for a long capture, whose segments are averaged."""

CLIP_LEVEL = 0.99  # An 8-bit converter's top code is 0.992 of full scale.
_CLIPPED_SHARE = 1e-3
_ABSURD = 1e10
_DYNAMIC_RANGE = 1e12
_REPEAT_PREFIX = 16
_TUKEY_TAPER = 0.3
_NUTTALL = (0.355768, -0.487396, 0.144232, -0.012604)


class SampleStore(Protocol):
    """An array, or a file read a slice at a time."""

    def __len__(self) -> int: ...

    def __getitem__(self, part: slice, /) -> Samples: ...


class BadSamples(ValueError):
    """A sample is NaN or absurd. The caller says whether a file or a radio is at fault."""


@dataclass(frozen=True)
class FftWindow:
    """A window function, with the properties of it that the estimator needs."""

    values: Floats
    variance_factor: float
    """How many bins hold one independent sample of the noise."""
    leakage: Floats
    """The most that a tone of unit power puts in a bin, by circular distance from its peak."""
    least_peak: float
    """The peak of a tone of unit power that falls between two bins."""

    @classmethod
    def of(cls, shape: Floats) -> "FftWindow":
        """Scale a window's shape to unit energy, and compute its properties."""
        size = len(shape)
        values = shape / math.sqrt(np.sum(shape**2))
        response = np.abs(np.fft.rfft(values, 4 * size)) ** 2
        envelope = np.maximum.accumulate(response[::-1])[::-1]
        distance = np.minimum(np.arange(size), size - np.arange(size))
        leakage = envelope[np.maximum(4 * distance - 2, 0)]
        return cls(values, size * float(np.sum(values**4)), leakage, float(response[2]))


@dataclass(frozen=True)
class Spectrum:
    """A power spectrum, averaged over `averages` segments."""

    power: Floats
    """In FFT order, scaled so that its mean is the power of the samples."""
    window: FftWindow
    averages: int


@dataclass(frozen=True)
class Spectra:
    """One capture's spectrum under each of two windows, and what its samples showed."""

    efficient: Spectrum
    """Under a Tukey window, which wastes few samples but leaks."""
    selective: Spectrum
    """Under a Nuttall window, which keeps close tones apart but is noisier."""
    clipped: bool
    halves: tuple[float, float]
    """The mean power of the first and the second half of the samples."""


def segment_size(count: int) -> int:
    """Return the FFT's length for an unbroken run of `count` samples."""
    return count if count < 2 * SEGMENT else SEGMENT


def repeat_period(samples: SampleStore) -> int:
    """Return the period with which the samples repeat exactly, or 0 if there is no short one.

    A looped file or a stuck buffer repeats in this way.
    """
    head = samples[: 2 * SEGMENT]
    if len(head) <= _REPEAT_PREFIX:
        return 0
    periods = np.arange(1, len(head) - _REPEAT_PREFIX + 1)
    for index in range(_REPEAT_PREFIX):
        periods = periods[head[periods + index] == head[index]]
    if not len(periods):
        return 0
    period = int(periods[0])
    pieces = (samples[at : at + SEGMENT + period] for at in range(0, len(samples), SEGMENT))
    return period if all(np.array_equal(x[period:], x[:-period]) for x in pieces) else 0


def average_spectra(
    samples: SampleStore,
    stretches: Sequence[range],
    full_scale: float,
    *,
    remove_dc: bool,
    cancel: Event | None,
) -> Spectra:
    """Average the spectra of all segments under both windows, and check for clipping."""
    size = segment_size(min(map(len, stretches)))
    windows = fft_windows(size)
    totals = np.zeros((len(windows), size))
    levels: list[float] = []
    clipped = False
    for start, share in _segments(stretches, size):
        check_cancel(cancel)
        segment = _scaled(samples[start : start + size], full_scale)
        clipped |= is_clipped(segment, start)
        levels += [np.vdot(half, half).real / len(half) for half in np.array_split(segment, 2)]
        for total, window in zip(totals, windows, strict=True):
            shape = window.values
            dc = np.average(segment, weights=shape) if remove_dc else 0
            total += share * np.abs(np.fft.fft((segment - dc) * shape)) ** 2
    first, second = np.reshape(levels, (2, -1)).mean(axis=1)
    averages = sum(len(stretch) // size for stretch in stretches)
    # Noiseless or all-zero samples still get a floor, so that every ratio is finite.
    totals += max((first + second) / 2 / _DYNAMIC_RANGE, 1e-60)
    efficient, selective = (
        Spectrum(total, window, averages) for total, window in zip(totals, windows, strict=True)
    )
    return Spectra(efficient, selective, clipped, (float(first), float(second)))


def _segments(stretches: Sequence[range], size: int) -> Iterator[tuple[int, float]]:
    """Yield each segment's first sample and its weight in the average. None spans a gap."""
    count = sum(map(len, stretches))
    for stretch in stretches:
        # Segments overlap a little where they must, so that every sample is seen.
        number = math.ceil(len(stretch) / size)
        for start in np.linspace(stretch.start, stretch.stop - size, number):
            yield round(start), len(stretch) / count / number


def _scaled(samples: Samples, full_scale: float) -> Samples:
    with np.errstate(invalid="ignore", over="ignore"):  # Bad samples are reported next.
        return samples.astype(np.complex128) / full_scale


def is_clipped(segment: Samples, start: int) -> bool:
    """Return whether samples in units of full scale clip. `start` is the first one's number."""
    extent = np.maximum(np.abs(segment.real), np.abs(segment.imag))
    if not extent.max() < _ABSURD:
        index = int(np.argmin(extent < _ABSURD))
        fault = "far beyond full scale" if np.isfinite(extent[index]) else "NaN or infinite"
        raise BadSamples(f"sample {start + index:,} is {fault}")
    return bool(np.count_nonzero(extent >= CLIP_LEVEL) > _CLIPPED_SHARE * len(segment))


@lru_cache(maxsize=4)
def fft_windows(size: int) -> tuple[FftWindow, FftWindow]:
    """Return the Tukey and the Nuttall window of this length."""
    time = (np.arange(size) + 0.5) / size
    edge = np.minimum(np.minimum(time, 1 - time) / _TUKEY_TAPER, 0.5)
    nuttall = np.dot(_NUTTALL, np.cos(2 * np.pi * np.outer(range(4), time)))
    return FftWindow.of(np.sin(np.pi * edge) ** 2), FftWindow.of(nuttall)
