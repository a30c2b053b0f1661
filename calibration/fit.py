"""From a sweep to a calibration."""

import math
from typing import Any, get_args

import numpy as np

from pinchlab._errors import InputError
from pinchlab.calibration import channel
from pinchlab.calibration.channel import CEILING, EXPONENT, LOSS, PATTERN, TILT
from pinchlab.calibration.observations import Flags, Geometry, Observations
from pinchlab.calibration.parametric import Parametric, fit_parametric
from pinchlab.calibration.residuals import Scatter
from pinchlab.calibration.result import Calibration, ClientFit, Curve, Model
from pinchlab.calibration.selection import choose
from pinchlab.calibration.smoothing import Smoothed, fit_smoothed
from pinchlab.calibration.sweep import Sweep
from pinchlab.calibration.uncertainty import propagate
from pinchlab.calibration.verdicts import Evidence, judge, shared_doubts

MAX_CLIENTS = 2000
_FREE: dict[Model, tuple[int, ...]] = {"friis": (), "guided": (LOSS,), "log_distance": (EXPONENT,)}
_SD_KEYS = (
    "loss_sd_db_per_m",
    "exponent_sd",
    "pattern_exponent_sd",
    "pattern_tilt_sd_deg",
    "ceiling_sd_db",
)
# An SNR this high is no noise floor. The lower one holds when the noise bandwidth is stated.
_AUDIBLE_DB, _AUDIBLE_IN_BAND_DB = 6.0, -10.0


def fit_channel(
    sweep: Sweep,
    *,
    model: str = "auto",
    loss: str = "robust",
    geometry: Geometry | None = None,
    pattern: bool = False,
    ceiling: bool = False,
) -> Calibration:
    """Fit every client's curve. `geometry` holds surveyed (u_m, r_m), either of which may be None.

    `pattern` and `ceiling` add the antenna's pattern and the receiver's ceiling to the equation.
    """
    extras = (PATTERN, TILT) * pattern + (CEILING,) * ceiling
    models = _candidates(model, loss, extras)
    _check(sweep, geometry or {})
    bandwidth_hz = sweep.commonest_bandwidth_hz()
    seen = Observations.of(sweep, sweep.levels_in(bandwidth_hz), geometry or {})
    needed = np.maximum(seen.unknowns + 1, 3 if "measured" in models[:1] else 2)
    _require_positions(seen, needed)
    audible_db = math.inf if sweep.level != "snr" else _AUDIBLE_DB
    if bandwidth_hz:
        audible_db = _AUDIBLE_IN_BAND_DB
    gain_key = "snr_at_1m_db" if sweep.level == "snr" else "level_at_1m_db"

    fitted = seen.positions(~seen.censored) >= needed
    clients = {seen.names[i]: _unfitted(seen, i, needed[i]) for i in np.flatnonzero(~fitted)}
    fields: dict[str, Any] = {"model": models[0]}
    # A receiver that heard only noise must not vote on the shared parameters: fit again without.
    while fitted.any():
        part = seen.of_clients(fitted)
        fields, fits = _fit(part, models, extras, loss == "robust", gain_key, audible_db)
        clients |= fits
        silent = [i for i in np.flatnonzero(fitted) if fits[seen.names[i]].verdict == "no_signal"]
        if not silent:
            break
        for index in silent:
            reasons = fits[seen.names[index]].reasons
            clients[seen.names[index]] = _flat(seen, index, verdict="no_signal", reasons=reasons)
        fitted[silent] = False
        fields = {"model": models[0]}

    clipped, counts = np.unique(sweep.client[sweep.status == "clipped"], return_counts=True)
    for name, count in zip(clipped.tolist(), counts.tolist(), strict=True):
        reasons = (
            *clients[name].reasons,
            f"{count} clipped readings were left out: lower the gain",
        )
        clients[name] = clients[name].model_copy(update={"clipped": count, "reasons": reasons})
    notes = (*sweep.notes, *_notes(sweep, geometry or {}), *fields.pop("notes", ()))
    return Calibration(
        **fields,
        level=sweep.level,
        noise_bandwidth_hz=bandwidth_hz,
        swept_m=(sweep.x_m.min(), sweep.x_m.max()),
        fit_loss="robust" if loss == "robust" else "linear",
        notes=notes,
        clients={name: clients[name] for name in seen.names},
    )


