"""Do fresh readings agree with a calibration, and if not, is the carriage where it says it is?

Grbl counts steps and cannot see a stall. The pattern of SNRs over the clients can.
"""

import numpy as np
from scipy.stats import chi2

from pinchlab._arrays import Floats, Intervals
from pinchlab.calibration.result import Calibration
from pinchlab.calibration.sweep import Sweep
from pinchlab.controller.measuring.meter import Meter
from pinchlab.controller.measuring.stops import even_stops

STOPS = 3
_FALSE_ALARMS = 1e-6
_LEAST_RIPPLE_SD_DB = 0.8
"""A reflection 18 dB down. Ripple moves every client together, so it is allowed for once."""
_LEAST_SD_DB = 0.35
_LEAST_CLIENTS_TO_LOCATE = 3
_GRID = 1001


def spot_check(meter: Meter, calibration: Calibration, seed: int) -> tuple[Sweep, str]:
    """The readings at a few stops, and how they differ from the calibration, if they do."""
    rig = meter.rig
    meter.begin("spot_check", STOPS)
    readings, surprises = [], []
    for x_m in spot_stops(rig.allowed, seed, rig.settings.waveguide.ripple_period_m).tolist():
        rig.move_to(x_m)
        here = meter.read("spot_check")
        readings += here
        heard = {r.client: meter.in_link_bandwidth(r) for r in here if r.status != "no_signal"}
        surprises.append(check_position(calibration, meter, heard))
    for name in rig.settings.tones:
        silent = all(r.status == "no_signal" for r in readings if r.client == name)
        if silent != (calibration.clients[name].verdict == "no_signal"):
            surprises.append(f"{name} is {'no longer' if silent else 'now'} heard")
    return Sweep.of(readings), next(filter(None, surprises), "")


def spot_stops(allowed: Intervals, seed: int, period_m: float | None) -> Floats:
    return even_stops(allowed, STOPS + 2, seed + 1, period_m)[1:-1]


def check_position(calibration: Calibration | None, meter: Meter, snr_db: dict[str, float]) -> str:
    """How SNRs just read differ from the calibration; empty if they agree.

    Raises if they are instead the SNRs of some other position.
    """
    fits = calibration.clients if calibration else {}
    names = [name for name in snr_db if name in fits and fits[name].verdict != "no_signal"]
    if not (calibration and names):
        return ""
    rig = meter.rig.settings
    grid = np.append(meter.x_m, np.linspace(0, rig.waveguide.length_m, _GRID))
    expected_db = calibration.snr_db(grid, names, rig.link.bandwidth_hz)
    residual = np.array([snr_db[name] for name in names]) - expected_db
    scatter = np.array([max(fits[name].scatter_db or 0.0, _LEAST_SD_DB) for name in names])
    variance = scatter**2 + calibration.snr_sd_db(grid[:1], names)[0] ** 2
    ripple_db = max(_LEAST_RIPPLE_SD_DB, calibration.common_scatter_db or 0.0)
    misfit = _misfit(residual, variance, ripple_db)
    best = int(np.argmin(misfit))
    if (
        len(names) >= _LEAST_CLIENTS_TO_LOCATE
        and misfit[best] < min(chi2.isf(0.001, len(names)), misfit[0] / 4)
        and misfit[0] - misfit[best] > chi2.isf(_FALSE_ALARMS, 1)
    ):
        meter.rig.distrust_position(
            f"the carriage reports x = {grid[0]:.3f} m, but the SNRs are those of x = "
            f"{grid[best]:.2f} m: the motor has stalled or slipped, or the guide's zero has moved"
        )
    if misfit[0] <= chi2.isf(_FALSE_ALARMS, len(names)):
        return ""
    worst = int(np.argmax(abs(residual[0])))
    return f"at x = {grid[0]:.3f} m, {names[worst]} is {residual[0, worst]:+.1f} dB from its curve"


def _misfit(residual: Floats, variance: Floats, ripple_db: float) -> Floats:
    """Chi-squared of each row, with the level that all clients share integrated out."""
    shared = (residual / variance).sum(axis=1) ** 2 / ((1 / variance).sum() + ripple_db**-2)
    return np.asarray((residual**2 / variance).sum(axis=1) - shared)
