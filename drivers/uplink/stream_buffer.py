"""Keeps a receiver's stream flowing on a thread, and queues its samples while they are wanted."""

import time
from collections import deque
from concurrent.futures import Executor, Future, wait
from contextlib import closing
from threading import Condition, Event

import numpy as np

from pinchlab._errors import HardwareError
from pinchlab.drivers.radio.capture import MAX_RESTARTS, StreamBroken
from pinchlab.drivers.radio.protocol import IqSource, Samples

_MAX_QUEUED = 2**24
_POLL_S = 0.02


class StreamBuffer:
    """Reads a source from now until `close`, on the one `thread` that may touch the device."""

    def __init__(self, source: IqSource, thread: Executor, timeout_s: float, hint: str) -> None:
        self._source, self._timeout_s, self._hint = source, timeout_s, hint
        self._changed, self._stop = Condition(), Event()
        self._queue: deque[Samples | None] | None = None
        self._queued = 0
        self.received = 0
        self._pumping: Future[None] = thread.submit(self._pump)
        self._last_received = self.received
        self._silent_polls = 0

    def set_queueing(self, wanted: bool) -> None:
        """Empty the queue, and from now on either queue samples or drop them."""
        with self._changed:
            self._queue = deque() if wanted else None
            self._queued = 0

    def take(self) -> tuple[list[Samples | None], int]:
        """Return the queued blocks and the total of samples received, after a brief wait at most.

        None in the list marks lost samples.
        """
        with self._changed:
            if not self._queue:
                self._changed.wait(_POLL_S)
            pieces, received = list(self._queue or ()), self.received
            self.set_queueing(self._queue is not None)
        self._check(received)
        return pieces, received

    def close(self) -> None:
        self._stop.set()
        wait([self._pumping], self._timeout_s)

    def _check(self, received: int) -> None:
        """Raise if the stream has failed or has been silent for too long.

        Silence is counted in polls, not seconds, so that a pause of this host is not mistaken for
        it.
        """
        if self._pumping.done():
            self._pumping.result()
        if self._silent_polls * _POLL_S > self._timeout_s:
            raise HardwareError(f"no samples came in {self._timeout_s:g} s; {self._hint}")
        self._silent_polls = self._silent_polls + 1 if received == self._last_received else 0
        self._last_received = received

    def _pump(self) -> None:
        breaks_at: deque[float] = deque(maxlen=MAX_RESTARTS + 1)
        while not self._stop.is_set():
            try:
                self._read_one_stream()
            except StreamBroken:
                now = time.monotonic()
                breaks_at.append(now)
                if len(breaks_at) > MAX_RESTARTS and now - breaks_at[0] < self._timeout_s:
                    raise
                self._add(None)

    def _read_one_stream(self) -> None:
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
            if piece is not None and self._queued + size <= _MAX_QUEUED:
                self._queue.append(piece.astype(np.complex64))
                self._queued += size
            elif not self._queue or self._queue[-1] is not None:
                self._queue.append(None)
            if size:
                self._changed.notify()
