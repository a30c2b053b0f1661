"""The search for the places at which all clients' curves are one pattern.

Replacing every u by u + s r, and every r by k r, changes only the pattern. So the search lines the
curves up with each other, with no client held, and then moves them all to agree with the survey.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from pinchlab._arrays import Floats
from pinchlab.calibration.channel.equation import DB
from pinchlab.calibration.channel.observations import Ints, Observations
from pinchlab.calibration.channel.pattern_fit import LevelTable, PatternFit, descend, pattern_at
from pinchlab.calibration.channel.pattern_groups import moved, regrouped

_KNOT_DEG, _FINE_KNOT_DEG = 5.0, 2.5
_PLACES_FOR_FINE_KNOTS = 100
_SEARCH_PLACES, FINAL_PLACES = 70, 250
_SEARCH_CLIENTS = 16
_GRID_U, _GRID_R, _GRID_ANGLES = 80, 18, 720
_BEAMS = ((25, 15, 18), (35, 30, 10), (90, 60, 0), (150, 25, 12))
"""Patterns to start from: the beam's angle and width in degrees, and its height in dB."""
_LOSSES_DB = (0.0, 5.0, 12.0)
"""Losses to start from, over the whole sweep."""
_REGROUPINGS, _MOST_FINISHED = 3, 5
_TIE = 9.0
_SURVEY_DISAGREES = 0.3
"""The misfit that holding the survey may add, for each mean."""


@dataclass(frozen=True, eq=False)
class Found:
    """The best fit, and others that the data cannot rule out."""

    best: PatternFit
    rivals: tuple[PatternFit, ...] = ()
    survey_disagrees: bool = False
    """Whether the curves line up much better if the surveyed clients are let go."""


def is_anchored(seen: Observations) -> bool:
    """Whether the survey settles the places, which takes one u and one r."""
    return bool(np.isfinite(seen.surveyed).any(axis=1).all())


def search(seen: Observations, robust: bool, lossless: bool) -> Found:
    """Fits the pattern. It searches harder if a survey gives the places a meaning."""
    table, whole = (LevelTable.of(seen, places) for places in (_SEARCH_PLACES, FINAL_PLACES))
    knot_deg = _FINE_KNOT_DEG if whole.x_m.shape[1] >= _PLACES_FOR_FINE_KNOTS else _KNOT_DEG
    survey = np.column_stack([np.full(len(seen.names), np.nan), *seen.surveyed])
    survey[:, 2] = np.log(survey[:, 2])
    # A few clients are enough to find the pattern, and the others are then matched to it.
    order = np.lexsort((-table.weight.sum(axis=1), np.isnan(survey).sum(axis=1)))
    some = np.sort(order[:_SEARCH_CLIENTS])
    grid = _Grid(table.of_clients(some), table.span_m / 6)
    fits = [_settled(grid.start(beam, lossless), grid) for beam in _BEAMS]

    def in_full(fit: PatternFit) -> PatternFit:
        return descend(replace(_with_all(fit, some, table), table=whole, robust=robust), 6)

    fits.sort(key=PatternFit.misfit)
    if not is_anchored(seen):
        fit = in_full(regrouped(fits[0], tries=1))
        return Found(descend(fit.with_best_pattern(knot_deg), 4).reweighted())
    fits = _distinct(fits, survey[some])
    fits += [regrouped(fit, tries=2) for fit in fits[:2]]
    for _ in range(_REGROUPINGS):
        fit = min(fits, key=PatternFit.misfit)
        fits.append(regrouped(fit, tries=3))
        if fits[-1].misfit() > fit.misfit() - _tie(fit) / 10:
            break
    # Every place hangs on the surveyed clients, so their other matches are the likeliest rivals.
    surveyed = np.flatnonzero(np.isfinite(survey[some]).any(axis=1))
    if 0 < len(surveyed) < len(some):
        fits += moved(min(fits, key=PatternFit.misfit), surveyed, tries=4)
    fits = _distinct(fits, survey[some])[:_MOST_FINISHED]
    pairs = [_finished(in_full(fit), survey, knot_deg) for fit in fits]
    best, *others = sorted((held for _, held in pairs), key=PatternFit.misfit)
    rivals = tuple(fit for fit in others if fit.misfit() < best.misfit() + _tie(best))
    cost_of_survey = best.misfit() - min(free.misfit() for free, _ in pairs)
    # One u and one r suit any curves, so only further values can disagree.
    can_disagree = np.isfinite(survey).sum() > 2
    costly = cost_of_survey > _SURVEY_DISAGREES * best.table.weight.sum()
    return Found(best, rivals, bool(can_disagree and costly))


def _tie(fit: PatternFit) -> float:
    """A fit whose misfit is within this much of the best may as well be the truth."""
    return _TIE * fit.table.smoothed_places


