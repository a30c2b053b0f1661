"""Completes a fit to a dense sweep's means, from the readings themselves."""

from typing import Any

import numpy as np

from pinchlab.calibration.channel.dense import DenseReadings
from pinchlab.calibration.result import Calibration, ClientFit

_ROUGH_PLACE = (
    "the model does not explain the map, so u_m and r_m are rough; predictions follow the map"
)


def with_readings(
    calibration: Calibration, dense: dict[str, DenseReadings], mapped: bool
) -> Calibration:
    """The calibration with the dense clients' counts and scatter, and their maps if `mapped`."""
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
            model_db = calibration.level_db(readings.x_m[detected], [name])[:, 0]
            rms_db = float(np.sqrt(np.mean((readings.level_db[detected] - model_db) ** 2)))
            changes |= {"rms_db": rms_db, "scatter_db": rms_db}
            if mapped and (found := readings.to_map()):
                changes |= {"map": found[0], "scatter_db": found[1], **_verdict(clients[name])}
        clients[name] = clients[name].model_copy(update=changes)
    return calibration.model_copy(update={"clients": clients})


def _verdict(fit: ClientFit) -> dict[str, Any]:
    """A map is right whatever the model, so only a client's place can be in doubt."""
    if fit.verdict == "poorly_determined" and fit.has_geometry:
        return {}
    clipping = fit.reasons[-1:] if fit.clipped else ()
    if fit.verdict == "model_mismatch" and fit.has_geometry:
        return {"verdict": "poorly_determined", "reasons": (_ROUGH_PLACE, *clipping)}
    return {"verdict": "ok", "reasons": clipping}
