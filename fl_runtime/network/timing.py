"""Times each update, holds it to the paced rate, and hands messages over in order of time."""

import heapq
import itertools
import math
from dataclasses import dataclass, replace

from pinchlab.fl_runtime.medium import Medium, Upload
from pinchlab.fl_runtime.network.roster import Report
from pinchlab.fl_runtime.network.throttle import LogThrottle
from pinchlab.fl_runtime.transport import Arrival, Joined, Left, Message, Notice, Order, Refused

_LATE_RATIO = 1.1
_LATE_S = 0.02


@dataclass
class _Sent:
    """An open order, and when it was sent and released."""

    task: int
    at_s: float
    compute_s: float
    released_s: float
    """Infinite while it is held."""


class Timeline:
    """Queues the server's messages until each is due, and gives each update its times.

    It is the federation's view, which lags the network by whatever has not yet been received.
    """

    def __init__(self, paced: Medium | None, shared_band: bool = False) -> None:
        self._paced, self._shared_band = paced, shared_band
        self._last_arrival_s = 0.0
        self._early: dict[str, Arrival] = {}
        self._live: set[str] = set()
        self._sent: dict[str, _Sent] = {}
        self._waiting: list[tuple[float, int, Message]] = []
        self._ties = itertools.count()
        self._notices = LogThrottle(first=1)

    @property
    def next_s(self) -> float:
        """When the next message or paced upload is due."""
        due_s = self._waiting[0][0] if self._waiting else math.inf
        return min(due_s, self._paced.next_s) if self._paced else due_s

    def open(self, order: Order, now_s: float) -> bool:
        """Start the order's clock. False if its client is known to be gone."""
        if order.client not in self._live:
            self._put(0.0, Left(order.client, "it is not joined"))
            return False
        self.withdraw(order.client, now_s)
        released_s = math.inf if order.held else now_s
        self._sent[order.client] = _Sent(order.task, now_s, order.compute_s, released_s)
        return True

    def release(self, client: str, now_s: float) -> None:
        if sent := self._sent.get(client):
            sent.released_s = now_s
            self._pace(client, sent)

    def withdraw(self, client: str, now_s: float) -> None:
        self._sent.pop(client, None)
        if self._paced and self._early.pop(client, None):
            self._paced.drop(client, now_s)

    def retime(self, now_s: float) -> None:
        if self._paced:
            self._paced.retime(now_s)

    def add(self, report: Report, at_s: float) -> None:
        """Take a report that reached the server at `at_s`."""
        if not isinstance(report, Arrival):
            self._put(at_s, report)
        elif (sent := self._sent.get(report.client)) and sent.task == report.task:
            self._time(report, sent, at_s)

    def pop(self, until_s: float) -> Message | None:
        """Return the next message that is due by `until_s`, or None."""
        while self._paced and self._paced.next and self._paced.next_s <= until_s:
            self._deliver(self._paced.finish())
        while self._waiting and self._waiting[0][0] <= until_s:
            at_s, _, message = heapq.heappop(self._waiting)
            if self._still_true(message, at_s):
                return message
        return None

    def _time(self, answer: Arrival, sent: _Sent, at_s: float) -> None:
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
        arrival = replace(answer, compute_s=compute_s, upload_s=upload_s)
        if self._paced:
            self._early[client] = arrival
            self._pace(client, sent)
        elif arrival.passage:
            self._put(at_s, replace(arrival, air_s=min(arrival.air_s, upload_s)))
        else:
            # On a shared band it cannot have begun before the one ahead of it ended.
            since_s = at_s - self._last_arrival_s if self._shared_band else math.inf
            self._last_arrival_s = at_s
            air_s = min(upload_s, since_s, max(at_s - sent.released_s, 0.0))
            self._put(at_s, replace(arrival, air_s=air_s))

    def _pace(self, client: str, sent: _Sent) -> None:
        """Start a paced upload, if its update has arrived and has been released."""
        if self._paced and (arrival := self._early.get(client)) and sent.released_s < math.inf:
            trained_s = sent.at_s + arrival.compute_s
            self._paced.add(client, arrival.result.bits, trained_s, sent.released_s)

    def _deliver(self, upload: Upload) -> None:
        """Queue an update for when both its paced upload and its real one are over."""
        client, arrival = upload.client, self._early.pop(upload.client)
        late_s = max(arrival.upload_s - upload.taken_s, 0.0)
        if upload.lost:
            self._put(upload.end_s, Refused(client, upload.why_lost, arrival.task))
            return
        if _is_late(arrival.upload_s, upload.taken_s):
            self._notice(
                upload.end_s,
                "upload",
                f"the LAN or a host is slower than the paced rate: the update of {client} "
                f"took {arrival.upload_s:.3f} s, and its link allows {upload.taken_s:.3f} s",
            )
        timed = replace(arrival, upload_s=upload.taken_s + late_s, air_s=upload.air_s + late_s)
        self._put(upload.end_s + late_s, timed)

    def _still_true(self, message: Message, at_s: float) -> bool:
        """Apply a message that is due, and return False if its order is out of date."""
        if isinstance(message, Joined):
            self._live.add(message.client)
        elif isinstance(message, Left):
            self._live.discard(message.client)
            self.withdraw(message.client, at_s)
        elif not isinstance(message, Notice) and message.client and message.task is not None:
            sent = self._sent.get(message.client)
            if sent is None or sent.task != message.task:
                return False
            del self._sent[message.client]
        return True

    def _notice(self, at_s: float, topic: str, text: str) -> None:
        if message := self._notices.allow(topic, text):
            self._put(at_s, Notice(message))

    def _put(self, at_s: float, message: Message) -> None:
        heapq.heappush(self._waiting, (at_s, next(self._ties), message))


def _is_late(took_s: float, planned_s: float) -> bool:
    return took_s > planned_s * _LATE_RATIO + _LATE_S
