"""A task with no data and no torch, for timing the runtime alone."""

import numpy as np

from pinchlab.fl_runtime.layout import Layout
from pinchlab.fl_runtime.settings import LocalSettings
from pinchlab.fl_runtime.transport import Weights


class LightTask:
    rare_clients = ()

    def __init__(self, size: int, local: LocalSettings | None = None) -> None:
        self.layout = Layout.flat(size)
        self.local = local or LocalSettings(compute_s=None)

    def initial_weights(self) -> Weights:
        return np.zeros(self.layout.size, np.float32)

    def evaluate(self, weights: Weights) -> dict[str, float]:
        return {}
