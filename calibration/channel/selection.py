"""Choosing a model by its error on readings that it was not fitted to."""

import math
from collections.abc import Mapping

import numpy as np

from pinchlab._arrays import Floats
from pinchlab.calibration.channel.observations import Observations
from pinchlab.calibration.channel.parametric import Parametric
from pinchlab.calibration.channel.residuals import OUTLIER_SDS
from pinchlab.calibration.channel.smoothing import Smoothed
from pinchlab.calibration.result import Comparison, Model

_FOLDS = 5
_MOST_STRETCHES = 27
_TIE_DB = 0.003
# A standing wave sampled at even steps looks like a slow swell of about this rms. A curve that
# only follows such a swell is not worth the loss of the geometry.
_SWELL_DB = 0.7


def choose(
    seen: Observations, fits: Mapping[Model, Parametric | Smoothed], robust: bool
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
    typical_db = min(1.4826 * float(np.median(size)) for size in sizes.values())
    cap_db = max(OUTLIER_SDS * typical_db, 3.0) if robust else math.inf
    weight = 1 / np.bincount(seen.point)[seen.point][scored]
    group = np.unique(stretch[scored], return_inverse=True)[1]
    shares = {
        model: np.bincount(group, weight * np.minimum(size, cap_db) ** 2) / weight.sum()
        for model, size in sizes.items()
    }
    return _simplest_of_the_best(shares)


def _simplest_of_the_best(shares: dict[Model, Floats]) -> tuple[Model, tuple[Comparison, ...]]:
    """`shares` holds each stretch's part of each model's mean square error."""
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
