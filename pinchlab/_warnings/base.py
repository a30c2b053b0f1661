"""What all warnings have in common."""

from abc import ABC, abstractmethod
from dataclasses import asdict, dataclass, field
from typing import Any, ClassVar, Literal

from pinchlab._words import name_list, sentence

About = Literal["slip", "unchecked", "path", "ending"]
"""How a warning changes the reading of a run's results:

- slip: the antenna was, or probably was, not where the run says. No gain is claimed.
- unchecked: some position could not be checked.
- path: the uploads seem not to have crossed the radio link.
- ending: a verdict on the finished run, which a resume withdraws.
"""


@dataclass(frozen=True)
class RunWarning(ABC):
    """Something that the user should know of. Its fields are the facts, and `message` the words."""

    code: ClassVar[str]
    """The name under which it is stored. It never changes once it has been released."""
    outcome: ClassVar[str]
    """What pinchlab did about it."""
    remedy: ClassVar[str]
    """What the user can do about it."""
    about: ClassVar[About | None] = None

    clients: tuple[str, ...] = field(default=(), kw_only=True)
    """Its subject: the clients that it concerns, if it concerns only some."""

    @property
    @abstractmethod
    def finding(self) -> str:
        """What was found."""

    @property
    def topic(self) -> str:
        """Warnings with one topic count as repeats of each other, whatever their numbers."""
        return self.code

    @property
    def names(self) -> str:
        """The clients, as a sentence lists them."""
        return name_list(self.clients)

    @property
    def message(self) -> str:
        """The finding, the outcome and the remedy, as one text."""
        return " ".join(filter(None, [sentence(self.finding), self.outcome, self.remedy]))

    def as_event(self) -> dict[str, Any]:
        """The fields of its `warning` event."""
        values = asdict(self)
        return {
            "code": self.code,
            "subject": list(values.pop("clients")),
            "values": values,
            "about": self.about,
            "message": self.message,
            "outcome": self.outcome,
            "remedy": self.remedy,
        }
