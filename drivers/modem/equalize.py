"""Estimates and undoes what the channel did to a burst: echoes, phase, clock errors and noise."""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray
from scipy import fft

from pinchlab.drivers.modem import ofdm
from pinchlab.drivers.modem.detect import interpolated_peak
from pinchlab.drivers.modem.frame import (
    CARRIERS,
    FFT_SIZE,
    IS_REFERENCE,
    KNOWN,
    PREFIX,
    REFERENCE_SPACING,
    REFERENCES,
    SYMBOL,
    Complexes,
    Indices,
    Reals,
    median,
    phasors,
    power,
)
from pinchlab.drivers.modem.kernels import kernel

_Flags = NDArray[np.bool_]

MAX_STRETCH = 100e-6
"""The largest relative difference between the two sample clocks that is corrected."""
_STRETCHES, _STRETCH_STEP = np.linspace(-MAX_STRETCH, MAX_STRETCH, 81, retstep=True)
_SMOOTHING_STRENGTHS = np.logspace(-2, 5, 15)
_OUTLIER = 2.5
"""A symbol or a carrier with this many times the usual noise is trusted less."""
_MIN_COHERENCE = 0.35
_TINY = 1e-12


def _echo_basis() -> Complexes:
    """Orthonormal columns that span the responses of all paths that the prefix covers."""
    delays = np.arange(-1, PREFIX + 1, 0.25) - ofdm.EARLY
    responses = np.exp(-2j * np.pi * np.outer(CARRIERS, delays) / FFT_SIZE)
    vectors, sizes, _ = np.linalg.svd(responses, full_matrices=False)
    return np.asarray(vectors[:, sizes > 3e-3 * sizes[0]], np.complex64)


_BASIS = _echo_basis()
_TO_ECHOES = _BASIS.conj()
_REFERENCE_CELLS = np.flatnonzero(IS_REFERENCE).reshape(-1, REFERENCES)
_REFERENCE_SYMBOLS, _REFERENCE_PLACES = np.divmod(_REFERENCE_CELLS, len(CARRIERS))
_REFERENCE_VALUES = KNOWN.take(_REFERENCE_CELLS)
_STRETCH_TURNS = _REFERENCE_SYMBOLS * SYMBOL * CARRIERS[_REFERENCE_PLACES] / FFT_SIZE
"""The cycles by which each reference cell turns, for each unit of the clock's relative error."""
_FIRST_TRIAL = phasors(_STRETCHES[0] * _STRETCH_TURNS)
_TRIAL_STEP = phasors(_STRETCH_STEP * _STRETCH_TURNS)


@dataclass(frozen=True)
class Equalized:
    """A burst's cells with the channel undone, and the SNR of each, by symbol and carrier."""

    cells: Complexes
    snrs: Reals
    signal: Reals
    """The signal's power in the whole band, by symbol. `noise` is the same for the noise."""
    noise: Reals
    offset: float

    def snr_db(self, symbols: int) -> float:
        """Return the mean SNR of the first `symbols` symbols."""
        signal, noise = (part[:symbols].mean() + _TINY for part in (self.signal, self.noise))
        return float(10 * np.log10(signal / noise))


def estimate_channel(grid: Complexes, sent: Complexes) -> tuple[Complexes, float]:
    """Estimate each carrier's gain, and the noise power, from the known symbols `sent`."""
    received = grid[: len(sent)] * sent.conj()
    gains = received.sum(axis=0) @ _TO_ECHOES @ _BASIS.T / len(sent)
    turned = np.exp(1j * np.angle(received @ gains.conj()))
    # The median leaves out the carriers that a tone has hit.
    return gains, median(power(received - turned[:, None] * gains)) / math.log(2) + _TINY


