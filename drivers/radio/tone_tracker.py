"""Reads the SNRs of pilot tones many times a second. It does no I/O.

The full estimator gives the noise once. After that, a reading is only the power in a few bins of
some short FFTs. README.md in this folder gives the method.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from pinchlab._arrays import Floats
from pinchlab.drivers.radio.lines import IMAGE_RATIO, Bins, signed, threshold
from pinchlab.drivers.radio.protocol import Samples
from pinchlab.drivers.radio.reading import SnrReading
from pinchlab.drivers.radio.settings import MIN_SAMPLES
from pinchlab.drivers.radio.spectrum import CLIP_LEVEL, LOBE_BINS, fft_windows, is_clipped
from pinchlab.drivers.radio.tones import TonePlan

SHORTEST_READING_S = 1e-3
LONGEST_READING_S = 0.02

_LOBE = np.arange(1 - LOBE_BINS, LOBE_BINS)
"""The bins about a tone's own that hold its power."""
_FLANKS = np.array([[-6, -5], [5, 6]])
_BINS_APART = 10
_BINS_FROM_DC = 6
_BINS_PER_NOISE_SAMPLE = 2.5
_FALSE_ALARM = 1e-5
_RAISED_FLANKS = 4.0
"""How many times the noise both of a tone's flanks must be, to show a neighbour's skirt."""
_MAX_FFT_POINTS_PER_S = 4e6
_NOISE_CHANGE_DB = 0.5
_NOISE_PROBES = 8192


class Batch(NamedTuple):
    """The readings in one run of samples."""

    snr_db: Floats
    """As (readings, tones). NaN where it clipped, and the floor where there was no signal."""
    noise_level: float
    """The median power of the empty bins, which shows when the noise must be estimated again."""


def noise_differs(level: float, other: float) -> bool:
    """Return whether two batches' noise levels differ by more than chance allows."""
    return max(level, other) > min(level, other) * 10 ** (_NOISE_CHANGE_DB / 10)


