"""Notice during training that the rig is no longer what the plan assumed."""

import math
from collections import deque
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from statistics import median

from pinchlab.controller.measuring.meter import Levels, Meter
from pinchlab.fl_runtime.transport import Arrival

_SUSPECT_SDS = 3.0
_CONFIRM_SDS = 5.0
_UPLOADS_IN_A_ROW = 3
_UPLOAD_RATIO = 1.3
_UPLOAD_SLACK_S = 0.1
_RECENT = 40
_TOTAL_SLACK = 0.1


@dataclass(frozen=True)
class Change:
    levels: Levels
    slowdowns: dict[str, float]
    description: str


@dataclass
class UploadWatch:
    """Keeps each client's run of uploads that the model missed. Queueing is never a miss."""

    shared: bool
    odd: dict[str, list[float]] = field(default_factory=dict)
    _recent_s: deque[tuple[float, float]] = field(default_factory=lambda: deque(maxlen=_RECENT))

    def note(self, arrivals: Iterable[Arrival], air_s: Mapping[str, float], bits: float) -> bool:
        """True once a run is long enough to act on. `air_s` is for an update of `bits`."""
        for arrival in arrivals:
            if expected_s := air_s.get(name := arrival.client):
                expected_s *= arrival.bits / bits
                self._recent_s.append((arrival.air_s, expected_s))
                ratio = arrival.air_s / expected_s
                ordinary = 1 / _UPLOAD_RATIO < ratio < _UPLOAD_RATIO
                if ordinary or abs(arrival.air_s - expected_s) < _UPLOAD_SLACK_S:
                    self.odd.pop(name, None)
                else:
                    self.odd.setdefault(name, []).append(ratio)
        if self.shared and self.odd and self._recent_s:
            self._judge_by_the_total(air_s)
        return self._is_long_enough

    def take(self) -> dict[str, list[float]]:
        """What follows is judged against whatever plan comes of these."""
        if self._is_long_enough:
            self._recent_s.clear()
        odd, self.odd = self.odd, {}
        return odd

    @property
    def _is_long_enough(self) -> bool:
        return any(len(ratios) >= _UPLOADS_IN_A_ROW for ratios in self.odd.values())

    def _judge_by_the_total(self, names: Iterable[str]) -> None:
        """Radios that mix their packets blur whose air time is whose, but not its sum."""
        taken_s, expected_s = map(sum, zip(*self._recent_s, strict=True))
        mixed = min(map(min, self.odd.values())) < 1
        if abs(taken_s - expected_s) <= _TOTAL_SLACK * expected_s:
            self.odd.clear()
        elif mixed and self._is_long_enough:
            self.odd = {name: [taken_s / expected_s] * _UPLOADS_IN_A_ROW for name in names}


def look_for_change(
    meter: Meter,
    names: list[str],
    reference: Levels,
    odd_uploads: dict[str, list[float]],
    threshold_db: float,
    readings: int,
) -> Change | None:
    """One reading raises a suspicion, and the mean of several must confirm it."""
    slowdowns = {
        name: median(ratios)
        for name, ratios in odd_uploads.items()
        if len(ratios) >= _UPLOADS_IN_A_ROW
    }

    def beyond(levels: Levels, noise_db: float) -> dict[str, float]:
        limit_db = max(threshold_db, noise_db)
        read = (name for name in names if name in levels.snr_db)
        offsets_db = {name: levels.snr_db[name] - reference.snr_db[name] for name in read}
        return {name: db for name, db in offsets_db.items() if abs(db) > limit_db}

    if not (slowdowns or beyond(meter.levels("watch"), _SUSPECT_SDS * reference.scatter_db)):
        return None
    levels = meter.levels("watch", readings)
    sd_db = max(levels.scatter_db, reference.scatter_db) * math.sqrt(2 / readings)
    changed = beyond(levels, _CONFIRM_SDS * sd_db)
    slowdowns = {name: ratio for name, ratio in slowdowns.items() if name not in changed}
    return describe_change(levels, changed, slowdowns) if changed or slowdowns else None


def describe_change(
    levels: Levels, changed_db: dict[str, float], slowdowns: dict[str, float]
) -> Change:
    findings = [
        f"{name} fell silent" if name in levels.silent else f"{name}'s SNR moved by {db:+.1f} dB"
        for name, db in changed_db.items()
    ]
    findings += [
        f"{name}'s uploads take {r:.2f} times the model's" for name, r in slowdowns.items()
    ]
    more = f", and {len(findings) - 3} more" if len(findings) > 3 else ""
    return Change(levels, slowdowns, ", ".join(findings[:3]) + more)
