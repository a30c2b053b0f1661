"""Follows a run folder as it grows, and boils it down to what the live page draws."""

import math
import time
from bisect import bisect_right
from collections import Counter, deque
from dataclasses import asdict
from operator import itemgetter
from pathlib import Path
from typing import Any

import numpy as np

from pinchlab._errors import PinchlabError
from pinchlab._settings import load_json
from pinchlab._words import distance
from pinchlab.calibration.channel.model import Channel
from pinchlab.calibration.result import Calibration
from pinchlab.controller.optimizer.plan import Plan
from pinchlab.controller.records import folder as names
from pinchlab.controller.records.events import Event, read_events
from pinchlab.controller.records.manifest import Manifest
from pinchlab.controller.records.run import metrics_of
from pinchlab.controller.reporting.account import Account
from pinchlab.controller.reporting.gain import claims
from pinchlab.controller.reporting.provenance import badges, plan_notes
from pinchlab.controller.reporting.tables import straggler
from pinchlab.controller.settings.goal import SHARES, Goal

EVENTS_A_POLL = 50_000
ROUNDS_SHOWN = 30
ARRIVALS_SHOWN = 400
TESTS_SHOWN = 400
STOPS_SHOWN = 100
NOTICES_SHOWN = 50
CURVE_POINTS = 150
# More is kept than shown, so that the timeline is still full after a resume has undone some.
_KEPT = 2000


