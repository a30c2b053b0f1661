"""The best position on a map: screen every position, then solve at the best crests and refine."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pinchlab._arrays import Floats
from pinchlab.controller.optimizer.band import band_of
from pinchlab.controller.optimizer.deadline import on_time
from pinchlab.controller.optimizer.filling import scaled_constants
from pinchlab.controller.optimizer.objective import Design
from pinchlab.controller.optimizer.pinned import as_judged, pinned_q
from pinchlab.controller.optimizer.problem import Problem, remembered
from pinchlab.controller.settings.room import Sampling

_POWERS = (-0.25, -0.75)
_MOST_FOR_THE_OTHERS = 0.4
_CRESTS = 48
_ZOOMS = ((16, np.linspace(-1, 1, 9)), (5, np.linspace(-0.25, 0.25, 11)))
"""For each closer look: the crests that are kept for it, and its offsets in steps of the map."""
_FINALISTS = 2
_TIE = 1e-9


class Places(NamedTuple):
    """Positions, each with a q and the J that it gives there."""

    x_m: Floats
    q: Floats
    objective: Floats

    def best(self, count: int) -> "Places":
        kept = self.objective.argsort(kind="stable")[:count]
        return Places(*(each[kept] for each in self))


@remembered
def search_map(problem: Problem, sampling: Sampling) -> Design:
    """The best design among the positions from which the most data arrives in time."""
    assert problem.map
    held = as_judged(on_time(problem, sampling), sampling)
    band, places = band_of(held), best_crests(problem, sampling)
    for count, offsets in _ZOOMS:
        places = _zoomed(held, places.best(count), offsets, sampling)
    x_m = places.best(_FINALISTS).x_m
    x_m = x_m[[band.sample(problem.map.expected(x_m), sampling)[1].argmin()]]
    return Design.best_of(x_m, *band.sample(problem.times(x_m), sampling))


@remembered
def best_crests(problem: Problem, sampling: Sampling) -> Places:
    """The most promising minima of J among the map's own points."""
    assert problem.map
    held = as_judged(on_time(problem, sampling), sampling)
    band, x_m, t = band_of(held), problem.map.x_m, problem.map.table
    allowed = held.allows_each(x_m)
    q, values = screen(problem, sampling)
    rows = lowest_minima(np.where(allowed, values, np.inf), _CRESTS)
    places = Places(x_m[rows], *band.improve(t[rows], q[rows], sampling))
    if sampling != "optimal":
        return places
    # The best q so far may be of another shape than the screen's, and suit other crests.
    leaders_m = places.best(_FINALISTS).x_m
    solved = Places(leaders_m, *band.sample(problem.times(leaders_m), sampling))
    leader = solved.best(1).q
    again = lowest_minima(np.where(allowed, band.estimates(t, leader), np.inf), _CRESTS // 4)
    more = Places(x_m[again], *band.improve(t[again], np.tile(leader, (len(again), 1)), sampling))
    both = Places(*map(np.concatenate, zip(places, more, strict=True))).best(2 * _CRESTS)
    firsts = np.unique(both.x_m, return_index=True)[1]
    return Places(*(each[firsts] for each in both))


@remembered
def screen(problem: Problem, sampling: Sampling) -> tuple[Floats, Floats]:
    """A fair q for each of the map's allowed points, and an estimate of J with it."""
    assert problem.map
    return guess(as_judged(problem, sampling), problem.map.table, sampling)


def guess(problem: Problem, t: Floats, sampling: Sampling) -> tuple[Floats, Floats]:
    """A fair q for each row of latencies, and an estimate of its J. Nothing is solved.

    A free q is the best of three: the square-root rule divided by a low or a high power of the
    latency, and one that gives most of its mass to one fast client.
    """
    band = band_of(problem)
    if (pinned := pinned_q(problem, sampling)) is not None:
        return np.broadcast_to(pinned, t.shape), band.estimates(t, pinned[None])
    t = np.minimum(t, problem.deadline_s)
    shapes = scaled_constants(problem)[0] * np.exp(np.multiply.outer(_POWERS, np.log(t)))
    shapes /= shapes.sum(2, keepdims=True)
    shapes = np.concatenate([shapes, [_leaning(problem, t, shapes.mean(0))]])
    q = problem.floor + problem.slack * shapes
    values = band.estimates(t, q)
    better, rows = values.argmin(0), np.arange(len(t))
    return q[better, rows], values[better, rows]


def _leaning(problem: Problem, t: Floats, others: Floats) -> Floats:
    """Rows of q that give one client most of the mass, and the rest in the shape of `others`.

    If that rest is a small m, J is about (t_i + m K T) (A / m + nu), with T and A the others' mean
    latency and sum of c / q. Its minimum gives m, and the client that is best to lean on.
    """
    (root_c, nu), size, rows = scaled_constants(problem), problem.sample_size, np.arange(len(t))
    price = np.maximum(np.sqrt(nu) - np.sqrt(size) * root_c, np.sqrt(nu) / 2) ** 2
    chosen = (t * price if nu else t).argmin(1)
    slope = size * np.vecdot(others, t) / t[rows, chosen]
    rest = 1 / np.maximum(
        np.sqrt(nu * slope / ((1 / others) @ root_c**2)), 1 / _MOST_FOR_THE_OTHERS
    )
    q = rest[:, None] * others
    q[rows, chosen] += 1 - rest
    return np.asarray(q)


def lowest_minima(values: Floats, count: int) -> NDArray[np.intp]:
    """The indices of the lowest local minima. A flat one is given by its middle."""
    changes = ~np.isclose(values[1:], values[:-1], rtol=_TIE, atol=0)
    firsts = np.flatnonzero(np.append(True, changes))
    middles = (firsts + np.append(firsts[1:], len(values)) - 1) // 2
    levels = np.pad(values[middles], 1, constant_values=np.inf)
    lows = middles[(levels[1:-1] < levels[:-2]) & (levels[1:-1] < levels[2:])]
    return np.asarray(lows[values[lows].argsort(kind="stable")[:count]])


def around(problem: Problem, x_m: Floats, offsets: Floats) -> Floats:
    """Allowed positions (offsets, X), so many of the map's steps from each of `x_m`.

    The least offset comes first, so that a tie leaves a place where it is.
    """
    assert problem.map
    offsets_m = problem.map.step_m * offsets[np.abs(offsets).argsort(kind="stable")]
    low_m, high_m = np.array([problem.stretch_at(each) for each in x_m.tolist()]).T
    return np.asarray(np.clip(x_m + offsets_m[:, None], low_m, high_m))


def _zoomed(problem: Problem, places: Places, offsets: Floats, sampling: Sampling) -> Places:
    """Each place, moved by the offset that suits its q best, and then with a better q."""
    assert problem.map
    band, count = band_of(problem), len(places.x_m)
    x_m = around(problem, places.x_m, offsets).ravel()
    t = problem.map.expected(x_m)
    values = band.objectives(t, np.tile(places.q, (len(offsets), 1))).reshape(-1, count)
    rows = values.argmin(0) * count + np.arange(count)
    return Places(x_m[rows], *band.improve(t[rows], places.q, sampling))
