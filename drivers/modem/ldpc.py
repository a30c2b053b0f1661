"""The LDPC code of 3GPP TS 38.212: base graph 1, lifted by 384, for many words at once."""

from importlib.resources import files

import numpy as np
from numpy.typing import NDArray

from pinchlab.drivers.modem.frame import Bits, Reals

LIFT = 384
_MESSAGE_COLUMNS = 22
_UNSENT_COLUMNS = 2
_CORE_ROWS = 4
MESSAGE_BITS = _MESSAGE_COLUMNS * LIFT

_Row = list[tuple[int, int]]
"""Columns and shifts: check i of the row covers bit (i + shift) mod 384 of each column."""
_Beliefs = NDArray[np.int16]
"""Log-likelihood ratios in fixed point, positive for a 0."""

_UNIT = 16
_OFFSET = 7
_MOST_INPUT = 30 * _UNIT
_MOST_MESSAGE = 1023
"""Leaves five bits for an edge's number, and 30 messages to one bit still fit in 16."""
_MOST_ITERATIONS = 30
_PATIENCE = 6


def _read_graph() -> list[_Row]:
    lines = files(__package__).joinpath("assets/base_graph.txt").read_text().splitlines()
    rows = [[edge.split(":") for edge in line.split()] for line in lines if line[0] != "#"]
    return [[(int(column), int(shift)) for column, shift in row] for row in rows]


_GRAPH = _read_graph()


def encode(messages: Bits, coded_bits: int) -> Bits:
    """A row of `coded_bits`, a multiple of 384, for each row of 8,448 bits."""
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
    """The likeliest message of each row of log-likelihood ratios, by layered offset min-sum.

    A word that does not decode gives wrong bits, so the message needs a checksum.
    """
    rows = _rows_for(ratios.shape[1])
    beliefs = _first_beliefs(ratios, _MESSAGE_COLUMNS + len(rows))
    replies = [np.zeros((len(row), *beliefs.shape[1:]), np.int16) for row in rows]
    messages = np.zeros((len(ratios), MESSAGE_BITS), np.uint8)
    active = np.arange(len(ratios))
    for iteration in range(1, _MOST_ITERATIONS + 1):
        for row, reply in zip(rows, replies, strict=True):
            _update(beliefs, row, reply)
        done = (_failed_checks(beliefs, rows[:_CORE_ROWS]) == 0) | (iteration == _MOST_ITERATIONS)
        if done.any():
            decided = beliefs[:_MESSAGE_COLUMNS].reshape(MESSAGE_BITS, -1).compress(done, 1) < 0
            messages[active[done]] = decided.T
            if done.all():
                break
            active = active[~done]
            beliefs, *replies = (array.compress(~done, 2) for array in (beliefs, *replies))
    return messages


def _rows_for(coded_bits: int) -> list[_Row]:
    return _GRAPH[: coded_bits // LIFT + _UNSENT_COLUMNS - _MESSAGE_COLUMNS]


def _first_beliefs(ratios: Reals, columns: int) -> _Beliefs:
    """By column, bit and word. With the words last, a shift moves two unbroken runs."""
    fixed = np.rint(np.clip(ratios * _UNIT, -_MOST_INPUT, _MOST_INPUT)).astype(np.int16)
    received = fixed.T.reshape(-1, LIFT, len(ratios))
    beliefs = np.zeros((columns, LIFT, len(ratios)), np.int16)
    sent = beliefs[_UNSENT_COLUMNS:]
    for start in range(0, len(received), len(sent)):
        lap = received[start : start + len(sent)]
        sent[: len(lap)] += lap
    return beliefs


def _gather(words: NDArray[np.integer], row: _Row) -> NDArray[np.integer]:
    """By edge, check and word."""
    runs = [run for column, shift in row for run in (words[column, shift:], words[column, :shift])]
    return np.concatenate(runs).reshape(len(row), LIFT, -1)


def _update(beliefs: _Beliefs, row: _Row, reply: _Beliefs) -> None:
    """Each check tells each of its bits what the other bits make of it."""
    heard = _gather(beliefs, row)
    heard -= reply
    # The edge's number in the low bits breaks ties, so one edge alone holds the least.
    keys = np.minimum(np.abs(heard), _MOST_MESSAGE) << 5
    keys |= np.arange(len(row), dtype=np.int16)[:, None, None]
    least = keys.min(axis=0)
    keys -= least + 1
    # That edge is now -1: the largest if unsigned, and a mask of ones if shifted.
    second = keys.view(np.uint16).min(axis=0).view(np.int16) + least + 1
    least, second = (np.maximum((key >> 5) - _OFFSET, 0) for key in (least, second))
    sizes = ((keys >> 15) & (second - least)) + least
    negative = (heard ^ np.bitwise_xor.reduce(heard)) >> 15
    np.subtract(sizes ^ negative, negative, out=reply)
    heard += reply
    for (column, shift), updated in zip(row, heard, strict=True):
        beliefs[column, shift:] = updated[: LIFT - shift]
        beliefs[column, :shift] = updated[LIFT - shift :]


def _failed_checks(beliefs: _Beliefs, rows: list[_Row]) -> NDArray[np.intp]:
    failed = np.concatenate([np.bitwise_xor.reduce(_gather(beliefs, row)) < 0 for row in rows])
    counts: NDArray[np.intp] = np.count_nonzero(failed, axis=0)
    return counts
