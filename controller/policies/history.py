"""The events that a policy may look back on."""

from collections.abc import Iterable
from copy import deepcopy
from types import MappingProxyType
from typing import Any, cast

from pinchlab._errors import InputError
from pinchlab.controller.records.events import Event

_KEPT = ("arrival", "round", "aggregate", "evaluate", "reading", "travel")


class History:
    def __init__(self, events: Iterable[Event] = ()) -> None:
        """`events` are those that count. Of them it drops the readings that a resume undid."""
        self._tables: dict[str, list[Event]] = {event: [] for event in _KEPT}
        self._latest: dict[str, Event] = {}
        for event in events:
            self.note(event)

    def note(self, event: Event) -> None:
        if (table := self._tables.get(event["event"])) is not None:
            table.append(cast(Event, MappingProxyType(deepcopy(event))))
        if event["event"] == "arrival":
            self._latest[event["client"]] = event
        elif event["event"] == "resume":
            readings = self._tables["reading"]
            readings[:] = [each for each in readings if each["seq"] <= event["from_seq"]]

    def table(self, event: str) -> list[Event]:
        if event not in _KEPT:
            raise InputError(f"history keeps {', '.join(_KEPT)}, and not {event!r}")
        return list(self._tables[event])

    def latest(self, key: str) -> dict[str, Any]:
        return {client: arrival[key] for client, arrival in self._latest.items()}
