"""The recorder, through which a run or a sweep reports its events and its warnings."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from pinchlab._warnings.base import RunWarning
from pinchlab.controller.records.event_types import RunEvent

Sink = Callable[[str, dict[str, Any]], object]
"""Takes the name and the fields of each event: a run's log, or a sweep's progress bars."""


class Recorder:
    """Turns typed events and warnings into entries for a sink. With no sink it keeps nothing."""

    def __init__(self, sink: Sink = lambda _name, _fields: None) -> None:
        self._sink = sink
        self._warned: set[tuple[str, str | None]] = set()
        self.stage: str | None = None
        """The name of the stage that began last."""

    def record(self, event: RunEvent) -> None:
        fields = event.fields()
        if event.kind == "stage":
            self.stage = fields["name"]
        self._sink(event.kind, fields)

    def warn(self, warning: RunWarning) -> None:
        self._sink("warning", warning.as_event())

    def warn_once(self, warning: RunWarning) -> None:
        """Gives a warning unless it is a repeat. Each client is named in it once."""
        subjects = warning.clients or (None,)
        new = [each for each in subjects if (warning.topic, each) not in self._warned]
        if new:
            self._warned.update((warning.topic, each) for each in new)
            self.warn(replace(warning, clients=tuple(name for name in new if name is not None)))
