"""Arithmetic on whole models, in blocks that fit the cache: no model-sized temporaries."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pinchlab.fl_runtime.layout import Layout
from pinchlab.fl_runtime.strategies.protocol import Aggregate
from pinchlab.fl_runtime.transport import Weights

Vector = NDArray[np.floating[Any]]
_BLOCK = 2**15


def norm(vector: Vector) -> float:
    """Return the Euclidean norm. It is not finite if a value is not, or if sums could overflow."""
    with np.errstate(over="ignore", invalid="ignore"):
        return math.sqrt(np.dot(vector, vector))


def add_scaled(total: Vector, scale: float, vector: Vector, minus: Vector | None = None) -> None:
    """total += scale * (vector - minus), in the precision of `total`."""
    scratch = np.empty(min(_BLOCK, total.size), total.dtype)
    for start in range(0, total.size, _BLOCK):
        block = slice(start, start + _BLOCK)
        part = total[block]
        term = scratch[: part.size]
        if minus is None:
            np.multiply(vector[block], scale, out=term, dtype=total.dtype)
        else:
            np.subtract(vector[block], minus[block], out=term, dtype=total.dtype)
            term *= scale
        part += term


class DeltaSum:
    """A running sum of weighted updates, so that no update need be kept.

    Parameters move by the sum of deltas. Buffers (BatchNorm's statistics) become a convex mean of
    the clients' values instead, since a step of more than 1 could make a variance negative.
    """

    def __init__(self, layout: Layout, dtype: type[np.floating[Any]] = np.float32) -> None:
        self._layout = layout
        self.deltas: Vector = np.zeros(layout.parameters.stop, dtype)
        self._buffers: Vector = np.zeros(layout.size - self.deltas.size)
        self.clients: list[str] = []
        self.scales: list[float] = []

    def add(self, client: str, scale: float, weights: Weights, start: Weights | None) -> None:
        assert start is not None
        parameters = self._layout.parameters
        add_scaled(self.deltas, scale, weights[parameters], start[parameters])
        add_scaled(self._buffers, scale, weights[self._layout.buffers])
        self.clients.append(client)
        self.scales.append(scale)

    def flush(self, model: Weights, factor: float = 1.0) -> Aggregate:
        """Move `model` by `factor` times the sum, and start a new sum."""
        if factor != 1.0:
            self.deltas *= factor
        moved = np.empty_like(model)
        parameters = self._layout.parameters
        np.add(model[parameters], self.deltas, out=moved[parameters])
        moved[self._layout.buffers] = self._buffers / sum(self.scales)
        aggregate = Aggregate(moved, self.clients, [factor * scale for scale in self.scales])
        self.clear()
        return aggregate

    def clear(self) -> None:
        self.deltas.fill(0)
        self._buffers.fill(0)
        self.clients, self.scales = [], []

    def state(self) -> list[Any]:
        return [self.deltas, self._buffers, self.clients, self.scales]

    def restore(self, state: list[Any]) -> None:
        self.deltas, self._buffers, self.clients, self.scales = state
