"""Runs the cells that need the rig: one at a time, unattended, and within a stop time."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from datetime import datetime, timedelta
from threading import Event

from pinchlab.controller.records.folder import Observer
from pinchlab.controller.rig.opening import started
from pinchlab.controller.settings.rig import RigSettings
from pinchlab.controller.studies.cells import Cell
from pinchlab.controller.studies.results import run_cell


@dataclass
class RigQueue:
    """Runs cells on the rig one after another, and homes again after a hardware fault."""

    duration_s: Callable[[Cell], float]
    stop_at: datetime | None
    rehomes_left: int
    cancel: Event
    observer: Observer

    def run(self, cells: Sequence[Cell], ended: Callable[[Cell], None]) -> str | None:
        """Run the cells in order. Returns the reason if it had to stop before the last."""
        with ExitStack() as mock:
            rig: RigSettings | None = None
            for cell in cells:
                if self.cancel.is_set():
                    break
                ends = datetime.now().astimezone() + timedelta(seconds=self.duration_s(cell))
                if self.stop_at and ends > self.stop_at:
                    return f"{cell.label} would not end before the stop time"
                if cell.settings.rig != rig:
                    # Like a rig, a mock keeps its position and faults from cell to cell.
                    mock.close()
                    rig = cell.settings.rig
                    live = mock.enter_context(started(rig))
                fault = self._run(cell, live)
                ended(cell)
                if fault:
                    return f"a hardware fault, with no re-homing left (see rehome): {fault}"
        return None

    def _run(self, cell: Cell, rig: RigSettings) -> str | None:
        """Run a cell, and try it once more after a hardware fault.

        Every run homes first, so each fault that is passed over uses up one re-homing.
        Returns the fault for which none was left, if any.
        """
        settings = cell.settings.model_copy(update={"rig": rig})
        for _ in range(2):
            result = run_cell(settings, cell.fingerprint, cell.folder, self.cancel, self.observer)
            if not result.hardware_fault:
                break
            if not self.rehomes_left:
                return result.error
            self.rehomes_left -= 1
        return None