def equalize(samples: Complexes, symbols: int, offset: float, head: Complexes) -> Equalized:
    """Demodulate a burst's `symbols` symbols, and undo the channel.

    `samples` start at the training symbols. `head` is the grid that was sent up to the header's
    end, and `offset` is a first estimate of the carrier offset.
    """
    grid = ofdm.to_grid(samples, symbols, offset)
    stretch, offset_error = _clock_errors(_reference_errors(grid, estimate_channel(grid, head)[0]))
    offset += offset_error
    grid = ofdm.to_grid(samples, symbols, offset, stretch)

    gains, noise = estimate_channel(grid, head)
    common = _reference_errors(grid, gains).sum(axis=1, keepdims=True)
    common = _smoothed(common, noise * REFERENCES * float(power(gains).mean()))
    grid *= phasors(-np.angle(common) / (2 * np.pi))

    known = np.concatenate([head, KNOWN[len(head) : symbols]])
    gains = _moving_gains(grid, known, _is_present(grid, gains, noise), gains, noise)
    cells, strengths, errors = _divided(grid, gains, known)
    by_symbol, by_cell = _noise(errors, known != 0, noise)
    return Equalized(cells, strengths / by_cell, strengths.sum(1) / FFT_SIZE, by_symbol, offset)


def _reference_errors(grid: Complexes, gains: Complexes) -> Complexes:
    """Return each reference cell times the conjugate of what `gains` predict for it.

    The result is by symbol and reference, and its phase is the error of the prediction.
    """
    symbols = len(grid)
    expected = _REFERENCE_VALUES[:symbols] * gains.take(_REFERENCE_PLACES[:symbols])
    return np.asarray(grid.take(_REFERENCE_CELLS[:symbols]) * expected.conj())


def _clock_errors(references: Complexes) -> tuple[float, float]:
    """Return the sample clock's relative error, and what is left of the carrier offset."""
    symbols = len(references)
    trials = references * _FIRST_TRIAL[:symbols]
    fits = _coherent_powers(trials, _TRIAL_STEP[:symbols], len(_STRETCHES))
    stretch = interpolated_peak(fits, _STRETCHES)
    common = (references * phasors(stretch * _STRETCH_TURNS[:symbols])).sum(axis=1)
    size = fft.next_fast_len(8 * symbols)
    bins = np.arange(size) - size // 2
    return stretch, interpolated_peak(np.abs(fft.fft(common, size))[bins], bins / (size * SYMBOL))


@kernel("(complex64[:, ::1], complex64[:, ::1], intp)")
def _coherent_powers(cells: Complexes, steps: Complexes, trials: int) -> Reals:
    """Return each trial's total power of the rows' sums. Each multiplies `cells` by `steps`."""
    powers = np.zeros(trials, np.float32)
    for trial in range(trials):
        for row in range(len(cells)):
            total = np.complex64(0)
            for place in range(cells.shape[1]):
                total += cells[row, place]
                cells[row, place] *= steps[row, place]
            powers[trial] += total.real**2 + total.imag**2
    return powers


def _is_present(grid: Complexes, gains: Complexes, noise: float) -> _Flags:
    """Return whether each symbol belongs to the burst. Those after lost samples do not."""
    references, strength = _reference_errors(grid, gains), float(power(gains).mean())
    coherence = power(references.sum(axis=1)) / (
        REFERENCES * power(references).sum(axis=1) + _TINY**2
    )
    return np.asarray(coherence > _MIN_COHERENCE * strength / (strength + noise))


