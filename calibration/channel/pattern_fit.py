"""Least squares for the clients' places, the guide's loss, and one pattern that all clients see.

    level(x) = G - loss x - 20 log10 d + P(angle),   cot angle = (u - x) / r

P is a cubic spline. As in `parametric.py`, a client's own values are (G, u, ln r), and each step
solves a 3 by 3 system a client and one Schur complement for the shared values: the loss, then P.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Self

import numpy as np
from scipy.ndimage import gaussian_filter1d, maximum_filter1d

from pinchlab._arrays import Floats
from pinchlab.calibration.channel.equation import DB
from pinchlab.calibration.channel.observations import Flags, Ints, Observations
from pinchlab.calibration.channel.splines import cubic_weights

_LEAST_SCATTER_DB = 0.05
_MISFIT_FLOOR_DB = 0.15
_DEEPEST_FADES_DB = 5.6
"""The sd of the level under many rays of like strength."""
_MOST_DOUBT_DB, _DOUBT_POWER, _DOUBT_REACH = 8.0, 3, 0.15
_SMOOTHED_SHARE = 0.02
_BEND_SD_DB, _SLOPE_SD_DB, _LEVEL_SD_DB = 3.0, 6.0, 60.0
"""The prior on the pattern: its second and first differences over 5 degrees, and its level."""
_LOSS_SD_DB = 40.0
"""The prior on the loss over the whole sweep."""
_LEAST_REACH_M = 5.0
"""The prior on a place spans the sweep, or a room of this size if that is more."""
_CLIENTS_AT_ONCE = 32


@dataclass(frozen=True, eq=False)
class LevelTable:
    """Mean levels as (client, place). A place where a client was not read has no `weight`."""

    x_m: Floats
    level_db: Floats
    weight: Floats
    censored: Flags
    doubt_db: Floats
    """How far an echo may have raised each mean, with no residual to show it."""

    @classmethod
    def of(cls, seen: Observations, places: int, level_db: Floats | None = None) -> Self:
        """The observations, with neighbouring places merged until there are at most `places`.

        `level_db` takes the place of their levels.
        """
        level_db = seen.level_db if level_db is None else level_db
        merged = -(-(seen.place.max() + 1) // places)
        place = seen.place // merged
        shape = len(seen.names), place.max() + 1

        def sums(values: Floats | Flags | None) -> Floats:
            cell = seen.client * shape[1] + place
            return np.bincount(cell, values, math.prod(shape)).reshape(shape).astype(float)

        count, x_sums = sums(None), sums(seen.x_m)
        usual_m = x_sums.sum(axis=0) / np.maximum(count.sum(axis=0), 1)
        divisor = np.maximum(count, 1)
        x_m = np.where(count, x_sums / divisor, usual_m)
        censored = sums(seen.censored) > count / 2
        fades_db = np.zeros(shape) if seen.fades_db is None else sums(seen.fades_db) / divisor
        table = cls(x_m, sums(level_db) / divisor, np.sign(count), censored, fades_db)
        # A mean in dB is the strongest ray's level. Where fades are deep an echo rivals the direct
        # ray, and a little further on it may be the stronger, though the fades are shallow again.
        reach = 2 * round(_DOUBT_REACH * shape[1]) + 1
        depth = maximum_filter1d(table.smoothed(fades_db), reach) / _DEEPEST_FADES_DB
        return replace(table, doubt_db=_MOST_DOUBT_DB * np.minimum(depth, 1) ** _DOUBT_POWER)

    def of_clients(self, chosen: Ints) -> "LevelTable":
        x_m, level_db, weight = (each[chosen] for each in (self.x_m, self.level_db, self.weight))
        return LevelTable(x_m, level_db, weight, self.censored[chosen], self.doubt_db[chosen])

    @cached_property
    def swept_m(self) -> tuple[float, float]:
        read_m = self.x_m[self.weight > 0]
        return float(read_m.min()), float(read_m.max())

    @property
    def span_m(self) -> float:
        return self.swept_m[1] - self.swept_m[0]

    def smoothed(self, values: Floats) -> Floats:
        """Each client's running mean, over a few per cent of the places."""
        both = np.array([values * self.weight, self.weight])
        sums, weight = gaussian_filter1d(both, self._smoothing_sd, mode="constant")
        return np.asarray(sums / np.maximum(weight, 1e-12))

    @property
    def smoothed_places(self) -> float:
        """How many independent places such a mean is worth."""
        return 2 * math.sqrt(math.pi) * self._smoothing_sd

    @property
    def _smoothing_sd(self) -> float:
        return float(max(_SMOOTHED_SHARE * self.x_m.shape[1], 1.0))


