"""Stochastic rounding to a few bits, as in QSGD (Alistarh et al. 2017) with the max norm."""

import math

import numpy as np
from numpy.typing import NDArray

from pinchlab.fl_runtime.codecs.precision import narrow, widen
from pinchlab.fl_runtime.codecs.protocol import BadUpdate, Codec, Memory
from pinchlab.fl_runtime.transport import Weights

_BLOCK = 256
_PAIRINGS = ((8, 0x00FF00FF00FF00FF), (16, 0x0000FFFF0000FFFF), (32, 0x00000000FFFFFFFF))
"""A lane's width in a 64-bit word, and the mask of every other lane."""


class Quantize(Codec):
    """Rounds each value at random to a few bits.

    The payload is each block's largest magnitude as float32, then a code for each value.
    The levels are odd in number, so that a parameter that did not move stays where it is.
    """

    def __init__(self, bits: int) -> None:
        self._bits, self._top = bits, 2 ** (bits - 1) - 1

    def encode(self, update: Weights, memory: Memory, rng: np.random.Generator) -> bytes:
        levels = np.pad(update, (0, -update.size % _BLOCK)).reshape(-1, _BLOCK)
        scales = np.abs(levels).max(axis=1)
        levels /= np.where(scales > 0, scales, 1)[:, None]
        levels *= self._top
        below = np.floor(levels)
        levels -= below
        below += self._top
        codes = below.astype(np.uint8) + (rng.random(levels.shape, np.float32) < levels)
        return narrow(scales, "float32") + _squeeze(codes, self._bits)[: self._bytes(update.size)]

    def decode(self, payload: bytes, size: int) -> Weights:
        blocks = math.ceil(size / _BLOCK)
        if len(payload) != (expected := 4 * blocks + self._bytes(size)):
            raise BadUpdate(f"{len(payload):,} bytes instead of {expected:,}")
        scales = widen(payload[: 4 * blocks], "float32")
        if not (np.isfinite(scales).all() and (scales >= 0).all()):
            raise BadUpdate("a scale is negative or not finite")
        codes = _spread(payload[4 * blocks :], self._bits, blocks * _BLOCK)
        if codes[:size].max() > 2 * self._top:
            raise BadUpdate("a value lies beyond the last level")
        levels = codes.astype(np.float32).reshape(blocks, _BLOCK)
        levels -= self._top
        levels /= self._top
        levels *= scales[:, None]
        return levels.ravel()[:size]

    def _bytes(self, size: int) -> int:
        return math.ceil(size * self._bits / 8)


def _squeeze(codes: NDArray[np.uint8], bits: int) -> bytes:
    """Pack the codes end to end, lowest bit first, eight at a time in a 64-bit word."""
    words = codes.ravel().view("<u8")
    for lane, mask in _PAIRINGS:
        low = words & mask
        words = low | (words ^ low) >> (lane - lane * bits // 8)
    return words.view(_first_bytes(bits))["used"].tobytes()


def _spread(content: bytes, bits: int, count: int) -> NDArray[np.uint8]:
    """Unpack `count` codes that `_squeeze` packed."""
    words = np.zeros(count // 8, "<u8")
    whole = content.ljust(words.size * bits, b"\0")
    words.view(_first_bytes(bits))["used"] = np.frombuffer(whole, f"V{bits}")
    for lane, mask in reversed(_PAIRINGS):
        used = lane * bits // 8
        low = words & (mask // (2**lane - 1) * (2**used - 1))
        words = low | (words ^ low) << (lane - used)
    return words.view(np.uint8)


def _first_bytes(count: int) -> np.dtype[np.void]:
    return np.dtype({"names": ["used"], "formats": [f"V{count}"], "itemsize": 8})
