"""What a strategy is given and what it returns. Strategies do no I/O."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol, runtime_checkable

from pinchlab.fl_runtime.layout import Layout
from pinchlab.fl_runtime.settings import StrategySettings
from pinchlab.fl_runtime.transport import Weights

State = dict[str, Any]
"""JSON's own values, with NumPy arrays anywhere among them."""


@dataclass(frozen=True)
class Setup:
    """The one argument of a strategy's constructor."""

    settings: StrategySettings
    layout: Layout
    clients: tuple[str, ...]
    learning_rate: float


@dataclass(frozen=True)
class Update:
    """One client's result: finite, of the model's size, and delivered once. Never change it."""

    client: str
    weights: Weights
    norm: float
    """The Euclidean norm of `weights`."""
    samples: int = 1
    start: Weights | None = None
    """The model that it was trained from, if the strategy `needs_start`."""
    loss: float | None = None
    """The client's loss at that model, if the strategy `needs_loss`."""
    staleness: int = 0
    """Aggregations since that model."""
    draws: int = 1
    """m_i: how often the client was drawn this round."""
    importance: float = 1.0
    """m_i p_i / (K q_i), in a synchronous round."""
    update_norm: float | None = None
    """Under a codec, if the strategy `needs_loss`: the norm of the change that was encoded."""


@dataclass(frozen=True)
class Aggregate:
    """A new model in a new array, with the clients and coefficients that made it."""

    model: Weights
    clients: Sequence[str]
    coefficients: Sequence[float]


@runtime_checkable
class Strategy(Protocol):
    """An aggregation rule: it is given each update, and then asked for the new model."""

    synchronous: ClassVar[bool]
    needs_start: ClassVar[bool] = False
    needs_loss: ClassVar[bool] = False
    needs_full_buffer: ClassVar[bool] = False
    """Whether it first aggregates only after `sample_size` arrivals."""

    @classmethod
    def models_kept(cls, sample_size: int, clients_heard: int) -> int:
        """Return the most models that it holds between steps. A sum in float64 counts as two."""
        return 0 if cls.synchronous else sample_size + 2

    @classmethod
    def arrivals_per_aggregate(cls, sample_size: int) -> int:
        """Return how many asynchronous arrivals go by from one new model to the next."""
        return 1

    def set_members(self, label_counts: Mapping[str, Sequence[int]]) -> None:
        """Hear of the live clients, before the first update and after a join or leave."""
        return

    @abstractmethod
    def add(self, update: Update) -> None: ...

    @abstractmethod
    def aggregate(self, model: Weights) -> Aggregate | None:
        """Return the new model, or None to keep the old.

        It is called after each arrival, or after each round that had one.
        """

    @abstractmethod
    def state(self) -> State:
        """What a checkpoint must hold. Leave out the updates of an unfinished round."""

    @abstractmethod
    def restore(self, state: State) -> None:
        """Go back to a `state`, forgetting any unfinished round."""
