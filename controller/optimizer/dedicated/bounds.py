"""Latencies that lie under a model's over a stretch of guide, and so bound J* from below there.

J* never rises when a latency falls, so each client's least latency gives a bound. It loses in
proportion to the stretch's width. A tighter one puts a line under each curve and fixes the clients'
order: J is then linear in x for every q, so J* is concave, and least at one of the two ends.
"""

import numpy as np

from pinchlab._arrays import Floats
from pinchlab.controller.optimizer.problem import Problem

_LEAST_STEPS = 6
_STEPS_PER_GUIDE = 1024
_CHUNK_VALUES = 2**20


def lower_latencies(problem: Problem, low_m: Floats, high_m: Floats) -> Floats:
    """For S stretches, (3, S, N): the least latencies, then the tighter bound's two ends."""
    resolution_m = problem.length_m / _STEPS_PER_GUIDE
    steps = max(_LEAST_STEPS, 2 * int(np.ceil((high_m - low_m).max() / resolution_m / 2)))
    size = max(1, _CHUNK_VALUES // (steps * len(problem.names)))
    parts = [slice(start, start + size) for start in range(0, len(low_m), size)]
    return np.concatenate([_under(problem, low_m[s], high_m[s], steps) for s in parts], axis=1)


def _under(problem: Problem, low_m: Floats, high_m: Floats, steps: int) -> Floats:
    along = np.linspace(0, 1, steps + 1)[:, None]
    x_m = low_m + along * (high_m - low_m)
    t = problem.times(x_m.ravel()).reshape(*x_m.shape, -1)
    # Between samples a kink dips by no more than a second difference, a smooth curve by an eighth.
    bend = np.abs(np.diff(t, 2, axis=0))
    under = t - np.concatenate([bend[:1], bend, bend[-1:]])
    tiny = 1e-3 * t.min(0)
    least = np.maximum(under.min(0), tiny)

    sag = (t[0] + along[..., None] * (t[-1] - t[0]) - under).max(0)
    order = np.broadcast_to(t[steps // 2].argsort(1), (2, *sag.shape))
    ends = np.take_along_axis(t[[0, -1]] - sag, order, 2)
    # A client that would overtake a slower one within the stretch is held back to its latency.
    np.put_along_axis(ends, order, np.minimum.accumulate(ends[..., ::-1], 2)[..., ::-1].copy(), 2)
    usable = ends.min((0, 2))[:, None] > 0
    return np.concatenate([least[None], np.where(usable, ends, least)])
