"""A sweep arranged for fitting: one noise bandwidth, sorted by client, grouped by place.

Readings taken at nearly one position share that position's ripple and multipath, so they are worth
less than as many separate stops. Such a stretch of guide is a *place*, and one client's readings
at one place are a *point*.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from pinchlab._arrays import Floats
from pinchlab.calibration.sweep import Sweep

Ints = NDArray[np.intp]
Flags = NDArray[np.bool_]
Geometry = Mapping[str, tuple[float | None, float | None]]
"""Surveyed (u_m, r_m) by client. None leaves that value to the fit."""

MOST_PLACES = 500
SHORTEST_SWEEP_M = 0.1
"""Over less, a slope is the room's multipath and not the guide's loss."""
_BLOCK_ROWS = 12_000


@dataclass(frozen=True, eq=False)
class Observations:
    """The usable readings of a sweep, as columns.

    Rows sorted by client, then position. `surveyed` is (u_m, r_m) by client, or NaN.
    """

    names: tuple[str, ...]
    surveyed: Floats
    client: Ints
    place: Ints
    x_m: Floats
    level_db: Floats
    censored: Flags
    fades_db: Floats | None = None
    """For the means of a dense sweep: the sd of the readings behind each."""

    @classmethod
    def of(cls, sweep: Sweep, level_db: Floats, geometry: Geometry) -> "Observations":
        """Arranges a sweep for fitting.

        Clipped readings are left out: clipping can lower an SNR or flatter it.
        """
        names, client = sweep.clients, sweep.client_index
        censored = sweep.status == "no_signal"
        # An unstated floor is no higher than the weakest level that the client did hear.
        weakest = np.full(len(names), np.inf)
        np.minimum.at(weakest, client[sweep.status == "ok"], level_db[sweep.status == "ok"])
        level_db = np.where(np.isfinite(level_db), level_db, weakest[client])
        rows = np.lexsort((level_db, sweep.x_m, client))
        rows = rows[(sweep.status[rows] != "clipped") & np.isfinite(level_db[rows])]
        surveyed = np.array([geometry.get(name, (None, None)) for name in names], float).T
        place = _places(sweep.x_m)
        columns = (client[rows], place[rows], sweep.x_m[rows], level_db[rows], censored[rows])
        return cls(names, surveyed, *columns)

    def of_clients(self, chosen: Flags) -> "Observations":
        rows = chosen[self.client]
        return Observations(
            tuple(name for name, keep in zip(self.names, chosen, strict=True) if keep),
            self.surveyed[:, chosen],
            (np.cumsum(chosen) - 1)[self.client[rows]],
            np.unique(self.place[rows], return_inverse=True)[1],
            self.x_m[rows],
            self.level_db[rows],
            self.censored[rows],
            None if self.fades_db is None else self.fades_db[rows],
        )

    @cached_property
    def edges(self) -> Ints:
        """Client i owns the rows from edges[i] up to edges[i + 1]."""
        return np.searchsorted(self.client, np.arange(len(self.names) + 1))

    @cached_property
    def blocks(self) -> list[tuple[slice, slice, "Observations"]]:
        """Groups of clients whose rows fit a processor's cache: (clients, rows, observations)."""
        firsts = np.unique(self.edges[:-1] // _BLOCK_ROWS, return_index=True)[1].tolist()
        blocks = []
        for first, after in pairwise([*firsts, len(self.names)]):
            own, rows = slice(first, after), slice(self.edges[first], self.edges[after])
            columns = (self.place[rows], self.x_m[rows], self.level_db[rows], self.censored[rows])
            names, client = self.names[own], self.client[rows] - first
            blocks.append((own, rows, Observations(names, self.surveyed[:, own], client, *columns)))
        return blocks

    def rows(self, client: int) -> slice:
        return slice(self.edges[client], self.edges[client + 1])

    @cached_property
    def first_rows(self) -> Ints:
        """The first row of each point."""
        key = self.client * (MOST_PLACES + 1) + self.place
        return np.flatnonzero(np.diff(key, prepend=-1))

    @cached_property
    def point(self) -> Ints:
        sizes = np.diff(self.first_rows, append=len(self.client))
        return np.repeat(np.arange(len(sizes)), sizes)

    @cached_property
    def point_client(self) -> Ints:
        return self.client[self.first_rows]

    @cached_property
    def unknowns(self) -> Ints:
        """How many parameters of its own each client has."""
        count: Ints = 1 + np.isnan(self.surveyed).sum(axis=0)
        return count

    @cached_property
    def swept_m(self) -> tuple[float, float]:
        return float(self.x_m.min()), float(self.x_m.max())

    @property
    def span_m(self) -> float:
        return self.swept_m[1] - self.swept_m[0]

    def by_client(self, values: Floats | Flags) -> Floats:
        """The sum of each client's rows."""
        return np.bincount(self.client, values, len(self.names)).astype(float)

    def by_point(self, values: Floats | Flags) -> Floats:
        return np.add.reduceat(values, self.first_rows, axis=-1, dtype=float)

    def point_mean(self, values: Floats, weight: Floats) -> Floats:
        return self.by_point(values * weight) / np.maximum(self.by_point(weight), 1e-300)

    def points_by_client(self, values: Floats | Flags) -> Floats:
        """The sum of each client's points."""
        return np.bincount(self.point_client, values, len(self.names)).astype(float)

    def positions(self, rows: Flags) -> Floats:
        """At how many places each client has one of these rows."""
        return self.points_by_client(self.by_point(rows) > 0)


def _places(x_m: Floats) -> Ints:
    stops, stop = np.unique(x_m, return_inverse=True)
    width_m = (stops[-1] - stops[0]) / MOST_PLACES
    firsts = [0]
    while (after := np.searchsorted(stops, stops[firsts[-1]] + width_m, "right")) < len(stops):
        firsts.append(int(after))
    return np.searchsorted(firsts, stop, "right") - 1
