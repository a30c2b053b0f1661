"""Checks with the radios that the carriage is where it says.

An open-loop motor counts steps and cannot see a stall, and a slip lasts until the next homing.
With a map, the check reads a short stretch and finds it in the map. With none, it homes: if a place
reads the same before and after, every move since the last homing was true. A rig with neither a map
nor a home switch goes back to places that it read earlier.
The log and the settings call a check a proof: its stage is `prove`, and its readings are `proof`.
"""

from collections.abc import Callable
from typing import NoReturn, TypeVar

import numpy as np

from pinchlab._arrays import Floats
from pinchlab._errors import HardwareError
from pinchlab._warnings.evidence import OffMap
from pinchlab._warnings.mapping import SlipFound
from pinchlab._warnings.position import (
    DiffersAfterHoming,
    FirstMoveUnchecked,
    PositionUnreadable,
    RoomUnsteady,
    SlipSuspectedWithoutSwitch,
)
from pinchlab.calibration.result import Calibration
from pinchlab.controller.measuring.apparatus import Apparatus
from pinchlab.controller.measuring.check_result import CheckOutcome, CheckResult
from pinchlab.controller.measuring.comparing import (
    CLIENTS_TO_LOCATE,
    NOTABLE_SLIP_M,
    curves_db,
    difference,
)
from pinchlab.controller.measuring.levels import Levels
from pinchlab.controller.measuring.mapping.check import check_on_map
from pinchlab.controller.measuring.meter import ExpectedDb
from pinchlab.controller.measuring.slips import Visits, estimate_slip
from pinchlab.controller.measuring.stops import (
    first_stops,
    inner_stops,
    steep_place_near_home,
)
from pinchlab.controller.records.event_types import StageBegan

TRIES = 3
"""After this many failed checks in a row, the room is tested for steadiness."""
_KEEPS_STALLING = (
    "the carriage missed its position time after time: the motor stalls or slips, or the drive has "
    "backlash. Clear the rail, tighten the belt, lower carriage.speed_m_per_s, or set "
    "carriage.approach"
)
_RADIO_READINGS_FACTOR = 4
_MOST_REVISITS = 10
_MOST_HOMINGS = 2
_FALSE_HINTS = 0.01
_REFERENCE_PLACES = 5

_T = TypeVar("_T")


class _MeasurementsInDoubt(Exception):
    """A check failed, so all that was measured since the homing before it must be done again."""


class OffTrack(_MeasurementsInDoubt):
    """Readings near `x_m` were found `slip_m` away in the map or, with None, nowhere in it."""

    def __init__(self, x_m: float, slip_m: float | None) -> None:
        self.warning = SlipFound(x_m, slip_m)


