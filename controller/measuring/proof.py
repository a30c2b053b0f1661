"""Prove that the carriage is where it says, and measure again what a slip has spoiled.

An open-loop motor counts steps and cannot see a stall, and a slip lasts until the next homing. So
if a place reads the same before and after homing, every move since the last homing was true.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TypeVar

import numpy as np

from pinchlab._arrays import Floats
from pinchlab.calibration.result import Calibration
from pinchlab.controller.measuring.comparing import CLIENTS_TO_LOCATE, Match, curves_db, difference
from pinchlab.controller.measuring.meter import Expected, Levels, Meter
from pinchlab.controller.measuring.stops import first_stops, inner_stops, proof_time_s
from pinchlab.controller.settings.experiment import SweepSettings

TRIES = 3
STALLS = (
    "the carriage missed its position time after time: the motor stalls or slips, or the drive has "
    "backlash. Clear the rail, tighten the belt, lower carriage.speed_m_per_s, or set "
    "carriage.approach"
)
UNSTEADY = "the SNRs change even at rest, so no position can be proved"
_MORE_READINGS = 4
_MOST_REVISITS = 10
_STEEP_ENOUGH = 0.7
_STEP_M = 0.1
_MOST_RETURNS = 2
_FALSE_HINTS = 0.01

_T = TypeVar("_T")


class _InDoubt(Exception):
    """Everything measured since the homing before the last is."""


@dataclass
class Prover:
    meter: Meter
    settings: SweepSettings
    trail: dict[float, Levels] = field(default_factory=dict)
    """Stops of the sweep. A proof reads those that it passes, in case the room has changed."""
    _landmark: tuple[float, Levels] | None = None
    _given_up: bool = False

    def repeat(self, work: Callable[[], _T], discard: Callable[[], object] = lambda: None) -> _T:
        """Does `work`, and anew from home each time that a proof within it fails."""
        rig = self.meter.rig
        try:
            # The motor is blamed only for a try that began in a room known to be steady.
            for tries in range(1, TRIES + 2):
                began_s = rig.elapsed_s
                try:
                    return work()
                except _InDoubt:
                    self.trail.clear()
                    discard()
                if tries == TRIES and not self.is_steady(rig.elapsed_s - began_s):
                    self.meter.warn(UNSTEADY)
                    self._given_up = True
                    return work()
            rig.distrust_position(STALLS)
        finally:
            self.trail, self._landmark, self._given_up = {}, None, False

    def prove(self, calibration: Calibration | None, at_m: float | None = None) -> bool:
        """Within `repeat`. False if there is a doubt that homing cannot clear."""
        if at_m is not None and self._needed:
            self.meter.rig.move_to(at_m)
        if (holds := self.holds(calibration)) or not self.meter.rig.has_switch:
            return holds
        raise _InDoubt

    def before_nearing_home(self, calibration: Calibration | None, x_m: float) -> bool:
        """As `prove`, if a carriage that has slipped in a sweep would hit its switch at `x_m`."""
        rig = self.meter.rig
        first, second = first_stops(rig.settings, rig.allowed, self.settings.min_stops, 0)[:2]
        # A stall in the first pass loses less than the way from one stop to the next.
        if abs(x_m - first) < abs(second - first) < abs(self.meter.x_m - first):
            return self.prove(calibration, float(second))
        return True

    def confirm(
        self, calibration: Calibration | None, levels: Levels, from_m: float | None = None
    ) -> None:
        """Saves the trip home where a proved calibration can vouch for the levels just read."""
        if not Match.of(calibration, self.meter, levels).rules_out_a_slip(from_m):
            self.prove(calibration)

    def holds(self, calibration: Calibration | None) -> bool:
        """Warns if not, and then leaves the carriage at home, if it has a switch."""
        rig = self.meter.rig
        if not self._needed:
            return True
        self.meter.begin("prove")
        return self._holds_by_switch(calibration) if rig.has_switch else self._holds_by_landmark()

    def mark(self) -> None:
        """With no switch to go back to, a reading taken before the work must stand in for one."""
        meter = self.meter
        if self._needed and not meter.rig.has_switch:
            inner = inner_stops(meter.rig.allowed)
            inside = inner[0] <= meter.x_m <= inner[-1]
            x_m = meter.x_m if inside else float(inner[abs(inner - meter.x_m).argmin()])
            self._landmark = x_m, self.visit(x_m)

    def visit(self, x_m: float, expected: Expected = None) -> Levels:
        self.meter.move_to(x_m)
        return self.meter.levels("proof", self._readings, expected)

    def time_s(self, x_m: float) -> float:
        rig = self.meter.rig
        return proof_time_s(rig.settings, x_m) if self._needed else 0.0

    def telling_place(self, calibration: Calibration) -> float:
        """Near home, where a small slip changes the SNRs much, and a large one reaches no end."""
        rig = self.meter.rig
        x_m = inner_stops(rig.allowed)
        slope = _slope(calibration, x_m)
        steep = x_m[slope >= _STEEP_ENOUGH * slope.max()]
        return float(min(steep, key=lambda x: proof_time_s(rig.settings, x)))

    @property
    def _readings(self) -> int:
        """An instrument's reading is slow, and already an average."""
        return self.settings.readings * (_MORE_READINGS if self.meter.rig.settings.tones else 1)

    @property
    def _needed(self) -> bool:
        rig = self.meter.rig.settings
        return self.settings.prove_position and bool(rig.measured) and not self._given_up

    def _holds_by_switch(self, calibration: Calibration | None) -> bool:
        meter, places = self.meter, [self.meter.x_m]
        if calibration and len(calibration.heard) < CLIENTS_TO_LOCATE:
            # The best place for one client is its peak, where a slip changes nothing.
            places.append(self.telling_place(calibration))
        before = {x_m: self.visit(x_m, self._expected(calibration, x_m)) for x_m in places}
        # A small slip on the way back shows only faintly, and one more homing mends it.
        for _ in range(_MOST_RETURNS):
            meter.rig.home()
            hints = []
            for x_m, then in self._way_back(before):
                now = self.visit(x_m, then.heard)
                if x_m in before and not then.heard.keys() & now.snr_db.keys():
                    meter.warn_once("no client could be read twice, so the position is unproved")
                if found := difference(then, now):
                    meter.warn(
                        f"at x = {x_m:.3f} m, {found} after homing: the carriage has slipped, or "
                        "the room has changed"
                    )
                    meter.rig.home()
                    return False
                hints.append(difference(then, now, false_alarms=_FALSE_HINTS))
            if not any(hints):
                break
        return True

    def _way_back(self, before: dict[float, Levels]) -> list[tuple[float, Levels]]:
        """From home over these places and the trail, to end at the first of them."""
        home_m, (last, *others) = self.meter.x_m, before.items()
        farthest_m = max(abs(x_m - home_m) for x_m in before)
        passed = [stop for stop in self.trail.items() if abs(stop[0] - home_m) < farthest_m]
        others += passed[:: len(passed) // _MOST_REVISITS + 1]
        return [*sorted(others, key=lambda stop: abs(stop[0] - home_m)), last]

    def _holds_by_landmark(self) -> bool:
        meter, found = self.meter, "the SNRs do not vouch for the position"
        if self._landmark:
            (x_m, then), here_m = self._landmark, meter.x_m
            before = self.visit(here_m)
            change = difference(then, self.visit(x_m, then.heard))
            back = difference(before, self.visit(here_m, before.heard))
            if not (change or back):
                return True
            found = f"{change or back} on a second visit"
        meter.warn_once(
            "the carriage may have slipped, and with `homing: by_hand` it cannot find out. Measure "
            "where it stands; if that is wrong, so are the positions and the calibration",
            found,
        )
        return False

    def _expected(self, calibration: Calibration | None, x_m: float) -> Expected:
        if not (calibration and (names := calibration.heard)):
            return None
        snr_db = curves_db(calibration, self.meter.rig.settings, x_m, names)[0]
        return dict(zip(names, snr_db, strict=True))

    def is_steady(self, for_s: float) -> bool:
        """A drifting room fails every proof too, and is no reason to blame the motor."""
        count = self._readings
        before = self.meter.levels("proof", count)
        self.meter.rig.wait(for_s)
        # Any hint of a drift acquits the motor.
        return not difference(before, self.meter.levels("proof", count), false_alarms=_FALSE_HINTS)


def _slope(calibration: Calibration, x_m: Floats) -> Floats:
    if not (names := calibration.heard):
        return np.ones_like(x_m)
    ahead, behind = (calibration.level_db(x_m + step, names) for step in (_STEP_M, -_STEP_M))
    return np.asarray(np.linalg.norm(ahead - behind, axis=1))