class _Grid:
    """Trial places around a typical distance, at which each client is matched to a pattern."""

    def __init__(self, table: LevelTable, typical_r_m: float) -> None:
        self._table, x_m, (first_m, last_m) = table, table.x_m.mean(axis=0), table.swept_m
        along_m = np.linspace(first_m - 1.5 * typical_r_m, last_m + 2.5 * typical_r_m, _GRID_U)
        away_m = typical_r_m * np.geomspace(1 / 4, 4, _GRID_R)
        u_m, r_m = (each.reshape(-1, 1) for each in np.meshgrid(along_m, away_m))
        self._places = np.hstack([u_m, np.log(r_m)])
        self._spread_db = DB * np.log((u_m - x_m) ** 2 + r_m**2)
        self._angle = np.rint(np.arctan2(r_m, u_m - x_m) / math.pi * _GRID_ANGLES).astype(np.intp)

    @classmethod
    def around(cls, fit: PatternFit) -> "_Grid":
        return cls(fit.table, math.exp(np.median(fit.own[:, 2])))

    def start(self, beam: tuple[float, float, float], lossless: bool) -> PatternFit:
        """Every client matched to this beam, with the loss that suits them best."""
        (angle_deg, width_deg, height_db), table = beam, self._table
        knots_deg = np.arange(-_KNOT_DEG, 180 + 1.5 * _KNOT_DEG, _KNOT_DEG)
        bump = np.exp(-(((knots_deg - angle_deg) / width_deg) ** 2))
        pattern_db = DB * np.log(bump + (1 - bump) * 10 ** (-height_db / 10))
        losses = [0.0] if lossless else [loss_db / table.span_m for loss_db in _LOSSES_DB]
        held = np.zeros((len(table.x_m), 3), bool)
        fits = (
            PatternFit(table, self.best(table, shared), shared, held, table.weight, lossless)
            for shared in (np.append(loss, pattern_db) for loss in losses)
        )
        return min(fits, key=PatternFit.misfit)

    def best(self, table: LevelTable, shared: Floats) -> Floats:
        """Each client's own values at the trial place with the least square error."""
        pattern_db = pattern_at(shared[1:], np.linspace(0, math.pi, _GRID_ANGLES + 1))
        shapes_db = pattern_db.take(self._angle) - self._spread_db
        level_db = table.level_db + shared[0] * table.x_m
        share = table.weight / table.weight.sum(axis=1, keepdims=True)
        mean_db, shape_means = np.sum(share * level_db, axis=1), share @ shapes_db.T
        swing_db = level_db - mean_db[:, None]
        squares = share @ (shapes_db**2).T - shape_means**2 - 2 * (share * swing_db) @ shapes_db.T
        best = squares.argmin(axis=1)
        gain_db = mean_db - shape_means[np.arange(len(best)), best]
        return np.column_stack([gain_db, self._places[best]])

    def matched(self, fit: PatternFit) -> PatternFit:
        """Every client at the place where it best matches the fit's pattern, which stays."""
        fit = replace(fit, own=self.best(fit.table, fit.shared))
        for _ in range(3):
            rows, _, pull, _ = fit.reweighted().normal_equations()
            step = np.linalg.solve(rows[:, :, :3] * (1 + 1e-3 * np.eye(3)), pull[..., None])[..., 0]
            fit = replace(fit, own=fit.own + step / np.maximum(np.abs(step[:, 2:]) / 0.3, 1))
        return fit


def _settled(fit: PatternFit, grid: _Grid, rounds: int = 2) -> PatternFit:
    """Descends, and moves any client that matches the pattern better somewhere else."""
    fit = descend(fit, 6, 0.01)
    for _ in range(rounds):
        matched = grid.matched(fit)
        better = matched.misfits() < fit.misfits() - _tie(fit) / 10
        fit = descend(replace(fit, own=np.where(better[:, None], matched.own, fit.own)), 6, 0.01)
        if not better.any():
            break
    return fit


def _aligned_places(fit: PatternFit, survey: Floats) -> Floats:
    own, r_m = fit.own.copy(), np.exp(fit.own[:, 2])
    own[:, 1] += np.nanmedian((survey[:, 1] - own[:, 1]) / r_m) * r_m
    own[:, 2] += np.nanmedian(survey[:, 2] - own[:, 2])
    return own


def _aligned(fit: PatternFit, survey: Floats, knot_deg: float) -> PatternFit:
    """The same curves, with the places sheared and scaled to agree with the survey."""
    return replace(fit, own=_aligned_places(fit, survey)).with_best_pattern(knot_deg)


def _distinct(fits: list[PatternFit], survey: Floats) -> list[PatternFit]:
    """The fits, less any that has nearly the places of a better one."""
    kept: list[tuple[PatternFit, Floats]] = []
    for fit in sorted(fits, key=PatternFit.misfit):
        places = _aligned_places(fit, survey)[:, 1:] / [fit.table.span_m / 5, 1]
        if all(np.abs(places - other).max() > 0.05 for _, other in kept):
            kept.append((fit, places))
    return [fit for fit, _ in kept]


def _with_all(fit: PatternFit, some: Ints, table: LevelTable) -> PatternFit:
    """The fit of `some` clients, with the table's others matched to its pattern."""
    if len(some) == len(table.x_m):
        return fit
    grid = _Grid.around(fit)
    everyone = replace(fit, table=table, held=np.zeros((len(table.x_m), 3), bool))
    own = grid.matched(everyone).own
    own[some] = fit.own
    return _settled(replace(everyone, own=own), grid, rounds=1)


def _finished(fit: PatternFit, survey: Floats, knot_deg: float) -> tuple[PatternFit, PatternFit]:
    """The converged fit, with the surveyed clients let go and with them held."""
    for _ in range(2):
        fit = descend(_aligned(fit, survey, knot_deg), 10, 3e-4)
    held = np.isfinite(survey)
    own = np.where(held, survey, _aligned_places(fit, survey))
    anchored = replace(fit, own=own, held=held).with_best_pattern(knot_deg)
    return fit, descend(anchored, 20, 3e-4).reweighted()
