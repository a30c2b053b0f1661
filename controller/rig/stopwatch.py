"""The stopwatch that adds up the time for which a rig moves, reads and waits."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Event

from pinchlab._errors import check_cancel


class Stopwatch:
    """Times a rig's work. A run reports it before training, and charges it during training."""

    def __init__(self, cancel: Event | None = None) -> None:
        self._cancel = cancel
        self._elapsed_s = 0.0
        self._skipped_s = 0.0
        self._began_s: float | None = None

    @property
    def elapsed_s(self) -> float:
        began_s = self._began_s
        return self._elapsed_s + (0.0 if began_s is None else time.monotonic() - began_s)

    @property
    def full_scale_s(self) -> float:
        """The time that the work takes on a real rig. A mock's carriage is faster."""
        return self.elapsed_s + self._skipped_s

    @contextmanager
    def running(self) -> Iterator[None]:
        """Times one piece of work. None begins once the user has asked to stop."""
        check_cancel(self._cancel)
        if self._began_s is not None:
            yield
            return
        self._began_s = began_s = time.monotonic()
        try:
            yield
        finally:
            self._began_s = None
            self._elapsed_s += time.monotonic() - began_s

    @property
    def zero_s(self) -> float:
        """While it runs: the `time.monotonic` at which it would have read zero."""
        assert self._began_s is not None
        return self._began_s - self._elapsed_s

    def wait(self, seconds: float) -> None:
        with self.running():
            (self._cancel or Event()).wait(seconds)

    def add_skipped(self, seconds: float) -> None:
        """Counts time that a mock saved by moving faster than a real carriage."""
        self._skipped_s += seconds

    def restore(self, elapsed_s: float) -> None:
        self._elapsed_s = elapsed_s
