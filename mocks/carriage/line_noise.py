"""Simulates faults of the serial line."""

import random
import re

_LINES_OF_A_PREPARED_MOVE = 6


class LineNoise:
    """Damages the bytes that pass. Each of `faults` hits one message, but a hang drops them all."""

    def __init__(self, rng: random.Random) -> None:
        self.faults: set[str] = set()
        self._random = rng
        self._lines_to_spare: int | None = None

    def clear(self) -> None:
        self.faults.clear()
        self._lines_to_spare = None

    def inbound(self, data: bytes) -> bytes:
        if "damaged_command" in self.faults and self._is_due(data):
            self.faults.remove("damaged_command")
            self._lines_to_spare = None
            data = self._random.choice([self._lose, self._garble, self._change_digit])(data)
        return b"" if "hang" in self.faults else data

    def outbound(self, data: bytes) -> bytes:
        for kind, damage in [("lost_bytes", self._lose), ("garbled_bytes", self._garble)]:
            if data and kind in self.faults:
                self.faults.remove(kind)
                data = damage(data)
        return b"" if "hang" in self.faults else data

    def _is_due(self, data: bytes) -> bool:
        """Return whether to damage this command.

        A G1 with no target starts a move of several lines, and one of those is picked at random.
        """
        if self._lines_to_spare is not None:
            if b"\n" in data:
                self._lines_to_spare -= 1
        elif b"move" in data or (b"G1" in data and b"X" in data):
            return True
        elif b"G1" in data:
            self._lines_to_spare = self._random.randrange(_LINES_OF_A_PREPARED_MOVE)
        return self._lines_to_spare == 0

    def _lose(self, data: bytes) -> bytes:
        start = self._random.randrange(len(data))
        return data[:start] + data[start + self._random.choice([1, 1, 2, 8, 64]) :]

    def _garble(self, data: bytes) -> bytes:
        damaged = bytearray(data)
        damaged[self._random.randrange(len(data))] ^= 1 << self._random.randrange(8)
        return bytes(damaged)

    def _change_digit(self, data: bytes) -> bytes:
        digits = [match.start() for match in re.finditer(rb"\d", data)]
        if not digits:
            return self._garble(data)
        at = self._random.choice(digits)
        other = self._random.choice([digit for digit in b"0123456789" if digit != data[at]])
        return data[:at] + bytes([other]) + data[at + 1 :]
