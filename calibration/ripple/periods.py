"""Picks the ripple periods that are worth a full fit, by a periodogram over all plausible ones."""

import math
from dataclasses import dataclass

import numpy as np

from pinchlab._arrays import Floats
from pinchlab.calibration.ripple.series import Series
from pinchlab.calibration.ripple.wave import Complexes, fading, half_wavelength_m

SHORTEST_M, LONGEST_M = 0.001, 0.17
"""The periods tried when no carrier is given: a plastic guide's from 0.6 to 100 GHz."""
INDICES = (0.9, 3.5)
"""The effective indices tried when there is a carrier: from under air's to silicon's."""
SCAN_STEPS = 6
"""How many short steps in a row count as a fine scan."""

_FINEST_M = 0.0002
_CELLS_A_CYCLE = 4
_MAX_CELLS = 400_000
_MAX_TRIALS, _MIN_TRIALS, _MAX_WORK = 300, 24, 60_000
_MAX_NUISANCE_COLUMNS = 6
_SLOW_CYCLES = 6


def plausible_periods_m(x_m: Floats, carrier_hz: float | None) -> tuple[float, float]:
    """Return the shortest and the longest ripple period to try.

    With no carrier, a scan in very fine steps lowers the shortest, since it was made to find one.
    """
    if carrier_hz:
        return half_wavelength_m(carrier_hz, INDICES[1]), half_wavelength_m(carrier_hz, INDICES[0])
    return max(min(SHORTEST_M, 2.5 * scan_step_m(x_m)), _FINEST_M), LONGEST_M


def scan_step_m(x_m: Floats) -> float:
    """Return the largest step in the finest run of `SCAN_STEPS` steps."""
    if len(x_m) <= SCAN_STEPS:
        return math.inf
    return float(np.lib.stride_tricks.sliding_window_view(np.diff(x_m), SCAN_STEPS).max(1).min())


def in_step(x_m: Floats, periods_m: tuple[float, float]) -> bool:
    """Return whether the stops are so even that a plausible ripple has one phase at them all."""
    gaps_m = np.diff(x_m)
    step_m = (x_m[-1] - x_m[0]) / np.round(gaps_m / np.median(gaps_m)).sum()
    harmonic = math.ceil(step_m / periods_m[1])
    coherence = np.abs(np.exp(2j * np.pi * harmonic / step_m * x_m).mean())
    return bool(step_m > periods_m[0] and coherence > 0.99)


@dataclass(frozen=True, eq=False)
class Periodogram:
    """How well a sinusoid of each spatial frequency explains the residuals of a smooth fit.

    The frequencies `per_m`, in cycles a metre, are the centres of cells `cell_per_m` wide.
    """

    per_m: Floats
    cell_per_m: float
    explained: Floats
    """The share of the residuals' variance that each cell's sinusoid removes."""
    slow_explained: float
    """The same share for the best sinusoid that is too slow to be a ripple."""
    stops: int

    @classmethod
    def of(
        cls, series: Series, residual_db: Floats, loss: float, periods_m: tuple[float, float]
    ) -> "Periodogram | None":
        """Compute the periodogram, or return None if the sweep is too long to try every period."""
        low, high = 1 / periods_m[1], 1 / periods_m[0]
        count = max(math.ceil((high - low) * series.span_m * _CELLS_A_CYCLE), 16)
        if count > _MAX_CELLS:
            return None
        cell = (high - low) / count
        per_m = low + cell * (np.arange(count) + 0.5)
        explained = _explained(series, residual_db, fading(loss, series.from_last_m), per_m)
        slow_per_m = np.arange(2, _CELLS_A_CYCLE * _SLOW_CYCLES) / _CELLS_A_CYCLE / series.span_m
        slow_per_m = slow_per_m[slow_per_m < min(low, 1 / LONGEST_M)]
        slow = _explained(series, residual_db, np.ones_like(residual_db), slow_per_m)
        return cls(per_m, cell, explained, float(slow.max(initial=0)), len(residual_db))

    @property
    def is_slow_variation(self) -> bool:
        """Whether a slow rise and fall explains the residuals much better than any ripple.

        With nearly even stops, a short period could be its alias.
        """
        return bool(1 - self.slow_explained < 0.5 * (1 - self.explained.max()))

    def trials(self) -> tuple[Floats, Floats]:
        """Return the frequencies to fit in full, and how many cells each stands for.

        They are the best cells, and a sample of the rest.
        """
        count = int(np.clip(_MAX_WORK // self.stops, _MIN_TRIALS, _MAX_TRIALS))
        # A sinusoid misses the wave's harmonics, so its score is only a rough guide.
        score = (1 - 0.9 * self.explained.clip(0, 1)) ** -min(self.stops / 2 - 2, 8)
        chance = count * (0.6 * score / score.sum() + 0.2 / len(score))
        chance[np.argsort(-self.explained)[: count // 4]] = 1
        chance = np.minimum(chance, 1)
        # Shuffled, since even stops make the periodogram repeat.
        order = np.random.default_rng(0).permutation(len(chance))
        chosen = order[np.diff(np.floor(np.cumsum(chance[order]) + 0.5), prepend=0) > 0]
        return self.per_m[chosen], 1 / chance[chosen]

    def rival_share(self, period_m: float, apart: float) -> float:
        """Return what the best clearly different period explains, relative to this one."""
        near = np.abs(self.per_m * period_m - 1) < apart
        rival = self.explained[~near].max(initial=self.slow_explained)
        return float(rival / self.explained[near].max(initial=1e-12))


def _explained(series: Series, residual_db: Floats, envelope: Floats, per_m: Floats) -> Floats:
    """Return the share of variance that each frequency's sinusoid removes, by least squares."""
    if not len(per_m):
        return per_m
    x_m = series.from_middle_m
    wide = np.linalg.norm(series.nuisance, axis=0) > 3 * residual_db.std()
    smooth = np.linalg.qr(
        np.column_stack([x_m, series.nuisance[:, wide][:, :_MAX_NUISANCE_COLUMNS]])
    )[0]
    residual_db = residual_db - smooth @ (smooth.T @ residual_db)
    projection = _spectrum(envelope * residual_db, x_m, per_m)
    # The wave's sums of |w|^2 and of w^2, less what the smooth part takes of them.
    power = np.full(len(per_m), 1.001 * envelope @ envelope)
    square = _spectrum(envelope**2, 2 * x_m, per_m)
    for column in smooth.T:
        taken = _spectrum(envelope * column, x_m, per_m)
        power, square = power - np.abs(taken) ** 2, square - taken**2
    removed = power * np.abs(projection) ** 2 - (square.conj() * projection**2).real
    removed *= 2 / (power**2 - np.abs(square) ** 2)
    return np.asarray(removed / max(residual_db @ residual_db, 1e-12))


def _spectrum(values: Floats, x_m: Floats, per_m: Floats) -> Complexes:
    """Return Fourier sums at evenly spaced frequencies.

    Each frequency is a coarse one plus a fine one, which turns the sums into one matrix product.
    """
    width = math.isqrt(len(per_m)) + 1
    coarse = np.exp(2j * np.pi * np.outer(per_m[::width], x_m))
    fine = np.exp(2j * np.pi * np.outer(x_m, per_m[:width] - per_m[0]))
    return np.asarray(((coarse * values) @ fine).ravel()[: len(per_m)])
