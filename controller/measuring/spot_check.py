"""Checks at a few stops whether a saved calibration still holds."""

from pinchlab._warnings.evidence import HearingChanged, Mismatch, Unreadable
from pinchlab.calibration.result import Calibration
from pinchlab.calibration.sweep import Reading, Sweep
from pinchlab.controller.measuring.apparatus import Apparatus
from pinchlab.controller.measuring.comparing import CurveMatch
from pinchlab.controller.measuring.stops import spot_check_stops
from pinchlab.controller.records.event_types import StageBegan


def spot_check(
    apparatus: Apparatus, calibration: Calibration, seed: int
) -> tuple[Sweep, Mismatch | None]:
    """Returns the readings and how they refute the calibration. It ends at the first that does."""
    rig, meter = apparatus.rig, apparatus.meter
    stops_m = spot_check_stops(apparatus.antenna.allowed, seed, rig.waveguide.ripple_period_m)
    apparatus.recorder.record(StageBegan("spot_check", len(stops_m)))
    readings: list[Reading] = []
    for x_m in stops_m.tolist():
        apparatus.go_to(x_m)
        here = meter.read("spot_check", apparatus.settings.readings)
        readings += here
        if mismatch := CurveMatch.of(meter.mean_of(here), x_m, calibration, rig).mismatch:
            return Sweep.of(readings), mismatch
    for name in rig.measured:
        statuses = {reading.status for reading in readings if reading.client == name}
        if statuses == {"clipped"}:
            return Sweep.of(readings), Unreadable(name)
        is_heard = statuses != {"no_signal"}
        was_heard = calibration.clients[name].verdict != "no_signal"
        if is_heard != was_heard:
            return Sweep.of(readings), HearingChanged(name, is_heard)
    return Sweep.of(readings), None