def _moving_gains(
    grid: Complexes, known: Complexes, is_present: _Flags, first: Complexes, noise: float
) -> Complexes:
    """Estimate the gain of every cell, since the channel changes as the antenna moves.

    Where no cell is known, the gains `first` are used.
    """
    bounds = np.arange(max(len(grid) // REFERENCE_SPACING, 1) + 1) * REFERENCE_SPACING
    bounds[-1] = len(grid)
    estimates = _mean_gains(grid, known, is_present, bounds, first)
    return _interpolated(_smoothed(estimates @ _TO_ECHOES, noise) @ _BASIS.T, bounds)


@kernel("(complex64[:, ::1], complex64[:, ::1], boolean[::1], intp[::1], complex64[::1])")
def _mean_gains(
    grid: Complexes, known: Complexes, is_present: _Flags, bounds: Indices, first: Complexes
) -> Complexes:
    """Return each carrier's mean gain on its known cells, for the symbols between two bounds."""
    gains = np.zeros((len(bounds) - 1, len(first)), np.complex64)
    for span in range(len(gains)):
        totals, counts = gains[span], np.zeros(len(first), np.float32)
        for symbol in range(bounds[span], bounds[span + 1]):
            if is_present[symbol]:
                for place in range(len(first)):
                    sent = known[symbol, place]
                    totals[place] += grid[symbol, place] * sent.conjugate()
                    counts[place] += sent.real * sent.real + sent.imag * sent.imag
        for place in range(len(first)):
            gains[span, place] = totals[place] / counts[place] if counts[place] else first[place]
    return gains


@kernel("(complex64[:, ::1], intp[::1])")
def _interpolated(means: Complexes, bounds: Indices) -> Complexes:
    """Return a row for each symbol, on straight lines between the middles of the means' spans."""
    rows = np.empty((bounds[-1], means.shape[1]), np.complex64)
    for span in range(len(means)):
        middle = (bounds[span] + bounds[span + 1] - 1) / 2
        for symbol in range(bounds[span], bounds[span + 1]):
            other = max(span - 1, 0) if symbol < middle else min(span + 1, len(means) - 1)
            gap = (bounds[other] + bounds[other + 1] - 1) / 2 - middle
            share = np.float32((symbol - middle) / gap if gap else 0)
            for place in range(means.shape[1]):
                mean = means[span, place]
                rows[symbol, place] = mean + share * (means[other, place] - mean)
    return rows


def _smoothed(series: Complexes, noise: float) -> Complexes:
    """Smooth each column, with the strength that Mallows's Cp finds best for this noise."""
    if len(series) == 1:
        return series
    spectrum = fft.dct(series, axis=0, norm="ortho")
    filters, biases, freedoms = _smoothing_filters(len(series))
    risks = biases @ power(spectrum) + 2 * noise * freedoms
    best = filters[risks.argmin(axis=0)].T
    return np.asarray(fft.idct(spectrum * best, axis=0, norm="ortho"), np.complex64)


@lru_cache(64)
def _smoothing_filters(length: int) -> tuple[Reals, Reals, Reals]:
    """Return each strength's filter, the share of power it removes, and its degrees of freedom."""
    roughness = 2 - 2 * np.cos(np.pi * np.arange(length) / length)
    filters = (1 / (1 + np.outer(_SMOOTHING_STRENGTHS, roughness))).astype(np.float32)
    return filters, (1 - filters) ** 2, filters.sum(axis=1, keepdims=True)


@kernel("(complex64[:, ::1], complex64[:, ::1], complex64[:, ::1])")
def _divided(grid: Complexes, gains: Complexes, known: Complexes) -> tuple[Complexes, Reals, Reals]:
    """Return each cell over its gain, the gain's power, and the power of the error from `known`."""
    cells = np.empty(grid.shape, np.complex64)
    strengths, errors = np.empty(grid.shape, np.float32), np.empty(grid.shape, np.float32)
    for symbol in range(len(grid)):
        for place in range(grid.shape[1]):
            cell, gain = grid[symbol, place], gains[symbol, place]
            strength = gain.real * gain.real + gain.imag * gain.imag + np.float32(_TINY)
            error = cell - gain * known[symbol, place]
            cells[symbol, place] = cell * gain.conjugate() * (np.float32(1) / strength)
            strengths[symbol, place] = strength
            errors[symbol, place] = error.real * error.real + error.imag * error.imag
    return cells, strengths, errors


def _noise(errors: Reals, is_known: _Flags, usual: float) -> tuple[Reals, Reals]:
    """Return the noise measured in each symbol, and the noise to expect in each cell."""
    errors = errors * is_known
    by_symbol = errors.sum(axis=1) / is_known.sum(axis=1, dtype=np.float32)
    level = np.where(by_symbol > _OUTLIER * usual, by_symbol, np.float32(usual))[:, None]
    by_carrier = (errors / level).sum(axis=0) / is_known.sum(axis=0, dtype=np.float32)
    return by_symbol, level * np.where(by_carrier > _OUTLIER, by_carrier, 1)
