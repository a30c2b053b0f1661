"""The server's model, and the strategy that turns the clients' updates into its next version."""

import math
from collections.abc import Mapping
from contextlib import AbstractContextManager

import numpy as np

from pinchlab._errors import RunError
from pinchlab.fl_runtime.layout import Layout
from pinchlab.fl_runtime.own_code import blaming
from pinchlab.fl_runtime.strategies.loading import make_strategy
from pinchlab.fl_runtime.strategies.protocol import Aggregate, Setup, State, Update
from pinchlab.fl_runtime.strategies.vectors import norm
from pinchlab.fl_runtime.transport import Weights


class GlobalModel:
    """The shared model's weights, and the strategy that aggregates updates into them.

    The strategy may be a user's, so whatever goes wrong in it becomes an error that names it.
    """

    def __init__(self, setup: Setup, weights: Weights) -> None:
        self._name, self._layout = setup.settings.name, setup.layout
        self._strategy = make_strategy(setup)
        self.needs_start, self.needs_loss = self._strategy.needs_start, self._strategy.needs_loss
        self.weights = weights
        self.version = 0
        """How many times the strategy has aggregated."""

    def set_members(self, label_counts: Mapping[str, tuple[int, ...]]) -> None:
        with self._strategy_at_fault():
            self._strategy.set_members(label_counts)

    def add(self, update: Update) -> None:
        with self._strategy_at_fault():
            self._strategy.add(update)

    def aggregate(self) -> Aggregate | None:
        """Makes the next version, if the strategy has enough updates for one."""
        with self._strategy_at_fault():
            if (aggregate := self._strategy.aggregate(self.weights)) is None:
                return None
            self.weights = _as_model(aggregate, self._layout)
        self.version += 1
        return aggregate

    def forget_unfinished_round(self) -> None:
        """A strategy's state holds nothing of an open round, so restoring it drops the updates."""
        with self._strategy_at_fault():
            self._strategy.restore(self._strategy.state())

    def state(self) -> State:
        with self._strategy_at_fault():
            strategy = self._strategy.state()
        return {"weights": self.weights, "version": self.version, "strategy": strategy}

    def restore(self, state: State) -> None:
        self.weights, self.version = state["weights"], state["version"]
        self._strategy.restore(state["strategy"])

    def _strategy_at_fault(self) -> AbstractContextManager[None]:
        return blaming(f"strategy {self._name}", RunError)


def _as_model(aggregate: Aggregate, layout: Layout) -> Weights:
    """Checks the strategy's model, and rounds its integer buffers to whole numbers again."""
    model = np.ascontiguousarray(aggregate.model, np.float32)
    if model.shape != (layout.size,):
        raise ValueError(f"its model has shape {model.shape}, not ({layout.size},)")
    if len(aggregate.clients) != len(aggregate.coefficients):
        raise ValueError("it must give one coefficient for each client")
    if not math.isfinite(norm(model)):
        raise ValueError("its model holds NaN, infinity or huge values: training has diverged")
    whole = np.rint(model[layout.integers])
    if not np.array_equal(whole, model[layout.integers]):
        model = np.require(model, requirements="W")
        model[layout.integers] = whole
    # Orders share it without a copy, so a strategy that changed it in place would corrupt them.
    model.flags.writeable = False
    return model
