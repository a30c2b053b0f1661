"""The SNR of clients that have no radio, from their saved curve or their typed geometry."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from pinchlab._arrays import Floats
from pinchlab._errors import InputError
from pinchlab.calibration.result import Calibration
from pinchlab.controller.settings.rig import ClientSettings, RigSettings

Curve = Callable[[Floats], Floats]


def stated_curves(rig: RigSettings) -> dict[str, Curve]:
    """For each such client, positions (X,) to SNR in the link's bandwidth (X,)."""
    calibrations: dict[Path, Calibration] = {}
    curves: dict[str, Curve] = {}
    for client in rig.clients:
        if client.link == "geometry":
            curves[client.name] = partial(_from_geometry, client)
        elif client.curve:
            if client.curve not in calibrations:
                calibrations[client.curve] = Calibration.load(client.curve)
            calibration, name = calibrations[client.curve], client.curve_client or client.name
            if name not in calibration.clients:
                raise InputError(
                    f"{client.curve} has no client {name!r}; set {client.name}'s curve_client "
                    f"to one of: {', '.join(calibration.clients):.300}"
                )
            curves[client.name] = partial(_from_curve, calibration, name, rig.link.bandwidth_hz)
            # A calibration that cannot give an SNR says so now, before anything moves.
            curves[client.name](np.zeros(1))
    return curves


def _from_geometry(client: ClientSettings, x_m: Floats) -> Floats:
    assert client.u_m is not None and client.r_m is not None and client.snr_at_1m_db is not None
    spreading_db = 10 * np.log10((x_m - client.u_m) ** 2 + client.r_m**2)
    return np.asarray(client.snr_at_1m_db - client.loss_db_per_m * x_m - spreading_db)


def _from_curve(calibration: Calibration, name: str, bandwidth_hz: float, x_m: Floats) -> Floats:
    return calibration.snr_db(x_m, [name], bandwidth_hz)[:, 0]
