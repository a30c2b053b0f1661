"""Completes a fit to a dense sweep's means, from the readings themselves."""

from typing import Any

import numpy as np
from scipy.ndimage import gaussian_filter1d

from pinchlab._arrays import Floats
from pinchlab.calibration.channel.dense import DenseReadings
from pinchlab.calibration.channel.fading import fading_of
from pinchlab.calibration.channel.shadows import LEAST_SHADOW_DB
from pinchlab.calibration.result import Calibration, ClientFit, Departure

_DEPARTURE_STEP_M = 0.1
_DEPARTURE_OVER_STEPS = 1.5
_ROUGH_PLACE = (
    "the model does not explain the map, so u_m and r_m are rough; predictions follow the map"
)


def with_readings(
    calibration: Calibration, dense: dict[str, DenseReadings], mapped: bool, departures: bool
) -> Calibration:
    """The calibration with the dense clients' counts and scatter, and what else is asked for."""
    clients, heard = dict(calibration.clients), set(calibration.heard)
    for name, readings in dense.items():
        usable, detected = ~readings.clipped, ~readings.clipped & ~readings.censored
        changes: dict[str, Any] = {
            "readings": int(usable.sum()),
            "positions": len(np.unique(readings.x_m[usable])),
            "censored": int(readings.censored.sum()),
            "outliers": 0,
        }
        if name in heard and detected.any():
            residual_db = readings.level_db - calibration.level_db(readings.x_m, [name])[:, 0]
            rms_db = float(np.sqrt(np.mean(residual_db[detected] ** 2)))
            changes |= {"rms_db": rms_db, "scatter_db": rms_db}
            if departures:
                residual_db = np.where(detected, residual_db, np.minimum(residual_db, 0))
                changes["departure"] = _departure(readings.x_m[usable], residual_db[usable])
            if mapped and (found := readings.mapped):
                changes |= {"map": found.level_map, "scatter_db": found.scatter_db}
                changes |= _verdict(clients[name])
        clients[name] = clients[name].model_copy(update=changes)
    maps = [client.map for client in clients.values() if client.map]
    return calibration.model_copy(update={"clients": clients, **(fading_of(maps) if maps else {})})


def _departure(x_m: Floats, residual_db: Floats) -> Departure | None:
    """The residuals' slow part, if it is anywhere as deep as a shadow."""
    point = np.rint((x_m - x_m[0]) / _DEPARTURE_STEP_M).astype(np.intp)
    counts = np.bincount(point)
    read = counts > 0
    means_db = np.bincount(point, residual_db) / np.maximum(counts, 1)
    sums, share = gaussian_filter1d(np.array([means_db, read]), _DEPARTURE_OVER_STEPS)
    slow_db = sums[read] / share[read]
    if np.abs(slow_db).max() <= LEAST_SHADOW_DB:
        return None
    return Departure(
        x_m=(x_m[0] + _DEPARTURE_STEP_M * np.flatnonzero(read)).round(6).tolist(),
        level_db=slow_db.round(2).tolist(),
        sd_db=[0.0] * len(slow_db),
    )


def _verdict(fit: ClientFit) -> dict[str, Any]:
    """A map is right whatever the model, so only a client's place can be in doubt."""
    if fit.verdict == "poorly_determined" and fit.u_sd_m is not None:
        return {}
    clipping = fit.reasons[-1:] if fit.clipped else ()
    if fit.verdict == "model_mismatch" and fit.u_sd_m is not None:
        return {"verdict": "poorly_determined", "reasons": (_ROUGH_PLACE, *clipping)}
    return {"verdict": "ok", "reasons": clipping}
