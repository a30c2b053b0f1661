"""Fitting the channel equation: a grid for the start, then Levenberg-Marquardt in blocks.

Clients are coupled only through the few shared parameters. Each step therefore solves a 3 by 3
system a client and one small Schur complement, in time proportional to the rows.
"""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from pinchlab._arrays import Floats
from pinchlab.calibration.channel import equation
from pinchlab.calibration.channel.equation import CEILING, EXPONENT, LOSS, PATTERN, TILT
from pinchlab.calibration.channel.observations import Flags, Observations
from pinchlab.calibration.channel.residuals import FitLoss

LEAST_R_M = 1e-3
_MOST_STEPS = 60
_GRID_U, _GRID_R, _GRID_POINTS = 25, 7, 24


@dataclass(frozen=True, eq=False)
class Limits:
    """Bounds and a weak prior, as arrays (parameter, client): own parameters, then shared.

    The prior spans several sweep lengths. It keeps an undetermined value and its sd finite.
    """

    low: Floats
    high: Floats
    centre: Floats
    precision: Floats

    @classmethod
    def of(cls, seen: Observations, free: tuple[int, ...]) -> "Limits":
        span, middle, top = seen.span_m, sum(seen.swept_m) / 2, seen.level_db.max()
        sds = (40 / span, 3, 20, 45)
        shared = [*zip(equation.LOWEST, equation.HIGHEST, equation.FRIIS, sds, strict=False)]
        shared.append((top - 20, top + 25, top + 10, 15))
        rows = [
            (-math.inf, math.inf, top, 1e4),
            (middle - 5 * span, middle + 5 * span, middle, 2 * span),
            (math.log(LEAST_R_M), math.log(10 * span + 1), math.log(span / 5), 2.5),
            *(shared[index] for index in free),
        ]
        low, high, centre, sd = np.repeat(np.array(rows).T[:, :, None], len(seen.names), axis=2)
        surveyed = np.stack([seen.surveyed[0], np.log(seen.surveyed[1])])
        for bound in (low, high, centre):
            bound[1:3] = np.where(np.isnan(surveyed), bound[1:3], surveyed)
        precision = sd**-2
        precision[3:] /= len(seen.names)  # every client carries a copy of the shared prior
        return cls(low, high, centre, precision)


@dataclass(frozen=True, eq=False)
class ParametricFit:
    """The channel equation, fitted to the observations.

    `values` is (parameter, client), like its limits; a shared row repeats one value.
    """

    seen: Observations
    free: tuple[int, ...]
    limits: Limits
    loss: FitLoss
    values: Floats

    @property
    def shared(self) -> Floats:
        return _all_shared(self.free, self.values[3:, 0])

    @property
    def unknowns(self) -> Floats:
        """For each client, the number of its own parameters plus its part of the shared ones."""
        return np.asarray(self.seen.unknowns + len(self.free) / len(self.seen.names), float)

    @property
    def pull(self) -> Floats:
        """The prior's weight in the cost. Plain least squares must match other programs."""
        return self.limits.precision * (1.0 if self.loss.robust else 1e-3)

    def fitted_db(self) -> Floats:
        return equation.level_db(self.seen.x_m, self._own_by_row(), self.shared)

    def gradient(self) -> Floats:
        return equation.gradient(self.seen.x_m, self._own_by_row(), self.shared, self.free)

    def at_bounds(self) -> list[list[str]]:
        """For each client, the parameters that ran to a bound and so put its fit in doubt.

        A loss, a pattern or a ceiling that ran to its bound is merely absent, and is not listed.
        """
        low, high = self.limits.low, self.limits.high
        hit = ((self.values <= low) | (self.values >= high)) & (low < high)
        hit[3:] &= np.isin(self.free, (EXPONENT, TILT))[:, None]
        keys = np.array(["gain", "u_m", "r_m", *(equation.SHARED[index] for index in self.free)])
        return [keys[own].tolist() for own in hit.T]

    def without(self, held_out: Flags) -> Floats:
        """Every row's level as predicted by a fit that did not see the rows held out."""
        loss = replace(self.loss, weight=self.loss.weight * ~held_out)
        return _descend(replace(self, loss=loss), tolerance=0.02).fitted_db()

    def costs(self) -> Floats:
        prior: Floats = np.sum(self.pull * (self.values - self.limits.centre) ** 2, axis=0)
        return np.concatenate([_misfits(block) for block in self.blocks()]) + prior

    def blocks(self) -> Iterator["ParametricFit"]:
        """The fit a few clients at a time, which is much faster. The limits stay the whole's."""
        for own, rows, seen in self.seen.blocks:
            loss = FitLoss(self.loss.robust, self.loss.scale_db[own], self.loss.weight[rows])
            yield ParametricFit(seen, self.free, self.limits, loss, self.values[:, own])

    def _own_by_row(self) -> Floats:
        return np.repeat(self.values[:3], np.diff(self.seen.edges), axis=1)


