"""The local descent on q, for dedicated bands.

A step on q that never raises J, meets the floor exactly, and keeps order.

f is concave, so its tangent lies above it. Minimising g plus that tangent gives

    q_i = max(floor_i, sqrt(c_i / psi_i)),    psi_{i+1} = psi_i + beta K Delta_i Q_i^(K-1)

with the old Q and beta = g / f on the right, and psi_1 set so that q sums to 1. The step's fixed
points are the KKT points. A q with more mass on fast clients steps to one with more, too.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pinchlab._arrays import Floats
from pinchlab.controller.optimizer.filling import fill
from pinchlab.controller.optimizer.objective import log_cumulative

Index = NDArray[np.intp] | NDArray[np.bool_]

_MAX_CYCLES = 300
_SETTLED = 1e-11


class Iterate(NamedTuple):
    """One q for each row, with what the next step needs of it."""

    q: Floats
    psi_1: Floats
    f: Floats
    g: Floats
    log_q: Floats

    def pick(self, index: Index) -> "Iterate":
        return Iterate(*(field[index] for field in self))

    def put(self, index: Index, other: "Iterate") -> None:
        for field, values in zip(self, other, strict=True):
            field[index] = values


@dataclass(frozen=True)
class InnerProblems:
    """Inner problems, one a row, with clients sorted by latency and omega scaled to 1."""

    t_1: Floats
    delta: Floats
    root_c: Floats
    floor: Floats
    nu: float
    sample_size: int
    slack: float
    """The mass that the floor leaves free."""

    def pick(self, index: Index) -> "InnerProblems":
        fields = (self.t_1, self.delta, self.root_c, self.floor)
        t_1, delta, root_c, floor = (field[index] for field in fields)
        return InnerProblems(t_1, delta, root_c, floor, self.nu, self.sample_size, self.slack)

    def point(self, q: Floats, psi_1: Floats) -> Iterate:
        log_q = log_cumulative(q)
        f = self.t_1 - np.vecdot(self.delta, np.expm1(self.sample_size * log_q))
        return Iterate(q, psi_1, f, np.vecdot(self.root_c, self.root_c / q) + self.nu, log_q)

    def step(self, point: Iterate, beta: Floats | None = None) -> Iterate:
        beta = point.g / point.f if beta is None else beta
        premium = self.delta * np.exp(np.maximum((self.sample_size - 1) * point.log_q, -500))
        rise = np.zeros_like(self.root_c)
        premium.cumsum(1, out=rise[:, 1:])
        rise *= (self.sample_size * beta)[:, None]
        return self.fill(rise, point.psi_1)

    def fill(self, rise: Floats, psi_1: Floats) -> Iterate:
        """The q for psi = psi_1 + rise whose total is 1, from a first guess at psi_1."""
        return self.point(*fill(self.root_c, rise, self.floor, self.slack, psi_1))


def descend(rows: InnerProblems, point: Iterate) -> Iterate:
    """The local minimum below each point, by steps with Varadhan and Roland's extrapolation."""
    point = rows.step(point)
    index = np.arange(len(point.q))
    result = point.pick(index)
    reach = np.full(len(index), 4.0)
    for _ in range(_MAX_CYCLES):
        first = rows.step(point)
        second = rows.step(first)
        leap, length = _extrapolate(point.q, first.q, second.q, reach)
        new = rows.step(rows.point(leap, second.psi_1))
        overshot = new.f * new.g > second.f * second.g
        new.put(overshot, second.pick(overshot))
        reach = np.where(overshot, np.maximum(length / 2, 2), np.maximum(reach, 4 * length))
        result.put(index, new)
        # Slow steps gain little each, so they must gain still less before they count as settled.
        moving = 1 - new.f * new.g / (point.f * point.g) > _SETTLED / np.minimum(length, 100)
        if not moving.any():
            break
        index, rows, point, reach = (
            index[moving],
            rows.pick(moving),
            new.pick(moving),
            reach[moving],
        )
    return result


def _extrapolate(q: Floats, first: Floats, second: Floats, reach: Floats) -> tuple[Floats, Floats]:
    move = np.log(first / q)
    bend = np.log(second / first) - move
    length = np.sqrt(np.vecdot(q, move**2) / (np.vecdot(q, bend**2) + 1e-300))
    length = np.minimum(np.maximum(length, 1), reach)
    change = length[:, None] * (2 * move + length[:, None] * bend)
    leap = q * np.exp(np.minimum(np.maximum(change, -30), 30))
    return leap / leap.sum(1, keepdims=True), length
