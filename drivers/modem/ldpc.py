"""Encodes and decodes the LDPC code of 3GPP TS 38.212: base graph 1, lifted by 384."""

from functools import cache
from importlib.resources import files
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from pinchlab.drivers.modem.frame import Bits, Reals

LIFT = 384
_MESSAGE_COLUMNS = 22
_UNSENT_COLUMNS = 2
_CORE_ROWS = 4
MESSAGE_BITS = _MESSAGE_COLUMNS * LIFT

_Integer = TypeVar("_Integer", np.uint8, np.int16)
_Row = list[tuple[int, int]]
"""A row of the base graph, as (column, shift). Its check i covers bit (i + shift) mod 384."""
_Beliefs = NDArray[np.int16]
"""Log-likelihood ratios in fixed point, positive for a 0."""

_UNIT = 16
_OFFSET = 8
_MAX_INPUT = 30 * _UNIT
_MAX_MESSAGE = 1023
"""The largest message. It leaves 5 bits for an edge's number, and 30 still sum within 16 bits."""
_EDGES = np.arange(32, dtype=np.int16)[:, None, None]
_MAX_ITERATIONS = 30
_STALL_ITERATIONS = 5
_MIN_GROWTH = 1.03
"""A word is given up if its certainty grows by less than this over `_STALL_ITERATIONS`."""


def _read_graph() -> list[_Row]:
    lines = files(__package__).joinpath("assets/base_graph.txt").read_text().splitlines()
    rows = [[edge.split(":") for edge in line.split()] for line in lines if line[0] != "#"]
    return [[(int(column), int(shift)) for column, shift in row] for row in rows]


_GRAPH = _read_graph()


def encode(messages: Bits, coded_bits: int) -> Bits:
    """Return a code word of `coded_bits`, a multiple of 384, for each row of 8,448 bits."""
    rows = _rows_for(coded_bits)
    words = np.zeros((_MESSAGE_COLUMNS + len(rows), LIFT, len(messages)), np.uint8)
    words[:_MESSAGE_COLUMNS] = messages.T.reshape(_MESSAGE_COLUMNS, LIFT, -1)

    def parity(row: _Row) -> Bits:
        result: Bits = np.bitwise_xor.reduce(_gather(words, row))
        return result

    # The core's other parity columns cancel in its sum. After that, a row has one unknown.
    words[_MESSAGE_COLUMNS] = np.bitwise_xor.reduce([parity(row) for row in rows[:_CORE_ROWS]])
    for row in rows[: _CORE_ROWS - 1] + rows[_CORE_ROWS:]:
        words[row[-1][0]] = parity(row)
    sent = words[_UNSENT_COLUMNS:].reshape(-1, len(messages))
    # Under a rate of 1/3 the word starts again.
    return sent[np.arange(coded_bits) % len(sent)].T


def decode(ratios: Reals) -> Bits:
    """Return the likeliest message for each row of log-likelihood ratios.

    The method is layered offset min-sum. A word that does not decode gives wrong bits, so the
    message needs a checksum.
    """
    rows = _rows_for(ratios.shape[1])
    beliefs = _first_beliefs(ratios, _MESSAGE_COLUMNS + len(rows))
    replies = [np.zeros((len(row), *beliefs.shape[1:]), np.int16) for row in rows]
    messages = np.zeros((len(ratios), MESSAGE_BITS), np.uint8)
    active, done = np.arange(len(ratios)), np.zeros(len(ratios), bool)
    certainty = np.zeros((_MAX_ITERATIONS + 1, len(ratios)))
    for iteration in range(1, _MAX_ITERATIONS + 1):
        for row, reply in zip(rows, replies, strict=True):
            _update(beliefs, row, reply)
        certainty[iteration, active] = np.abs(beliefs[:_UNSENT_COLUMNS]).sum(axis=(0, 1))
        now, before = certainty[[iteration, max(iteration - _STALL_ITERATIONS, 0)]][:, active]
        hopeless = (now < _MIN_GROWTH * before) | (iteration == _MAX_ITERATIONS)
        ended = ~done & (hopeless | _passes(beliefs, rows[:_CORE_ROWS]))
        decided = beliefs.reshape(-1, len(active))[:MESSAGE_BITS, ended] < 0
        messages[active[ended]] = decided.T
        done |= ended
        if done.all():
            break
        # Dropping words costs about as much as an iteration, so it waits for enough of them.
        if done.mean() > 0.4:
            beliefs, *replies = (array.compress(~done, 2) for array in (beliefs, *replies))
            active, done = active[~done], done[~done]
    return messages


def _rows_for(coded_bits: int) -> list[_Row]:
    return _GRAPH[: coded_bits // LIFT + _UNSENT_COLUMNS - _MESSAGE_COLUMNS]


def _first_beliefs(ratios: Reals, columns: int) -> _Beliefs:
    """Arrange the ratios by column, bit and word, and add up those of repeated bits."""
    fixed = np.rint(np.clip(ratios * _UNIT, -_MAX_INPUT, _MAX_INPUT)).astype(np.int16)
    received = fixed.T.reshape(-1, LIFT, len(ratios))
    beliefs = np.zeros((columns, LIFT, len(ratios)), np.int16)
    sent = beliefs[_UNSENT_COLUMNS:]
    for start in range(0, len(received), len(sent)):
        lap = received[start : start + len(sent)]
        sent[: len(lap)] += lap
    return beliefs


def _gather(words: NDArray[_Integer], row: _Row) -> NDArray[_Integer]:
    """Return the bits that a row's checks cover, by edge, check and word."""
    runs = [run for column, shift in row for run in (words[column, shift:], words[column, :shift])]
    return np.concatenate(runs).reshape(len(row), LIFT, -1)


def _update(beliefs: _Beliefs, row: _Row, reply: _Beliefs) -> None:
    """Run one layer of min-sum: update the beliefs of a row's bits from its parity checks."""
    heard = _gather(beliefs, row)
    heard -= reply
    # NumPy's minimum and maximum are several times faster with a row than with a scalar.
    ceiling, floor = _limits(heard.shape[1:])
    keys = np.abs(heard)
    np.minimum(keys, ceiling, out=keys)
    # The edge's number in the low bits breaks ties, so one edge alone holds the least.
    keys *= 32
    keys |= _EDGES[: len(row)]
    least = keys.min(axis=0)
    keys += ~least
    # That edge is now -1: the largest if unsigned, and a mask of ones if shifted.
    second = keys.view(np.uint16).min(axis=0).view(np.int16) - ~least
    least, second = (np.maximum(key >> 5, floor) - floor for key in (least, second))
    keys >>= 15
    keys &= second - least
    keys += least
    np.bitwise_xor(heard, np.bitwise_xor.reduce(heard), out=reply)
    reply >>= 15
    reply |= 1
    reply *= keys
    heard += reply
    for (column, shift), updated in zip(row, heard, strict=True):
        beliefs[column, shift:] = updated[: LIFT - shift]
        beliefs[column, :shift] = updated[LIFT - shift :]


@cache
def _limits(shape: tuple[int, ...]) -> tuple[_Beliefs, _Beliefs]:
    return np.full(shape, _MAX_MESSAGE, np.int16), np.full(shape, _OFFSET, np.int16)


def _passes(beliefs: _Beliefs, rows: list[_Row]) -> NDArray[np.bool_]:
    """Return whether each word satisfies every parity check of these rows."""
    parities = [np.bitwise_xor.reduce(_gather(beliefs, row)) for row in rows]
    return np.asarray(np.bitwise_or.reduce(parities).min(axis=0) >= 0)