def fit_parametric(seen: Observations, free: tuple[int, ...], robust: bool) -> ParametricFit:
    """Fits the channel equation. `free` lists the shared parameters that are fitted too."""
    limits, grid = Limits.of(seen, free), _Grid(seen)
    trials = {
        LOSS: np.array([0, 4, 10, 25]) / seen.span_m,
        EXPONENT: [1.5, 2.2, 3.5],
        PATTERN: [1, 6],
        TILT: [-25, 0, 25],
        CEILING: [seen.level_db.max() + 3],
    }
    starts = (grid.best(free, np.array(t)) for t in itertools.product(*(trials[i] for i in free)))
    values = np.clip(min(starts, key=lambda start: start[1])[0], limits.low, limits.high)
    fit = ParametricFit(seen, free, limits, FitLoss(robust, np.empty(0), np.empty(0)), values)
    fit = rescaled(_descend(rescaled(fit), tolerance=0.05))
    # With better shared values, a client may belong in another valley.
    values = np.clip(grid.best(free, fit.values[3:, 0])[0], limits.low, limits.high)
    rival = _descend(replace(fit, values=values), tolerance=0.05, hold_shared=True)
    fit = replace(fit, values=np.where(rival.costs() < fit.costs(), rival.values, fit.values))
    return _descend(rescaled(_descend(fit, tolerance=0.02)), tolerance=5e-5)


def normal_matrices(seen: Observations, rows: Floats, weight: Floats) -> Floats:
    """For each client, the weighted sum of the outer products of `rows`: (client, P, P)."""
    sums = np.empty((len(seen.names), len(rows), len(rows)))
    for first in range(len(rows)):
        part = np.add.reduceat(rows[first:] * (rows[first] * weight), seen.edges[:-1], axis=1)
        sums[:, first, first:] = sums[:, first:, first] = part.T
    return sums


def eliminate(normal: Floats, moving: Flags) -> tuple[Floats, Floats, Floats]:
    """Inverses of the own blocks, their answer to a shared step, and the inverse complement.

    `moving` is (client, P); whatever does not move gets zeros.
    """
    mask = moving[:, :, None] & moving[:, None, :]
    identity = np.eye(normal.shape[1])
    normal = np.where(mask, normal * (1 + 1e-12 * identity), identity)
    inverse = np.linalg.inv(normal[:, :3, :3]) * mask[:, :3, :3]
    answer = -inverse @ normal[:, :3, 3:]
    complement = np.sum(normal[:, 3:, 3:] + normal[:, 3:, :3] @ answer, axis=0)
    return inverse, answer, np.linalg.inv(complement) * mask[0, 3:, 3:]


def _all_shared(free: tuple[int, ...], values: Floats) -> Floats:
    shared = np.array(equation.FRIIS)
    shared[list(free)] = values
    return shared


def rescaled(fit: ParametricFit) -> ParametricFit:
    """The same fit, with its loss scaled to its present residuals."""
    return replace(fit, loss=FitLoss.suited_to(fit.seen, fit.fitted_db(), fit.loss.robust))


def _descend(fit: ParametricFit, tolerance: float, hold_shared: bool = False) -> ParametricFit:
    """Improves the fit by Levenberg-Marquardt steps.

    Stop once a step gains about `tolerance` in chi-square, or in per cent of a large one.
    """
    damping, costs = np.full(fit.values.shape, 1e-4), fit.costs()
    damping[0] = 0  # the gain is linear
    for _ in range(_MOST_STEPS):
        normal, downhill = _linearise(fit)
        low, high = fit.limits.low, fit.limits.high
        push = downhill.copy()
        push[3:] = downhill[3:].sum(axis=1, keepdims=True)
        moving = np.where(push > 0, fit.values < high, fit.values > low)
        moving[3:] &= not hold_shared
        for _ in range(8):
            step = _step(normal, downhill, damping, moving)
            trial = replace(fit, values=np.clip(fit.values + step, low, high))
            trial_costs = trial.costs()
            # Each client may refuse its own step, so that one hard client does not slow the rest.
            stayed = replace(fit, values=np.concatenate([fit.values[:3], trial.values[3:]]))
            stayed_costs = stayed.costs() if moving[3:].any() else costs
            refused = ~(trial_costs <= stayed_costs)
            new_costs = np.where(refused, stayed_costs, trial_costs)
            if new_costs.sum() <= costs.sum():
                break
            damping = 10 * np.maximum(damping, np.where(damping > 0, 1e-5, 0.0))
        else:
            return fit
        damping[1:3] = np.where(refused, np.maximum(10 * damping[1:3], 1e-3), damping[1:3] / 5)
        damping[3:] /= 5
        fit = replace(fit, values=np.where(refused, stayed.values, trial.values))
        promised = np.sum(step * downhill, axis=0)[refused].clip(0).sum()
        gained, costs = costs.sum() - new_costs.sum(), new_costs
        if gained + 0.1 * promised < tolerance * (math.sqrt(len(costs)) + costs.sum() / 100):
            break
    return fit