@dataclass(frozen=True, eq=False)
class Solution:
    """The inverse of a fit's normal equations, in blocks."""

    own: Floats  # (client, 3, 3): with the shared values held
    answer: Floats  # (client, 3, shared): how the own values follow a shared step
    shared: Floats  # (shared, shared)

    def solve(self, own_pull: Floats, shared_pull: Floats) -> tuple[Floats, Floats]:
        shared = self.shared @ (shared_pull + np.einsum("npk,np->k", self.answer, own_pull))
        return np.einsum("npq,nq->np", self.own, own_pull) + self.answer @ shared, shared


@dataclass(frozen=True, eq=False)
class PatternFit:
    """The values of the model, and the weight that each mean has in the fit."""

    table: LevelTable
    own: Floats  # (client, 3)
    shared: Floats
    held: Flags  # (client, 3): the values that were surveyed
    weight: Floats
    lossless: bool = False
    robust: bool = True

    def of_clients(self, chosen: Ints) -> Self:
        table = self.table.of_clients(chosen)
        own, held = self.own[chosen], self.held[chosen]
        return replace(self, table=table, own=own, held=held, weight=table.weight)

    def level_db(self, x_m: Floats) -> Floats:
        """The model's level (client, X), at positions (X,) or (client, X)."""
        along_m, r_m = self.own[:, 1:2] - x_m, np.exp(self.own[:, 2:])
        spread_db = DB * np.log(along_m**2 + r_m**2)
        pattern_db = pattern_at(self.shared[1:], np.arctan2(r_m, along_m))
        return np.asarray(self.own[:, :1] - self.shared[0] * x_m - spread_db + pattern_db)

    @cached_property
    def residual_db(self) -> Floats:
        """A floor counts only where the model lies above it."""
        table = self.table
        residual_db = (table.level_db - self.level_db(table.x_m)) * table.weight
        return np.where(table.censored, np.minimum(residual_db, 0), residual_db)

    @cached_property
    def local_variance(self) -> Floats:
        """The mean square of the residuals near each place, plus its typical value."""
        local = self._local_square
        typical = np.quantile(local[self.table.weight > 0], 0.3)
        return np.asarray(local + max(typical, _LEAST_SCATTER_DB**2))

    @cached_property
    def _local_square(self) -> Floats:
        return self.table.smoothed(self.residual_db**2)

    def reweighted(self) -> Self:
        """The same fit, in which stretches that fit badly count less: echoes and shadows."""
        variance = self.local_variance + self.table.doubt_db**2
        return replace(
            self, weight=self.table.weight / (variance if self.robust else variance.mean())
        )

    def misfits(self) -> Floats:
        """Each client's misfit: -2 ln of its likelihood, if its scatter varies along the guide."""
        variance = self._local_square + self.table.doubt_db**2 + _MISFIT_FLOOR_DB**2
        return np.asarray(np.sum(np.log(variance) * self.table.weight, axis=1))

    def misfit(self) -> float:
        return float(self.misfits().sum())

    def slopes(self, x_m: Floats) -> Iterator[tuple[slice, Floats]]:
        """The level's derivatives (client, X, own then shared), a few clients at a time."""
        coefficients = self.shared[1:]
        for first in range(0, len(self.own), _CLIENTS_AT_ONCE):
            some = slice(first, first + _CLIENTS_AT_ONCE)
            along_m, r_m = self.own[some, 1:2] - x_m[some], np.exp(self.own[some, 2:])
            angle, square = np.arctan2(r_m, along_m), along_m**2 + r_m**2
            by_angle = pattern_at(coefficients, angle, slope=True) * r_m / square
            rows = np.zeros((*angle.shape, 3 + len(self.shared)))
            rows[..., 0] = 1
            rows[..., 1] = -2 * DB * along_m / square - by_angle
            rows[..., 2] = -2 * DB * r_m**2 / square + by_angle * along_m
            rows[..., 3] = -x_m[some]
            knots, weights = spline_terms(len(coefficients), angle)
            rows.reshape(angle.size, -1)[np.arange(angle.size), 4 + knots] = weights
            yield some, rows

    @cached_property
    def priors(self) -> tuple[Floats, Floats, Floats]:
        """The centre and precision of each client's own values, and the shared precision."""
        span_m, middle_m = self.table.span_m, sum(self.table.swept_m) / 2
        reach_m = max(span_m, _LEAST_REACH_M)
        shared = np.zeros((len(self.shared),) * 2)
        shared[0, 0] = 1e12 if self.lossless else (span_m / _LOSS_SD_DB) ** 2
        shared[1:, 1:] = _pattern_precision(len(self.shared) - 1)
        centre = np.array([0, middle_m, math.log(reach_m / 5)])
        return centre, np.array([1e4, reach_m, 1.5]) ** -2.0, shared

    def normal_equations(self) -> tuple[Floats, Floats, Floats, Floats]:
        """The own rows (client, 3, all) and the shared block, and the pull on each."""
        centre, precision, shared = self.priors
        own, own_pull = np.empty((len(self.own), 3, 3 + len(shared))), np.empty_like(self.own)
        shared, shared_pull = shared.copy(), -shared @ self.shared
        root = np.sqrt(self.acting_weight)
        for some, rows in self.slopes(self.table.x_m):
            rows *= root[some, :, None]
            pull = np.einsum("nxp,nx->np", rows, root[some] * self.residual_db[some])
            own[some], own_pull[some] = rows[..., :3].mT @ rows, pull[:, :3]
            flat = rows.reshape(-1, rows.shape[2])
            shared += (flat.T @ flat)[3:, 3:]
            shared_pull += pull[:, 3:].sum(axis=0)
        own[:, :, :3] += np.diag(precision)
        return own, shared, own_pull - precision * (self.own - centre), shared_pull

    @property
    def acting_weight(self) -> Floats:
        """The weight, but none for a floor that the model lies under."""
        return np.where(self.table.censored & (self.residual_db == 0), 0.0, self.weight)

    def inverted(self, own: Floats, shared: Floats, damping: float = 0.0) -> Solution:
        moving = ~self.held[:, :, None] & ~self.held[:, None, :]
        block = own[:, :, :3] * (1 + np.diag([1e-12, damping, damping]))
        inverse = np.linalg.inv(np.where(moving, block, np.eye(3))) * moving
        answer = -inverse @ own[:, :, 3:]
        coupling = own[:, :, 3:].reshape(-1, len(shared)).T @ answer.reshape(-1, len(shared))
        return Solution(inverse, answer, np.asarray(np.linalg.inv(shared + coupling), float))

    def cost(self) -> float:
        centre, precision, shared = self.priors
        prior = np.sum(precision * (self.own - centre) ** 2) + self.shared @ shared @ self.shared
        return float(np.sum(self.weight * self.residual_db**2) + prior)

    def with_best_pattern(self, knot_deg: float) -> Self:
        """The gains, loss and pattern that suit these places best, with knots this far apart."""
        size = round(180 / knot_deg) + 3
        held = np.broadcast_to([False, True, True], self.held.shape)
        # A floor that the present model lies above stands in as a reading.
        table = replace(self.table, censored=np.zeros_like(self.table.censored))
        flat = PatternFit(table, self.own, np.zeros(1 + size), held, self.acting_weight)
        flat = replace(flat, lossless=self.lossless)
        own, shared, *pulls = flat.normal_equations()
        own_step, shared_step = flat.inverted(own, shared).solve(*pulls)
        return replace(self, own=self.own + own_step, shared=shared_step)


