"""From a sweep to a calibration."""

import math
from collections import Counter
from typing import Any, get_args

import numpy as np

from pinchlab._arrays import Floats
from pinchlab._errors import InputError
from pinchlab.calibration.channel.dense import DenseReadings, dense_clients, means_of
from pinchlab.calibration.channel.departures import with_departures
from pinchlab.calibration.channel.equation import CEILING, EXPONENT, LOSS, PATTERN, TILT
from pinchlab.calibration.channel.mapped import with_readings
from pinchlab.calibration.channel.observations import Geometry, Ints, Observations
from pinchlab.calibration.channel.parametric import ParametricFit, fit_parametric
from pinchlab.calibration.channel.pattern_summary import pattern_for_means, pattern_for_stops
from pinchlab.calibration.channel.selection import choose, under_ripple
from pinchlab.calibration.channel.shadows import find_shadows_db, without_shadows
from pinchlab.calibration.channel.smoothing import SplineFit, fit_smoothed
from pinchlab.calibration.channel.summary import (
    Summary,
    scatter_of,
    shapeless,
    summarise,
    summarise_separated,
    unfitted,
)
from pinchlab.calibration.channel.uncertainty import propagate
from pinchlab.calibration.channel.verdicts import other_uses, shared_doubts, surely_live
from pinchlab.calibration.result import Calibration, ClientFit, Model
from pinchlab.calibration.sweep import LevelKind, Sweep

MAX_CLIENTS = 2000
_PLAIN_LOSS_SDS = 3.0
_FREE: dict[Model, tuple[int, ...]] = {"friis": (), "guided": (LOSS,), "log_distance": (EXPONENT,)}


def fit_channel(
    sweep: Sweep,
    *,
    model: str = "auto",
    loss: str = "robust",
    geometry: Geometry | None = None,
    pattern: bool = False,
    ceiling: bool = False,
    mapped: bool = False,
) -> Calibration:
    """Fit every client's curve. `geometry` holds surveyed (u_m, r_m), either of which may be None.

    `pattern` and `ceiling` add the antenna's pattern and the receiver's ceiling to the equation.
    A client that was read densely also gets a map: under `auto`, or if `mapped` asks for it.
    """
    extras: tuple[int, ...] = (PATTERN, TILT) if pattern else ()
    if ceiling:
        extras += (CEILING,)
    models = _candidates(model, loss, extras)
    _check(sweep, geometry or {})
    bandwidth_hz = sweep.commonest_bandwidth_hz()
    level_db = sweep.levels_in(bandwidth_hz)
    if dense := dense_clients(sweep, level_db):
        seen = means_of(sweep, level_db, dense, geometry or {})
    else:
        seen = Observations.of(sweep, level_db, geometry or {})
    needed = np.maximum(seen.unknowns + 1, 3 if model == "measured" else 2)
    _require_positions(seen, needed)

    fitted = seen.positions(~seen.censored) >= needed
    clients = {
        seen.names[i]: unfitted(seen, i, needed[i]) for i in np.flatnonzero(~fitted).tolist()
    }
    shadow_db = np.zeros(len(seen.x_m))
    while fitted.any():
        heard = seen.of_clients(fitted)
        live = surely_live(heard, sweep.level, bandwidth_hz)
        if dense:
            live |= {name for name in dense.keys() - live if _has_fades(dense[name])}
            fields, fits = _explain_means(heard, models, extras, loss == "robust", live)
        else:
            candidates, depth_db = _fit_candidates(heard, models, extras, loss == "robust")
            fields, fits = _best(heard, candidates, loss == "robust", live)
            shadow_db[fitted[seen.client]] = 0.0 if "pattern" in fields else depth_db
        clients |= fits
        silent = [name for name, fit in fits.items() if fit.verdict == "no_signal"]
        if not silent:
            break
        # A receiver that heard only noise must not vote on the shared parameters: fit again.
        for name in silent:
            index = seen.names.index(name)
            clients[name] = shapeless(seen, index, "no_signal", fits[name].reasons)
            fitted[index] = False
    else:
        fields = {"model": models[0]}

    clipped = Counter(sweep.client[sweep.status == "clipped"].tolist())
    notes = (*sweep.notes, *_notes(sweep, geometry or {}), *fields.pop("notes", ()))
    calibration = Calibration(
        **fields,
        level=sweep.level,
        noise_bandwidth_hz=bandwidth_hz,
        swept_m=(sweep.x_m.min(), sweep.x_m.max()),
        fit_loss="robust" if loss == "robust" else "linear",
        notes=notes,
        clients={
            name: _finished(clients[name], clipped[name], sweep.level) for name in sweep.clients
        },
    )
    # A model that was asked for by name is given as it is.
    if dense:
        return with_readings(calibration, dense, mapped or model == "auto", model == "auto")
    return with_departures(calibration, seen, shadow_db) if model == "auto" else calibration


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


