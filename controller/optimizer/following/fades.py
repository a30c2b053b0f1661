"""Upload times on a map, for an antenna that passes through the fades or rests on a crest."""

import math
from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np
from scipy.ndimage import uniform_filter1d

from pinchlab._arrays import Floats, Intervals, lie_within, nearest_allowed
from pinchlab.controller.optimizer.mapped.latencies import MappedLatencies

_PASSING_M = 0.05
"""A moving antenna gets the mean rate over this length, which holds several fades."""


class FadeTable:
    """Each client's upload time at every half step of a map. Clients are given by column."""

    def __init__(
        self, upload_s: Callable[[Floats], Floats], allowed: Intervals, mapped: MappedLatencies
    ) -> None:
        self._allowed, self._low_m, high_m = allowed, allowed[0][0], allowed[-1][1]
        steps = max(math.ceil(2 * (high_m - self._low_m) / mapped.step_m - 1e-6), 1)
        self._step_m = (high_m - self._low_m) / steps or 1.0
        self.x_m = np.linspace(self._low_m, high_m, steps + 1)
        self.may_rest = lie_within(allowed, self.x_m)
        self._exact_s = upload_s(self.x_m)
        self.resting_s = self._mean(self._exact_s, 2 * mapped.room.repeatability_m)
        """The mean over where the carriage may come to rest, (X, N)."""

    def passing_s(self, x_m: Floats) -> Floats:
        """The upload times (X, N) at the mean rates about these positions."""
        rows = np.rint((x_m - self._low_m) / self._step_m).astype(np.intp)
        return np.asarray(1 / self._passing_rates[rows.clip(0, len(self.x_m) - 1)])

    def rate_at_rest(self, column: int, x_m: float) -> float:
        """The uploads a second of one client."""
        place = min(max((x_m - self._low_m) / self._step_m, 0.0), len(self.x_m) - 1.000001)
        below = int(place)
        low_s, high_s = self.resting_s[below : below + 2, column].tolist()
        return float(1 / (low_s + (place - below) * (high_s - low_s)))

    def best_m(
        self, columns: Sequence[int], x_m: float, within_m: float, cost: Callable[[Floats], Floats]
    ) -> float:
        """The allowed place near `x_m` at which these clients' upload times cost least."""
        x_m = nearest_allowed(self._allowed, x_m)
        first, last = self.x_m.searchsorted([x_m - within_m, x_m + within_m]).tolist()
        rows = first + np.flatnonzero(self.may_rest[first:last])
        if not len(rows):
            return x_m
        costs = cost(self.resting_s[rows[:, None], columns])
        # Of equal places, as where rates come in steps, the nearest saves travel.
        tied_m = self.x_m[rows[costs <= costs.min() * (1 + 1e-9)]]
        return float(tied_m[np.abs(tied_m - x_m).argmin()])

    @cached_property
    def _passing_rates(self) -> Floats:
        # A running sum may round a tiny rate to below 0.
        rates = 1 / self._exact_s
        return np.asarray(np.maximum(self._mean(rates, _PASSING_M), rates.min(0)))

    def _mean(self, values: Floats, length_m: float) -> Floats:
        size = 1 + 2 * round(length_m / 2 / self._step_m)
        return values if size == 1 else np.asarray(uniform_filter1d(values, size, axis=0))
