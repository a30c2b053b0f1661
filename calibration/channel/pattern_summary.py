"""Whether a sweep needs a learned pattern, and that fit as the fields of calibration.json."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from pinchlab._arrays import Floats, covariance_root
from pinchlab.calibration.channel.common import MOST_RECEIVERS
from pinchlab.calibration.channel.contrasts import Contrasts
from pinchlab.calibration.channel.equation import CEILING
from pinchlab.calibration.channel.learned_pattern import ASK_FOR_A_SURVEY, LearnedPattern
from pinchlab.calibration.channel.observations import Observations
from pinchlab.calibration.channel.parametric import ParametricFit, fit_parametric
from pinchlab.calibration.channel.pattern_errors import PatternErrors
from pinchlab.calibration.channel.pattern_fit import LevelTable, PatternFit, descend, pattern_at
from pinchlab.calibration.channel.pattern_search import FINAL_PLACES, Found, is_anchored, search
from pinchlab.calibration.channel.residuals import robust_sd
from pinchlab.calibration.channel.summary import Summary, facts_of
from pinchlab.calibration.channel.verdicts import vague_place
from pinchlab.calibration.result import ClientFit, Curve

_DENSE_MISFIT_DB, _SPARSE_MISFIT_DB = 0.05, 0.12
_RIPPLE_PASSES = 4
_CLEARLY_BETTER = 0.75
"""By stops, the pattern must cut the clients' own scatter to this share."""
_LEAST_SPARE_SHARE = 0.2
_CLIENTS_FOR_A_COMMON_PART = 3
_CURVE_POINTS = 201
_CURVE_CORRELATION = 0.05
_SURVEY_DISAGREES = (
    "The surveyed places do not agree with the levels under any one pattern, so the other places "
    "may be wrong beyond their intervals. Check the survey, or keep only its surest client."
)
_PLACED_BY_THAT_SURVEY = "its place rests on a survey that the levels contradict"


def pattern_for_means(equation: ParametricFit, lossless: bool) -> Summary | None:
    """The pattern fit of a dense sweep's means, unless the equation already explains them."""
    if _explains(equation, _DENSE_MISFIT_DB):
        return None
    found = search(equation.seen, equation.loss.robust, lossless)
    return _summarise(equation.seen, found, PatternErrors.of(found.best))


def pattern_for_stops(
    seen: Observations, equation: ParametricFit, guided: ParametricFit
) -> Summary | None:
    """The pattern fit of a sweep by stops, if it explains them far better than either equation.

    The equations have had any shadows taken out, but `seen` has not: a beam's flank can pass for a
    shadow's edge. The ripple bends every fit, so they are compared without it.
    """
    robust = equation.loss.robust
    if len(seen.names) < _CLIENTS_FOR_A_COMMON_PART or CEILING in equation.free:
        return None
    if _explains(equation, _SPARSE_MISFIT_DB):
        return None
    found = search(seen, robust, lossless=False)
    table, calm = found.best.table, found.best
    for _ in range(_RIPPLE_PASSES):
        level_db = calm.table.level_db - _common_part(calm.residual_db, table)
        calm = descend(replace(calm, table=replace(table, level_db=level_db)), 3)
    errors = PatternErrors.of(found.best)
    spare_share = errors.spare_share - 1 / len(seen.names)
    if spare_share < _LEAST_SPARE_SHARE:
        return None
    ripple_db = _common_part(table.level_db - calm.table.level_db, table)
    level_db = equation.seen.level_db - np.interp(seen.x_m, table.x_m.mean(axis=0), ripple_db)
    rival = fit_parametric(replace(seen, level_db=level_db), equation.free, robust)
    before_db = _own_scatter_db(_residuals(rival).level_db, table)
    if len(seen.names) <= MOST_RECEIVERS:
        before_db = min(before_db, Contrasts.of(guided).own_db or math.inf)
    after_db = _own_scatter_db(calm.residual_db, table) / math.sqrt(spare_share)
    return _summarise(seen, found, errors) if after_db < _CLEARLY_BETTER * before_db else None


def _own_scatter_db(residual_db: Floats, table: LevelTable) -> float:
    """The sd of what the clients do not share, from its mean size, which a dip moves little."""
    own_db = (residual_db - _common_part(residual_db, table))[table.weight > 0]
    return float(np.abs(own_db).mean() * math.sqrt(math.pi / 2))


def _residuals(fit: ParametricFit) -> LevelTable:
    residual_db = fit.seen.level_db - fit.fitted_db()
    residual_db = np.where(fit.seen.censored, np.minimum(residual_db, 0), residual_db)
    return LevelTable.of(fit.seen, FINAL_PLACES, residual_db)


def _common_part(residual_db: Floats, table: LevelTable) -> Floats:
    """What the clients' residuals share at each place, as they share the ripple."""
    clients = table.weight.sum(axis=0)
    common_db = np.sum(residual_db * table.weight, axis=0) / np.maximum(clients, 1)
    return np.where(clients >= _CLIENTS_FOR_A_COMMON_PART, common_db, 0.0)


