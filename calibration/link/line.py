"""The straight line from a modem's ideal upload times to the real ones."""

import math
from typing import NamedTuple

import numpy as np

from pinchlab._arrays import Floats

_LEAST_SCATTER = 0.005
_SLOW_SDS = 3.0
_MOST_STARTS = 40


class LineFit(NamedTuple):
    """A fit of taken_s = overhead_s + ideal_s / efficiency."""

    efficiency: float
    efficiency_sd: float | None
    overhead_s: float
    overhead_sd_s: float | None
    slow_uploads: int
    scatter: float | None


def fit_line(ideal_s: Floats, taken_s: Floats) -> LineFit:
    """Least squares on relative errors, leaving out the uploads that something else delayed."""
    design = np.stack([np.ones_like(ideal_s), ideal_s], axis=1)
    line = _best_line_through_two(ideal_s, taken_s)
    count = len(taken_s)
    error = np.log(taken_s / (design @ line))
    # The line was picked for its small median error, which flatters it when uploads are few.
    scatter = 1.4826 * (1 + 5 / max(count - 2, 1)) * float(np.median(np.abs(error)))
    for _ in range(10):
        scatter = max(scatter, _LEAST_SCATTER)
        kept = error < _SLOW_SDS * scatter
        # Nothing speeds an upload up, so a fast one is a wrong SNR: limit its pull, but keep it.
        weight = 1 / np.sqrt(np.maximum(-error[kept] / (_SLOW_SDS * scatter), 1))
        predicted_s = design[kept] @ line
        rows = design[kept] * (weight / predicted_s)[:, None]
        normal = rows.T @ rows
        # Uploads of one duration cannot show an overhead. This weak prior then takes it as 0.
        normal[0, 0] += (2 * scatter / taken_s.min()) ** 2
        target = rows.T @ (weight * (1 + error[kept]))
        line = np.linalg.solve(normal, target)
        if line[0] < 0 or line[1] <= 0:
            line = np.array([0.0, target[1] / normal[1, 1]])
        line[1] = max(line[1], 1e-3 * np.min(taken_s / ideal_s))
        error = np.log(taken_s / (design @ line))
        spare = int(kept.sum()) - 2
        scatter = float(np.linalg.norm(weight * error[kept])) / math.sqrt(max(spare, 1))
    # The last factor approximates Student's t, so that 1.96 sd is a 95% interval.
    sds = np.sqrt(np.diag(np.linalg.inv(normal))) * max(scatter, _LEAST_SCATTER)
    sds *= 1 + 1.2 / max(spare, 1) + 2.5 / max(spare, 1) ** 2
    return LineFit(
        efficiency=1 / line[1],
        efficiency_sd=sds[1] / line[1] ** 2 if spare > 0 else None,
        overhead_s=line[0],
        overhead_sd_s=sds[0] if spare > 0 else None,
        slow_uploads=count - int(kept.sum()),
        scatter=scatter if spare > 0 else None,
    )


def _best_line_through_two(ideal_s: Floats, taken_s: Floats) -> Floats:
    """(overhead, slope) of least median error, with a penalty for uploads that beat it."""
    spread = np.linspace(0, len(ideal_s) - 1, min(len(ideal_s), _MOST_STARTS)).astype(int)
    pick = np.argsort(ideal_s)[spread]
    ideal, taken = ideal_s[pick], taken_s[pick]
    first, second = np.nonzero(ideal[:, None] < 0.99 * ideal)
    slope = (taken[second] - taken[first]) / (ideal[second] - ideal[first])
    lines = np.concatenate(
        [
            np.stack([np.zeros_like(ideal), taken / ideal], axis=1),
            np.stack([taken[first] - slope * ideal[first], slope], axis=1),
        ]
    )
    lines = lines[(lines[:, 0] >= 0) & (lines[:, 1] > 0)]
    error = np.log(taken / (lines[:, :1] + lines[:, 1:] * ideal))
    typical = np.sort(np.abs(error), axis=1)[:, min(len(pick) // 2 + 1, len(pick) - 1)]
    best: Floats = lines[np.argmin(typical + np.mean(np.maximum(-error, 0), axis=1))]
    return best
