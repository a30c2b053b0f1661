"""The one thread that is allowed to touch a transmitter."""

from collections.abc import Callable
from concurrent.futures import Future
from queue import Empty, SimpleQueue
from threading import Thread
from typing import Any, TypeVar

_T = TypeVar("_T")
_IDLE_S = 10.0


class DeviceThread:
    """Runs jobs in order on a daemon thread, and `when_idle` whenever none has come for `_IDLE_S`.

    A ThreadPoolExecutor would not do: Python waits for its thread at exit, so a device that hangs
    would outlive Ctrl-C.
    """

    def __init__(self, when_idle: Callable[[], None]) -> None:
        self._when_idle = when_idle
        self._jobs: SimpleQueue[tuple[Callable[[], Any], Future[Any]] | None] = SimpleQueue()
        Thread(target=self._work, name="transmitter", daemon=True).start()

    def submit(self, job: Callable[[], _T]) -> Future[_T]:
        future: Future[_T] = Future()
        self._jobs.put((job, future))
        return future

    def finish(self) -> None:
        """End the thread once the jobs already submitted are done."""
        self._jobs.put(None)

    def _work(self) -> None:
        for job, future in iter(self._next_job, None):
            try:
                future.set_result(job())
            except BaseException as error:
                future.set_exception(error)

    def _next_job(self) -> tuple[Callable[[], Any], Future[Any]] | None:
        try:
            return self._jobs.get(timeout=_IDLE_S)
        except Empty:
            return self._when_idle, Future()
