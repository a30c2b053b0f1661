"""The best q that descents from several starts find, for given latencies.

A client that is nearly always drawn costs no more for being drawn again. So J has a minimum for
each of several sets of favoured clients, and the starts are the likely sets.
"""

import numpy as np

from pinchlab._arrays import Floats
from pinchlab.controller.optimizer.filling import fill, scaled_constants
from pinchlab.controller.optimizer.objective import convergence_factor
from pinchlab.controller.optimizer.problem import Problem
from pinchlab.controller.optimizer.shared.round_time import RoundTimeModel

_FASTEST = 3
_MOST_SETS = 24
_UNFAVOURED = 0.02
_TRIAL_STEPS = 3
_FINALISTS = 2
_MAX_STEPS = 60
_SETTLED = 1e-7
_CHUNK_VALUES = 2**16


def best_sampling(problem: Problem, rounds: RoundTimeModel, t: Floats) -> Floats:
    """For latencies (X, N), the best q found, (X, N)."""
    size = max(1, _CHUNK_VALUES // t.shape[1])
    parts = (t[start : start + size] for start in range(0, len(t), size))
    return np.concatenate([_best_of_starts(problem, rounds, part) for part in parts])


def descend(
    problem: Problem, rounds: RoundTimeModel, t: Floats, q: Floats, steps: int
) -> tuple[Floats, Floats]:
    """Each row of q, taken up to `steps` towards the local minimum below it, and its J.

    A step heads for the q that minimises g plus the tangent of f. Strides grow while J falls.
    """
    root_c = scaled_constants(problem)[0]
    # The unit in which `root_c` gives g. With every c at 0, any will do.
    unit = problem.omega * problem.c.max() / root_c.max() ** 2 or 1.0
    q, stride = q.copy(), np.ones(len(q))
    f, slope = rounds.time_and_slope(t, q)
    g = convergence_factor(problem, q)
    at = np.arange(len(q))
    for _ in range(steps if problem.has_choice else 0):
        rise = (slope[at] - slope[at].min(1, keepdims=True)) * (g[at] / f[at])[:, None]
        aim = _filled(problem, root_c, rise / unit)
        promised = np.vecdot(rise, q[at] - aim) + g[at] - convergence_factor(problem, aim)
        going = (promised > _SETTLED * g[at]) & (stride[at] > 0.1)
        if not going.any():
            break
        at, aim = at[going], aim[going]
        overshoot = np.clip((stride[at, None] - 1) * np.log(aim / q[at]), -3, 3)
        new = _filled(problem, aim * np.exp(overshoot), np.zeros(aim.shape))
        new_f, new_slope = rounds.time_and_slope(t[at], new)
        new_g = convergence_factor(problem, new)
        fell = new_f * new_g < f[at] * g[at]
        stride[at] = np.where(fell, 1.4 * stride[at], np.minimum(stride[at] / 2, 1))
        for old, value in ((q, new), (f, new_f), (g, new_g), (slope, new_slope)):
            old[at[fell]] = value[fell]
    return q, f * g


def _best_of_starts(problem: Problem, rounds: RoundTimeModel, t: Floats) -> Floats:
    """The best q of several descents.

    Every start takes a few steps, and the leaders go on to their minima.
    """
    q = _starts(problem, t)
    for steps, kept in ((_TRIAL_STEPS, _FINALISTS), (_MAX_STEPS, 1)):
        rows = np.tile(t, (len(q), 1))
        ends, values = descend(problem, rounds, rows, q.reshape(rows.shape), steps)
        leaders = values.reshape(len(q), -1).argsort(0)[:kept]
        q = np.take_along_axis(ends.reshape(q.shape), leaders[..., None], 0)
    return np.asarray(q[0])


def _starts(problem: Problem, t: Floats) -> Floats:
    """(S, X, N). Each favours all clients, one of the fastest, or those of most c a second."""
    count = t.shape[1]
    root_c = scaled_constants(problem)[0]
    by_time, by_worth = (key.argsort(1).argsort(1) for key in (t, t / root_c**2))
    # K draws cannot keep more than about K / 2 clients in nearly every round.
    sizes = np.geomspace(1, min(count, (problem.sample_size + 1) // 2), _MOST_SETS)
    sets = [by_time == rank for rank in range(min(count, _FASTEST))]
    sets += [by_worth < size for size in np.union1d(sizes.round(), [count])]
    favoured = np.array(sets) * root_c
    shapes = favoured / favoured.sum(2, keepdims=True) + _UNFAVOURED * root_c / root_c.sum()
    return np.asarray(problem.floor + problem.slack * shapes / (1 + _UNFAVOURED))


def _filled(problem: Problem, root_c: Floats, rise: Floats) -> Floats:
    return fill(root_c, rise, problem.floor, problem.slack, np.ones(len(rise)))[0]
