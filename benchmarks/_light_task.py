"""A task with no data and no torch, for timing the runtime alone."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from pinchlab.fl_runtime.checkpoint import read_state, write_checkpoint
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

    def evaluate(self, weights: Weights, reported: object) -> dict[str, float]:
        return {}


def take_step(federation: Federation, q: Mapping[str, float] | None = None) -> Step:
    """A round, drawn uniformly unless `q` is given; or an arrival."""
    if not federation._settings.synchronous:
        with federation.timed_step():
            while True:
                federation.wait_for_anyone()
                federation.start_tasks(federation.idle_clients)
                if result := federation.receive():
                    return federation.aggregate_arrival(result)
    names = federation._index
    return federation.run_round(federation.draw(q or dict.fromkeys(names, 1 / len(names))))


def save(federation: Federation, path: Path, seq: int = -1) -> None:
    """Checkpoints a federation alone, with the number of the last event in its log."""
    write_checkpoint(path, {"seq": seq, "federation": federation.state()})


def restore(federation: Federation, path: Path) -> int:
    """Returns the number that `save` was given."""
    state = read_state(path)
    federation.restore(state["federation"])
    return state["seq"]
