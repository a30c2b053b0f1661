"""A mock rig at this moment: its clock, and the faults that are waiting or in force."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from threading import RLock
from typing import Any

import numpy as np

from pinchlab._arrays import Floats
from pinchlab._errors import InputError
from pinchlab.mocks.carriage.settings import CARRIAGE_FAULTS
from pinchlab.mocks.physics import World
from pinchlab.mocks.settings import MAX_FAULTS, Fault

_FADES = ("drift", "blockage")
_DRIFT_STEPS = np.linspace(0, 1, 101)


@dataclass
class _Armed:
    fault: Fault
    start_s: float | None
    """None while it waits for its move."""


class Scene:
    """Thread-safe. The clock runs in real time from the start, until someone sets it."""

    def __init__(self, world: World, break_carriage: Callable[[str], None]) -> None:
        self.world = world
        self._break_carriage = break_carriage
        self._lock = RLock()
        self._began = time.monotonic()
        self._set_s: float | None = None
        self._armed = [_arm(fault, 0.0) for fault in world.settings.faults]

    @property
    def now_s(self) -> float:
        return time.monotonic() - self._began if self._set_s is None else self._set_s

    def set_clock(self, t_s: float) -> float:
        """Returns when a fault next changes some link; infinity if none will."""
        self._set_s = t_s
        self.tick()
        changes_s = [np.inf]
        for armed in self._armed:
            if armed.start_s is not None and (fault := armed.fault).kind in _FADES:
                changes_s += [armed.start_s, armed.start_s + (fault.for_s or np.inf)]
                if fault.kind == "drift":
                    changes_s += (armed.start_s + fault.over_s * _DRIFT_STEPS).tolist()
        return min(at_s for at_s in changes_s if at_s > t_s)

    def pass_time(self, seconds: float) -> None:
        """A simulated rig has worked for so long. A clock at 0 waits for training to start it."""
        if self.now_s > 0:
            self._set_s = self.now_s + seconds
            return
        for armed, age_s in self._in_force():
            armed.start_s = -age_s - seconds

    def inject(self, fault: Fault) -> None:
        with self._lock:
            if len(self._armed) >= MAX_FAULTS:
                raise InputError(f"the mock holds its limit of {MAX_FAULTS} faults; clear them")
            self._armed.append(_arm(fault, self.now_s))
        self.tick()

    def clear(self) -> None:
        with self._lock:
            self._armed = []

    def begin_move(self, number: int) -> None:
        with self._lock:
            for armed in self._armed:
                if armed.start_s is None and number >= (armed.fault.at_move or 0):
                    armed.start_s = self.now_s
        self.tick()

    def tick(self) -> None:
        """Hand the carriage those of its faults that are due. Each happens once."""
        with self._lock:
            due = [armed for armed, _ in self._in_force() if armed.fault.kind in CARRIAGE_FAULTS]
            for armed in due:
                self._armed.remove(armed)
        for armed in due:
            self._break_carriage(armed.fault.kind)

    def radio_faults(self, radio: str) -> dict[str, Fault]:
        return {
            armed.fault.kind: armed.fault
            for armed, _ in self._in_force()
            if armed.fault.radio in (None, radio)
        }

    def fault(self, kind: str) -> Fault | None:
        return next((a.fault for a, _ in self._in_force() if a.fault.kind == kind), None)

    def loss_db(self) -> Floats:
        """What drift and blockage take from each client now."""
        loss_db = np.zeros(len(self.world.names))
        for armed, age_s in self._in_force():
            fault = armed.fault
            if fault.kind in _FADES:
                share = min(1.0, age_s / fault.over_s) if fault.kind == "drift" else 1.0
                columns = [self.world.columns[name] for name in fault.clients or self.world.names]
                loss_db[columns] += share * fault.db
        return loss_db

    def snr_db(self, x_m: float) -> Floats:
        return np.asarray(self.world.snr_db(x_m)[0] - self.loss_db())

    @property
    def state(self) -> dict[str, Any]:
        faults = [[armed.fault.model_dump(mode="json"), armed.start_s] for armed in self._armed]
        return {"clock_s": self.now_s, "faults": faults}

    def restore(self, state: dict[str, Any]) -> None:
        self._set_s = state["clock_s"]
        self._armed = [_Armed(Fault(**fault), start_s) for fault, start_s in state["faults"]]

    def _in_force(self) -> list[tuple[_Armed, float]]:
        with self._lock:
            now_s = self.now_s
            return [
                (each, now_s - each.start_s)
                for each in self._armed
                if each.start_s is not None
                and each.start_s <= now_s < each.start_s + (each.fault.for_s or np.inf)
            ]


def _arm(fault: Fault, now_s: float) -> _Armed:
    if fault.at_move is not None:
        return _Armed(fault, None)
    return _Armed(fault, now_s if fault.at_s is None else fault.at_s)
