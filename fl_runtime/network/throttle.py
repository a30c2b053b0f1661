"""Limits how often a recurring message is logged, so that no peer can flood a log."""

from collections import Counter
from collections.abc import Hashable


class LogThrottle:
    """Lets through the `first` messages on each topic, then the 10th, the 100th and so on."""

    def __init__(self, first: int) -> None:
        self._first = first
        self._counts: Counter[Hashable] = Counter()

    def allow(self, topic: Hashable, text: str) -> str | None:
        """Count a message, and return its text if it is to be logged, or else None."""
        self._counts[topic] += 1
        count = self._counts[topic]
        if count <= self._first:
            return text
        is_power_of_ten = str(count).rstrip("0") == "1"
        return f"{text} ({count:,} such cases so far)" if is_power_of_ten else None
