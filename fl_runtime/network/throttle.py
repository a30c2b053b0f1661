"""Says a recurring thing a few times, then ever more rarely, so that no peer can flood a log."""

from collections import Counter
from collections.abc import Hashable


class LogThrottle:
    def __init__(self, first: int) -> None:
        self._first = first
        self._counts: Counter[Hashable] = Counter()

    def allow(self, topic: Hashable, text: str) -> str | None:
        """`text` the first few times for this topic, then only the 10th, the 100th and so on."""
        self._counts[topic] += 1
        count = self._counts[topic]
        if count <= self._first:
            return text
        return f"{text} ({count:,} such cases so far)" if str(count).rstrip("0") == "1" else None