def _require_positions(seen: Observations, needed: Ints) -> None:
    have = seen.positions(np.ones(len(seen.x_m), bool))
    if have.any() and np.all(have < needed):
        best = int(np.argmax(have - needed))
        raise InputError(
            f"too few distinct positions: no client was measured at more than {have.max():.0f}, "
            f"and a fit needs {needed[best]}. Measure at 8 or more positions spread along the "
            "guide, or give surveyed positions: pass --geometry to `pinchlab calibrate`, or set "
            "`calibration.geometry` in an experiment"
        )


def _notes(sweep: Sweep, geometry: Geometry) -> list[str]:
    notes = []
    if strangers := sorted(geometry.keys() - sweep.clients):
        notes.append(f"The geometry names clients that the sweep lacks: {', '.join(strangers)}.")
    unstated = np.isnan(sweep.noise_bandwidth_hz[sweep.status == "ok"])
    if sweep.level == "snr" and unstated.any() and not unstated.all():
        notes.append(f"{unstated.sum()} readings state no noise bandwidth, and take the others'.")
    return notes


def _fit_candidates(
    seen: Observations, models: list[Model], extras: tuple[int, ...], robust: bool
) -> tuple[dict[Model, ParametricFit | SplineFit], Floats]:
    """Fit each model. With several to choose from, any sharp shadows are taken out first.

    The second result is the depth that was taken out of each row.
    """
    fits: dict[Model, ParametricFit | SplineFit] = {}
    depth_db = np.zeros(len(seen.x_m))
    if len(models) > 1:
        guided = fit_parametric(seen, _FREE["guided"] + extras, robust)
        depth_db = find_shadows_db(guided)
        if depth_db.any():
            seen = without_shadows(seen, depth_db)
        else:
            fits["guided"] = guided

    def fit(model: Model) -> ParametricFit | SplineFit:
        if model == "measured":
            return fit_smoothed(seen, robust)
        return fit_parametric(seen, _FREE[model] + extras, robust)

    return {model: fits.get(model) or fit(model) for model in models}, depth_db


def _has_fades(readings: DenseReadings) -> bool:
    return readings.mapped is not None and readings.mapped.has_fades


def _explain_means(
    seen: Observations, models: list[Model], extras: tuple[int, ...], robust: bool, live: set[str]
) -> Summary:
    """Fit a dense sweep's means: by the equation, or by a learned pattern if that fails them."""
    model = "guided" if len(models) > 1 else models[0]
    if model == "measured":
        fields, clients = summarise(fit_smoothed(seen, robust), None, live)
        return _with_notes(seen, fields | {"model": model}, clients)
    fit = fit_parametric(seen, _FREE[model] + extras, robust)
    fields, clients = summarise(fit, None, live)
    may_learn = (len(models) > 1 or PATTERN in extras) and CEILING not in extras
    if may_learn and _all_hear(clients) and (learned := pattern_for_means(fit, model == "friis")):
        return _with_notes(seen, *learned)
    # Means have lost the ripple, which is what the clients' readings share.
    return _with_notes(seen, fields | {"model": model, "common_scatter_db": None}, clients)


