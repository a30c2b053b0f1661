"""The largest changes alone, with the rest carried over to the next update (Stich et al. 2018)."""

import math

import numpy as np
from numpy.typing import NDArray

from pinchlab.fl_runtime.codecs.precision import narrow, widen
from pinchlab.fl_runtime.codecs.protocol import BadUpdate, Codec, Memory
from pinchlab.fl_runtime.transport import Weights

_BLOCK = 2**16


class TopK(Codec):
    """Sends only the largest changes of an update.

    The payload is the count in each block as uint32, then each place within its block as uint16,
    then each value as bfloat16.
    """

    def __init__(self, fraction: float, error_feedback: bool) -> None:
        self._fraction, self._error_feedback = fraction, error_feedback

    def encode(self, update: Weights, memory: Memory, rng: np.random.Generator) -> bytes:
        owed = update + memory.get("residual", 0)
        places = _largest(np.abs(owed), self._count(update.size))
        values = narrow(owed[places], "bfloat16")
        if self._error_feedback:
            owed[places] -= widen(values, "bfloat16")
            memory["residual"] = owed
        counts = np.bincount(places // _BLOCK, minlength=math.ceil(update.size / _BLOCK))
        return counts.astype("<u4").tobytes() + (places % _BLOCK).astype("<u2").tobytes() + values

    def decode(self, payload: bytes, size: int) -> Weights:
        blocks, count = math.ceil(size / _BLOCK), self._count(size)
        if len(payload) != (expected := 4 * (blocks + count)):
            raise BadUpdate(f"{len(payload):,} bytes instead of {expected:,}")
        counts = np.frombuffer(payload, "<u4", blocks).astype(np.int64)
        if counts.sum() != count:
            raise BadUpdate(f"it lists {counts.sum():,} values instead of {count:,}")
        places = np.repeat(np.arange(blocks) * _BLOCK, counts)
        places += np.frombuffer(payload, "<u2", count, 4 * blocks)
        if places[-1] >= size or (np.diff(places) <= 0).any():
            raise BadUpdate("a place is repeated, out of order or beyond the model")
        values = widen(payload[-2 * count :], "bfloat16")
        if not np.isfinite(values).all():
            raise BadUpdate("a value is not finite")
        update = np.zeros(size, np.float32)
        update[places] = values
        return update

    def _count(self, size: int) -> int:
        return max(1, round(self._fraction * size))


def _largest(sizes: Weights, count: int) -> NDArray[np.intp]:
    """Return the indices of the largest, in order. Ties go to the first, on every host."""
    # A partition is slower than this where many are equal, as unmoved parameters are.
    least = np.sort(sizes)[-count]
    chosen = sizes > least
    chosen[np.flatnonzero(sizes == least)[: count - np.count_nonzero(chosen)]] = True
    return np.flatnonzero(chosen)
