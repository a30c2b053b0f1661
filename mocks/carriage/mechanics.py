"""Simulates the rail and its open-loop motor, in millimetres and simulated seconds."""

import math

_END_STOP_MM = 5.0
_CONTACT_MM = 1e-6
_STRAIGHT_MM = 0.005


class Rail:
    """The true position of the belt and the carriage. A controller sees only its switches."""

    def __init__(self, switches_mm: tuple[float, float], start_mm: float, backlash_mm: float):
        self.switches_mm = switches_mm
        self.belt_mm = self.carriage_mm = start_mm
        self.visited_mm = (start_mm, start_mm)
        self.stalled = False
        self.gain = 1.0
        """True millimetres for each one commanded: not 1 if the steps per mm are set wrongly."""
        self._play_mm = backlash_mm / 2

    @property
    def switch_pressed(self) -> bool:
        return self.room_mm(-1) <= _CONTACT_MM or self.room_mm(1) <= _CONTACT_MM

    def room_mm(self, direction: float) -> float:
        """Return the commanded distance to the switch in this direction."""
        low, high = self.switches_mm
        return (high - self.belt_mm if direction > 0 else self.belt_mm - low) / self.gain

    def has_slack(self, direction: float) -> bool:
        """Return whether the belt would move in this direction before the carriage does."""
        taken_up_mm = direction * (self.belt_mm - self.carriage_mm)
        return not self.stalled and taken_up_mm < self._play_mm - _CONTACT_MM

    def drive(self, distance_mm: float) -> None:
        """Move the belt, unless the motor has stalled. The carriage follows, less the backlash."""
        if self.stalled:
            return
        low, high = self.switches_mm
        belt_mm = self.belt_mm + self.gain * distance_mm
        belt_mm = min(max(belt_mm, low - _END_STOP_MM), high + _END_STOP_MM)
        x_mm = min(max(self.carriage_mm, belt_mm - self._play_mm), belt_mm + self._play_mm)
        self.belt_mm, self.carriage_mm = belt_mm, x_mm
        self.visited_mm = (min(self.visited_mm[0], x_mm), max(self.visited_mm[1], x_mm))


class Motor:
    """A stepper motor with trapezoidal speed profiles. It counts steps even when it has stalled."""

    def __init__(self, rail: Rail) -> None:
        self.rail = rail
        self.position_mm = 0.0
        self.speed = 0.0
        self.tripped = False
        """Whether a switch ended the last motion."""
        self._phases: list[tuple[float, float]] = []
        self._direction = self._acceleration = self._peak = 1.0
        self._target_mm: float | None = None
        self._heeds_switches = False

    @property
    def moving(self) -> bool:
        return bool(self._phases)

    @property
    def remaining_s(self) -> float:
        return sum(duration_s for duration_s, _ in self._phases)

    @property
    def next_event_s(self) -> float:
        """The time until the motion ends, or could first reach a switch."""
        if not self.moving:
            return math.inf
        if not self._heeds_switches or self.rail.stalled:
            return self.remaining_s
        return min(self.remaining_s, max(0.005, self.rail.room_mm(self._direction) / self._peak))

    @property
    def straight_s(self) -> float:
        """For how long the carriage's path stays straight, to within `_STRAIGHT_MM`."""
        if not self.moving:
            return math.inf
        duration_s, acceleration = self._phases[0]
        if acceleration or self.rail.has_slack(self._direction):
            return min(duration_s, math.sqrt(8 * _STRAIGHT_MM / self._acceleration))
        return duration_s

    def start(self, target_mm: float, speed: float, acceleration: float, switches: bool) -> None:
        """Start a move from rest. With `switches`, a limit switch ends it."""
        self.tripped, self.speed = False, 0.0
        distance_mm = abs(target_mm - self.position_mm)
        if distance_mm < _CONTACT_MM:
            return
        peak = min(speed, math.sqrt(distance_mm * acceleration))
        ramp_s = peak / acceleration
        cruise_s = max(0.0, distance_mm / peak - ramp_s)
        self._phases = [(ramp_s, acceleration), (cruise_s, 0.0), (ramp_s, -acceleration)]
        self._direction = math.copysign(1, target_mm - self.position_mm)
        self._acceleration, self._target_mm = acceleration, target_mm
        self._heeds_switches, self._peak = switches, peak

    def brake(self) -> None:
        """Slow down to rest."""
        if len(self._phases) > 1:
            self._phases = [(self.speed / self._acceleration, -self._acceleration)]
            self._target_mm = None

    def halt(self) -> None:
        """Stop at once."""
        self._phases, self.speed = [], 0.0
        self.rail.stalled = False

    def advance(self, seconds: float) -> None:
        """Let time pass in the phases of the move: speeding up, cruising and slowing down."""
        while self._phases:
            duration_s, acceleration = self._phases.pop(0)
            step_s = min(seconds, duration_s)
            distance_mm = (self.speed + acceleration * step_s / 2) * step_s
            self.speed += acceleration * step_s
            seconds -= step_s
            unfinished = duration_s - step_s > 1e-9
            if unfinished:
                self._phases.insert(0, (duration_s - step_s, acceleration))
            elif not self._phases and self._target_mm is not None:
                distance_mm = self._direction * (self._target_mm - self.position_mm)
            self._step(distance_mm)
            if self.tripped or not self._phases:
                self.halt()
            if unfinished:
                return

    def _step(self, distance_mm: float) -> None:
        room_mm = max(0.0, self.rail.room_mm(self._direction))
        if self._heeds_switches and not self.rail.stalled and distance_mm > room_mm:
            distance_mm, self.tripped = room_mm, True
        self.position_mm += self._direction * distance_mm
        self.rail.drive(self._direction * distance_mm)
