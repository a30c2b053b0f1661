"""Rules that average a window of K results on every arrival.

FedRAW (Bajpai et al. 2026), and FedFa (Xu et al. 2024), which is FedRAW with both its parts off.
"""

from collections.abc import Mapping, Sequence
from typing import ClassVar, NamedTuple

import numpy as np

from pinchlab.fl_runtime.settings import StrategySettings
from pinchlab.fl_runtime.strategies.protocol import Aggregate, Setup, State, Strategy, Update
from pinchlab.fl_runtime.strategies.rarity import buffer_weights, count_table, rarity_scores
from pinchlab.fl_runtime.strategies.vectors import add_scaled
from pinchlab.fl_runtime.transport import Weights

# This many roundings in float64 stay some thirty times below one in float32.
_MAX_ROUNDINGS = 2**22


class WindowRule(NamedTuple):
    """The settings in which FedRAW differs from FedFa."""

    deduplicate: bool
    rarity: str
    cap: float | None

    @classmethod
    def of(cls, settings: StrategySettings) -> "WindowRule":
        if settings.name == "fedfa":
            return cls(False, "none", None)
        return cls(settings.deduplicate, settings.rarity, settings.cap)


class _Slot(NamedTuple):
    """One client's model in the buffer."""

    client: str
    weights: Weights
    norm: float


class WindowAverage(Strategy):
    """Replaces the model with a weighted mean of the last K results, at every arrival.

    It keeps the sum of S_j w_j up to date, so that an arrival costs the same whatever K.
    """

    synchronous: ClassVar[bool] = False
    needs_full_buffer: ClassVar[bool] = True

    def __init__(self, setup: Setup) -> None:
        self._size = setup.settings.sample_size
        self._rule = WindowRule.of(setup.settings)
        self._live = frozenset(setup.clients)
        self._scores: dict[str, float] = {}
        self._slots: list[_Slot] = []
        self._filled = False
        self._total = np.zeros(setup.layout.size)
        # The sizes of all the sums rounded since the total was last added up afresh.
        self._rounded = 0.0

    def set_members(self, label_counts: Mapping[str, Sequence[int]]) -> None:
        self._live = frozenset(label_counts)
        if self._rule.rarity == "none" or not label_counts:
            self._scores = dict.fromkeys(label_counts, 1.0) | self._scores
            return
        table = count_table(list(label_counts.values()))
        scores = dict(zip(label_counts, rarity_scores(table).tolist(), strict=True))
        before = self._scores
        self._scores = scores | before if self._rule.rarity == "fixed" else before | scores
        if any(self._scores[slot.client] != before[slot.client] for slot in self._slots):
            self._add_up()

    def add(self, update: Update) -> None:
        needed = self._size
        if self._rule.deduplicate and len(self._live) < self._size:
            # Nothing would ever evict the slots of those who left, and they would anchor the model.
            needed = len(self._live)
            for place in reversed(range(len(self._slots))):
                if self._slots[place].client not in self._live:
                    self._remove(place)
        self._insert(_Slot(update.client, update.weights, update.norm))
        self._filled |= len(self._slots) >= needed

        size = sum(self._scores[slot.client] * slot.norm for slot in self._slots)
        self._rounded += size
        if self._rounded > _MAX_ROUNDINGS * size:
            self._add_up()

    def _insert(self, new: _Slot) -> None:
        score = self._scores[new.client]
        if self._rule.deduplicate:
            for place, old in enumerate(self._slots):
                if old.client == new.client:
                    add_scaled(self._total, score, new.weights, old.weights)
                    self._slots[place] = new
                    return
        if len(self._slots) == self._size:
            self._remove(0)
        add_scaled(self._total, score, new.weights)
        self._slots.append(new)

    def _remove(self, place: int) -> None:
        slot = self._slots.pop(place)
        add_scaled(self._total, -self._scores[slot.client], slot.weights)

    def _add_up(self) -> None:
        """Compute the sum afresh, which clears the rounding errors that have built up."""
        self._total.fill(0)
        self._rounded = 0.0
        for slot in self._slots:
            add_scaled(self._total, self._scores[slot.client], slot.weights)
            self._rounded += self._scores[slot.client] * slot.norm

    def aggregate(self, model: Weights) -> Aggregate | None:
        if not self._filled:
            return None
        clients = [slot.client for slot in self._slots]
        scores = np.array([self._scores[client] for client in clients])
        weights = buffer_weights(scores, self._rule.cap)
        # The least score is never capped. Only the capped slots need a pass of their own.
        level = float(weights[scores.argmin()] / scores.min())
        capped = np.flatnonzero(weights < level * scores * (1 - 1e-12))
        total = self._total.copy() if capped.size else self._total
        for place in capped:
            add_scaled(total, weights[place] / level - scores[place], self._slots[place].weights)
        mean = np.empty_like(model)
        np.multiply(total, level, out=mean)
        return Aggregate(mean, clients, weights.tolist())

    def state(self) -> State:
        return {
            "scores": self._scores,
            "slots": self._slots,
            "filled": self._filled,
            "total": self._total,
            "rounded": self._rounded,
        }

    def restore(self, state: State) -> None:
        self._scores, self._filled = state["scores"], state["filled"]
        self._slots = [_Slot(*slot) for slot in state["slots"]]
        self._total, self._rounded = state["total"], state["rounded"]
