"""Who may train, and whose turn it is to upload."""

import math
from collections.abc import Collection, Iterable


class Usher:
    """This one lets every client train, and send as soon as it has."""

    @property
    def patience_s(self) -> float:
        """How soon `admit` may have another answer, with no message in between."""
        return math.inf

    def may_train(self, client: str) -> bool:
        """For an idle client of an asynchronous run."""
        return True

    def holds(self, client: str) -> bool:
        """Whether the update of a task that is about to be given must wait to be admitted."""
        return False

    def admit(self, at_work: Collection[str], held: Collection[str]) -> Iterable[str]:
        """Those of the held that may now send."""
        return held

    def note_arrival(self, client: str) -> None:
        """Its upload has just ended."""
