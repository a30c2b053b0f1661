"""What a policy is told. `Now` is public, and nothing in it lets a policy change the run."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from pinchlab.controller.optimizer.following.route import Airtimes, Turn
from pinchlab.controller.optimizer.plan import Plan
from pinchlab.controller.policies.history import History
from pinchlab.controller.records.events import Event
from pinchlab.drivers.carriage.track import Track
from pinchlab.fl_runtime.seeds import Purpose, stream

ByClient = Callable[[float], Mapping[str, float]]


@dataclass(frozen=True)
class Now:
    """The state of the run at the step that a policy is asked about."""

    step: int
    """The number of rounds or arrivals done."""
    train_s: float
    clients: tuple[str, ...]
    """The clients that have joined and not left."""
    x_m: float
    """Where the antenna is."""
    plan: Plan
    label_counts: Mapping[str, Sequence[int]]
    snr_db: ByClient
    """Each client's calibrated SNR with the antenna at a place."""
    upload_s: ByClient
    """The time that each client's upload would take with the antenna at a place."""
    _seed: int
    _history: History
    _airtimes: Callable[[], Airtimes]
    _track: Callable[[], Track]

    @cached_property
    def rng(self) -> np.random.Generator:
        """A random generator that depends on the seed and the step alone, so that a run repeats."""
        return stream(self._seed, Purpose.POLICY, self.step)

    def history(self, event: str) -> list[Event]:
        """The run's events of one kind so far, oldest first."""
        return self._history.table(event)

    def latest(self, key: str) -> dict[str, Any]:
        """Return this key of each client's newest arrival, such as its `loss`."""
        return self._history.latest(key)

    def route_s(self, route: Sequence[tuple[str, float] | Turn]) -> float:
        """The model's time for a round that takes this route from here, with its travel."""
        return self._airtimes().route_s([Turn(*turn) for turn in route], self._track())

    def crest_m(self, clients: Sequence[str], x_m: float, within_m: float = 0.05) -> float:
        """The place near `x_m` where these clients' uploads end soonest. Without a map, `x_m`."""
        return self._airtimes().crest_m(
            [clients] if isinstance(clients, str) else clients, x_m, within_m
        )
