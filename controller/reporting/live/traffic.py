"""The updates of a run: their bytes, their wait, their packets and their weight."""

from collections import Counter, deque
from typing import Any

from pinchlab.controller.records.events import Event

UPLOADS_SHOWN = 40
BURSTS_SHOWN = 200
LEGS_SHOWN = 100


class Traffic:
    """Totals over a run's uploads, and the most recent uploads, bursts and carriage moves."""

    def __init__(self) -> None:
        self.arrivals: Counter[str] = Counter()
        self.weights: dict[str, float] = {}
        """Each client's weight, summed over the asynchronous aggregations."""
        self.totals: dict[str, float] = dict.fromkeys(
            ("sized", "bytes", "upload_s", "wait_s", "packets", "retries"), 0
        )
        self._uploads: deque[Event] = deque(maxlen=UPLOADS_SHOWN)
        self._bursts: deque[Event] = deque(maxlen=BURSTS_SHOWN)
        self._legs: deque[Event] = deque(maxlen=LEGS_SHOWN)
        self._buffer: list[tuple[str, float]] = []

    def add(self, event: Event) -> None:
        match event["event"]:
            case "arrival":
                self._count(event)
            case "travel":
                self._legs.append(event)
            case "aggregate":
                self._buffer = list(zip(event["buffer"], event["weights"], strict=False))
                for name, weight in self._buffer:
                    self.weights[name] = self.weights.get(name, 0.0) + weight

    def _count(self, arrival: Event) -> None:
        """Add an arrival to the totals. Its bytes and its time in the air may be absent."""
        self.arrivals[arrival["client"]] += 1
        if "bytes" in arrival:
            self.totals["sized"] += 1
        for key in ("bytes", "packets", "retries"):
            self.totals[key] += arrival.get(key, 0)
        if "ended_s" in arrival and "air_s" in arrival:
            self.totals["upload_s"] += arrival["air_s"] + _wait_s(arrival)
            self.totals["wait_s"] += _wait_s(arrival)
            self._uploads.append(arrival)
            if arrival.get("heard_db") is not None and arrival["air_s"]:
                self._bursts.append(arrival)

    def view(self) -> dict[str, Any]:
        """Return the recent uploads, moves and bursts as the JSON that the page's scripts draw."""
        return {
            "buffer": self._buffer,
            "uploads": [
                {key: upload[key] for key in ("client", "ended_s", "air_s")}
                | {"wait_s": _wait_s(upload)}
                for upload in self._uploads
            ],
            "legs": [
                {key: leg[key] for key in ("began_s", "ended_s", "from_m", "to_m")}
                for leg in self._legs
            ],
            "bursts": [
                {key: burst[key] for key in ("client", "heard_db", "scheme", "retries")}
                | {"goodput_bps": 8 * burst["bytes"] / burst["air_s"]}
                for burst in self._bursts
            ],
        }


def _wait_s(arrival: Event) -> float:
    """Return how long an upload waited for its turn."""
    return float(max(arrival.get("upload_s", 0.0) - arrival["air_s"], 0.0))
