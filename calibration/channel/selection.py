"""Choosing a model, mostly by its error on readings that it was not fitted to."""

import math
from collections.abc import Mapping

import numpy as np

from pinchlab._arrays import Floats
from pinchlab.calibration.channel.common import MOST_RECEIVERS, RippleSeparatedFit
from pinchlab.calibration.channel.equation import CEILING
from pinchlab.calibration.channel.observations import SHORTEST_SWEEP_M, Observations
from pinchlab.calibration.channel.parametric import ParametricFit
from pinchlab.calibration.channel.residuals import OUTLIER_SDS, robust_sd, serial_correlation
from pinchlab.calibration.channel.smoothing import SplineFit
from pinchlab.calibration.result import Comparison, Model
from pinchlab.calibration.ripple.periods import in_step, plausible_periods_m
from pinchlab.calibration.ripple.posterior import LEAST_STOPS

_FOLDS = 5
_MOST_STRETCHES = 27
_TIE_DB = 0.003
# A standing wave sampled at even steps looks like a slow swell of about this rms. A curve that
# only follows such a swell is not worth the loss of the geometry.
_SWELL_DB = 0.7
_MOST_CENSORED = 0.1
_MOST_BLURRED_DB = 1.5
_LEAST_RIPPLE_DB = 0.1


def choose(
    seen: Observations, fits: Mapping[Model, ParametricFit | SplineFit], robust: bool
) -> tuple[Model, tuple[Comparison, ...]]:
    """The first model, in the order given, that is within one standard error of the best."""
    places = seen.place.max() + 1
    stretch = seen.place * min(places, _MOST_STRETCHES) // places
    # Whole stretches are held out, for all clients at once, since neighbours share their errors.
    # The two ends always stay: the question is how well a model interpolates.
    fold = np.where((stretch == 0) | (stretch == stretch.max()), -1, stretch % _FOLDS)
    errors = {model: np.full(len(fold), np.nan) for model in fits}
    for number in range(_FOLDS):
        enough = seen.positions((fold != number) & ~seen.censored) >= np.maximum(seen.unknowns, 2)
        if (held_out := (fold == number) & enough[seen.client]).any():
            for model, fit in fits.items():
                errors[model][held_out] = (seen.level_db - fit.without(held_out))[held_out]
    simplest = next(iter(fits))
    scored = ~np.isnan(errors[simplest])
    if len(np.unique(stretch[scored])) < 2:
        return simplest, ()
    sizes = {
        model: np.abs(np.where(seen.censored, np.minimum(error, 0), error))[scored]
        for model, error in errors.items()
    }
    typical_db = min(robust_sd(size) for size in sizes.values())
    cap_db = max(OUTLIER_SDS * typical_db, 3.0) if robust else math.inf
    weight = 1 / np.bincount(seen.point)[seen.point][scored]
    group = np.unique(stretch[scored], return_inverse=True)[1]
    shares = {
        model: np.bincount(group, weight * np.minimum(size, cap_db) ** 2) / weight.sum()
        for model, size in sizes.items()
    }
    return _simplest_of_the_best(shares)


def under_ripple(guided: ParametricFit, rivalled: bool) -> RippleSeparatedFit | None:
    """The guided fit with the standing wave set apart, if that wave is most of the scatter.

    Held-out errors are then mostly ripple, and cannot tell the models apart. Where they favour
    another model all the same, the fit is `rivalled`, and must show that the wave is one.
    """
    if not _separable(guided):
        return None
    found, stops_m = RippleSeparatedFit.of(guided), np.unique(guided.seen.x_m)
    before_db, own_db = found.posterior.residual_db, found.contrasts.own_db
    ripple_db = robust_sd(before_db - np.median(before_db))
    periods_m = plausible_periods_m(stops_m, None)
    plain = ripple_db >= max(2 * (own_db or 0), _LEAST_RIPPLE_DB)
    # Even stops can make a strong ripple look like a faint bend and a wrong loss.
    even = in_step(stops_m, periods_m)
    if not (plain or (own_db and even)):
        return None
    # Only a wrong model leaves a pattern in the differences between receivers.
    if found.contrasts.own_pattern > 0.5 and (own_db or 0) > _LEAST_RIPPLE_DB:
        return None
    loss_sd, found = found.loss.sd, found.with_ripple(periods_m)
    wave, left_db = found.posterior, found.posterior.residual_db.std()
    if not found.settled or not (plain or wave.has_ripple or found.loss.sd > 1.5 * loss_sd):
        return None
    if own_db is None:
        explained = wave.has_ripple and left_db < ripple_db / 2
        return found if explained and (wave.period_m or not rivalled) else None
    if wave.period_m or (wave.has_ripple and left_db < 2 * own_db):
        return found
    # A blockage or a drift is common to the receivers too, but is deeper or slower than a ripple.
    slow = serial_correlation(before_db)[0] > 0.5 and (rivalled or not even)
    return None if slow or found.dropped or left_db > _MOST_BLURRED_DB else found


def _separable(guided: ParametricFit) -> bool:
    seen, stops = guided.seen, len(np.unique(guided.seen.x_m))
    return bool(
        guided.loss.robust
        and CEILING not in guided.free
        and len(seen.names) <= MOST_RECEIVERS
        and stops >= LEAST_STOPS
        and seen.span_m >= SHORTEST_SWEEP_M
        and seen.censored.mean() <= _MOST_CENSORED
        and len(np.unique(seen.x_m[~seen.censored])) == stops
        # Several receivers must mostly have been read at the same stops.
        and (len(seen.names) == 1 or len(seen.x_m) > 1.5 * stops)
    )


def _simplest_of_the_best(shares: dict[Model, Floats]) -> tuple[Model, tuple[Comparison, ...]]:
    """The simplest model that ties with the best, and the table that compares them all.

    `shares` holds each stretch's part of each model's mean square error.
    """
    rms_db = {model: math.sqrt(share.sum()) for model, share in shares.items()}
    best: Model = min((model for model in shares if model != "measured"), key=rms_db.__getitem__)
    if rms_db[best] ** 2 - rms_db["measured"] ** 2 > _SWELL_DB**2:
        best = "measured"
    comparison = []
    for model, share in shares.items():
        square_sd = np.std(share - shares[best], ddof=1) * math.sqrt(len(share))
        gap_sd_db = square_sd / max(rms_db[model] + rms_db[best], 1e-9)
        comparison.append(Comparison(model=model, held_out_db=rms_db[model], gap_sd_db=gap_sd_db))
    tied = (row for row in comparison if row.held_out_db - rms_db[best] <= row.gap_sd_db + _TIE_DB)
    return next(tied).model, tuple(comparison)
