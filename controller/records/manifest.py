"""run.json: what was run, on what, and how it ended."""

from typing import Any, Literal

from pinchlab._settings import Document

Outcome = Literal["running", "completed", "interrupted", "failed"]


class Manifest(Document):
    created: str
    seed: int
    settings: dict[str, Any]
    """The experiment with every default filled in and its rig inline."""
    versions: dict[str, str]
    rig: Literal["mock", "real"]
    uplink: Literal["native", "paced", "virtual"]
    links: dict[str, Literal["radio", "curve", "geometry"]]
    devices: dict[str, Any] = {}  # noqa: RUF012
    outcome: Outcome = "running"
    """Still `running` after a kill or a power cut."""
    error: str | None = None
