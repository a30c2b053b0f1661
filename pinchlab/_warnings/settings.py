"""Warnings about an experiment's settings and the files that they name."""

from dataclasses import dataclass

from pinchlab._warnings.base import RunWarning


@dataclass(frozen=True)
class UnusedKey(RunWarning):
    key: str
    """Its dotted name, as `--set` takes it."""
    reason: str

    code = "unused_key"
    outcome = "It is ignored."
    remedy = "Remove it, or check that it is the key that you meant."

    @property
    def finding(self) -> str:
        return f"{self.key} has no effect: {self.reason}"


@dataclass(frozen=True)
class SavedLinksDisagree(RunWarning):
    detail: str

    code = "saved_links_disagree"
    outcome = ""
    remedy = ""

    @property
    def finding(self) -> str:
        return self.detail


@dataclass(frozen=True)
class AccessNotGiven(RunWarning):
    code = "access_not_given"
    outcome = "Each client is taken to have a band to itself."
    remedy = "Set link.access to shared or dedicated."

    @property
    def finding(self) -> str:
        return "The saved link was timed on a shared band, but link.access is not given"
