"""What the channel did to a burst: its echoes, its phase, the two clocks and the noise."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import fft

from pinchlab.drivers.modem import ofdm
from pinchlab.drivers.modem.detect import peak_of
from pinchlab.drivers.modem.frame import (
    CARRIERS,
    FFT_SIZE,
    IS_PILOT,
    KNOWN,
    OCCUPIED,
    PILOTS,
    PREFIX,
    REFERENCE_SPACING,
    SYMBOL,
    Complexes,
    Reals,
    phasors,
    power,
)

MOST_STRETCH = 100e-6
_STRETCHES, _STRETCH_STEP = np.linspace(-MOST_STRETCH, MOST_STRETCH, 81, retstep=True)
_STIFFNESSES = np.logspace(-2, 5, 15)
_OUTLIER = 2.5
"""A symbol or a carrier with this many times the usual noise is trusted less."""
_LEAST_LIKENESS = 0.35
_TINY = 1e-12


def _echo_basis() -> Complexes:
    """Orthonormal columns that span the responses of all paths that the prefix covers."""
    delays = np.arange(-1, PREFIX + 1, 0.25) - ofdm.EARLY
    responses = np.exp(-2j * np.pi * np.outer(CARRIERS, delays) / FFT_SIZE)
    vectors, sizes, _ = np.linalg.svd(responses, full_matrices=False)
    return np.asarray(vectors[:, sizes > 3e-3 * sizes[0]], np.complex64)


_BASIS = _echo_basis()
_PILOT_PLACES = np.nonzero(IS_PILOT)[1].reshape(-1, PILOTS)


@dataclass(frozen=True)
class Equalized:
    """Each array is by symbol and carrier."""

    cells: Complexes
    snrs: Reals
    signal: Reals
    """By symbol alone, as is the noise: the power in the whole band."""
    noise: Reals
    offset: float

    def snr_db(self, symbols: int) -> float:
        """Over the first `symbols`."""
        signal, noise = (part[:symbols].mean() + _TINY for part in (self.signal, self.noise))
        return float(10 * np.log10(signal / noise))


def sound(grid: Complexes, sent: Complexes) -> tuple[Complexes, float]:
    """Each carrier's gain, and the noise power, from the first symbols, which were `sent`."""
    heard = grid[: len(sent)] * sent.conj()
    gains = heard.mean(axis=0) @ _BASIS.conj() @ _BASIS.T
    turned = np.exp(1j * np.angle(heard @ gains.conj()))
    # The median leaves out the carriers that a tone has hit.
    return gains, float(np.median(power(heard - np.outer(turned, gains))) / np.log(2)) + _TINY


def equalize(samples: Complexes, symbols: int, offset: float, head: Complexes) -> Equalized:
    """`samples` start at the training symbols, and `head` is the grid to the header's end."""
    grid = ofdm.to_grid(samples, symbols, offset)
    stretch, offset_error = _clocks(_pilots(grid, sound(grid, head)[0]))
    offset += offset_error
    grid = ofdm.to_grid(samples, symbols, offset, stretch)

    gains, noise = sound(grid, head)
    common = _pilots(grid, gains).sum(axis=1, keepdims=True)
    common = _smoothed(common, noise * PILOTS * float(power(gains).mean()))
    grid *= phasors(-np.angle(common) / (2 * np.pi))

    known = np.concatenate([head, KNOWN[len(head) : symbols]])
    gains = _moving_gains(grid, known * _is_present(grid, gains, noise)[:, None], gains, noise)
    strengths = power(gains) + _TINY
    by_symbol, by_cell = _noise(power(grid - gains * known), known != 0, noise)
    cells = grid * gains.conj() * (1 / strengths)
    return Equalized(cells, strengths / by_cell, OCCUPIED * strengths.mean(1), by_symbol, offset)


