"""Moves that take a pattern fit out of a false minimum.

A misplaced client bends the pattern its own way, and so do several that agree with each other. Each
suspect group is therefore matched, as a whole, to the pattern that the other clients give.
"""

import math
from dataclasses import replace

import numpy as np
from scipy.ndimage import minimum_filter

from pinchlab._arrays import Floats
from pinchlab.calibration.channel.equation import DB
from pinchlab.calibration.channel.observations import Ints
from pinchlab.calibration.channel.pattern_fit import PatternFit, descend, pattern_at

_SHIFTS, _SCALES, _ANGLES = 110, 13, 720
_MOST_MATCHED = 3
_LEAST_OVERLAP = 0.25
_UNMATCHED_DB = 2.0
"""A mean at an angle that no other client shows costs as much as an error of this size."""


def regrouped(fit: PatternFit, tries: int) -> PatternFit:
    """The best fit found by moving the worst clients, and the groups that lie apart.

    `tries` is how many of each are moved, and at how many of their best matches.
    """
    along = np.argsort(fit.own[:, 1])
    if len(along) < 2:
        return fit
    gaps = np.argsort(-np.diff(fit.own[along, 1]))[:tries] + 1
    sides = [min(np.split(along, [gap]), key=len) for gap in gaps]
    worst = np.argsort(-fit.misfits())[:tries, None]
    for group in dict.fromkeys(tuple(sorted(each)) for each in (*sides, *worst)):
        fit = min([fit, *moved(fit, np.array(group), tries)], key=PatternFit.misfit)
    return fit


def moved(fit: PatternFit, group: Ints, tries: int) -> list[PatternFit]:
    """The fits that follow from moving these clients to their best matches."""
    others = np.delete(np.arange(len(fit.own)), group)
    rest = descend(fit.of_clients(others), 5, 0.01)
    knot_deg, fits = 180 / (len(fit.shared) - 4), []
    for places in _matches(fit.of_clients(group), rest)[:tries]:
        own = fit.own.copy()
        own[others], own[group, 1:] = rest.own, places
        weight = fit.table.weight * np.median(rest.weight)
        trial = replace(fit, own=own, weight=weight).with_best_pattern(knot_deg)
        fits.append(descend(trial, 8, 0.005))
    return fits


def _matches(group: PatternFit, rest: PatternFit) -> Floats:
    """The group's (u, ln r) at each shear and scale that suits the rest's pattern, best first."""
    (u_m, log_r), table = group.own[:, 1:].T, group.table
    rest_u_m, rest_log_r = rest.own[:, 1:].T
    middle_m = np.linspace(rest_u_m.min() - table.span_m, rest_u_m.max() + table.span_m, _SHIFTS)
    scales = np.median(rest_log_r) - np.median(log_r) + np.linspace(-1, 1, _SCALES)
    trial_u_m = u_m + (middle_m[:, None, None] - u_m.mean()) * np.exp(log_r) / np.exp(log_r).mean()
    places = np.stack(np.broadcast_arrays(trial_u_m, log_r + scales[:, None]), axis=-1)

    angles = np.linspace(0, math.pi, _ANGLES + 1)
    seen = np.arctan2(np.exp(rest_log_r)[:, None], rest_u_m[:, None] - rest.table.x_m)
    shown = (angles >= seen.min()) & (angles <= seen.max())
    # The spreading is a function of the angle too, but for a constant.
    shape_db = pattern_at(rest.shared[1:], angles) + 2 * DB * np.log(np.sin(angles) + 1e-9)
    cost = np.zeros(places.shape[:2])
    for client in np.argsort(group.misfits())[:_MOST_MATCHED]:
        along_m = places[:, :, client, :1] - table.x_m[client]
        angle = np.arctan2(np.exp(places[:, :, client, 1:]), along_m)
        angle = np.rint(angle / math.pi * _ANGLES).astype(np.intp)
        weight = shown[angle] * table.weight[client]
        error_db = table.level_db[client] + rest.shared[0] * table.x_m[client] - shape_db[angle]
        matched, read = weight.sum(axis=2), table.weight[client].sum()
        error_db -= (np.sum(weight * error_db, axis=2) / np.maximum(matched, 1))[..., None]
        cost += np.sum(weight * np.log1p(error_db**2), axis=2)
        cost += (read - matched) * math.log1p(_UNMATCHED_DB**2)
        cost[matched < _LEAST_OVERLAP * read] = np.inf
    lowest = (cost == minimum_filter(cost, 5)) & np.isfinite(cost)
    return np.asarray(places[lowest][np.argsort(cost[lowest])])
