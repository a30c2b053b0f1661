"""The one summary of a run, kept an event at a time, so that it also serves a run in progress.

`RunSummary` has the numbers. `RunNarrative` puts them into the words of the console, the report and
the live page: what was trained, the results, the gains, the cautions and the next step.
"""

from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable
from operator import itemgetter
from typing import NamedTuple

from pinchlab.controller.records.events import Event, undoes
from pinchlab.controller.records.scores import Score, late_score
from pinchlab.controller.reporting.round_times import (
    CentreComparison,
    RoundRecord,
    RoundTimes,
    compare_with_centre,
    round_times_of,
)


class TrainingProgress(NamedTuple):
    seq: int = -1
    steps: int = 0
    train_s: float = 0.0


class CompletedMove(NamedTuple):
    seq: int
    step: int
    x_m: float


class RunSummary:
    """It takes a resume in its stride: the training that was undone counts no more."""

    def __init__(self) -> None:
        self.stage: str | None = None
        self.measured_s: float | None = None
        """The rig's time before training. None if it was not recorded."""
        self.swept = False
        self.timed_the_link = False
        """Whether trial uploads were timed, so that the link's rate is fitted and not assumed."""
        self.training = False
        self.asynchronous = False
        self.saved_work = False
        """Whether a resume would find anything to go on from."""
        self.parked_m: list[float] = []
        """The places where it was parked, and then trained."""
        self.unproved_m: float | None = None
        """Where it was last sent, until a proof lets training begin there."""
        self.slipped = False
        """The radios contradicted the carriage, and nothing set that right."""
        self.position_lost = False
        """The carriage itself no longer knows where it is."""
        self.unchecked = False
        """Some position could not be checked."""
        self.rounds: list[RoundRecord] = []
        self.tests: list[Event] = []
        self.decisions: list[Event] = []
        self.move_under_way: Event | None = None
        """A decision to move, until a plan has been made at the new place."""
        self.moves: list[CompletedMove] = []
        """The moves that were decided on during training, and completed."""
        self._planned_m: float | None = None
        self.notices: list[Event] = []
        """The warning, leave, refused, position_lost and resume events."""
        self._progress = [TrainingProgress()]
        self._travel = [(-1, 0.0)]
        self._silent: set[str] = set()
        self._looks = 0, 0
        """How many rounds had been run at the last two looks at the SNRs."""

    @classmethod
    def of(cls, events: Iterable[Event]) -> "RunSummary":
        summary = cls()
        for event in events:
            summary.after(event)
        return summary

    @property
    def steps(self) -> int:
        """Rounds or arrivals, also those since the last test."""
        return self._progress[-1].steps

    @property
    def train_s(self) -> float:
        return self._progress[-1].train_s

    @property
    def travel_m(self) -> float:
        return self._travel[-1][1]

    @property
    def any_update_arrived(self) -> bool:
        if self.asynchronous:
            return self.steps > 0
        return not all(each.empty for each in self.rounds)

    @property
    def rig_changed(self) -> bool:
        """The last plan then holds for only part of the run, and its baselines may be older."""
        return bool(self.decisions)

    @property
    def round_times(self) -> RoundTimes | None:
        return round_times_of(self.rounds)

    @property
    def centre_comparison(self) -> CentreComparison | None:
        return compare_with_centre(self.rounds, self.tests[-1] if self.tests else None)

    @property
    def warnings(self) -> Counter[str]:
        return Counter(each["message"] for each in self.notices if each["event"] == "warning")

    def score(self, metric: str) -> Score | None:
        return late_score(self.tests, metric)

    def after(self, event: Event) -> None:
        """Takes in the next event."""
        match event["event"]:
            case "stage":
                self._begin(event)
            case "reading":
                self._read(event)
            case "plan":
                self.saved_work, self.asynchronous = True, event.get("q", {}) is None
                self._note_plan(event)
            case "probe" if not event.get("emulated"):
                self.timed_the_link = True
            case "move":
                self.unproved_m = event["x_m"]
            case "travel":
                leg_m = abs(event["to_m"] - event["from_m"])
                self._travel.append((event["seq"], self.travel_m + leg_m))
            case "round":
                self.rounds.append(RoundRecord.of(event, self._silent))
                self._advance(event, event["round"])
            case "arrival":
                self._advance(event, self.steps + self.asynchronous)
            case "evaluate":
                self.tests.append(event)
                self._advance(event, event["step"])
            case "decision":
                self._decide(event)
            case "warning" | "leave" | "refused" | "resume" | "position_lost":
                self._notice(event)

    def _begin(self, stage: Event) -> None:
        self.stage = stage["name"]
        self.position_lost &= self.stage != "train"
        self.swept |= self.stage == "sweep" and not self.training
        if self.stage == "train":
            self._settle()
            if not self.training:
                self.training, self.measured_s = True, stage.get("measured_s")

    def _settle(self) -> None:
        if self.unproved_m is not None:
            self.parked_m.append(self.unproved_m)
            self.unproved_m = None

    def _advance(self, event: Event, steps: int) -> None:
        self._settle()
        self._progress.append(
            TrainingProgress(event["seq"], steps, event.get("train_s", self.train_s))
        )

    def _read(self, reading: Event) -> None:
        self.saved_work = True
        self._silent = {name for name, snr_db in reading["snr_db"].items() if snr_db is None}
        if len(self.rounds) != self._looks[1]:
            self._looks = self._looks[1], len(self.rounds)

    def _decide(self, decision: Event) -> None:
        """A change came at some time since the look before, so those rounds had a stale model."""
        self.decisions.append(decision)
        if decision["action"] == "move":
            self.move_under_way = decision
        else:
            since = self._looks[self._looks[1] != len(self.rounds)]
            self.rounds[since:] = [
                each._replace(model_was_stale=True) for each in self.rounds[since:]
            ]

    def _note_plan(self, plan: Event) -> None:
        decision, self.move_under_way = self.move_under_way, None
        # A move that failed on the way ends with the old plan, at the old place.
        if decision and plan["x_m"] != self._planned_m:
            self.moves.append(CompletedMove(decision["seq"], decision["step"], plan["x_m"]))
        self._planned_m = plan["x_m"]

    def _notice(self, event: Event) -> None:
        self.notices.append(event)
        self.position_lost |= event["event"] == "position_lost"
        if event["event"] == "warning":
            self.slipped |= event["about"] == "slip"
            self.unchecked |= event["about"] == "unchecked"
        elif event["event"] == "resume":
            self._undo(event)

    def _undo(self, resume: Event) -> None:
        for events in (self.tests, self.decisions, self.notices):
            events[:] = [each for each in events if not undoes(resume, each)]
        for rows in (self._progress, self._travel, self.rounds, self.moves):
            del rows[bisect_right(rows, max(resume["from_seq"], -1), key=itemgetter(0)) :]
        self._looks = len(self.rounds), len(self.rounds)
        self.move_under_way = None
