"""A receiver's stream, kept flowing on its own thread, and queued while someone wants it."""

import time
from collections import deque
from concurrent.futures import Executor, Future, wait
from contextlib import closing
from threading import Condition, Event

import numpy as np

from pinchlab._errors import HardwareError
from pinchlab.drivers.radio.capture import MAX_RESTARTS, StreamBroken
from pinchlab.drivers.radio.protocol import IqSource, Samples

_MOST_QUEUED = 2**24
_POLL_S = 0.02


class Tap:
    """One stream, from its making until `close`. `thread` is the one that may touch the device."""

    def __init__(self, source: IqSource, thread: Executor, timeout_s: float, hint: str) -> None:
        self._source, self._timeout_s, self._hint = source, timeout_s, hint
        self._changed, self._stop = Condition(), Event()
        self._queue: deque[Samples | None] | None = None
        self._queued = 0
        self.received = 0
        self._pumping: Future[None] = thread.submit(self._pump)
        self._looked = self.received, 0

    def keep(self, wanted: bool) -> None:
        """Forgets what is queued, and from now on queues samples or drops them."""
        with self._changed:
            self._queue, self._queued = deque() if wanted else None, 0

    def take(self) -> tuple[list[Samples | None], int]:
        """What is queued, with None for a loss, and the count received. It waits only briefly."""
        with self._changed:
            if not self._queue:
                self._changed.wait(_POLL_S)
            pieces, received = list(self._queue or ()), self.received
            self.keep(self._queue is not None)
        self._check(received)
        return pieces, received

    def close(self) -> None:
        self._stop.set()
        wait([self._pumping], self._timeout_s)

    def _check(self, received: int) -> None:
        """Silence is counted in looks, so that a pause of this host is not taken for one."""
        if self._pumping.done():
            self._pumping.result()
        before, looks = self._looked
        self._looked = received, (looks + 1 if received == before else 0)
        if looks * _POLL_S > self._timeout_s:
            raise HardwareError(f"no samples came in {self._timeout_s:g} s; {self._hint}")

    def _pump(self) -> None:
        breaks_at: deque[float] = deque(maxlen=MAX_RESTARTS + 1)
        while not self._stop.is_set():
            try:
                self._follow_a_stream()
            except StreamBroken:
                breaks_at.append(now := time.monotonic())
                if len(breaks_at) > MAX_RESTARTS and now - breaks_at[0] < self._timeout_s:
                    raise
                self._add(None)

    def _follow_a_stream(self) -> None:
        with closing(self._source.stream()) as pieces:
            for piece in pieces:
                if self._stop.is_set():
                    return
                if piece is not None and (np.ndim(piece) != 1 or not np.iscomplexobj(piece)):
                    raise HardwareError("stream() must yield one-dimensional complex arrays")
                if piece is None or len(piece):
                    self._add(piece)
        raise HardwareError("the stream ended")

    def _add(self, piece: Samples | None) -> None:
        with self._changed:
            size = 0 if piece is None else len(piece)
            self.received += size
            if self._queue is None:
                return
            if piece is not None and self._queued + size <= _MOST_QUEUED:
                self._queue.append(piece.astype(np.complex64))
                self._queued += size
            elif not self._queue or self._queue[-1] is not None:
                self._queue.append(None)
            if size:
                self._changed.notify()
