"""The few places on a map that are worth a replay of an asynchronous run."""

from functools import cached_property

import numpy as np

from pinchlab._arrays import Floats
from pinchlab.controller.optimizer.band import band_of
from pinchlab.controller.optimizer.mapped.search import lowest_minima
from pinchlab.controller.optimizer.mapped.typical import most_typical, rows_near
from pinchlab.controller.optimizer.problem import Problem

_CRESTS = 12
_ZOOM = np.array([0, *np.linspace(-0.9, 0.9, 10)])


class ArrivalScreen:
    """Judges every point of a map by the clients' rates of arrival, with no replay.

    The least share of the arrivals that any label has stands in for the least influence.
    """

    def __init__(self, problem: Problem, label_counts: Floats) -> None:
        assert problem.map
        self._problem, self._map = problem, problem.map
        self._mix = (label_counts / label_counts.sum(1, keepdims=True))[:, label_counts.any(0)]

    @cached_property
    def shares_and_rates(self) -> tuple[Floats, Floats]:
        """The least label's share of the arrivals, and the arrivals a second, at each point."""
        return self._judge(self._map.table)

    def candidates_m(self, held: Problem, min_arrival_share: float) -> Floats:
        """The crests of the share, of the rate and of their product that `held` allows."""
        shares, rates = self.shares_and_rates
        allowed = held.allows_each(self._map.x_m)
        least_rate = min_arrival_share * rates[allowed].max()
        found = []
        for share_power, rate_power, count in ((1, 0, _CRESTS), (1, 1, _CRESTS), (0, 1, 2)):

            def cost(shares: Floats, rates: Floats) -> Floats:
                merit = shares**share_power * rates**rate_power  # noqa: B023
                return np.where(rates >= least_rate, -merit, np.inf)

            x_m = self._map.x_m[
                lowest_minima(np.where(allowed, cost(shares, rates), np.inf), count)
            ]
            low_m, high_m = np.array([held.stretch_at(each) for each in x_m.tolist()]).T
            around_m = np.clip(x_m + self._map.step_m * _ZOOM[:, None], low_m, high_m)
            costs = cost(*self._judge(self._map.expected(around_m.ravel()))).reshape(around_m.shape)
            found.append(around_m[costs.argmin(0), np.arange(len(x_m))])
        return np.unique(np.concatenate(found))

    def typical_place(self, x_m: float) -> float:
        """The spot near `x_m` that is most typical in both the share and the rate."""
        rows = rows_near(self._problem, x_m)
        typical = most_typical([each[rows] for each in self.shares_and_rates])
        return float(self._map.x_m[rows[typical]])

    def _judge(self, t: Floats) -> tuple[Floats, Floats]:
        each = band_of(self._problem).rough_rates(t)
        rates = each.sum(1)
        # Rounding must not choose between places whose shares are the same, as on a full band.
        return ((each @ self._mix).min(1) / rates).round(12), rates
