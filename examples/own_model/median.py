"""Your own strategy: the coordinate-wise median of a round's results."""

import numpy as np

from pinchlab.fl_runtime.strategies.protocol import Aggregate, Setup, State, Strategy, Update
from pinchlab.fl_runtime.transport import Weights


class Median(Strategy):
    synchronous = True

    def __init__(self, setup: Setup) -> None:
        self.updates: list[Update] = []

    def add(self, update: Update) -> None:
        self.updates.append(update)

    def aggregate(self, model: Weights) -> Aggregate:
        updates, self.updates = self.updates, []
        median = np.median([update.weights for update in updates], axis=0)
        clients = [update.client for update in updates]
        return Aggregate(median, clients, [1 / len(clients)] * len(clients))

    def state(self) -> State:
        return {}  # nothing outlives a round

    def restore(self, state: State) -> None:
        self.updates = []
