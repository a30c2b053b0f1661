"""Encodes and decodes the LDPC code of 3GPP TS 38.212: base graph 1, lifted by 384."""

from importlib.resources import files

import numpy as np
from numpy.typing import NDArray

from pinchlab.drivers.modem.frame import Bits, Indices, Reals
from pinchlab.drivers.modem.kernels import kernel, subroutine

LIFT = 384
_MESSAGE_COLUMNS = 22
_UNSENT_COLUMNS = 2
_CORE_ROWS = 4
MESSAGE_BITS = _MESSAGE_COLUMNS * LIFT

_Row = list[tuple[int, int]]
"""A row of the base graph, as (column, shift). Its check i covers bit (i + shift) mod 384."""
_Edges = NDArray[np.uint16]
_Beliefs = NDArray[np.int16]
"""Log-likelihood ratios in fixed point, positive for a 0."""

_UNIT = 16
_OFFSET = 8
_MAX_INPUT = 30 * _UNIT
_MAX_REPLY = 1023
"""The largest reply of a check. A bit has up to 30 checks, whose sum must fit in 16 bits."""
_MAX_ITERATIONS = 40
_STALL_ITERATIONS = 5
_MIN_GROWTH = 1.03
"""A word is given up if its certainty grows by less than this over `_STALL_ITERATIONS`."""


def _read_graph() -> list[_Row]:
    lines = files(__package__).joinpath("assets/base_graph.txt").read_text().splitlines()
    rows = [[edge.split(":") for edge in line.split()] for line in lines if line[0] != "#"]
    return [[(int(column), int(shift)) for column, shift in row] for row in rows]


_GRAPH = _read_graph()
_EDGES = np.concatenate(_GRAPH, dtype=np.uint16, casting="unsafe")
"""The (column, shift) of all rows in turn. Row r starts at edge `_FIRST_EDGES[r]`."""
_FIRST_EDGES = np.cumsum([0, *map(len, _GRAPH)])
_LONGEST_ROW = max(map(len, _GRAPH))


def encode(messages: Bits, coded_bits: int) -> Bits:
    """Return a code word of `coded_bits`, a multiple of 384, for each row of 8,448 bits."""
    rows = _rows_for(coded_bits)
    words = np.zeros((_MESSAGE_COLUMNS + len(rows), LIFT, len(messages)), np.uint8)
    words[:_MESSAGE_COLUMNS] = messages.T.reshape(_MESSAGE_COLUMNS, LIFT, -1)

    def parity(row: _Row) -> Bits:
        runs = [run for at, shift in row for run in (words[at, shift:], words[at, :shift])]
        result: Bits = np.bitwise_xor.reduce(np.concatenate(runs).reshape(len(row), LIFT, -1))
        return result

    # The core's other parity columns cancel in its sum. After that, a row has one unknown.
    words[_MESSAGE_COLUMNS] = np.bitwise_xor.reduce([parity(row) for row in rows[:_CORE_ROWS]])
    for row in rows[: _CORE_ROWS - 1] + rows[_CORE_ROWS:]:
        words[row[-1][0]] = parity(row)
    sent = words[_UNSENT_COLUMNS:].reshape(-1, len(messages))
    # Under a rate of 1/3 the word starts again.
    return sent[np.arange(coded_bits) % len(sent)].T


def decode(ratios: Reals) -> Bits:
    """Return the likeliest message for one word's log-likelihood ratios.

    The method is layered offset min-sum. A word that does not decode gives wrong bits, so the
    message needs a checksum.
    """
    rows = len(_rows_for(len(ratios)))
    beliefs, _ = _final_beliefs(ratios, _EDGES, _FIRST_EDGES[: rows + 1])
    return (beliefs.ravel()[:MESSAGE_BITS] < 0).view(np.uint8)


