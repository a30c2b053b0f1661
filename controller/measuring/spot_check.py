"""Does a saved calibration still hold? A few stops tell."""

from pinchlab._arrays import Floats, Intervals
from pinchlab.calibration.result import Calibration
from pinchlab.calibration.sweep import Reading, Sweep
from pinchlab.controller.measuring.comparing import Match
from pinchlab.controller.measuring.meter import Meter
from pinchlab.controller.measuring.stops import even_stops

STOPS = 3


def spot_check(meter: Meter, calibration: Calibration, seed: int, count: int) -> tuple[Sweep, str]:
    """The readings up to the first stop that differs from the calibration, and how it does."""
    rig = meter.rig
    meter.begin("spot_check", STOPS)
    readings: list[Reading] = []
    for x_m in spot_stops(rig.allowed, seed, rig.settings.waveguide.ripple_period_m).tolist():
        meter.move_to(x_m)
        readings += (here := meter.read("spot_check", count))
        if surprise := Match.of(calibration, meter, meter.mean_of(here)).surprise:
            return Sweep.of(readings), surprise
    for name in rig.settings.measured:
        if all(r.status == "clipped" for r in readings if r.client == name):
            return Sweep.of(readings), f"{name} could not be read"
        silent = all(r.status == "no_signal" for r in readings if r.client == name)
        if silent != (calibration.clients[name].verdict == "no_signal"):
            return Sweep.of(readings), f"{name} is {'no longer' if silent else 'now'} heard"
    return Sweep.of(readings), ""


def spot_stops(allowed: Intervals, seed: int, period_m: float | None) -> Floats:
    return even_stops(allowed, STOPS + 2, seed + 1, period_m)[1:-1]