class Follower:
    """Each poll reads only what was added since the last, and the answer's size is bounded."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._start_over(None)

    def _start_over(self, created: str | None) -> None:
        self._created = created
        self._offset = 0
        self._digest = _Digest()
        self._fit_stamp: tuple[int, int] | None = None
        self._fit: dict[str, Any] | None = None
        self._plan_stamp: tuple[int, int] | None = None
        self._plan: Plan | None = None

    def poll(self) -> dict[str, Any]:
        """`run` is null until the folder holds one, and `problem` says what cannot be read."""
        state: dict[str, Any] = {"folder": str(self._folder), "run": None, "problem": None}
        try:
            if (self._folder / names.MANIFEST).exists():
                self._fill(state, load_json(self._folder / names.MANIFEST, Manifest))
        except (PinchlabError, OSError) as error:
            state["problem"] = str(error)
        except KeyError as error:
            state["problem"] = f"{self._folder}: the run's record lacks the key {error}"
            self._start_over(None)
        return state

    def _fill(self, state: dict[str, Any], manifest: Manifest) -> None:
        path = self._folder / names.EVENTS
        log = path.stat() if path.exists() else None
        if manifest.created != self._created or (log.st_size if log else 0) < self._offset:
            self._start_over(manifest.created)
        events, self._offset = read_events(path, self._offset, EVENTS_A_POLL)
        for event in events:
            self._digest.take(event)
        state["run"] = {
            "outcome": manifest.outcome,
            "error": manifest.error,
            "badges": badges(manifest),
            "emulated": not manifest.measured,
            "length_m": manifest.guide.length_m,
            "target_accuracy": manifest.target_accuracy,
            "goal": _goal_view(manifest.goal),
            "age_s": max(0.0, time.time() - log.st_mtime) if log else None,
            "catching_up": len(events) == EVENTS_A_POLL,
            "fit": self._fit,
            "gains": [],
            **self._digest.view(manifest),
        }
        state["run"]["fit"] = self._newest_fit(manifest)
        state["run"]["gains"] = claims(self._digest.account, self._newest_plan(), manifest.policy)

    def _newest_plan(self) -> Plan | None:
        path = self._folder / names.PLAN
        if (stamp := _stamp(path)) != self._plan_stamp:
            self._plan, self._plan_stamp = Plan.load(path) if stamp else None, stamp
        return self._plan

    def _newest_fit(self, manifest: Manifest) -> dict[str, Any] | None:
        path = self._folder / names.CALIBRATION
        stamp = _stamp(path)
        if self._fit is None or stamp != self._fit_stamp:
            self._fit = _fit_view(Calibration.load(path) if stamp else None, manifest)
            self._fit_stamp = stamp
        return self._fit


def _stamp(path: Path) -> tuple[int, int] | None:
    status = path.stat() if path.exists() else None
    return (status.st_ino, status.st_mtime_ns) if status else None


def _goal_view(goal: Goal) -> dict[str, Any]:
    return asdict(goal) | {"title": goal.title, "is_share": goal.metric in SHARES}


def _fit_view(calibration: Calibration | None, manifest: Manifest) -> dict[str, Any]:
    """The place and the SNR curve of each client that is fitted, or typed in the rig file."""
    x_m = np.linspace(0, manifest.guide.length_m, CURVE_POINTS)
    fits, typed = calibration.clients if calibration else {}, manifest.typed
    channel = Channel(manifest.link.bandwidth_hz, dict.fromkeys(fits) | typed, calibration)
    return {
        "model": calibration.model if calibration else None,
        "x_m": x_m.round(4).tolist(),
        "clients": [
            {"name": name, "u_m": fit.u_m, "r_m": fit.r_m, "snr_db": snr_db.round(2).tolist()}
            | {"verdict": "typed" if name in typed else fits[name].verdict}
            for name, snr_db in zip(channel.names, channel.snr_db(x_m).T, strict=True)
            for fit in [typed.get(name) or fits[name]]
        ],
    }


class _Digest:
    """The log so far. Clients go out as lists: JavaScript reorders and reserves object keys."""

    def __init__(self) -> None:
        self._newest: dict[str, Event] = {}
        self._last: Event = {}
        self._x_m: float | None = None
        self._seen_s = -math.inf
        self._accounts = [(-1, Account())]
        """One for each event that changed it, since a resume may go back to any."""
        self._stages: dict[str, None] = {}
        self._stops_in_stage = 0
        self._stops: deque[Event] = deque(maxlen=STOPS_SHOWN)
        self._presence: dict[str, str] = {}
        self._step_seqs: list[int] = []
        self._steps: deque[Event] = deque(maxlen=_KEPT)
        self._tests: list[tuple[int, float, dict[str, float | None]]] = []
        self._decisions: list[Event] = []
        self._warnings: Counter[str] = Counter()

    @property
    def _step_kind(self) -> str:
        """Rounds have arrivals too, so only the plan tells what a step is."""
        return "arrival" if self._newest.get("plan", {"q": {}})["q"] is None else "round"

    @property
    def account(self) -> Account:
        return self._accounts[-1][1]

    def take(self, event: Event) -> None:
        self._last = self._newest[event["event"]] = event
        self._book(event)
        self._locate(event)
        match event["event"]:
            case kind if kind == self._step_kind:
                self._step_seqs.append(event["seq"])
                self._steps.append(event)
            case "evaluate":
                self._tests.append((event["seq"], event["train_s"], metrics_of(event)))
            case "stage":
                self._stages[event["name"]] = None
                self._stops_in_stage = event.get("done", 0)
            case "reading":
                self._stops_in_stage += 1
                if event.get("purpose") in ("sweep", "spot_check"):
                    self._stops.append(event)
            case "join" | "leave":
                self._presence[event["client"]] = event["event"]
                if event["event"] == "leave":
                    self._warnings[f"{event['client']} left: {event['reason']}"] += 1
            case "refused":
                self._warnings[f"{event['client']} was refused: {event['reason']}"] += 1
            case "warning":
                self._warnings[event["message"]] += 1
            case "decision":
                self._decisions.append(event)
            case "resume":
                self._undo_after(event["from_seq"])

    def _book(self, event: Event) -> None:
        if (account := self.account.after(event)) is not self.account:
            self._accounts.append((event["seq"], account))

    def _locate(self, event: Event) -> None:
        """Legs and uploads are logged some time after they end, and in either order."""
        match event["event"]:
            case "reading" | "move":
                self._seen_s, self._x_m = event["t_s"], event["x_m"]
            case "travel" | "arrival" if event.get("ended_s", -math.inf) > self._seen_s:
                self._seen_s, self._x_m = event["ended_s"], event.get("to_m", event.get("x_m"))

    def _undo_after(self, seq: int) -> None:
        self._seen_s = -math.inf
        del self._accounts[max(bisect_right(self._accounts, seq, key=itemgetter(0)), 1) :]
        del self._step_seqs[bisect_right(self._step_seqs, seq) :]
        self._steps = deque((step for step in self._steps if step["seq"] <= seq), _KEPT)
        self._tests = [test for test in self._tests if test[0] <= seq]
        self._decisions = [decision for decision in self._decisions if decision["seq"] <= seq]

    def view(self, manifest: Manifest) -> dict[str, Any]:
        stage, plan = self._newest.get("stage", {}), self._newest.get("plan", {})
        done = {
            "join": sum(presence == "join" for presence in self._presence.values()),
            "sweep": self._stops_in_stage,
            "train": len(self._step_seqs),
        }
        snr_db = self._newest.get("reading", {}).get("snr_db", {})
        steps = list(self._steps)
        warnings = dict.fromkeys(plan_notes(plan.get("notes", ()), manifest.policy), 1)
        warnings |= self._warnings
        q = {} if manifest.policy else plan.get("q") or {}
        travel_m = self.account.travel_m
        # Counted from the newest, which is always shown.
        tests = self._tests[:: -(len(self._tests) // TESTS_SHOWN + 1)][::-1]
        metric = manifest.goal.metric
        return {
            "events": self._last.get("seq", -1) + 1,
            "listening": self._newest.get("listen", {}).get("address"),
            "stages": list(self._stages),
            "stage": stage.get("name"),
            "stage_done": done.get(stage.get("name", "")),
            "stage_total": stage.get("total"),
            "x_m": self._x_m,
            "planned_x_m": None if travel_m else plan.get("x_m"),
            "travelled": distance(travel_m) if travel_m else None,
            "read_at_m": self._newest.get("reading", {}).get("x_m"),
            "asynchronous": self._step_kind == "arrival",
            "steps": len(self._step_seqs),
            "clients": [
                {
                    "name": name,
                    "link": link,
                    "snr_db": snr_db.get(name),
                    "silent": name in snr_db and snr_db[name] is None,
                    "q": q.get(name),
                    "presence": self._presence.get(name),
                }
                for name, link in manifest.links.items()
            ],
            "stops": [
                {"x_m": stop["x_m"], "snr_db": [stop["snr_db"].get(n) for n in manifest.links]}
                for stop in self._stops
            ],
            "rounds": [_round_view(s) for s in steps[-ROUNDS_SHOWN:] if s["event"] == "round"],
            "arrivals": [
                (s["t_s"], s["client"]) for s in steps[-ARRIVALS_SHOWN:] if s["event"] == "arrival"
            ],
            "tests": [
                (t_s, test[metric]) for _, t_s, test in tests if test.get(metric) is not None
            ],
            "decisions": self._decisions[-NOTICES_SHOWN:],
            "warnings": list(warnings.items())[-NOTICES_SHOWN:],
        }


def _round_view(event: Event) -> dict[str, Any]:
    return {
        **{key: event[key] for key in ("round", "duration_s", "predicted_s", "dropped")},
        "straggler": straggler(event),
        "latency_s": list(event["latency_s"].items()),
    }