def _candidates(model: str, loss: str, extras: tuple[int, ...]) -> list[Model]:
    """The models to try, simplest first."""
    if loss not in ("robust", "linear"):
        raise InputError(f"unknown loss {loss!r}; choose robust or linear")
    models: list[Model] = [name for name in get_args(Model) if model in (name, "auto")]
    if not models:
        raise InputError(f"unknown model {model!r}; choose auto, {', '.join(get_args(Model))}")
    if model == "measured" and extras:
        raise InputError("the measured model has no equation to add a pattern or a ceiling to")
    if PATTERN in extras and "log_distance" in models:
        if model != "auto":
            raise InputError(
                "an antenna's pattern and a free exponent bend the curve alike, so they cannot "
                "both be fitted; use the pattern with friis or guided"
            )
        models.remove("log_distance")
    return models


def _check(sweep: Sweep, geometry: Geometry) -> None:
    if not len(sweep):
        raise InputError("the sweep holds no readings")
    if len(sweep.clients) > MAX_CLIENTS:
        raise InputError(f"{len(sweep.clients)} clients are more than the limit of {MAX_CLIENTS}")
    for name, (u_m, r_m) in geometry.items():
        if not math.isfinite(u_m or 0) or not (r_m is None or 0 < r_m < math.inf):
            raise InputError(f"client {name}: a surveyed u_m must be finite, and r_m positive")
    if geometry and geometry.keys().isdisjoint(sweep.clients):
        raise InputError(
            f"the geometry's clients ({', '.join(list(geometry)[:5])}) are not the sweep's "
            f"({', '.join(sweep.clients[:5])}); give them the same names"
        )


def _require_positions(seen: Observations, needed: Any) -> None:
    have = seen.positions(np.ones(len(seen.x_m), bool))
    if have.any() and np.all(have < needed):
        best = int(np.argmax(have - needed))
        raise InputError(
            f"too few distinct positions: no client was measured at more than {have.max():.0f}, "
            f"and a fit needs {needed[best]}. Measure at 8 or more positions spread along the "
            "guide, or give surveyed positions with --geometry"
        )


def _notes(sweep: Sweep, geometry: Geometry) -> list[str]:
    notes = []
    if strangers := sorted(geometry.keys() - sweep.clients):
        notes.append(f"The geometry names clients that the sweep lacks: {', '.join(strangers)}.")
    unstated = np.isnan(sweep.noise_bandwidth_hz[sweep.status == "ok"])
    if sweep.level == "snr" and unstated.any() and not unstated.all():
        notes.append(f"{unstated.sum()} readings state no noise bandwidth, and take the others'.")
    return notes