def descend(fit: PatternFit, steps: int, tolerance: float = 2e-3) -> PatternFit:
    """Improves the fit by reweighted Levenberg-Marquardt steps, until one gains a small share."""
    damping = 1e-3
    for _ in range(steps):
        fit = fit.reweighted()
        own, shared, *pulls = fit.normal_equations()
        cost = fit.cost()
        for _ in range(6):
            inverse = fit.inverted(own, shared, damping)
            own_step, shared_step = inverse.solve(*pulls)
            if (loss := fit.shared[0] + shared_step[0]) < 0:
                # The best step that ends on a loss of 0.
                back = inverse.shared[0] * loss / inverse.shared[0, 0]
                own_step, shared_step = own_step - inverse.answer @ back, shared_step - back
            own_step[:, 2] = own_step[:, 2].clip(-0.5, 0.5)
            trial = replace(fit, own=fit.own + own_step, shared=fit.shared + shared_step)
            if (new_cost := trial.cost()) <= cost or fit.shared[0] < -1e-9:
                break
            damping = 10 * max(damping, 1e-4)
        else:
            break
        fit, damping = trial, damping / 10
        if abs(cost - new_cost) < tolerance * cost:
            break
    return fit


def spline_terms(size: int, angle: Floats, slope: bool = False) -> tuple[Ints, Floats]:
    """For each angle in radians, the four coefficients that count and their weights: (4, all)."""
    per_radian = (size - 3) / math.pi
    place = angle.ravel() * per_radian
    before = np.minimum(place.astype(np.intp), size - 4)
    weights = cubic_weights(place - before, slope)
    return before + np.arange(4)[:, None], weights * per_radian if slope else weights


def pattern_at(coefficients: Floats, angle: Floats, slope: bool = False) -> Floats:
    """The pattern in dB at these angles in radians, or else its slope."""
    knots, weights = spline_terms(len(coefficients), angle, slope)
    return np.asarray(np.einsum("kx,kx->x", coefficients[knots], weights).reshape(angle.shape))


@cache
def _pattern_precision(size: int) -> Floats:
    identity, knots = np.eye(size), (size - 3) / 36
    slopes, bends = np.diff(identity, axis=0), np.diff(identity, 2, axis=0)
    return np.asarray(
        bends.T @ bends * knots**3 / _BEND_SD_DB**2
        + slopes.T @ slopes * knots / _SLOPE_SD_DB**2
        + identity / size / _LEVEL_SD_DB**2
    )
