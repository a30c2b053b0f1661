"""Paces the samples given to a transmitter, and tells from this host's clock when they ran out."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from pinchlab.drivers.radio.devices import RATE_TOLERANCE

LEAD_S = 0.2
"""How far ahead a radio is given samples, so that a transmission ends soon after it is told to."""
_UNKNOWN_QUEUE_S = 2.0


class TransmitPacer:
    """Tracks when a radio will have sent all that it was given, and counts its underruns.

    The radio's crystal is not this host's, so that time is kept as an earliest and a latest. Pacing
    by the earliest never starves a fast radio, and judging by the latest never blames a slow one.
    """

    def __init__(
        self, sample_rate_hz: float, lead_s: float = LEAD_S, queue_s: float | None = None
    ) -> None:
        """`queue_s` is the most that the radio accepts ahead of time, if that is known."""
        self._rate_hz, self._lead_s = sample_rate_hz, lead_s
        self._queue_s = queue_s or lead_s + _UNKNOWN_QUEUE_S
        self._earliest_s = 0.0
        self._latest_s: float | None = None
        self.underruns = 0

    @contextmanager
    def writing(self, samples: int) -> Iterator[None]:
        """Time the call that hands so many samples to the radio."""
        began_s, length_s = time.monotonic(), samples / self._rate_hz
        yield
        now_s = time.monotonic()
        # A write may wait while its own samples are sent, so it is late only if it outlasts them.
        if self._latest_s is not None and max(began_s, now_s - length_s) > self._latest_s:
            self.underruns += 1
        self._earliest_s = max(self._earliest_s, now_s) + length_s * (1 - RATE_TOLERANCE)
        latest_s = max(self._latest_s or now_s, now_s) + length_s * (1 + RATE_TOLERANCE)
        self._latest_s = min(latest_s, now_s + max(self._queue_s, length_s))

    def wait_for_room(self) -> None:
        """Sleep until only `lead_s` of samples may be left in the radio's queue."""
        _sleep_until(self._earliest_s - self._lead_s)

    def wait_until_sent(self, extra_s: float = 0.0) -> None:
        """Sleep until the last sample must have left the queue, plus `extra_s`."""
        if self._latest_s is not None:
            _sleep_until(self._latest_s + extra_s)


def _sleep_until(time_s: float) -> None:
    # Even a sleep of no length would give up the processor, which a Pluto has no time for.
    if (wait_s := time_s - time.monotonic()) > 0:
        time.sleep(wait_s)
