"""Which periods are worth a full fit: a periodogram over every period that a guide may have."""

import math
from dataclasses import dataclass

import numpy as np

from pinchlab._arrays import Floats
from pinchlab.calibration.ripple.series import Series
from pinchlab.calibration.ripple.wave import Complexes, fading, half_wavelength_m

SHORTEST_M, LONGEST_M = 0.001, 0.17
"""With no carrier given: those of a plastic guide from 0.6 to 100 GHz."""
INDICES = (0.9, 3.5)
"""With a carrier: from under air's to silicon's."""
SCAN_STEPS = 6
"""So many short steps make a scan."""

_FINEST_M = 0.0002
_CELLS_A_CYCLE = 4
_MOST_CELLS = 400_000
_MOST_TRIALS, _LEAST_TRIALS, _MOST_WORK = 300, 24, 60_000
_MOST_DOUBTS = 6
_SWELLS = 6


def plausible_periods_m(x_m: Floats, carrier_hz: float | None) -> tuple[float, float]:
    """Whoever scans in very fine steps expects a very short period."""
    if carrier_hz:
        return half_wavelength_m(carrier_hz, INDICES[1]), half_wavelength_m(carrier_hz, INDICES[0])
    return max(min(SHORTEST_M, 2.5 * scan_step_m(x_m)), _FINEST_M), LONGEST_M


def scan_step_m(x_m: Floats) -> float:
    """The step of the finest run of adjacent stops."""
    if len(x_m) <= SCAN_STEPS:
        return math.inf
    return float(np.lib.stride_tricks.sliding_window_view(np.diff(x_m), SCAN_STEPS).max(1).min())


def in_step(x_m: Floats, periods_m: tuple[float, float]) -> bool:
    """Whether the stops are so even that some plausible ripple has one phase at them all."""
    gaps_m = np.diff(x_m)
    step_m = (x_m[-1] - x_m[0]) / np.round(gaps_m / np.median(gaps_m)).sum()
    harmonic = math.ceil(step_m / periods_m[1])
    coherence = np.abs(np.exp(2j * np.pi * harmonic / step_m * x_m).mean())
    return bool(step_m > periods_m[0] and coherence > 0.99)


@dataclass(frozen=True, eq=False)
class Periodogram:
    """`explained` is the share of the residuals' variance that each cell's sinusoid removes."""

    per_m: Floats
    cell_per_m: float
    explained: Floats
    swell: float
    """The same for the best sinusoid that is too slow to be a ripple."""
    stops: int

    @classmethod
    def of(
        cls, series: Series, residual_db: Floats, loss: float, periods_m: tuple[float, float]
    ) -> "Periodogram | None":
        """None if the guide is too long to try every period."""
        low, high = 1 / periods_m[1], 1 / periods_m[0]
        count = max(math.ceil((high - low) * series.span_m * _CELLS_A_CYCLE), 16)
        if count > _MOST_CELLS:
            return None
        cell = (high - low) / count
        per_m = low + cell * (np.arange(count) + 0.5)
        explained = _explained(series, residual_db, fading(loss, series.from_last_m), per_m)
        slow_per_m = np.arange(2, _CELLS_A_CYCLE * _SWELLS) / _CELLS_A_CYCLE / series.span_m
        slow_per_m = slow_per_m[slow_per_m < min(low, 1 / LONGEST_M)]
        swells = _explained(series, residual_db, np.ones_like(residual_db), slow_per_m)
        return cls(per_m, cell, explained, float(swells.max(initial=0)), len(residual_db))

    @property
    def is_a_swell(self) -> bool:
        """Nearly even stops would let a short period stand in for a real, slow rise and fall."""
        return bool(1 - self.swell < 0.5 * (1 - self.explained.max()))

    def trials(self) -> tuple[Floats, Floats]:
        """Cells to fit, and how many cells each stands for: the best, and a sample of the rest."""
        count = int(np.clip(_MOST_WORK // self.stops, _LEAST_TRIALS, _MOST_TRIALS))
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
        """What the best period well away from this one explains, over what this one does."""
        near = np.abs(self.per_m * period_m - 1) < apart
        rival = self.explained[~near].max(initial=self.swell)
        return float(rival / self.explained[near].max(initial=1e-12))


def _explained(series: Series, residual_db: Floats, envelope: Floats, per_m: Floats) -> Floats:
    """By least squares on a sine and a cosine, beside the smooth part of the model."""
    if not len(per_m):
        return per_m
    x_m = series.from_middle_m
    wide = np.linalg.norm(series.nuisance, axis=0) > 3 * residual_db.std()
    smooth = np.linalg.qr(np.column_stack([x_m, series.nuisance[:, wide][:, :_MOST_DOUBTS]]))[0]
    residual_db = residual_db - smooth @ (smooth.T @ residual_db)
    pull = _spectrum(envelope * residual_db, x_m, per_m)
    # The wave's sums of |w|^2 and of w^2, less what the smooth part takes of them.
    power = np.full(len(per_m), 1.001 * envelope @ envelope)
    square = _spectrum(envelope**2, 2 * x_m, per_m)
    for column in smooth.T:
        taken = _spectrum(envelope * column, x_m, per_m)
        power, square = power - np.abs(taken) ** 2, square - taken**2
    removed = power * np.abs(pull) ** 2 - (square.conj() * pull**2).real
    removed *= 2 / (power**2 - np.abs(square) ** 2)
    return np.asarray(removed / max(residual_db @ residual_db, 1e-12))


def _spectrum(values: Floats, x_m: Floats, per_m: Floats) -> Complexes:
    """Fourier sums at evenly spaced frequencies. Split as coarse plus fine, they are a product."""
    width = math.isqrt(len(per_m)) + 1
    coarse = np.exp(2j * np.pi * np.outer(per_m[::width], x_m))
    fine = np.exp(2j * np.pi * np.outer(x_m, per_m[:width] - per_m[0]))
    return np.asarray(((coarse * values) @ fine).ravel()[: len(per_m)])