def _explains(fit: ParametricFit, most_db: float) -> bool:
    """Whether the residuals' slow part is within `most_db` of what their scatter would leave."""
    table = _residuals(fit)
    own_db, read = table.level_db - _common_part(table.level_db, table), table.weight > 0
    slow_db = robust_sd(table.smoothed(own_db)[read])
    scatter_db = robust_sd(np.diff(own_db[read])) / math.sqrt(2)
    return slow_db**2 <= most_db**2 + 1.5 * scatter_db**2 / table.smoothed_places


def _summarise(seen: Observations, found: Found, errors: PatternErrors) -> Summary:
    fit, anchored = found.best, is_anchored(seen)
    pattern, beam = _pattern(found, errors, anchored)
    loss_apart = max((abs(each.shared[0] - fit.shared[0]) for each in found.rivals), default=0.0)
    fields: dict[str, Any] = {
        "model": "friis" if fit.lossless else "guided",
        "loss_db_per_m": 0.0 if fit.lossless else max(fit.shared[0], 0.0),
        "exponent": 2.0,
        "assumed": ("loss_db_per_m", "exponent") if fit.lossless else ("exponent",),
        "pattern": pattern,
        "notes": (_SURVEY_DISAGREES,) if found.survey_disagrees else (),
    }
    if not fit.lossless:
        fields["loss_sd_db_per_m"] = math.hypot(errors.shared[0, 0] ** 0.5, loss_apart)
    if not anchored:
        fields["notes"] = (ASK_FOR_A_SURVEY,)
    places = _places(found, errors, beam) if anchored else [{}] * len(seen.names)
    rms_db = np.sqrt(np.sum(fit.residual_db**2, axis=1) / fit.table.weight.sum(axis=1))
    clients = {}
    for index, (name, curve) in enumerate(zip(seen.names, _curves(seen, errors), strict=True)):
        client = ClientFit(
            **(places[index] | facts_of(seen, index)),
            curve=curve,
            rms_db=rms_db[index],
            scatter_db=rms_db[index] / math.sqrt(errors.spare_share),
        )
        doubts = vague_place(client, seen.span_m, "survey a client near the guide's middle")
        if found.survey_disagrees:
            doubts = (_PLACED_BY_THAT_SURVEY,)
        if doubts:
            client = client.model_copy(update={"verdict": "poorly_determined", "reasons": doubts})
        clients[name] = client
    return fields, clients


def _pattern(found: Found, errors: PatternErrors, anchored: bool) -> tuple[LearnedPattern, float]:
    """The pattern at each whole degree that a client was heard at, and its beam in radians."""
    fit, table = found.best, found.best.table
    heard = np.arctan2(np.exp(fit.own[:, 2:]), fit.own[:, 1:2] - table.x_m)
    heard_deg = np.degrees(heard[(table.weight > 0) & ~table.censored])
    angle_deg = np.arange(math.floor(heard_deg.min()), math.floor(heard_deg.max()) + 2)
    angle = np.radians(angle_deg.clip(max=180))
    beam = float(angle[pattern_at(fit.shared[1:], angle).argmax()])
    gain_db, *rivals_db = (
        pattern_at(each.shared[1:], angle) - _gain_db(each, beam) for each in (fit, *found.rivals)
    )
    apart_db = np.abs(np.array([gain_db, *rivals_db]) - gain_db).max(axis=0)
    pattern = LearnedPattern(
        anchored=anchored,
        angle_deg=angle_deg.tolist(),
        gain_db=gain_db.round(2).tolist(),
        sd_db=np.hypot(errors.pattern_sd_db(angle, beam), apart_db).round(2).tolist(),
    )
    return pattern, beam


def _gain_db(fit: PatternFit, angle: float) -> float:
    return float(pattern_at(fit.shared[1:], np.array([angle]))[0])


def _places(found: Found, errors: PatternErrors, beam: float) -> list[dict[str, Any]]:
    """Each client's place, and its gain in the beam. The step to its farthest rival is one sd."""
    fits = found.best, *found.rivals
    own = np.array([fit.own for fit in fits])
    own[..., 0] += [[_gain_db(fit, beam)] for fit in fits]
    steps = own - own[0]
    farthest = np.hypot(steps[..., 1], steps[..., 2] * np.exp(own[0, :, 2])).argmax(axis=0)
    step = steps[farthest, np.arange(len(farthest))]
    roots = covariance_root(errors.covariances(beam) + step[:, :, None] * step[:, None, :])
    return [
        {
            "snr_at_1m_db": gain_db,
            "u_m": u_m,
            "r_m": math.exp(log_r),
            "gain_sd_db": sds[0],
            "u_sd_m": sds[1],
            "r_sd_m": sds[2] * math.exp(log_r),
            "own_error": root.T.tolist(),
        }
        for (gain_db, u_m, log_r), root, sds in zip(
            own[0], roots, np.linalg.norm(roots, axis=2), strict=True
        )
    ]


def _curves(seen: Observations, errors: PatternErrors) -> list[Curve]:
    """The model as a curve for each client, which is well known even where the places are not."""
    x_m = np.linspace(*seen.swept_m, _CURVE_POINTS)
    return [
        Curve(
            x_m=x_m.round(6).tolist(),
            level_db=level_db.round(3).tolist(),
            sd_db=sd_db.round(3).tolist(),
            correlation_m=_CURVE_CORRELATION * seen.span_m,
        )
        for level_db, sd_db in zip(errors.fit.level_db(x_m), errors.level_sd_db(x_m), strict=True)
    ]
