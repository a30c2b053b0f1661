"""Limits how often a recurring message is logged, so that no peer can flood a log."""

from collections import Counter
from collections.abc import Hashable
from dataclasses import replace

from pinchlab._warnings.uplink import UplinkWarning


class LogThrottle:
    """Lets through the `first` messages on each topic, then the 10th, the 100th and so on."""

    def __init__(self, first: int) -> None:
        self._first = first
        self._counts: Counter[Hashable] = Counter()

    def allow(self, topic: Hashable, text: str) -> str | None:
        """Count a message, and return its text if it is to be logged, or else None."""
        if (cases := self._count(topic)) is None:
            return None
        return text if cases <= self._first else f"{text} ({cases:,} such cases so far)"

    def allow_warning(self, topic: Hashable, warning: UplinkWarning) -> UplinkWarning | None:
        """Count a warning, and return it with that count if it is to be logged, or else None."""
        cases = self._count(topic)
        return None if cases is None else replace(warning, cases=cases)

    def _count(self, topic: Hashable) -> int | None:
        """Count one more case. Return the total if this case is to be logged, or else None."""
        self._counts[topic] += 1
        cases = self._counts[topic]
        is_power_of_ten = str(cases).rstrip("0") == "1"
        return cases if cases <= self._first or is_power_of_ten else None