class ToneTracker:
    """Follows the tones of a plan, from a full `estimate` of each, in readings of `reading_s`.

    Samples are in units of full scale. A reading takes `span` of them, and the next one starts
    `spacing` later.
    """

    def __init__(self, plan: TonePlan, estimate: Sequence[SnrReading], reading_s: float) -> None:
        self._rate_hz = rate_hz = plan.bin_hz * plan.size
        self._removes_dc = not plan.on_dc.any()
        found_hz = np.array(
            [each.tone_hz or hz for each, hz in zip(estimate, plan.tones_hz, strict=True)]
        )
        self._size = size = _segment_size(found_hz, plan)
        self.shortest_s = size / rate_hz
        wanted = max(round(min(reading_s, LONGEST_READING_S) * rate_hz), size)
        affordable = max(int(_MAX_FFT_POINTS_PER_S / rate_hz * wanted / size), 1)
        self._segments = min(2 * wanted // size, affordable)
        self._hop = wanted // self._segments
        self.spacing = self._segments * self._hop
        self.span = self.spacing - self._hop + size

        self._window = fft_windows(size)[1].values.astype(np.float32)
        dc_shape = np.fft.fft(self._window)[_LOBE]
        self._dc_shape = dc_shape / dc_shape[_LOBE == 0]
        self._centres: Bins = np.round(found_hz * size / rate_hz).astype(np.intp) % size
        self._searches = [self._search(bins, plan.size) for bins in plan.searches]
        self._threshold = _threshold(self._segments)
        self.noise_bandwidth_hz = estimate[0].noise_bandwidth_hz or rate_hz
        self._least = (self._threshold - 1) * len(_LOBE)
        self.floor_db = float(self._as_snr_db(np.array(self._least)))
        """The SNR of a reading with no signal."""
        self.adopt_noise(estimate)

    def adopt_noise(self, estimate: Sequence[SnrReading]) -> None:
        """Take the noise at each tone from a full estimate."""
        noise_dbfs = np.array([each.noise_dbfs for each in estimate], dtype=float)
        self._noise = 10 ** (noise_dbfs / 10) * self._rate_hz / self.noise_bandwidth_hz

    def readings_in(self, samples: int) -> int:
        return max((samples - self.span) // self.spacing + 1, 0)

    def read(self, samples: Samples) -> Batch:
        """Return the readings in an unbroken run, which must hold at least one."""
        count = self.readings_in(len(samples))
        clipped = self._clipped(samples, count)
        segments = sliding_window_view(samples, self._size)[:: self._hop][: count * self._segments]
        spectra = np.fft.fft(segments * self._window)
        if self._removes_dc:
            spectra[:, _LOBE] -= spectra[:, :1] * self._dc_shape
        power = spectra.real**2 + spectra.imag**2
        by_reading = power.reshape(count, self._segments, -1).mean(axis=1)
        self._follow(by_reading.mean(axis=0), len(power))

        lobes = by_reading.take(self._centres[:, None] + _LOBE, axis=1, mode="wrap").mean(axis=2)
        flanks = by_reading.take(self._centres[:, None, None] + _FLANKS, axis=1, mode="wrap")
        beside = flanks.mean(axis=3).min(axis=2)
        background = np.where(beside > _RAISED_FLANKS * self._noise, beside, self._noise)
        heard = lobes > self._threshold * background
        signal = np.maximum((lobes - background) * len(_LOBE) / self._noise, self._least)
        snr_db = np.where(heard, self._as_snr_db(signal), self.floor_db)
        snr_db[clipped] = np.nan
        return Batch(snr_db, self._noise_level(power))

    def _as_snr_db(self, over_one_bin: Floats) -> Floats:
        """Convert a power over the noise of one bin into an SNR in the noise bandwidth."""
        return 10 * np.log10(over_one_bin * self._rate_hz / self._size / self.noise_bandwidth_hz)

    def _clipped(self, samples: Samples, count: int) -> list[bool]:
        parts = samples.view(samples.real.dtype)
        if parts.max() < CLIP_LEVEL and parts.min() > -CLIP_LEVEL:
            return [False] * count
        starts = range(0, count * self.spacing, self.spacing)
        return [is_clipped(samples[start : start + self.span], start) for start in starts]

    def _search(self, plan_bins: Bins, plan_size: int) -> Bins:
        """Return the bins in which a tone may be found, given those of the full estimator."""
        bins = np.unique(np.round(plan_bins * self._size / plan_size).astype(np.intp) % self._size)
        return bins[np.abs(signed(bins, self._size)) >= LOBE_BINS] if self._removes_dc else bins

    def _follow(self, power: Floats, segments: int) -> None:
        """Centre each tone on the strongest line in its search. With none, it stays where it is."""
        around = sliding_window_view(np.pad(power, LOBE_BINS, "wrap"), 2 * LOBE_BINS + 1)
        highest = around.max(axis=1)
        mirrored = np.roll(highest[::-1], 1)
        lines = np.where((power >= highest) & (IMAGE_RATIO * power > mirrored), power, 0)
        least = self._noise * threshold(segments, _FALSE_ALARM / self._size)
        for tone, bins in enumerate(self._searches):
            if len(bins) and lines[bins].max() > least[tone]:
                self._centres[tone] = bins[lines[bins].argmax()]

    def _noise_level(self, power: Floats) -> float:
        empty = np.ones(self._size, bool)
        empty[(self._centres[:, None] + _LOBE) % self._size] = False
        bins = np.flatnonzero(empty)
        return float(np.median(power[:, bins[:: 1 + len(bins) * len(power) // _NOISE_PROBES]]))


def _threshold(segments: int) -> float:
    """Return the multiple of the noise that a tone's bins must hold, to count as a signal."""
    return threshold(int(segments * len(_LOBE) / _BINS_PER_NOISE_SAMPLE), _FALSE_ALARM)


def _segment_size(tones_hz: Floats, plan: TonePlan) -> int:
    """Return the shortest FFT that parts each tone from the others, their IQ images and DC.

    An image that even the full estimator cannot part from a tone sets no limit.
    """
    rate_hz = plan.bin_hz * plan.size
    others_hz = np.concatenate([tones_hz, -tones_hz])
    apart_hz = np.abs((tones_hz[:, None] - others_hz + rate_hz / 2) % rate_hz - rate_hz / 2)
    nearest_hz = apart_hz[apart_hz >= _BINS_APART * plan.bin_hz].min(initial=math.inf)
    from_dc_hz = np.abs(tones_hz[~plan.on_dc]).clip(min=plan.bin_hz).min(initial=math.inf)
    needed_s = max(SHORTEST_READING_S, _BINS_APART / nearest_hz, _BINS_FROM_DC / from_dc_hz)
    size = max(round(needed_s * rate_hz), MIN_SAMPLES)
    # A length with a large prime factor is slow, so keep only its first digits.
    unit = 10 ** (len(str(size)) - 2)
    return min(math.ceil(size / unit) * unit, plan.size)
