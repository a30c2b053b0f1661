"""A synchronous run's rounds, set against the model's times for them."""

from collections.abc import Collection, Sequence
from statistics import fmean
from typing import NamedTuple

from pinchlab.controller.records.events import Event

TOLERATED_MISS = 0.1
"""How far rounds may be from their prediction, as a share of it, before the model is in doubt."""


def _missed(taken_s: float, predicted_s: float) -> bool:
    return abs(taken_s - predicted_s) > TOLERATED_MISS * predicted_s


class RoundRecord(NamedTuple):
    seq: int
    number: int
    taken_s: float
    predicted_s: float | None
    """None if it drew a client that was not heard, whose time the model can only guess."""
    centre_s: float | None
    dropped: tuple[str, ...]
    model_was_stale: bool = False
    """The rig may have changed before it, and the model had not been told."""
    empty: bool = False
    """Every client that it drew was dropped."""

    @classmethod
    def of(cls, event: Event, silent: Collection[str]) -> "RoundRecord":
        blocked = any(name in silent for name in event["draws"])
        return cls(
            seq=event["seq"],
            number=event["round"],
            taken_s=event["duration_s"],
            predicted_s=None if blocked else event["predicted_s"],
            centre_s=event.get("centre_s"),
            dropped=tuple(event["dropped"]),
            empty=set(event["dropped"]) >= set(event["draws"]),
        )

    @property
    def missed(self) -> bool:
        return _missed(self.taken_s, self.predicted_s or self.taken_s)

    @property
    def tests_the_model(self) -> bool:
        """One that did not wait for its slowest client does not."""
        return bool(self.predicted_s) and not (self.dropped or self.model_was_stale)


class RoundTimes(NamedTuple):
    """Times are means for a round."""

    rounds: int
    mean_s: float
    compared: int
    """The rounds that test the model. The times below are theirs, and 0 if there are none."""
    taken_s: float
    predicted_s: float

    @property
    def missed(self) -> bool:
        return _missed(self.taken_s, self.predicted_s)


class CentreComparison(NamedTuple):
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
        return not _missed(self.taken_s, self.predicted_s)


def round_times_of(rounds: Sequence[RoundRecord]) -> RoundTimes | None:
    if not rounds:
        return None
    pairs = [(each.taken_s, each.predicted_s or 0.0) for each in rounds if each.tests_the_model]
    taken_s, predicted_s = map(fmean, zip(*pairs or [(0.0, 0.0)], strict=True))
    mean_s = fmean(each.taken_s for each in rounds)
    return RoundTimes(len(rounds), mean_s, len(pairs), taken_s, predicted_s)


def compare_with_centre(
    rounds: Sequence[RoundRecord], last_test: Event | None
) -> CentreComparison | None:
    # A round that lost a client may have ended early, which is no gain.
    times_s = [
        (each.centre_s, each.predicted_s, max(each.taken_s, each.predicted_s * bool(each.dropped)))
        for each in rounds
        if each.predicted_s and each.centre_s
    ]
    if not times_s:
        return None
    centre_s, predicted_s, taken_s = map(fmean, zip(*times_s, strict=True))
    between_s = 0.0
    if last_test and last_test["step"]:
        in_rounds_s = sum(each.taken_s for each in rounds if each.seq < last_test["seq"])
        between_s = max(last_test["train_s"] - in_rounds_s, 0.0) / last_test["step"]
    return CentreComparison(len(times_s), centre_s, predicted_s, taken_s, between_s)