class PositionCheck:
    """Checks the position, and repeats any measuring that a slip may have spoiled."""

    def __init__(self, apparatus: Apparatus) -> None:
        self._apparatus = apparatus
        self._antenna, self._recorder = apparatus.antenna, apparatus.recorder
        self._sweep_stops: dict[float, Levels] = {}
        self._landmark: tuple[float, Levels] | None = None
        self._given_up = False

    @property
    def is_on(self) -> bool:
        """Whether checks are wanted and possible."""
        wanted = self._apparatus.settings.prove_position and not self._given_up
        return wanted and bool(self._apparatus.rig.measured)

    # Measuring that is repeated after a slip.

    def until_it_holds(
        self, measure: Callable[[], _T], discard: Callable[[], object] = lambda: None
    ) -> _T:
        """Calls `measure`, and again from home each time that a `require` within it fails.

        `discard` is called in between. In a room that keeps changing, the last try is not checked.
        """
        stopwatch = self._apparatus.stopwatch
        try:
            # One more than TRIES: the motor is blamed only for a try made in a steady room.
            for tries in range(1, TRIES + 2):
                began_s = stopwatch.elapsed_s
                try:
                    return measure()
                except _MeasurementsInDoubt as doubt:
                    self._sweep_stops.clear()
                    discard()
                    if isinstance(doubt, OffTrack):
                        self._home_after(doubt.warning)
                if tries == TRIES and not self.room_is_steady(stopwatch.elapsed_s - began_s):
                    self._recorder.warn(RoomUnsteady())
                    self._given_up = True
                    return measure()
            self.blame_the_drive()
        finally:
            self._sweep_stops, self._landmark, self._given_up = {}, None, False

    def require(self, calibration: Calibration | None, at_m: float | None = None) -> bool:
        """Checks the position, here or at `at_m`. A failure makes `until_it_holds` start over.

        It returns False only for a slip that cannot be mended, since the rig has no home switch.
        """
        if at_m is not None and self.is_on:
            self._antenna.set(at_m)
        result = self.check(calibration)
        if result.slipped and self._antenna.can_home:
            raise _MeasurementsInDoubt
        return not result.slipped

    def require_on_map(self, calibration: Calibration | None) -> OffMap | None:
        """Like `require`, with a map. Returns how the room differs from it, if it does."""
        assert calibration
        x_m, result = self._antenna.setting, self._check_on_map(calibration)
        if result.slipped:
            raise OffTrack(x_m, result.slip_m)
        return result.changes

    def require_before_nearing_home(self, calibration: Calibration | None, x_m: float) -> bool:
        """Calls `require` if a carriage that slipped in a sweep would hit its switch at `x_m`."""
        apparatus = self._apparatus
        if apparatus.uses_map(calibration):
            return True
        stops = first_stops(apparatus.rig, self._antenna.allowed, apparatus.settings.min_stops, 0)
        first_m, second_m = stops[:2]
        # A stall in the first pass loses less than the way from one stop to the next.
        if abs(x_m - first_m) < abs(second_m - first_m) < abs(self._antenna.setting - first_m):
            return self.require(calibration, float(second_m))
        return True

    def note_sweep_stop(self, x_m: float, levels: Levels) -> None:
        """The next check rereads the stops that it passes, in case the room changed meanwhile."""
        self._sweep_stops[x_m] = levels

    def read_landmark(self) -> None:
        """Reads a place before the measuring, to stand in for a home switch if there is none."""
        if self.is_on and not self._antenna.can_home:
            x_m, inner_m = self._antenna.setting, inner_stops(self._antenna.allowed)
            if not inner_m[0] <= x_m <= inner_m[-1]:
                x_m = float(inner_m[abs(inner_m - x_m).argmin()])
                self._recorder.warn_once(FirstMoveUnchecked(self._antenna.setting, x_m))
            self._landmark = x_m, self.visit(x_m)

    # The checks.

    def check(self, calibration: Calibration | None) -> CheckResult:
        """Checks the present position, and warns if it fails.

        The antenna ends where it began or, after a failure on a rig with a switch, at home.
        """
        if calibration and self._apparatus.uses_map(calibration):
            x_m, result = self._antenna.setting, self._check_on_map(calibration)
            if result.slipped and self._antenna.can_home:
                self._home_after(SlipFound(x_m, result.slip_m))
            return result
        if not self.is_on:
            return CheckResult(CheckOutcome.CANNOT_TELL)
        self._recorder.record(StageBegan("prove"))
        if self._antenna.can_home:
            return self._check_by_homing(calibration)
        return self._check_by_landmark()

    def read_references(self) -> dict[float, Levels]:
        """Reads places across the middle of the travel, for `check_by_references`."""
        inner_m = inner_stops(self._antenna.allowed)
        chosen = np.linspace(0, len(inner_m) - 1, _REFERENCE_PLACES).round().astype(int)
        return self._tour(inner_m[chosen])

    def check_by_references(self, references: Visits, calibration: Calibration) -> CheckResult:
        """Measures the slip of a carriage with no switch. The antenna ends at one of the places."""
        self._recorder.record(StageBegan("prove"))
        places_m, rig = np.array(list(references)), self._apparatus.rig
        estimates = []
        # The second tour goes the other way, so a drift in the room cannot pass for a slip twice.
        for _ in range(2):
            estimate = estimate_slip(references, self._tour(places_m), calibration, rig)
            if estimate.explained and abs(estimate.slip_m) < NOTABLE_SLIP_M:
                return CheckResult(CheckOutcome.HOLDS, estimate.slip_m)
            estimates.append(estimate)
        first, second = estimates
        if first.explained and second.explained and first.slip_m * second.slip_m > 0:
            return CheckResult(CheckOutcome.SLIPPED, second.slip_m)
        return CheckResult(CheckOutcome.CANNOT_TELL)

    def room_is_steady(self, for_s: float) -> bool:
        """Whether the SNRs hold still at rest. If not, failed checks are no fault of the motor."""
        meter = self._apparatus.meter
        before = meter.levels("proof", self._readings)
        self._apparatus.stopwatch.wait(for_s)
        after = meter.levels("proof", self._readings)
        return difference(before, after, false_alarms=_FALSE_HINTS) is None

    def blame_the_drive(self) -> NoReturn:
        """Ends the work after too many failed checks. Nothing moves until the next homing."""
        self._antenna.latch(_KEEPS_STALLING)
        raise HardwareError(_KEEPS_STALLING)

    def visit(self, x_m: float, expected_db: ExpectedDb = None) -> Levels:
        """Goes to a place and reads it as precisely as a check needs."""
        self._apparatus.go_to(x_m)
        return self._apparatus.meter.levels("proof", self._readings, expected_db)

    @property
    def _readings(self) -> int:
        """How many readings a visit takes. An instrument's is slow, and already an average."""
        count = self._apparatus.settings.readings
        return count * _RADIO_READINGS_FACTOR if self._apparatus.rig.tones else count

    def _tour(self, places_m: Floats) -> dict[float, Levels]:
        """Visits the places in a row, beginning at the nearer end."""
        ordered, here_m = sorted(places_m.tolist()), self._antenna.setting
        if abs(here_m - ordered[-1]) < abs(here_m - ordered[0]):
            ordered.reverse()
        return {x_m: self.visit(x_m) for x_m in ordered}

    def _check_on_map(self, calibration: Calibration) -> CheckResult:
        self._recorder.record(StageBegan("prove"))
        # A client that has dropped out is waited for.
        expected_db = self._expected_db(calibration, self._antenna.setting)
        self._apparatus.meter.levels("proof", 1, expected_db)
        return check_on_map(self._apparatus, calibration, self.is_on)

    def _home_after(self, slip: SlipFound) -> None:
        """Mends a slip by homing or, with no switch, ends the work."""
        if not self._antenna.can_home:
            self._antenna.latch(slip.finding)
            raise HardwareError(
                f"{slip.finding}. With `homing: by_hand` that cannot be mended: measure where the "
                "carriage stands, zero it again, and resume"
            )
        self._recorder.warn(slip)
        self._antenna.home()

    def _check_by_homing(self, calibration: Calibration | None) -> CheckResult:
        apparatus, places_m = self._apparatus, [self._antenna.setting]
        if calibration and len(calibration.heard) < CLIENTS_TO_LOCATE:
            # The best place for one client is its peak, where a slip changes nothing.
            places_m.append(
                steep_place_near_home(apparatus.rig, self._antenna.allowed, calibration)
            )
        before = {x_m: self.visit(x_m, self._expected_db(calibration, x_m)) for x_m in places_m}
        outcome = CheckOutcome.HOLDS
        # A small slip on the way back shows only as a faint hint, and one more homing mends it.
        for _ in range(_MOST_HOMINGS):
            self._antenna.home()
            hinted = False
            for x_m, then in self._way_back(before, calibration):
                now = self.visit(x_m, then.heard)
                if x_m in before and not then.heard.keys() & now.snr_db.keys():
                    self._recorder.warn_once(PositionUnreadable())
                    outcome = CheckOutcome.CANNOT_TELL
                if found := difference(then, now):
                    self._recorder.warn(DiffersAfterHoming(x_m, found))
                    self._antenna.home()
                    return CheckResult(CheckOutcome.SLIPPED)
                if difference(then, now, false_alarms=_FALSE_HINTS):
                    hinted = True
            if not hinted:
                break
        return CheckResult(outcome)

    def _way_back(
        self, before: dict[float, Levels], calibration: Calibration | None
    ) -> list[tuple[float, Levels]]:
        """The places to reread on the way from home. The first of `before` comes last."""
        home_m = self._antenna.setting
        destination, *others = before.items()
        farthest_m = max(abs(x_m - home_m) for x_m in before)
        passed = [stop for stop in self._sweep_stops.items() if abs(stop[0] - home_m) < farthest_m]
        others += passed[:: len(passed) // _MOST_REVISITS + 1]
        reread_m = {x_m for x_m, _ in others}
        beside_edges_m = self._stops_beside_edges(calibration) - reread_m
        others += [(x_m, self._sweep_stops[x_m]) for x_m in beside_edges_m]
        return [*sorted(others, key=lambda stop: abs(stop[0] - home_m)), destination]

    def _stops_beside_edges(self, calibration: Calibration | None) -> set[float]:
        """The sweep's stops on both sides of the edges of shadows.

        A blockage that began or ended during the sweep looks like an edge, but reads otherwise now.
        """
        if not (calibration and self._sweep_stops):
            return set()
        departures = [fit.departure for fit in calibration.clients.values() if fit.departure]
        edges_m = {(d.x_m[edge], d.x_m[edge + 3]) for d in departures for edge in d.edges}
        return {
            min(self._sweep_stops, key=lambda stop_m: abs(stop_m - side_m))
            for sides_m in sorted(edges_m)[: _MOST_REVISITS // 2]
            for side_m in sides_m
        }

    def _check_by_landmark(self) -> CheckResult:
        # With no landmark, the check was asked for on a suspicion that nothing can now clear.
        found = None
        if self._landmark:
            landmark_m, at_landmark = self._landmark
            here_m = self._antenna.setting
            here = self.visit(here_m)
            there_differs = difference(at_landmark, self.visit(landmark_m, at_landmark.heard))
            here_differs = difference(here, self.visit(here_m, here.heard))
            found = there_differs or here_differs
            if found is None:
                return CheckResult(CheckOutcome.HOLDS)
        self._recorder.warn_once(SlipSuspectedWithoutSwitch(found))
        return CheckResult(CheckOutcome.SLIPPED)

    def _expected_db(self, calibration: Calibration | None, x_m: float) -> ExpectedDb:
        if not (calibration and calibration.heard):
            return None
        snr_db = curves_db(calibration, self._apparatus.rig, x_m, calibration.heard)[0]
        return dict(zip(calibration.heard, snr_db, strict=True))