def _rows_for(coded_bits: int) -> list[_Row]:
    return _GRAPH[: coded_bits // LIFT + _UNSENT_COLUMNS - _MESSAGE_COLUMNS]


@kernel("(float32[::1], uint16[:, ::1], intp[::1])")
def _final_beliefs(ratios: Reals, edges: _Edges, firsts: Indices) -> tuple[_Beliefs, int]:
    """Iterate until the word passes or stalls. Return the beliefs, and the number of iterations."""
    beliefs = _first_beliefs(ratios, _MESSAGE_COLUMNS + len(firsts) - 1)
    replies = np.zeros((firsts[-1], LIFT), np.int16)
    heard, tallies = np.empty((_LONGEST_ROW, LIFT), np.int16), np.empty((3, LIFT), np.int16)
    certainties = np.zeros(_STALL_ITERATIONS + _MAX_ITERATIONS)
    for iteration in range(_MAX_ITERATIONS):
        for row in range(len(firsts) - 1):
            first, stop = firsts[row], firsts[row + 1]
            _update(beliefs, edges[first:stop], replies[first:stop], heard, tallies)
        certainty = certainties[iteration + _STALL_ITERATIONS] = _certainty(beliefs)
        if certainty < _MIN_GROWTH * certainties[iteration] or _passes(beliefs, edges, firsts):
            break
    return beliefs, iteration + 1


@subroutine
def _first_beliefs(ratios: Reals, columns: int) -> _Beliefs:
    """Return the ratios in fixed point, by column. A repeated bit gets the sum of its own."""
    beliefs = np.zeros(columns * LIFT, np.int16)
    sent, limit = beliefs[_UNSENT_COLUMNS * LIFT :], np.float32(_MAX_INPUT)
    for start in range(0, len(ratios), len(sent)):
        lap = ratios[start : start + len(sent)]
        for bit in range(len(lap)):
            sent[bit] += np.int16(np.rint(min(max(lap[bit] * np.float32(_UNIT), -limit), limit)))
    return beliefs.reshape(columns, LIFT)


@subroutine
def _update(
    beliefs: _Beliefs, row: _Edges, replies: _Beliefs, heard: _Beliefs, tallies: _Beliefs
) -> None:
    """Run one layer of min-sum: update the beliefs of a row's bits from its parity checks.

    `heard` and `tallies` are working space. The casts to 16 bits let the loops vectorise.
    """
    least, second, parity = tallies[0], tallies[1], tallies[2]
    least[:], second[:], parity[:] = _MAX_REPLY, _MAX_REPLY, 0
    # Each check hears what its bits believe, less its own last reply.
    for edge in range(len(row)):
        said, reply = heard[edge], replies[edge]
        _rotate(beliefs[row[edge, 0]], row[edge, 1], said)
        for check in range(LIFT):
            said[check] -= reply[check]
            size = np.int16(abs(said[check]))
            second[check] = min(second[check], max(least[check], size))
            least[check] = min(least[check], size)
            parity[check] ^= said[check]
    # It tells each bit the sign that the others imply, as surely as the least sure of them.
    for edge in range(len(row)):
        said, reply = heard[edge], replies[edge]
        for check in range(LIFT):
            lowest, runner_up = least[check], second[check]
            size = runner_up if np.int16(abs(said[check])) == lowest else lowest
            size = max(np.int16(size - _OFFSET), np.int16(0))
            reply[check] = np.int16(-size) if (parity[check] ^ said[check]) < 0 else size
            said[check] += reply[check]
        _rotate(said, LIFT - row[edge, 1], beliefs[row[edge, 0]])


@subroutine
def _certainty(beliefs: _Beliefs) -> int:
    """Return how sure the decoder is of the unsent bits, which only the checks can tell it."""
    total = 0
    for column in range(_UNSENT_COLUMNS):
        for bit in range(LIFT):
            total += abs(beliefs[column, bit])
    return total


@subroutine
def _passes(beliefs: _Beliefs, edges: _Edges, firsts: Indices) -> bool:
    """Return whether the beliefs' signs satisfy every check of the core's rows."""
    bits = np.empty(LIFT, np.int16)
    for row in range(_CORE_ROWS):
        parity = np.zeros(LIFT, np.int16)
        for edge in range(firsts[row], firsts[row + 1]):
            _rotate(beliefs[edges[edge, 0]], edges[edge, 1], bits)
            for check in range(len(bits)):
                parity[check] ^= bits[check]
        for check in range(LIFT):
            if parity[check] < 0:
                return False
    return True


@subroutine
def _rotate(source: _Beliefs, shift: int, target: _Beliefs) -> None:
    """Copy `source` from its place `shift` on, and then its start, to `target`."""
    tail, target_tail = source[shift:], target[LIFT - shift :]
    for place in range(len(tail)):
        target[place] = tail[place]
    for place in range(len(target_tail)):
        target_tail[place] = source[place]
