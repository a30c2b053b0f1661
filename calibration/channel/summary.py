"""A finished fit, as the fields of calibration.json."""

import math
from collections.abc import Set
from dataclasses import replace
from typing import Any

import numpy as np

from pinchlab.calibration.channel import equation
from pinchlab.calibration.channel.common import RippleSeparatedFit
from pinchlab.calibration.channel.observations import Observations
from pinchlab.calibration.channel.parametric import ParametricFit, rescaled
from pinchlab.calibration.channel.residuals import Scatter
from pinchlab.calibration.channel.smoothing import SplineFit
from pinchlab.calibration.channel.uncertainty import Uncertainty, propagate
from pinchlab.calibration.channel.verdicts import EVEN_STOPS, ResidualEvidence, judge
from pinchlab.calibration.result import ClientFit, Curve, Verdict
from pinchlab.calibration.ripple.periods import in_step, plausible_periods_m

_SD_KEYS = (
    "loss_sd_db_per_m",
    "exponent_sd",
    "pattern_exponent_sd",
    "pattern_tilt_sd_deg",
    "ceiling_sd_db",
)


Summary = tuple[dict[str, Any], dict[str, ClientFit]]
"""The calibration's shared fields, and its clients."""


def summarise(
    fit: ParametricFit | SplineFit, rival: ParametricFit | None, live: Set[str]
) -> Summary:
    """The fields and the clients' verdicts for a finished fit.

    `rival` is a richer model that may yet be the truth. The `live` clients surely hear.
    """
    scatter = scatter_of(fit)
    evidence = ResidualEvidence.of(fit.seen, fit.fitted_db(), scatter)
    if isinstance(fit, SplineFit):
        curves = [{"curve": curve} for curve in fit.curves(scatter)]
        return {}, _judged(fit, curves, scatter, evidence, live)
    errors = propagate(fit, scatter)
    errors = errors.allowing_for(fit, rival) if rival else errors
    return _shared(fit, errors), _judged(fit, _own(fit, errors), scatter, evidence, live)


def summarise_separated(found: RippleSeparatedFit) -> Summary:
    """The fields and the clients' verdicts for a fit whose ripple was set apart.

    The ripple still counts in a reading's scatter, but no longer against a client's verdict.
    """
    fit, seen = rescaled(found.fit), found.fit.seen
    residual_db = (seen.level_db - fit.fitted_db()) * ~seen.censored
    common_db = found.shared_db()
    errors = Uncertainty.of_covariance(found.covariance, fit.free, float(common_db.std()))
    calm = rescaled(replace(fit, seen=replace(seen, level_db=seen.level_db - common_db)))
    rms_db = np.sqrt(seen.by_client(residual_db**2) / seen.by_client(~seen.censored))
    evidence = [
        replace(each, rms_db=float(rms), flat=False)
        for each, rms in zip(
            ResidualEvidence.of(calm.seen, calm.fitted_db(), scatter_of(calm)), rms_db, strict=True
        )
    ]
    fields = _shared(fit, errors)
    if period := found.posterior.period_m:
        fields |= {"ripple_period_m": period.value, "ripple_period_sd_m": period.sd}
    elif in_step(stops_m := found.posterior.series.x_m, plausible_periods_m(stops_m, None)):
        fields["notes"] = (EVEN_STOPS,)
    return fields, _judged(fit, _own(fit, errors), scatter_of(fit), evidence, {*seen.names})


def scatter_of(fit: ParametricFit | SplineFit) -> Scatter:
    return Scatter.of(fit.seen, fit.fitted_db(), fit.loss, fit.unknowns)


