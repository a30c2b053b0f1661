"""Follows a folder as it grows, and gives the state that the live page draws."""

import time
from dataclasses import asdict
from pathlib import Path
from typing import Any

from pinchlab._errors import PinchlabError
from pinchlab.calibration.result import Calibration
from pinchlab.controller.optimizer.plan import Plan
from pinchlab.controller.records import folder as names
from pinchlab.controller.records.events import Event, read_events
from pinchlab.controller.records.manifest import Manifest
from pinchlab.controller.records.migrations import upgrade_event
from pinchlab.controller.records.run import load_manifest
from pinchlab.controller.reporting.live.fit import fit_view
from pinchlab.controller.reporting.live.folders import Stamp, listing, stamp, sweep_view
from pinchlab.controller.reporting.live.live_summary import NOTICES_SHOWN, LiveSummary
from pinchlab.controller.reporting.live.status import banner, status_of
from pinchlab.controller.reporting.live.tiles import result_tiles, traffic_tiles
from pinchlab.controller.reporting.narrative import RunNarrative
from pinchlab.controller.reporting.provenance import badges
from pinchlab.controller.settings.goal import SHARES, Goal

EVENTS_A_POLL = 50_000


class FolderWatcher:
    """Reads a folder each time that it is polled: a run, a sweep, or a folder of runs."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._run: _WatchedRun | None = None

    def poll(self) -> dict[str, Any]:
        """Return the folder's state for the page.

        `run` is null unless the folder holds one, and `problem` says what cannot be read.
        """
        folder = self._folder
        state: dict[str, Any] = {"folder": str(folder), "run": None, "problem": None}
        try:
            if (folder / names.MANIFEST).exists():
                manifest = load_manifest(folder)
                if not (self._run and self._run.is_same_run(manifest)):
                    self._run = _WatchedRun(folder, manifest)
                state["problem"] = self._run.read_fit_and_plan(manifest)
                state["run"] = self._run.view(manifest)
            else:
                state |= listing(folder)
                if (folder / names.SWEEP).exists():
                    state["sweep"] = sweep_view(folder)
        except (PinchlabError, OSError) as error:
            state["problem"] = str(error)
        except KeyError as error:
            state["problem"] = f"{folder}: the run's record lacks the key {error}"
            self._run = None
        return state


class _WatchedRun:
    """One run's state for the page. Each view reads only the events added since the last."""

    def __init__(self, folder: Path, manifest: Manifest) -> None:
        self._folder = folder
        self._log = folder / names.EVENTS
        self._created = manifest.created
        self._offset = 0
        self._live = LiveSummary(manifest)
        self._size_when_unheld: int | None = None
        """The log's size at the last poll, if no process held the folder's lock then."""
        self._written_elsewhere = False
        self._fit_stamp: Stamp = None
        self._calibration: Calibration | None = None
        self._fit: dict[str, Any] | None = None
        self._plan_stamp: Stamp = None
        self._plan: Plan | None = None

    def is_same_run(self, manifest: Manifest) -> bool:
        """Whether the folder still holds the run that was being read, and not a new one."""
        return manifest.created == self._created and self._size() >= self._offset

    def view(self, manifest: Manifest) -> dict[str, Any]:
        status = status_of(self._folder, manifest)
        events = self._read(manifest)
        status = self._checked(status)
        age_s = time.time() - self._log.stat().st_mtime if self._log.exists() else None
        narrative = RunNarrative(
            self._folder, manifest, self._live.summary, self._plan, self._calibration
        )
        run = {
            "outcome": manifest.outcome,
            "status": status,
            "error": manifest.error,
            "badges": badges(manifest),
            "emulated": not manifest.measured,
            "shared": manifest.link.shared,
            "length_m": manifest.guide.length_m,
            "target_accuracy": manifest.target_accuracy,
            "goal": _goal_view(manifest.goal),
            "age_s": None if age_s is None else max(0.0, age_s),
            "catching_up": len(events) == EVENTS_A_POLL,
            "fit": self._fit,
            "mapped": self._calibration is not None and self._calibration.has_map,
            "unswept": self._plan is not None and not self._plan.knows_curves,
            "subject": narrative.task._asdict(),
            "position_refuted": narrative.position_refuted,
            "gains": narrative.gains,
            "alerts": narrative.alerts[:NOTICES_SHOWN],
            "cautions": narrative.cautions[len(narrative.alerts) :][-NOTICES_SHOWN:],
            **self._live.view(manifest),
        }
        if narrative.position_refuted:
            run |= {"x_m": None, "planned_x_m": None, "read_at_m": None}
        return run | {
            "banner": None if run["catching_up"] else banner(narrative, run),
            "tiles": result_tiles(narrative, run),
            "traffic": list(traffic_tiles(self._live.traffic, run)),
        }

    def read_fit_and_plan(self, manifest: Manifest) -> str | None:
        """Load the calibration and the plan if they changed. Return any error's message."""
        try:
            path = self._folder / names.CALIBRATION
            if (newest := stamp(path)) != self._fit_stamp or self._fit is None:
                self._calibration = Calibration.load(path) if newest else None
                self._fit = fit_view(self._calibration, manifest)
                self._fit_stamp = newest
            path = self._folder / names.PLAN
            if (newest := stamp(path)) != self._plan_stamp:
                self._plan = Plan.load(path) if newest else None
                self._plan_stamp = newest
        except (PinchlabError, OSError) as error:
            return str(error)
        return None

    def _size(self) -> int:
        return self._log.stat().st_size if self._log.exists() else 0

    def _read(self, manifest: Manifest) -> list[Event]:
        """Read the new events. After a resume, which undoes some, start again from the first."""
        events, offset = read_events(self._log, self._offset, EVENTS_A_POLL)
        known = self._live.resumes
        if new := [event for event in events if event["event"] == "resume" and event not in known]:
            self._live = LiveSummary(manifest, [*known, *new])
            self._size_when_unheld = None
            self._written_elsewhere = False
            if self._offset:
                events, offset = read_events(self._log, 0, EVENTS_A_POLL)
        self._offset = offset
        for event in events:
            self._live.add(upgrade_event(event, manifest.settings))
        return events

    def _checked(self, status: str) -> str:
        """Correct the status to `unknown` if the log grows although no process holds the lock.

        The folder is then a copy that is kept up to date, or is on a share with no locks.
        """
        before = self._size_when_unheld
        self._size_when_unheld = None
        if status == "running" and before is not None:
            # A resume holds the lock for some seconds before it logs anything.
            self._live.forget_the_process()
        if status != "killed":
            return status
        self._size_when_unheld = self._size()
        if before is not None and self._size_when_unheld > before:
            self._written_elsewhere = True
        return "unknown" if self._written_elsewhere else status


def _goal_view(goal: Goal) -> dict[str, Any]:
    return asdict(goal) | {"title": goal.title, "is_share": goal.metric in SHARES}