def _misfits(fit: ParametricFit) -> Floats:
    return fit.seen.by_client(fit.loss.cost(fit.loss.errors(fit.seen, fit.fitted_db())[0]))


def _sums(fit: ParametricFit) -> Floats:
    errors, slope = fit.loss.errors(fit.seen, fit.fitted_db())
    rows = np.concatenate([fit.gradient() * slope, errors[None]])
    return normal_matrices(fit.seen, rows, fit.loss.reweighted(errors))


def _linearise(fit: ParametricFit) -> tuple[Floats, Floats]:
    sums = np.concatenate([_sums(block) for block in fit.blocks()])
    precision = fit.pull
    normal = sums[:, :-1, :-1] + precision.T[:, None] * np.eye(len(precision))
    return normal, sums[:, -1, :-1].T - precision * (fit.values - fit.limits.centre)


def _step(normal: Floats, downhill: Floats, damping: Floats, moving: Flags) -> Floats:
    damped = normal * (1 + damping.T[:, None] * np.eye(len(damping)))
    inverse, answer, complement = eliminate(damped, moving.T)
    shared = complement @ (downhill[3:].sum(axis=1) + np.einsum("npk,pn->k", answer, downhill[:3]))
    own = np.einsum("npq,qn->pn", inverse, downhill[:3]) + (answer @ shared).T
    return np.concatenate([own, np.repeat(shared[:, None], own.shape[1], axis=1)])


class _Grid:
    """Every client's best (u, r) on a coarse grid, by least absolute error on a few medians."""

    def __init__(self, seen: Observations) -> None:
        medians = []
        for client in range(len(seen.names)):
            rows = seen.rows(client)
            heard = ~seen.censored[rows]
            medians.append(_medians(seen.x_m[rows][heard], seen.level_db[rows][heard]))
        self.x_m, self.level_db = np.array(medians).transpose(1, 0, 2)[:, :, None, :]
        first, last, span = *seen.swept_m, seen.span_m
        u_m = np.linspace(first - 0.1 * span, last + 0.1 * span, _GRID_U)
        r_m = np.geomspace(0.02 * span, span, _GRID_R)
        grid = np.array(list(itertools.product(u_m, r_m))).T[:, None, :]
        u_m, r_m = np.where(np.isnan(seen.surveyed[:, :, None]), grid, seen.surveyed[:, :, None])
        self.own = np.stack([np.zeros_like(u_m), u_m, np.log(r_m)])

    def best(self, free: tuple[int, ...], values: Floats) -> tuple[Floats, float]:
        shared = _all_shared(free, values)
        ceiling_db, shared[CEILING] = shared[CEILING], math.inf
        headroom = 1 - 10 ** (np.minimum(self.level_db - ceiling_db, -0.2) / 10)
        gains = self.level_db - 10 * np.log10(headroom)
        gains = gains - equation.level_db(self.x_m, self.own[..., None], shared)
        gain_db = np.sort(gains, axis=2)[..., _GRID_POINTS // 2]
        misfit = np.log1p(np.abs(gains - gain_db[..., None])).sum(axis=2)
        clients, best = np.arange(len(misfit)), misfit.argmin(axis=1)
        own = self.own[:, clients, best]
        own[0] = gain_db[clients, best]
        start = np.concatenate([own, np.repeat(values[:, None], len(clients), axis=1)])
        return start, float(misfit.min(axis=1).sum())


def _medians(x_m: Floats, level_db: Floats) -> Floats:
    """Medians of a fixed number of stretches, even in length so that a cluster counts once."""
    stretch = np.round((x_m - x_m[0]) / (x_m[-1] - x_m[0]) * 2 * _GRID_POINTS)
    _, first, count = np.unique(stretch, return_index=True, return_counts=True)
    pick = np.lexsort((level_db, stretch))[first + count // 2]
    pick = pick[(2 * np.arange(_GRID_POINTS) + 1) * len(pick) // (2 * _GRID_POINTS)]
    return np.stack([x_m[pick], level_db[pick]])
