"""Paces the samples given to a transmitter, by this host's clock."""

import time

_SLACK_S = 0.002


class TransmitPacer:
    """Tracks when a radio will have sent all that it was given, and counts its underruns.

    It keeps the radio's queue no longer than `lead_s`, so that a transmission ends soon after it is
    told to.
    """

    def __init__(self, sample_rate_hz: float, lead_s: float) -> None:
        self._rate_hz, self._lead_s = sample_rate_hz, lead_s
        self._empty_at: float | None = None
        self.underruns = 0

    def wait_for_room(self) -> None:
        """Sleep until only `lead_s` of samples are left in the radio's queue."""
        self.wait_until_sent(-self._lead_s)

    def add(self, samples: int) -> None:
        """Note that so many samples are being handed to the radio now."""
        now = time.monotonic()
        empty_at = now if self._empty_at is None else self._empty_at
        if now > empty_at + _SLACK_S:
            self.underruns += 1
        self._empty_at = max(empty_at, now) + samples / self._rate_hz

    def wait_until_sent(self, extra_s: float = 0.0) -> None:
        """Sleep until the last sample has left, plus `extra_s`."""
        if self._empty_at is not None:
            time.sleep(max(self._empty_at + extra_s - time.monotonic(), 0.0))
