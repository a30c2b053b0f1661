"""Estimates how long the carriage would keep training waiting for a move or a sweep. No I/O."""

from dataclasses import dataclass

from pinchlab._arrays import Intervals
from pinchlab.calibration.result import Calibration
from pinchlab.controller.measuring.comparing import (
    CLIENTS_TO_LOCATE,
)
from pinchlab.controller.measuring.stops import (
    even_stops,
    home_and_back_s,
    inner_stops,
    steep_place_near_home,
    tour_time_s,
)
from pinchlab.controller.settings.experiment import SweepSettings
from pinchlab.controller.settings.rig import RigSettings


@dataclass(frozen=True)
class MoveCosts:
    """Prices the work of one carriage, by its stated speed and acceleration."""

    rig: RigSettings
    settings: SweepSettings
    allowed: Intervals

    def move_s(self, calibration: Calibration | None, from_m: float, to_m: float) -> float:
        """The time of a move with its ripple scan and its position check.

        The check is skipped if the reading at the new place rules out a slip. Noise decides that,
        so it is always counted. What a slip or a second change of the room would add is not.
        """
        scan_m = [to_m] * (self.settings.ripple_stops + 2)
        has_switch = self.rig.carriage and self.rig.carriage.homing == "switch"
        check_s = self.check_s(calibration, to_m) if has_switch else 0.0
        return tour_time_s(self.rig, [from_m, *scan_m]) + check_s

    def sweep_s(self, calibration: Calibration | None, x_m: float) -> float:
        """The time of a new sweep that begins and ends at `x_m`, with its position check."""
        stops_m = even_stops(self.allowed, self.settings.min_stops, 0, None).tolist()
        return tour_time_s(self.rig, [x_m, *stops_m, x_m]) + self.check_s(calibration, x_m)

    def check_s(self, calibration: Calibration | None, x_m: float) -> float:
        """The time of a position check that begins at `x_m`."""
        carriage = self.rig.carriage
        if not (carriage and self.settings.prove_position and self.rig.measured):
            return 0.0
        if carriage.homing == "by_hand":
            inner_m = inner_stops(self.allowed)
            return tour_time_s(self.rig, [x_m, inner_m[0], inner_m[-1]])
        if calibration and len(calibration.heard) < CLIENTS_TO_LOCATE:
            steep_m = steep_place_near_home(self.rig, self.allowed, calibration)
            return tour_time_s(self.rig, [x_m, steep_m, carriage.offset_m, steep_m, x_m])
        return home_and_back_s(self.rig, x_m)
