"""Estimates and undoes what the channel did to a burst: echoes, phase, clock errors and noise."""

from dataclasses import dataclass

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
    OCCUPIED,
    PREFIX,
    REFERENCE_SPACING,
    REFERENCES,
    SYMBOL,
    Complexes,
    Reals,
    phasors,
    power,
)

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
_REFERENCE_PLACES = np.nonzero(IS_REFERENCE)[1].reshape(-1, REFERENCES)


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
    gains = received.mean(axis=0) @ _BASIS.conj() @ _BASIS.T
    turned = np.exp(1j * np.angle(received @ gains.conj()))
    # The median leaves out the carriers that a tone has hit.
    return gains, float(np.median(power(received - np.outer(turned, gains))) / np.log(2)) + _TINY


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
    gains = _moving_gains(grid, known * _is_present(grid, gains, noise)[:, None], gains, noise)
    strengths = power(gains) + _TINY
    by_symbol, by_cell = _noise(power(grid - gains * known), known != 0, noise)
    cells = grid * gains.conj() * (1 / strengths)
    return Equalized(cells, strengths / by_cell, OCCUPIED * strengths.mean(1), by_symbol, offset)


def _reference_errors(grid: Complexes, gains: Complexes) -> Complexes:
    """Return each reference cell times the conjugate of what `gains` predict for it.

    The result is by symbol and reference, and its phase is the error of the prediction.
    """
    mask = IS_REFERENCE[: len(grid)]
    expected = (
        KNOWN[: len(grid)][mask].reshape(-1, REFERENCES) * gains[_REFERENCE_PLACES[: len(grid)]]
    )
    return np.asarray(grid[mask].reshape(-1, REFERENCES) * expected.conj())


def _clock_errors(references: Complexes) -> tuple[float, float]:
    """Return the sample clock's relative error, and what is left of the carrier offset."""
    times = np.arange(len(references))[:, None] * SYMBOL
    turns = (times * CARRIERS[_REFERENCE_PLACES[: len(references)]] / FFT_SIZE).astype(np.float32)
    trial, step = references * phasors(_STRETCHES[0] * turns), phasors(_STRETCH_STEP * turns)
    fits = np.zeros(len(_STRETCHES), np.float32)
    for place in range(len(fits)):
        fits[place] = power(np.einsum("sp->s", trial)).sum()
        trial *= step
    stretch = interpolated_peak(fits, _STRETCHES)
    common = (references * phasors(stretch * turns)).sum(axis=1)
    size = fft.next_fast_len(8 * len(common))
    spectrum = fft.fftshift(np.abs(fft.fft(common, size)))
    return stretch, interpolated_peak(spectrum, fft.fftshift(fft.fftfreq(size, SYMBOL)))


def _is_present(grid: Complexes, gains: Complexes, noise: float) -> NDArray[np.bool_]:
    """Return whether each symbol belongs to the burst. Those after lost samples do not."""
    references, strength = _reference_errors(grid, gains), float(power(gains).mean())
    coherence = power(references.sum(axis=1)) / (
        REFERENCES * power(references).sum(axis=1) + _TINY**2
    )
    return np.asarray(coherence > _MIN_COHERENCE * strength / (strength + noise))


def _moving_gains(grid: Complexes, known: Complexes, first: Complexes, noise: float) -> Complexes:
    """Estimate the gain of every cell, since the channel changes as the antenna moves.

    Where no cell is known, the gains `first` are used.
    """
    firsts = np.arange(max(len(grid) // REFERENCE_SPACING, 1)) * REFERENCE_SPACING
    totals, counts = (np.add.reduceat(part, firsts) for part in (grid * known.conj(), power(known)))
    estimates = np.where(counts > 0, totals / np.maximum(counts, 1), first)
    echoes = _smoothed(estimates @ _BASIS.conj(), noise)
    middles = (firsts + np.append(firsts[1:], len(grid)) - 1) / 2
    between = [np.interp(np.arange(len(grid)), middles, echo) for echo in echoes.T]
    return np.array(between, np.complex64).T @ _BASIS.T


def _smoothed(series: Complexes, noise: float) -> Complexes:
    """Smooth each column, with the strength that Mallows's Cp finds best for this noise."""
    spectrum = fft.dct(series, axis=0, norm="ortho")
    roughness = 2 - 2 * np.cos(np.pi * np.arange(len(series)) / len(series))
    filters = 1 / (1 + np.outer(_SMOOTHING_STRENGTHS, roughness))
    risks = (1 - filters) ** 2 @ power(spectrum) + 2 * noise * filters.sum(axis=1, keepdims=True)
    best = filters[risks.argmin(axis=0)].T
    return np.asarray(fft.idct(spectrum * best, axis=0, norm="ortho"), np.complex64)


def _noise(errors: Reals, is_known: NDArray[np.bool_], usual: float) -> tuple[Reals, Reals]:
    """Return the noise measured in each symbol, and the noise to expect in each cell."""
    errors = errors * is_known
    by_symbol = errors.sum(axis=1) / is_known.sum(axis=1, dtype=np.float32)
    level = np.where(by_symbol > _OUTLIER * usual, by_symbol, np.float32(usual))[:, None]
    by_carrier = (errors / level).sum(axis=0) / is_known.sum(axis=0, dtype=np.float32)
    return by_symbol, level * np.where(by_carrier > _OUTLIER, by_carrier, 1)
