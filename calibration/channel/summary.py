"""A finished fit, as the fields of calibration.json."""

import math
from typing import Any

import numpy as np

from pinchlab.calibration.channel import equation
from pinchlab.calibration.channel.observations import Observations
from pinchlab.calibration.channel.parametric import Parametric
from pinchlab.calibration.channel.residuals import Scatter
from pinchlab.calibration.channel.smoothing import Smoothed
from pinchlab.calibration.channel.uncertainty import Uncertainty, propagate
from pinchlab.calibration.channel.verdicts import Evidence, judge
from pinchlab.calibration.result import ClientFit, Curve, Verdict

_SD_KEYS = (
    "loss_sd_db_per_m",
    "exponent_sd",
    "pattern_exponent_sd",
    "pattern_tilt_sd_deg",
    "ceiling_sd_db",
)


def summarise(
    fit: Parametric | Smoothed, rival: Parametric | Smoothed | None, audible_db: float
) -> tuple[dict[str, Any], dict[str, ClientFit]]:
    """The shared fields and the clients. `rival` is a richer model that may yet be the truth."""
    seen, fitted_db = fit.seen, fit.fitted_db()
    scatter = Scatter.of(seen, fitted_db, fit.loss, fit.unknowns)
    if isinstance(fit, Parametric):
        errors = propagate(fit, scatter)
        if isinstance(rival, Parametric):
            errors = errors.allowing_for(fit, rival)
        fields, values, bounded = _shared(fit, errors), _own(fit, errors), fit.at_bounds()
    else:
        fields, values = {}, [{"curve": curve} for curve in fit.curves(scatter)]
        bounded = [[]] * len(seen.names)
    clients = {}
    for index, evidence in enumerate(Evidence.of(seen, fitted_db, scatter)):
        client = ClientFit(
            **(values[index] | _facts(seen, index)),
            rms_db=evidence.rms_db,
            scatter_db=scatter.pooled_sd_db[index],
            outliers=evidence.outliers,
        )
        audible = bool(np.median(seen.level_db[seen.rows(index)]) > audible_db)
        verdict, reasons = judge(client, evidence, bounded[index], seen.span_m, audible)
        judged = {"verdict": verdict, "reasons": reasons}
        clients[seen.names[index]] = client.model_copy(update=judged)
    return fields, clients


def unfitted(seen: Observations, index: int, needed: int) -> ClientFit:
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
    """A client with no shape to fit is predicted at its median level (or floor) everywhere."""
    rows, fields = seen.rows(index), _facts(seen, index)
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


def _shared(fit: Parametric, errors: Uncertainty) -> dict[str, Any]:
    fields: dict[str, Any] = {"loss_db_per_m": 0.0, "exponent": 2.0, "shared_error": {}}
    for index, loadings in zip(errors.free, errors.shared, strict=True):
        fields[equation.SHARED[index]] = fit.shared[index]
        fields[_SD_KEYS[index]] = np.linalg.norm(loadings)
        fields["shared_error"][equation.SHARED[index]] = loadings.tolist()
    return fields | {"common_scatter_db": errors.common_db}


def _own(fit: Parametric, errors: Uncertainty) -> list[dict[str, Any]]:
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


def _facts(seen: Observations, index: int) -> dict[str, Any]:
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
