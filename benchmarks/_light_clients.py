"""Real clients whose learners do no training.

python -m benchmarks._light_clients ADDRESS SIZE NAME...
"""

import os
import sys
from dataclasses import dataclass

from benchmarks._light_task import flat_layout
from pinchlab._children import watch_parent
from pinchlab.fl_runtime.network.client import Host, run_clients
from pinchlab.fl_runtime.transport import Order, Trained


@dataclass(frozen=True)
class EchoLearner:
    layout_digest: str
    label_counts: tuple[int, ...] = (5, 5)

    def train(self, order: Order) -> Trained:
        return Trained(order.weights)


if __name__ == "__main__":
    watch_parent(lambda: os._exit(0))
    address, size, *names = sys.argv[1:]
    learner = EchoLearner(flat_layout(int(size)).digest)
    run_clients(Host(address, lambda *_: learner), dict.fromkeys(names, address))
