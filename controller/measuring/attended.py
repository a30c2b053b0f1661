"""A sweep in which a person moves the pinch or reads a meter. It is saved after every entry."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from pinchlab._warnings.position import PositionUncheckedByEye
from pinchlab._words import name_list
from pinchlab.calibration.sweep import Reading, Sweep
from pinchlab.controller.measuring.apparatus import Apparatus
from pinchlab.controller.measuring.stops import first_stops, not_yet_made
from pinchlab.controller.measuring.sweep_store import SweepStore
from pinchlab.controller.rig.level_scale import scale_of
from pinchlab.drivers.instruments.person import FinishRequested, InputEnded, Person, UndoRequested

_RULER_DIGITS = 3


@dataclass
class _Stop:
    x_m: float
    readings: list[Reading]


class AttendedSweep:
    """Leads a person through even stops, with one reading at each. Entries can be taken back."""

    def __init__(self, apparatus: Apparatus, person: Person, store: SweepStore) -> None:
        rig, allowed = apparatus.rig, apparatus.antenna.allowed
        self._apparatus, self._meter = apparatus, apparatus.meter
        self._person, self._store = person, store
        self._by_hand, self._by_eye = rig.moved_by == "hand", rig.read_by_eye
        self._planned = first_stops(rig, allowed, apparatus.settings.min_stops, seed=0)
        if self._by_hand:
            self._planned = self._planned.round(_RULER_DIGITS).clip(max=allowed[-1][1])
        self._stops: list[_Stop] = []

    def run(self) -> Sweep:
        earlier = self._store.take_interrupted()
        self._stops = _stops_of(earlier.readings() if earlier else ())
        self._introduce()
        while True:
            try:
                self._next_entry()
            except UndoRequested:
                self._take_back()
            except FinishRequested:
                break
            self._store.save(self._sweep)
        if not self._by_hand:
            self._apparatus.recorder.warn(PositionUncheckedByEye())
        return self._sweep

    @property
    def _sweep(self) -> Sweep:
        return self._meter.sweep_of([each for stop in self._stops for each in stop.readings])

    def _introduce(self) -> None:
        rig, scales = self._apparatus.rig, dict[str, list[str]]()
        for client in rig.measured:
            scales.setdefault(scale_of(rig, client), []).append(client)
        for scale, clients in scales.items():
            self._person.tell(f"Levels of {name_list(clients)} are shown in {scale}.")
        self._person.tell("Type `back` to correct the last entry, or `done` to finish early.")

    def _unread(self) -> list[str]:
        """The clients that the person has yet to read at the last stop."""
        read = {reading.client for reading in self._stops[-1].readings}
        return [client for client in self._by_eye if client not in read]

    def _next_entry(self) -> None:
        apparatus, meter, stops = self._apparatus, self._meter, self._stops
        if stops and (unread := self._unread()):
            x_m = stops[-1].x_m
            if not self._by_hand and apparatus.antenna.position_m != x_m:
                apparatus.go_to(x_m)
            stops[-1].readings += meter.read_by_eye(unread[0], x_m)
        elif left := not_yet_made(self._planned, np.array([stop.x_m for stop in stops])):
            self._person.tell(f"Stop {len(stops) + 1} of {len(self._planned)}")
            stops.append(_Stop(apparatus.go_to(left[0]), meter.read("sweep", 1)))
        else:
            self._finish()
        if not self._unread():
            self._echo(stops[-1])

    def _finish(self) -> None:
        """Asks once more before it ends, so that the last entry can be corrected too."""

        def nothing(text: str) -> None:
            if text:
                raise ValueError("every stop has been made")

        with suppress(InputEnded):
            self._person.answer("Press Enter to finish, or type `back`", nothing)
        raise FinishRequested

    def _take_back(self) -> None:
        while self._stops:
            stop = self._stops[-1]
            if stop.readings and stop.readings[-1].client in self._by_eye:
                stop.readings.pop()
                return
            self._stops.pop()
            if self._by_hand:
                self._person.tell(f"  The stop at {stop.x_m:g} m is taken back.")
                return
        self._person.tell("  There is nothing to take back.")

    def _echo(self, stop: _Stop) -> None:
        heard = self._meter.mean_of(stop.readings).heard
        shown = [
            f"{r.client} {heard[r.client]:.1f}"
            if r.client in heard
            else f"{r.client} {r.status.replace('_', ' ')}"
            for r in stop.readings
        ]
        self._person.tell(f"  Saved at {stop.x_m:g} m: {', '.join(shown)}")


def _stops_of(readings: Sequence[Reading]) -> list[_Stop]:
    stops: list[_Stop] = []
    for reading in readings:
        same = stops[-1].readings if stops and stops[-1].x_m == reading.x_m else None
        if same and all(each.client != reading.client for each in same):
            same.append(reading)
        else:
            stops.append(_Stop(reading.x_m, [reading]))
    return stops