def _pilots(grid: Complexes, gains: Complexes) -> Complexes:
    """By symbol and pilot: what was heard, against what `gains` foretell."""
    mask = IS_PILOT[: len(grid)]
    expected = KNOWN[: len(grid)][mask].reshape(-1, PILOTS) * gains[_PILOT_PLACES[: len(grid)]]
    return np.asarray(grid[mask].reshape(-1, PILOTS) * expected.conj())


def _clocks(pilots: Complexes) -> tuple[float, float]:
    """The stretch of the sample clock, and what is left of the carrier offset."""
    times = np.arange(len(pilots))[:, None] * SYMBOL
    turns = (times * CARRIERS[_PILOT_PLACES[: len(pilots)]] / FFT_SIZE).astype(np.float32)
    trial, step = pilots * phasors(_STRETCHES[0] * turns), phasors(_STRETCH_STEP * turns)
    fits = np.zeros(len(_STRETCHES), np.float32)
    for place in range(len(fits)):
        fits[place] = power(np.einsum("sp->s", trial)).sum()
        trial *= step
    stretch = peak_of(fits, _STRETCHES)
    common = (pilots * phasors(stretch * turns)).sum(axis=1)
    size = fft.next_fast_len(8 * len(common))
    spectrum = fft.fftshift(np.abs(fft.fft(common, size)))
    return stretch, peak_of(spectrum, fft.fftshift(fft.fftfreq(size, SYMBOL)))


def _is_present(grid: Complexes, gains: Complexes, noise: float) -> NDArray[np.bool_]:
    """Whether each symbol's pilots look like the burst's, as those after a break do not."""
    pilots, strength = _pilots(grid, gains), float(power(gains).mean())
    likeness = power(pilots.sum(axis=1)) / (PILOTS * power(pilots).sum(axis=1) + _TINY**2)
    return np.asarray(likeness > _LEAST_LIKENESS * strength / (strength + noise))


def _moving_gains(grid: Complexes, known: Complexes, first: Complexes, noise: float) -> Complexes:
    """The gain of every cell, as the antenna moves. Where nothing is known, `first` holds."""
    firsts = np.arange(max(len(grid) // REFERENCE_SPACING, 1)) * REFERENCE_SPACING
    totals, counts = (np.add.reduceat(part, firsts) for part in (grid * known.conj(), power(known)))
    soundings = np.where(counts > 0, totals / np.maximum(counts, 1), first)
    echoes = _smoothed(soundings @ _BASIS.conj(), noise)
    middles = (firsts + np.append(firsts[1:], len(grid)) - 1) / 2
    between = [np.interp(np.arange(len(grid)), middles, echo) for echo in echoes.T]
    return np.array(between, np.complex64).T @ _BASIS.T


def _smoothed(series: Complexes, noise: float) -> Complexes:
    """Each column, smoothed as much as is best against this noise, by Mallows's Cp."""
    spectrum = fft.dct(series, axis=0, norm="ortho")
    roughness = 2 - 2 * np.cos(np.pi * np.arange(len(series)) / len(series))
    filters = 1 / (1 + np.outer(_STIFFNESSES, roughness))
    risks = (1 - filters) ** 2 @ power(spectrum) + 2 * noise * filters.sum(axis=1, keepdims=True)
    best = filters[risks.argmin(axis=0)].T
    return np.asarray(fft.idct(spectrum * best, axis=0, norm="ortho"), np.complex64)


def _noise(errors: Reals, is_known: NDArray[np.bool_], usual: float) -> tuple[Reals, Reals]:
    """The noise measured in each symbol, and the noise to expect in each cell."""
    errors = errors * is_known
    by_symbol = errors.sum(axis=1) / is_known.sum(axis=1, dtype=np.float32)
    level = np.where(by_symbol > _OUTLIER * usual, by_symbol, np.float32(usual))[:, None]
    by_carrier = (errors / level).sum(axis=0) / is_known.sum(axis=0, dtype=np.float32)
    return by_symbol, level * np.where(by_carrier > _OUTLIER, by_carrier, 1)