def _fit(
    seen: Observations,
    models: list[Model],
    extras: tuple[int, ...],
    robust: bool,
    gain_key: str,
    audible_db: float,
) -> tuple[dict[str, Any], dict[str, ClientFit]]:
    """The calibration's shared fields, and its clients."""
    fits: dict[Model, Parametric | Smoothed] = {
        model: fit_smoothed(seen, robust)
        if model == "measured"
        else fit_parametric(seen, _FREE[model] + extras, robust)
        for model in models
    }
    model, comparison = choose(seen, fits, robust) if len(fits) > 1 else (models[0], ())
    fit = fits[model]
    fitted_db = fit.fitted_db()
    bounded = np.zeros((3, len(seen.names)), bool)
    if isinstance(fit, Parametric):
        unknowns = seen.unknowns + len(fit.free) / len(seen.names)
        scatter = Scatter.of(seen, fitted_db, fit.loss, unknowns)
        fields, values = _parameters(fit, scatter, gain_key)
        bounded = fit.at_bounds()
    else:
        scatter = Scatter.of(seen, fitted_db, fit.loss, fit.unknowns)
        fields, values = {}, [{"curve": curve} for curve in fit.curves(scatter)]
    clients = {}
    for index, evidence in enumerate(Evidence.of(seen, fitted_db, scatter)):
        client = ClientFit(
            **values[index],
            **_facts(seen, index),
            rms_db=evidence.rms_db,
            scatter_db=scatter.pooled_sd_db[index],
            outliers=evidence.outliers,
        )
        audible = bool(np.median(seen.level_db[seen.rows(index)]) > audible_db)
        edges = _at_edges(fit, bounded[:, index])
        verdict, reasons = judge(client, evidence, edges, seen.span_m, audible)
        clients[seen.names[index]] = client.model_copy(
            update={"verdict": verdict, "reasons": reasons}
        )
    return {**fields, "model": model, "comparison": comparison}, clients


def _at_edges(fit: Parametric | Smoothed, bounded: Flags) -> list[str]:
    """Bounds that cast doubt on a client. No loss, no pattern and no ceiling cast none."""
    edges = [key for key, hit in zip(("u_m", "r_m"), bounded[1:3], strict=True) if hit]
    if isinstance(fit, Parametric):
        shared = zip(fit.free, bounded[3:], strict=True)
        edges += [channel.SHARED[i] for i, hit in shared if hit and i in (EXPONENT, TILT)]
    return edges


def _parameters(
    fit: Parametric, scatter: Scatter, gain_key: str
) -> tuple[dict[str, Any], list[dict[str, Any]]]:
    errors = propagate(fit, scatter)
    fields: dict[str, Any] = {"loss_db_per_m": 0.0, "exponent": 2.0, "shared_error": {}}
    for index, loadings in zip(fit.free, errors.shared, strict=True):
        fields[channel.SHARED[index]] = fit.shared[index]
        fields[_SD_KEYS[index]] = np.linalg.norm(loadings)
        fields["shared_error"][channel.SHARED[index]] = loadings.tolist()
    fields["common_scatter_db"] = errors.common_db
    fields["notes"] = shared_doubts(fields)
    sds = np.sqrt(np.sum(errors.own**2, axis=1) + np.sum(errors.own_by_shared**2, axis=1))
    clients = [
        {
            gain_key: gain_db,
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
    for index, client in enumerate(clients):
        for key in _survey(fit.seen, index):
            del client[key]
    return fields, clients


def _survey(seen: Observations, index: int) -> dict[str, float]:
    values = zip(("u_m", "r_m"), seen.surveyed[:, index].tolist(), strict=True)
    return {key: value for key, value in values if not math.isnan(value)}


def _facts(seen: Observations, index: int) -> dict[str, Any]:
    """What is known of a client without a fit."""
    rows, survey = seen.rows(index), _survey(seen, index)
    return {
        **survey,
        "surveyed": tuple(survey),
        "readings": rows.stop - rows.start,
        "positions": len(np.unique(seen.place[rows])),
        "censored": int(seen.censored[rows].sum()),
    }


def _unfitted(seen: Observations, index: int, needed: int) -> ClientFit:
    rows = seen.rows(index)
    heard = len(np.unique(seen.place[rows][~seen.censored[rows]]))
    if seen.censored[rows].any():
        reason = f"a signal was read at {heard} positions, and a fit needs {needed}"
        return _flat(seen, index, verdict="no_signal", reasons=(reason,))
    reason = f"usable readings at {heard} positions, and a fit needs {needed}: measure at more"
    return _flat(seen, index, verdict="poorly_determined", reasons=(reason,))


def _flat(seen: Observations, index: int, **fields: Any) -> ClientFit:
    """A client with no shape to fit is predicted at its median level (or floor) everywhere."""
    rows = seen.rows(index)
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
    return ClientFit(**fields, **_facts(seen, index))
