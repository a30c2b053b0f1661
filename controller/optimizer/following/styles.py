"""The ways to follow. A plan keeps the one that did best in simulation."""

from typing import Literal

from pydantic import Field

from pinchlab._settings import Fraction, Positive, Settings


class Style(Settings):
    """One way of following the uploads, with its parameters."""

    kind: Literal["sweep", "one_place", "by_need"] = "sweep"
    """A round's clients in order along the guide; one new place a round; or, with no rounds, the
    client whose need is greatest."""
    reach: Fraction = 1.0
    """How much of the way from the parked place to a client's best place its target lies."""
    lead: Fraction = 0.0
    """In a sweep, how far each target is then shifted towards the next."""
    crest_within_m: Positive | None = None
    """On a map, each target then moves to the best crest within this distance."""
    near_m: Positive | None = None
    """A client's need counts e times less for each such distance from the antenna."""
    priority: dict[str, Positive] = Field(default_factory=dict)
    """It counts this much more for the rarity of its labels."""

    @property
    def moves(self) -> bool:
        return bool(self.reach or self.crest_within_m)
