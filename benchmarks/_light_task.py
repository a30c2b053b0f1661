"""A task with no data and no torch, for timing the runtime alone."""

from collections.abc import Mapping

import numpy as np

from pinchlab.fl_runtime.federation import Federation, Step
from pinchlab.fl_runtime.layout import Entry, Layout
from pinchlab.fl_runtime.settings import LocalSettings
from pinchlab.fl_runtime.transport import Weights


def flat_layout(size: int) -> Layout:
    return Layout([Entry("weights", (size,), "float32", "parameter")])


class LightTask:
    rare_clients = ()

    def __init__(self, size: int, local: LocalSettings | None = None) -> None:
        self.layout = flat_layout(size)
        self.local = local or LocalSettings(compute_s=None)

    def initial_weights(self) -> Weights:
        return np.zeros(self.layout.size, np.float32)

    def evaluate(self, weights: Weights) -> dict[str, float]:
        return {}


def take_step(federation: Federation, q: Mapping[str, float] | None = None) -> Step:
    """A round, drawn uniformly unless `q` is given; or an arrival."""
    if not federation._strategy.synchronous:
        return federation.next_arrival()
    names = federation._index
    return federation.run_round(federation.draw(q or dict.fromkeys(names, 1 / len(names))))
