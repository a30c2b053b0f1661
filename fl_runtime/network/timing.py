"""Times each update, holds it to the paced rate, and hands messages over in order of time."""

import heapq
import itertools
from dataclasses import dataclass

from pinchlab.fl_runtime.network.roster import Answer, Report
from pinchlab.fl_runtime.network.sparing import Sparing
from pinchlab.fl_runtime.transport import (
    Arrival,
    Joined,
    Left,
    Message,
    Notice,
    Order,
    Refused,
    UploadTime,
)

_LATE_RATIO = 1.1
_LATE_S = 0.02


@dataclass(frozen=True)
class _Sent:
    task: int
    at_s: float
    compute_s: float
    paced_s: float | None


class Timeline:
    """The federation's own view, which lags the network's by whatever it has not yet received."""

    def __init__(self, paced: UploadTime | None, bits: int, task_timeout_s: float) -> None:
        self._paced = paced
        self._bits = bits
        self._task_timeout_s = task_timeout_s
        self._live: set[str] = set()
        self._sent: dict[str, _Sent] = {}
        self._waiting: list[tuple[float, int, Message]] = []
        self._ties = itertools.count()
        self._notices = Sparing(freely=1)

    @property
    def next_s(self) -> float:
        return self._waiting[0][0] if self._waiting else float("inf")

    def open(self, order: Order, now_s: float) -> bool:
        """Start the order's clock. False if its client is known to be gone."""
        if order.client not in self._live:
            self._put(0.0, Left(order.client, "it is not joined"))
            return False
        paced_s = self._paced(order.client, self._bits) if self._paced else None
        self._sent[order.client] = _Sent(order.task, now_s, order.compute_s, paced_s)
        return True

    def add(self, report: Report, at_s: float) -> None:
        if not isinstance(report, Answer):
            self._put(at_s, report)
        elif (sent := self._sent.get(report.client)) and sent.task == report.task:
            self._time(report, sent, at_s)

    def pop(self, until_s: float) -> Message | None:
        while self._waiting and self.next_s <= until_s:
            message = heapq.heappop(self._waiting)[2]
            if self._still_true(message):
                return message
        return None

    def _time(self, answer: Answer, sent: _Sent, at_s: float) -> None:
        client = answer.client
        compute_s = min(answer.compute_s, at_s - sent.at_s)
        upload_s = at_s - sent.at_s - compute_s
        if sent.compute_s and _is_late(compute_s, sent.compute_s):
            self._notice(
                at_s,
                "compute",
                f"{client} trained for {compute_s:.3f} s, longer than its emulated compute time "
                f"of {sent.compute_s:.3f} s: its host is too slow or too busy for that timing",
            )
        if sent.paced_s is not None:
            if not sent.paced_s <= self._task_timeout_s:
                reason = f"its paced upload needs {sent.paced_s:.4g} s, more than task_timeout_s"
                given_up_s = sent.at_s + compute_s + self._task_timeout_s
                self._put(given_up_s, Refused(client, reason, answer.task))
                return
            if _is_late(upload_s, sent.paced_s):
                self._notice(
                    at_s,
                    "upload",
                    f"the LAN or a host is slower than the paced rate: the update of {client} "
                    f"took {upload_s:.3f} s, and its link allows {sent.paced_s:.3f} s",
                )
            at_s += max(0.0, sent.paced_s - upload_s)
            upload_s = max(upload_s, sent.paced_s)
        self._put(at_s, Arrival(client, answer.task, answer.result, compute_s, upload_s))

    def _still_true(self, message: Message) -> bool:
        """While a message waited, its order may have been superseded or its client lost."""
        if isinstance(message, Joined):
            self._live.add(message.client)
        elif isinstance(message, Left):
            self._live.discard(message.client)
            self._sent.pop(message.client, None)
        elif not isinstance(message, Notice) and message.client and message.task is not None:
            sent = self._sent.get(message.client)
            if sent is None or sent.task != message.task:
                return False
            del self._sent[message.client]
        return True

    def _notice(self, at_s: float, topic: str, text: str) -> None:
        if message := self._notices.word(topic, text):
            self._put(at_s, Notice(message))

    def _put(self, at_s: float, message: Message) -> None:
        heapq.heappush(self._waiting, (at_s, next(self._ties), message))


def _is_late(took_s: float, planned_s: float) -> bool:
    return took_s > planned_s * _LATE_RATIO + _LATE_S
