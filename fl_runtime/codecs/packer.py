"""A client's side of packing, with the memory that its codec keeps between tasks."""

from copy import deepcopy
from dataclasses import replace
from typing import Any

from pinchlab.fl_runtime.codecs.packing import Packing
from pinchlab.fl_runtime.codecs.protocol import Memory
from pinchlab.fl_runtime.seeds import Purpose, stream
from pinchlab.fl_runtime.strategies.vectors import norm
from pinchlab.fl_runtime.transport import NO_WEIGHTS, Order, Trained


class UpdatePacker:
    """Memory moves on only when the server says that it used the update.

    A probe, or a task that was late, lost or withdrawn, therefore leaves it as it was.
    """

    def __init__(self, packing: Packing) -> None:
        self._packing = packing
        self.memory: Memory = {}
        self._if_used: tuple[int, Memory] | None = None

    def pack(self, order: Order, trained: Trained) -> Trained:
        memory, rng = deepcopy(self.memory), stream(order.seed, Purpose.CODEC)
        packed = self._packing.pack(order.weights, trained.weights, memory, rng)
        self._if_used = order.task, memory
        if order.measure and self._packing.has_codec:
            update = self._packing.update(order.weights, trained.weights)
            trained = replace(trained, update_norm=norm(update))
        return replace(trained, weights=NO_WEIGHTS, packed=packed)

    def confirm(self, task: int | None) -> None:
        """`task` is the last whose update was used. Any other is forgotten."""
        if self._if_used and self._if_used[0] == task:
            self.memory = self._if_used[1]
        self._if_used = None

    def state(self) -> list[Any]:
        return [self.memory, self._if_used]

    def restore(self, state: list[Any]) -> None:
        self.memory, self._if_used = state