def _judged(
    fit: ParametricFit | SplineFit,
    values: list[dict[str, Any]],
    scatter: Scatter,
    evidence: list[ResidualEvidence],
    live: Set[str],
) -> dict[str, ClientFit]:
    seen, clients = fit.seen, {}
    bounded = fit.at_bounds() if isinstance(fit, ParametricFit) else [[]] * len(seen.names)
    for index, (name, own) in enumerate(zip(seen.names, evidence, strict=True)):
        client = ClientFit(
            **(values[index] | facts_of(seen, index)),
            rms_db=own.rms_db,
            scatter_db=scatter.pooled_sd_db[index],
            outliers=own.outliers,
        )
        verdict, reasons = judge(client, own, bounded[index], seen.span_m, name in live)
        clients[name] = client.model_copy(update={"verdict": verdict, "reasons": reasons})
    return clients


def unfitted(seen: Observations, index: int, needed: int) -> ClientFit:
    """The result for a client that has too few usable readings for a fit."""
    rows = seen.rows(index)
    heard = len(np.unique(seen.place[rows][~seen.censored[rows]]))
    if seen.censored[rows].any():
        reason = f"a signal was read at {heard} positions, and a fit needs {needed}"
        return shapeless(seen, index, "no_signal", (reason,))
    reason = f"usable readings at {heard} positions, and a fit needs {needed}: measure at more"
    return shapeless(seen, index, "poorly_determined", (reason,))


def shapeless(
    seen: Observations, index: int, verdict: Verdict, reasons: tuple[str, ...]
) -> ClientFit:
    """The result for a client with no shape to fit: its median level, or floor, everywhere."""
    rows, fields = seen.rows(index), facts_of(seen, index)
    x_m, level_db = seen.x_m[rows], seen.level_db[rows]
    if len(x_m):
        ends, spread_db = sorted({x_m[0], x_m[-1]}), float(level_db.std())
        fields["curve"] = Curve(
            x_m=ends,
            level_db=[np.median(level_db)] * len(ends),
            sd_db=[max(spread_db, 1.0)] * len(ends),
        )
        if not seen.censored[rows].any():
            fields["rms_db"] = fields["scatter_db"] = spread_db
    return ClientFit(**fields, verdict=verdict, reasons=reasons)


def _shared(fit: ParametricFit, errors: Uncertainty) -> dict[str, Any]:
    fields: dict[str, Any] = {"loss_db_per_m": 0.0, "exponent": 2.0, "shared_error": {}}
    fitted = [equation.SHARED[index] for index in fit.free]
    fields["assumed"] = tuple(key for key in ("loss_db_per_m", "exponent") if key not in fitted)
    for index, loadings in zip(errors.free, errors.shared, strict=True):
        if index in fit.free:
            fields[equation.SHARED[index]] = fit.shared[index]
            fields[_SD_KEYS[index]] = np.linalg.norm(loadings)
        fields["shared_error"][equation.SHARED[index]] = loadings.tolist()
    return fields | {"common_scatter_db": errors.common_db}


def _own(fit: ParametricFit, errors: Uncertainty) -> list[dict[str, Any]]:
    sds = np.sqrt(np.sum(errors.own**2, axis=1) + np.sum(errors.own_by_shared**2, axis=1))
    return [
        {
            "snr_at_1m_db": gain_db,
            "u_m": u_m,
            "r_m": math.exp(log_r),
            "gain_sd_db": sds[index, 0],
            "u_sd_m": sds[index, 1],
            "r_sd_m": sds[index, 2] * math.exp(log_r),
            "own_error": errors.own[index].tolist(),
            "shared_error": errors.own_by_shared[index].tolist(),
        }
        for index, (gain_db, u_m, log_r) in enumerate(fit.values[:3].T)
    ]


def facts_of(seen: Observations, index: int) -> dict[str, Any]:
    """What is known of a client without a fit."""
    rows, given = seen.rows(index), zip(("u_m", "r_m"), seen.surveyed[:, index], strict=True)
    survey = {key: value for key, value in given if not math.isnan(value)}
    return {
        **survey,
        "surveyed": tuple(survey),
        "readings": rows.stop - rows.start,
        "positions": len(np.unique(seen.place[rows])),
        "censored": int(seen.censored[rows].sum()),
    }
