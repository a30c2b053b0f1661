"""Your own strategy: the coordinate-wise median of a round's results."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pinchlab import Aggregate, Setup, Strategy, Update


class Median(Strategy):
    synchronous = True

    def __init__(self, setup: Setup) -> None:
        self.updates: list[Update] = []

    def add(self, update: Update) -> None:
        self.updates.append(update)

    def aggregate(self, model: NDArray[np.float32]) -> Aggregate:
        updates, self.updates = self.updates, []
        median = np.median([update.weights for update in updates], axis=0)
        clients = [update.client for update in updates]
        return Aggregate(median, clients, [1 / len(clients)] * len(clients))

    def state(self) -> dict[str, Any]:
        return {}  # nothing outlives a round

    def restore(self, state: dict[str, Any]) -> None:
        self.updates = []
