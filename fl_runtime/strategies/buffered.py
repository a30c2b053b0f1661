"""Rules that step once in K arrivals: FedBuff (Nguyen et al. 2022), CA2FL (Wang et al. 2024)."""

import math
from typing import ClassVar

import numpy as np

from pinchlab.fl_runtime.strategies.protocol import Aggregate, Setup, State, Strategy, Update
from pinchlab.fl_runtime.strategies.vectors import DeltaSum, add_scaled
from pinchlab.fl_runtime.transport import Weights


class _Buffered(Strategy):
    """A rule that makes a new model each time that its buffer of K updates is full."""

    synchronous: ClassVar[bool] = False
    needs_start: ClassVar[bool] = True
    needs_full_buffer: ClassVar[bool] = True

    @classmethod
    def arrivals_per_aggregate(cls, sample_size: int) -> int:
        return sample_size


class FedBuff(_Buffered):
    """Adds the mean of K updates to the model, each scaled down by its staleness."""

    @classmethod
    def models_kept(cls, sample_size: int, clients_heard: int) -> int:
        return 1

    def __init__(self, setup: Setup) -> None:
        self._size = setup.settings.sample_size
        self._rate = setup.settings.server_rate
        self._sum = DeltaSum(setup.layout)

    def add(self, update: Update) -> None:
        scale = 1 / self._size / math.sqrt(1 + update.staleness)
        self._sum.add(update.client, scale, update.weights, update.start)

    def aggregate(self, model: Weights) -> Aggregate | None:
        return self._sum.flush(model, self._rate) if len(self._sum.clients) >= self._size else None

    def state(self) -> State:
        return {"sum": self._sum.state()}

    def restore(self, state: State) -> None:
        self._sum.restore(state["sum"])


class CA2FL(_Buffered):
    """FedBuff with a cache of each client's last update, which stands in for the absent."""

    @classmethod
    def models_kept(cls, sample_size: int, clients_heard: int) -> int:
        # The sum, the cache's mean in float64, the cache, and the updates since the last step.
        return 1 + 2 + clients_heard + sample_size

    def __init__(self, setup: Setup) -> None:
        self._size = setup.settings.sample_size
        self._rate = setup.settings.server_rate
        self._clients = len(setup.clients)
        self._parameters = setup.layout.parameters
        self._sum = DeltaSum(setup.layout)
        self._cached: dict[str, Weights] = {}
        self._cached_mean = np.zeros(self._parameters.stop)
        self._fresh: dict[str, Weights] = {}

    def add(self, update: Update) -> None:
        self._sum.add(update.client, 1 / self._size, update.weights, update.start)
        if update.client in self._cached:
            add_scaled(self._sum.deltas, -1 / self._size, self._cached[update.client])
        assert update.start is not None
        parameters = self._parameters
        self._fresh[update.client] = update.weights[parameters] - update.start[parameters]

    def aggregate(self, model: Weights) -> Aggregate | None:
        if len(self._sum.clients) < self._size:
            return None
        add_scaled(self._sum.deltas, 1.0, self._cached_mean)
        for client, delta in self._fresh.items():
            add_scaled(self._cached_mean, 1 / self._clients, delta, self._cached.get(client))
        self._cached |= self._fresh
        self._fresh = {}
        return self._sum.flush(model, self._rate)

    def state(self) -> State:
        return {
            "sum": self._sum.state(),
            "cached": self._cached,
            "cached_mean": self._cached_mean,
            "fresh": self._fresh,
        }

    def restore(self, state: State) -> None:
        self._sum.restore(state["sum"])
        self._cached, self._cached_mean = state["cached"], state["cached_mean"]
        self._fresh = state["fresh"]
