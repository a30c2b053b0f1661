"""How far a radio has got with the samples that it was given, by this host's clock."""

import time

_SLACK_S = 0.002


class Playhead:
    """It keeps a radio's queue short, so that a transmission ends soon after it is told to."""

    def __init__(self, sample_rate_hz: float, lead_s: float) -> None:
        self._rate_hz, self._lead_s = sample_rate_hz, lead_s
        self._empty_at: float | None = None
        self.underruns = 0

    def await_room(self) -> None:
        self.await_end(-self._lead_s)

    def give(self, samples: int) -> None:
        """Call it as they are handed over."""
        now = time.monotonic()
        empty_at = now if self._empty_at is None else self._empty_at
        self.underruns += now > empty_at + _SLACK_S
        self._empty_at = max(empty_at, now) + samples / self._rate_hz

    def await_end(self, and_s: float = 0.0) -> None:
        if self._empty_at is not None:
            time.sleep(max(self._empty_at + and_s - time.monotonic(), 0.0))
