"""Packs a client's updates, and keeps its codec's memory between tasks."""

from copy import deepcopy
from dataclasses import replace
from typing import Any

from pinchlab.fl_runtime.codecs.packing import Packing
from pinchlab.fl_runtime.codecs.protocol import Memory
from pinchlab.fl_runtime.seeds import Purpose, stream
from pinchlab.fl_runtime.strategies.vectors import norm
from pinchlab.fl_runtime.transport import NO_WEIGHTS, Order, Trained


class UpdatePacker:
    """Packs one client's updates for upload.

    The codec's memory advances only when an update is confirmed as used. A probe, or a task that
    was late, lost or withdrawn, therefore leaves it as it was.
    """

    def __init__(self, packing: Packing) -> None:
        self._packing = packing
        self.memory: Memory = {}
        self._if_used: tuple[int, Memory] | None = None

    def pack(self, order: Order, trained: Trained) -> Trained:
        """Return the result of a task with its weights replaced by their packed bytes."""
        memory, rng = deepcopy(self.memory), stream(order.seed, Purpose.CODEC)
        packed = self._packing.pack(order.weights, trained.weights, memory, rng)
        self._if_used = order.task, memory
        if order.measure and self._packing.has_codec:
            update = self._packing.update(order.weights, trained.weights)
            trained = replace(trained, update_norm=norm(update))
        return replace(trained, weights=NO_WEIGHTS, packed=packed)

    def confirm(self, task: int | None) -> None:
        """Keep the memory that the last `pack` left if that was `task`, or else drop it."""
        if self._if_used and self._if_used[0] == task:
            self.memory = self._if_used[1]
        self._if_used = None

    def state(self) -> list[Any]:
        return [self.memory, self._if_used]

    def restore(self, state: list[Any]) -> None:
        self.memory, self._if_used = state
