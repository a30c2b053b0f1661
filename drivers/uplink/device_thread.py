"""The one thread that is allowed to touch a transmitter."""

from collections.abc import Callable
from concurrent.futures import Future
from queue import SimpleQueue
from threading import Thread
from typing import Any, TypeVar

_T = TypeVar("_T")


class DeviceThread:
    """Runs jobs in order on a daemon thread.

    A ThreadPoolExecutor would not do: Python waits for its thread at exit, so a device that hangs
    would outlive Ctrl-C.
    """

    def __init__(self) -> None:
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
        for job, future in iter(self._jobs.get, None):
            try:
                future.set_result(job())
            except BaseException as error:
                future.set_exception(error)
