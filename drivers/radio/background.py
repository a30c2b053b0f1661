"""Reads a radio on a thread, so that time-outs and Ctrl-C work while a vendor's call blocks."""

from collections.abc import Callable
from contextlib import closing
from queue import Empty, SimpleQueue
from threading import Event, Lock, Thread

import numpy as np

from pinchlab.drivers.radio.protocol import Pieces, Samples

_POLL_S = 0.1
_GRACE_S = 1.0


class BackgroundReader:
    """Runs one device's streams, one at a time, on threads that are abandoned if they hang."""

    def __init__(self) -> None:
        self._device_in_use = Lock()

    def relay(self, endless: Pieces) -> Pieces:
        """Run a stream on a thread, and yield or raise whatever it does.

        While the stream has nothing to give, an empty piece is yielded every `_POLL_S`.
        """
        results: SimpleQueue[Samples | Exception | None] = SimpleQueue()
        stop = Event()

        def pump() -> None:
            try:
                with self._device_in_use, closing(endless):
                    while not stop.is_set():
                        results.put(next(endless))
            except Exception as error:
                results.put(error)

        thread = Thread(target=pump, name="radio-reader", daemon=True)
        thread.start()
        try:
            while True:
                try:
                    result = results.get(timeout=_POLL_S)
                except Empty:
                    result = np.empty(0, np.complex64)
                if isinstance(result, Exception):
                    raise result
                yield result
        finally:
            stop.set()
            thread.join(_GRACE_S)

    def unless_stuck(self, action: Callable[[], None]) -> None:
        """Run `action`, unless the device is still inside a call.

        Touching it then would hang or crash the process.
        """
        if self._device_in_use.acquire(timeout=_GRACE_S):
            try:
                action()
            finally:
                self._device_in_use.release()
