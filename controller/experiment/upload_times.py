"""Compares timed uploads with the model, to notice a link that is slower than its SNR explains."""

from collections import deque
from collections.abc import Iterable, Mapping
from statistics import median

from pinchlab.fl_runtime.transport import Arrival

_MISSES_IN_A_ROW = 3
_TOLERATED_RATIO = 1.3
_TOLERATED_S = 0.1
_RECENT_UPLOADS = 40
_TOLERATED_SHARE_OF_TOTAL = 0.1


class UploadTimes:
    """Keeps each client's streak of uploads that missed the model. Queueing is never a miss."""

    def __init__(self, shared_band: bool) -> None:
        self._shared_band = shared_band
        self.misses: dict[str, list[float]] = {}
        """By client, the air time of each upload in its streak, over the model's."""
        self._recent_s: deque[tuple[float, float]] = deque(maxlen=_RECENT_UPLOADS)

    def note(self, arrivals: Iterable[Arrival], air_s: Mapping[str, float], bits: float) -> None:
        """`air_s` is the model's time for an update of `bits`."""
        for arrival in arrivals:
            if not air_s.get(arrival.client):
                continue
            expected_s = air_s[arrival.client] * (arrival.bits / bits)
            self._recent_s.append((arrival.air_s, expected_s))
            ratio = arrival.air_s / expected_s
            close = abs(arrival.air_s - expected_s) < _TOLERATED_S
            if close or 1 / _TOLERATED_RATIO < ratio < _TOLERATED_RATIO:
                self.misses.pop(arrival.client, None)
            else:
                self.misses.setdefault(arrival.client, []).append(ratio)
        if self._shared_band and self.misses and self._recent_s:
            self._judge_by_the_total(air_s)

    @property
    def has_slowdown(self) -> bool:
        """Whether some client's streak is long enough to act on."""
        return any(len(ratios) >= _MISSES_IN_A_ROW for ratios in self.misses.values())

    def take_slowdowns(self) -> dict[str, float]:
        """Returns the median ratio of each long streak, and starts all streaks afresh."""
        if self.has_slowdown:
            self._recent_s.clear()
        misses, self.misses = self.misses, {}
        return {
            name: median(ratios)
            for name, ratios in misses.items()
            if len(ratios) >= _MISSES_IN_A_ROW
        }

    def _judge_by_the_total(self, names: Iterable[str]) -> None:
        """Judges by the sum, since radios that mix their packets blur whose air time is whose."""
        taken_s = sum(taken for taken, _ in self._recent_s)
        expected_s = sum(expected for _, expected in self._recent_s)
        some_were_quick = any(min(ratios) < 1 for ratios in self.misses.values())
        if abs(taken_s - expected_s) <= _TOLERATED_SHARE_OF_TOTAL * expected_s:
            self.misses.clear()
        elif some_were_quick and self.has_slowdown:
            self.misses = {name: [taken_s / expected_s] * _MISSES_IN_A_ROW for name in names}
