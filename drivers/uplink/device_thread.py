"""The one thread that touches a transmitter."""

from collections.abc import Callable
from concurrent.futures import Future
from queue import SimpleQueue
from threading import Thread
from typing import Any, TypeVar

_T = TypeVar("_T")


class DeviceThread:
    """A daemon, unlike a ThreadPoolExecutor's: a device that hangs must not outlive Ctrl-C."""

    def __init__(self) -> None:
        self._jobs: SimpleQueue[tuple[Callable[[], Any], Future[Any]] | None] = SimpleQueue()
        Thread(target=self._work, name="transmitter", daemon=True).start()

    def submit(self, job: Callable[[], _T]) -> Future[_T]:
        self._jobs.put((job, future := Future[_T]()))
        return future

    def finish(self) -> None:
        self._jobs.put(None)

    def _work(self) -> None:
        for job, future in iter(self._jobs.get, None):
            try:
                future.set_result(job())
            except BaseException as error:
                future.set_exception(error)
