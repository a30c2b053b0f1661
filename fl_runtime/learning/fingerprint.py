"""A few numbers that tell whether two hosts, or a run and its resume, hold the same data."""

import math
from collections.abc import Sequence
from typing import Self

import numpy as np

from pinchlab._settings import Settings
from pinchlab.fl_runtime.learning.readers import Array

# Far above float32's rounding, in which two hosts that compute the same data may differ.
_TOLERANCE = 1e-5
_VALUES_AT_ONCE = 2**20


class DataFingerprint(Settings):
    """Each array's shape, its root mean square, and a sum that depends on every value's place."""

    shapes: tuple[tuple[int, ...], ...]
    sums: tuple[tuple[float, float], ...]

    @classmethod
    def of(cls, arrays: Sequence[Array]) -> Self:
        return cls(shapes=tuple(each.shape for each in arrays), sums=tuple(map(_sums, arrays)))

    def matches(self, other: "DataFingerprint") -> bool:
        if self.shapes != other.shapes or len(self.sums) != len(other.sums):
            return False
        ours, theirs = np.array(self.sums), np.array(other.sums)
        root_mean_squares = ours[:, :1]
        return bool((np.abs(ours - theirs) <= _TOLERANCE * root_mean_squares).all())


def _sums(array: Array) -> tuple[float, float]:
    table = array.reshape(len(array), -1)
    # These look random, and do not depend on NumPy's generators.
    row_weights, column_weights = (np.cos(np.arange(1.0, n + 1) ** 2) for n in table.shape)
    squares = weighted = 0.0
    step = math.ceil(_VALUES_AT_ONCE / max(table.shape[1], 1))
    for start in range(0, len(table), step):
        block = np.nan_to_num(table[start : start + step].astype(float), False, 0, 0, 0)
        squares += float(np.einsum("ij,ij", block, block))
        weighted += float(np.einsum("ij,j", block, column_weights) @ row_weights[start:][:step])
    size = max(table.size, 1)
    return math.sqrt(squares / size), weighted / math.sqrt(size)
