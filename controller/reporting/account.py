"""A run's time and travel, summed an event at a time, for the report and the live page alike."""

from collections.abc import Iterable
from functools import reduce
from typing import NamedTuple

from pinchlab.controller.records.events import Event

TOLERATED_MISS = 0.1
"""How far rounds may be from their prediction, as a share of it, before the model is in doubt."""


class Replay(NamedTuple):
    """The run's own draws, as it served them and as an antenna at the centre would have.

    Times are means for a round. The centre's is the model's, so it is set against the longer of the
    model's time and the run's: neither a gloomy model nor a slow rig can then add to the gain.
    """

    rounds: int
    centre_s: float
    predicted_s: float
    taken_s: float
    between_s: float
    """Spent outside the rounds, on readings and moves that a fixed antenna does without."""

    @property
    def cost_s(self) -> float:
        return max(self.predicted_s, self.taken_s) + self.between_s

    @property
    def factor(self) -> float:
        return self.centre_s / self.cost_s

    @property
    def confirmed(self) -> bool:
        """Whether the model was right where it could be checked."""
        return abs(self.taken_s / self.predicted_s - 1) <= TOLERATED_MISS


class Account(NamedTuple):
    measured_s: float | None = None
    """The rig's time before training. None if it was not recorded."""
    swept: bool = False
    training: bool = False
    travel_m: float = 0.0
    rounds_s: float = 0.0
    between_s: float = 0.0
    """A round's share of the training time that no round took, as of the last test."""
    replayed: int = 0
    """The rounds that have a time at the centre. The sums below are theirs."""
    centre_s: float = 0.0
    predicted_s: float = 0.0
    taken_s: float = 0.0

    @classmethod
    def of(cls, events: Iterable[Event]) -> "Account":
        return reduce(cls.after, events, cls())

    @property
    def replay(self) -> Replay | None:
        if not (rounds := self.replayed):
            return None
        means_s = self.centre_s / rounds, self.predicted_s / rounds, self.taken_s / rounds
        return Replay(rounds, *means_s, self.between_s)

    def after(self, event: Event) -> "Account":
        match event["event"]:
            case "stage" if not self.training and event["name"] == "sweep":
                return self._replace(swept=True)
            case "stage" if not self.training and event["name"] == "train":
                return self._replace(training=True, measured_s=event.get("measured_s"))
            case "travel":
                return self._replace(travel_m=self.travel_m + abs(event["to_m"] - event["from_m"]))
            case "round":
                return self._with_round(event)
            case "evaluate" if self.rounds_s:
                outside_s = max(event["train_s"] - self.rounds_s, 0.0)
                return self._replace(between_s=outside_s / event["step"])
        return self

    def _with_round(self, event: Event) -> "Account":
        taken_s, predicted_s = event["duration_s"], event["predicted_s"]
        summed = self._replace(rounds_s=self.rounds_s + taken_s)
        if not (predicted_s and event.get("centre_s")):
            return summed
        # A round that lost a client may have ended early, which is no gain.
        least_s = predicted_s if event["dropped"] else 0.0
        return summed._replace(
            replayed=self.replayed + 1,
            centre_s=self.centre_s + event["centre_s"],
            predicted_s=self.predicted_s + predicted_s,
            taken_s=self.taken_s + max(taken_s, least_s),
        )
