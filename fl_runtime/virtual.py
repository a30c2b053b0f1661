"""A transport with no sockets and no waiting: time jumps to the next arrival."""

import heapq
import math
from collections import deque
from collections.abc import Mapping

from pinchlab.fl_runtime.strategies.protocol import State
from pinchlab.fl_runtime.transport import (
    Arrival,
    Joined,
    Learner,
    Message,
    Order,
    Refused,
    UploadTime,
)


class VirtualClock:
    """An order takes its `compute_s`, plus the upload time as of its dispatch.

    It is trained only when it arrives, so a superseded order costs nothing.
    """

    def __init__(self, learners: Mapping[str, Learner], upload_time: UploadTime, bits: int) -> None:
        self._learners = learners
        self._upload_time = upload_time
        self._bits = bits
        self._now_s = 0.0
        self._joining = deque(learners)
        self._orders: dict[str, tuple[Order, float]] = {}
        self._due: list[tuple[float, int, str]] = []

    def now_s(self) -> float:
        return self._now_s

    def advance(self, seconds: float) -> None:
        """Let time pass with nobody listening. What falls due meanwhile waits."""
        self._now_s += seconds

    def send(self, order: Order) -> None:
        upload_s = float(self._upload_time(order.client, self._bits))
        due_s = self._now_s + order.compute_s + (upload_s if math.isfinite(upload_s) else 0.0)
        self._orders[order.client] = order, upload_s
        heapq.heappush(self._due, (due_s, order.task, order.client))

    def receive(self, until_s: float) -> Message | None:
        if self._joining:
            client = self._joining.popleft()
            return Joined(client, self._learners[client].label_counts)
        while self._due and self._due[0][0] <= until_s:
            due_s, task, client = heapq.heappop(self._due)
            if client in self._orders and self._orders[client][0].task == task:
                order, upload_s = self._orders.pop(client)
                self._now_s = max(self._now_s, due_s)
                if not math.isfinite(upload_s):
                    return Refused(client, "its link carries nothing", task)
                result = self._learners[client].train(order)
                return Arrival(client, task, result, order.compute_s, upload_s)
        self._now_s = max(self._now_s, until_s)
        return None

    def state(self) -> State:
        return {
            "now_s": self._now_s,
            "joining": list(self._joining),
            "orders": [(vars(order), upload_s) for order, upload_s in self._orders.values()],
            "due": self._due,
        }

    def restore(self, state: State) -> None:
        self._now_s, self._joining = state["now_s"], deque(state["joining"])
        self._orders = {
            order["client"]: (Order(**order), upload_s) for order, upload_s in state["orders"]
        }
        self._due = [(due_s, task, client) for due_s, task, client in state["due"]]
