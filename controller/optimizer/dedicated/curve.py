"""The curve on which every KKT point lies, and a scan of it for places to descend from.

With psi_1 scaled to 1 and beta scaled to b, the paper's recursion (21) runs forward from the
fastest client with no unknown but b. A floor adds one: the total, which scales it.
"""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from pinchlab._arrays import Floats
from pinchlab.controller.optimizer.dedicated.descent import InnerProblems, Iterate

_STEP = 0.4
_LEAST_POINTS = 9
# A scanned point is at most a few percent above the minimum beside it.
_PROMISING = 1.1
_BATCH_POINTS = 2**19
_CHUNK_POINTS = 2**13
_CHUNK_VALUES = 2**21
_MAX_ROOT_STEPS = 40


def log_b(point: Iterate, beta: Floats, sample_size: int) -> Floats:
    """Where on the curve a point with this beta would lie."""
    place: Floats = np.log(beta) - (sample_size + 1) / 2 * np.log(point.psi_1)
    return place


def promising_points(
    rows: InnerProblems, span: Floats, totals: Floats
) -> Iterator[tuple[NDArray[np.intp], Iterate]]:
    """Scan each row's `span` of log b (2, X). Yields points worth a descent, and the row of each.

    `totals` (2, X) are the least and the greatest sqrt(psi_1) that the row's optimum can have.
    """
    counts = np.maximum(np.ceil((span[1] - span[0]) / _STEP).astype(np.intp) + 1, _LEAST_POINTS)
    batches = counts.cumsum() // _BATCH_POINTS
    for batch in np.unique(batches):
        index = np.flatnonzero(batches == batch)
        row, points = _scan(rows.pick(index), span[:, index], totals[:, index], counts[index])
        yield index[row], points


def _scan(
    rows: InnerProblems, span: Floats, totals: Floats, counts: NDArray[np.intp]
) -> tuple[NDArray[np.intp], Iterate]:
    low, high = span
    starts = counts.cumsum() - counts
    row = np.repeat(np.arange(len(counts)), counts)
    place = low[row] + (np.arange(len(row)) - starts[row]) * ((high - low) / (counts - 1))[row]

    total, value, excess = np.empty((3, len(row)))
    size = max(1, min(_CHUNK_POINTS, _CHUNK_VALUES // rows.root_c.shape[1]))
    for start in range(0, len(row), size):
        part = slice(start, start + size)
        chunk = rows.pick(row[part])
        total[part] = totals[1][row[part]]
        if rows.slack < 1:
            total[part] = _own_total(chunk, place[part], totals[0][row[part]], total[part])
        point = _point(chunk, place[part], total[part])
        value[part] = point.f * point.g
        excess[part] = place[part] - log_b(point, point.g / point.f, rows.sample_size)

    inside = row[1:] == row[:-1]
    falls = value[1:] < value[:-1]
    chosen = np.append(True, falls | ~inside) & np.append(~falls | ~inside, True)
    # beta rises through g / f at every local minimum, even one too shallow to show in J.
    crossing = np.flatnonzero(inside & (excess[:-1] < 0) & (excess[1:] >= 0))
    chosen[crossing + falls[crossing]] = True
    chosen &= value <= _PROMISING * np.minimum.reduceat(value, starts)[row]
    return row[chosen], _point(rows.pick(row[chosen]), place[chosen], total[chosen])


def _point(rows: InnerProblems, place: Floats, total: Floats) -> Iterate:
    q = _trace(rows, place, total)
    total = q.sum(1)
    # Where the total was not met, the excess over the floor is scaled to fit.
    spare = np.maximum(q / total[:, None] - rows.floor, 1e-300)
    return rows.point(rows.floor + spare * (rows.slack / spare.sum(1))[:, None], total**2)


def _trace(rows: InnerProblems, place: Floats, total: Floats) -> Floats:
    """The recursion's q, not normalised, with the floor scaled by `total`."""
    q = rows.root_c.T.copy()
    floor = rows.floor.T * total if rows.slack < 1 else None
    gaps = np.multiply(rows.sample_size, rows.delta.T, order="C")
    psi, mass = np.ones_like(place), np.zeros_like(place)
    for i, q_i in enumerate(q):
        if i:
            power = place + (rows.sample_size - 1) * np.log(mass)
            psi += gaps[i - 1] * np.exp(np.minimum(np.maximum(power, -400.0), 400.0))
            q_i /= np.sqrt(psi)
        if floor is not None:
            np.maximum(q_i, floor[i], out=q_i)
        mass += q_i
    return q.T


def _own_total(rows: InnerProblems, place: Floats, low: Floats, high: Floats) -> Floats:
    """The total in [low, high] that the recursion gives back, by the Illinois method."""
    old, new = low.copy(), high.copy()
    old_miss, miss = (_trace(rows, place, end).sum(1) - end for end in (old, new))
    result = np.where(np.abs(old_miss) < np.abs(miss), old, new)
    index = np.arange(len(place))
    going = old_miss * miss < 0
    for _ in range(_MAX_ROOT_STEPS):
        if not going.any():
            break
        index, old, old_miss, new, miss = (a[going] for a in (index, old, old_miss, new, miss))
        guess = (old * miss - new * old_miss) / (miss - old_miss)
        guess_miss = _trace(rows.pick(index), place[index], guess).sum(1) - guess
        crossed = guess_miss * miss < 0
        old, old_miss = np.where(crossed, new, old), np.where(crossed, miss, old_miss / 2)
        new, miss = guess, guess_miss
        result[index] = new
        going = np.abs(miss) > 1e-3 / rows.sample_size * rows.slack * new
    return result
