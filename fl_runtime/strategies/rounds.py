"""Synchronous rules: FedAvg (McMahan et al. 2017, Luo et al. 2022), q-FedAvg (Li et al. 2020)."""

from typing import ClassVar

import numpy as np

from pinchlab.fl_runtime.strategies.protocol import Aggregate, Setup, State, Strategy, Update
from pinchlab.fl_runtime.strategies.vectors import DeltaSum
from pinchlab.fl_runtime.transport import Weights

_LOSS_RANGE = (1e-10, 1e10)


class FedAvg(Strategy):
    """Adds a weighted mean of a round's updates to the model."""

    synchronous: ClassVar[bool] = True
    needs_start: ClassVar[bool] = True

    def __init__(self, setup: Setup) -> None:
        self._unbiased = setup.settings.averaging == "unbiased"
        self._sum = DeltaSum(setup.layout)

    def add(self, update: Update) -> None:
        scale = update.importance if self._unbiased else float(update.draws * update.samples)
        self._sum.add(update.client, scale, update.weights, update.start)

    def aggregate(self, model: Weights) -> Aggregate:
        return self._sum.flush(model, 1.0 if self._unbiased else 1 / sum(self._sum.scales))

    def state(self) -> State:
        return {}

    def restore(self, state: State) -> None:
        self._sum.clear()


class QFedAvg(Strategy):
    """FedAvg that gives more weight to clients with a higher loss, for fairness."""

    synchronous: ClassVar[bool] = True
    needs_start: ClassVar[bool] = True
    needs_loss: ClassVar[bool] = True

    def __init__(self, setup: Setup) -> None:
        self._exponent = setup.settings.fairness
        self._lipschitz = 1 / setup.learning_rate
        self._parameters = setup.layout.parameters
        # A power of the loss can leave float32's range.
        self._sum = DeltaSum(setup.layout, np.float64)
        self._divisor = 0.0

    def add(self, update: Update) -> None:
        assert update.loss is not None and update.start is not None
        loss = float(np.clip(update.loss, *_LOSS_RANGE))
        if update.update_norm is None:
            delta = update.weights[self._parameters] - update.start[self._parameters]
            squared = float(np.einsum("i,i", delta, delta, dtype=np.float64))
        else:
            # A codec's noise would lengthen the decoded update, and so shorten every step.
            squared = update.update_norm**2
        scale = update.draws * loss**self._exponent
        self._sum.add(update.client, scale, update.weights, update.start)
        self._divisor += scale * (1 + self._exponent * self._lipschitz * squared / loss)

    def aggregate(self, model: Weights) -> Aggregate:
        divisor, self._divisor = self._divisor, 0.0
        return self._sum.flush(model, 1 / divisor)

    def state(self) -> State:
        return {}

    def restore(self, state: State) -> None:
        self._sum.clear()
        self._divisor = 0.0
