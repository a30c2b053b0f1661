"""The errors that pinchlab raises on purpose, each with its exit status."""

from threading import Event

# A plain `pip install torch` pulls gigabytes of CUDA.
INSTALL_TORCH = "pip install torch --index-url https://download.pytorch.org/whl/cpu"


class PinchlabError(Exception):
    """A failure whose message is written for the user.

    A `remedy` ends the message, and is also kept apart for `pinchlab doctor` to show by itself.
    """

    exit_status = 1
    remedy = ""

    def __init__(self, *args: object, remedy: str = "") -> None:
        super().__init__(*args)
        self.remedy = remedy

    @property
    def problem(self) -> str:
        """The message without its remedy."""
        return super().__str__()

    def __str__(self) -> str:
        return f"{self.problem}; {self.remedy}" if self.remedy else self.problem


class InputError(PinchlabError, ValueError):
    """A file, key or argument is wrong. The message names the place and the cause."""

    exit_status = 2


class HardwareError(PinchlabError):
    """A device is missing, silent or at fault."""


class RunError(PinchlabError):
    """A run cannot go on."""


class Interrupted(PinchlabError):
    """The user asked to stop."""

    exit_status = 130


def check_cancel(cancel: Event | None) -> None:
    if cancel is not None and cancel.is_set():
        raise Interrupted("interrupted")