def _best(
    read: Observations, fits: dict[Model, ParametricFit | SplineFit], robust: bool, live: set[str]
) -> Summary:
    """Choose among the fitted models, and summarise the choice. `read` still has its shadows."""
    simplest = next(iter(fits))
    seen = fits[simplest].seen
    model, comparison = choose(seen, fits, robust) if len(fits) > 1 else (simplest, ())
    guided = fits.get("guided")
    if isinstance(guided, ParametricFit):
        rivalled = model in ("log_distance", "measured")
        model, (fields, clients) = _with_or_without_loss(fits, model, guided, live)
        if _all_hear(clients):
            equation = chosen if isinstance(chosen := fits[model], ParametricFit) else guided
            if len(fits) > 1 and (learned := pattern_for_stops(read, equation, guided)):
                return _with_notes(seen, *learned)
            if separated := under_ripple(guided, rivalled):
                model, (fields, clients) = "guided", summarise_separated(separated)
    else:
        fields, clients = summarise(fits[model], None, live)
    return _with_notes(seen, fields | {"model": model, "comparison": comparison}, clients)


def _all_hear(clients: dict[str, ClientFit]) -> bool:
    """A receiver that hears only noise shares no ripple and no pattern, so it must go first."""
    return all(client.verdict != "no_signal" for client in clients.values())


def _with_notes(
    seen: Observations, fields: dict[str, Any], clients: dict[str, ClientFit]
) -> Summary:
    notes = (*fields.get("notes", ()), *shared_doubts(fields), *other_uses(seen, clients))
    return fields | {"notes": notes}, clients


def _with_or_without_loss(
    fits: dict[Model, ParametricFit | SplineFit],
    model: Model,
    guided: ParametricFit,
    live: set[str],
) -> tuple[Model, Summary]:
    """Summarises the chosen model, or the guided one if the guide's loss is significant.

    A loss that is plain to see is kept, even if it does little for the held-out error.
    """
    if model in ("guided", "measured"):
        return model, summarise(fits[model], None, live)
    loss = guided.shared[LOSS]
    sd = np.linalg.norm(propagate(guided, scatter_of(guided)).shared[0])
    if model == "friis" and loss > _PLAIN_LOSS_SDS * sd:
        return "guided", summarise(guided, None, live)
    # A guide loss too small to prove still shifts u_m, and every real guide has one.
    fields, clients = summarise(fits[model], guided if model == "friis" else None, live)
    most = loss + 1.96 * sd
    if all(client.verdict != "ok" for client in clients.values()):
        most = max(most, _steepest_fall(guided.seen))
    return model, (fields | {"loss_at_most_db_per_m": most}, clients)


def _steepest_fall(seen: Observations) -> float:
    """The most loss that any client's fall in level along the guide allows."""
    falls = []
    for own in map(seen.rows, range(len(seen.names))):
        x_m, level_db = (each[own] - each[own].mean() for each in (seen.x_m, seen.level_db))
        slope = x_m @ level_db / (x_m @ x_m)
        falls.append(1.96 * np.std(level_db - slope * x_m) / np.linalg.norm(x_m) - slope)
    return float(max(falls))


def _finished(client: ClientFit, clipped: int, level: LevelKind) -> ClientFit:
    changes: dict[str, Any] = {"clipped": clipped}
    if clipped:
        reason = f"{clipped} clipped readings were left out: lower the receiver's gain"
        changes["reasons"] = (*client.reasons, reason)
    if level != "snr":
        changes |= {"snr_at_1m_db": None, "level_at_1m_db": client.snr_at_1m_db}
    return client.model_copy(update=changes)
