"""Parses the G-code that a one-axis rail needs, and refuses the rest with Grbl's error numbers."""

import re
from dataclasses import dataclass, replace

NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)"

_GROUPS: dict[str, tuple[float, ...]] = {
    "motion": (0, 1),
    "once": (4, 10, 28, 30, 53, 92, 92.1),
    "tool_offset": (43.1, 49),
    "plane": (17,),
    "units": (20, 21),
    "frame": (54,),
    "distance": (90, 91),
    "feed_mode": (93, 94),
}
_WANT_AXIS_WORDS = {0, 1, 10, 28, 30, 43.1, 49, 92}


class RefusedError(Exception):
    """A line was refused, and the firmware answers `error:` with this code."""

    def __init__(self, code: int) -> None:
        self.code = code


@dataclass(frozen=True)
class Modes:
    """The G-code modes that last from one line to the next, each by its G number."""

    motion: int = 0
    units: int = 21
    distance: int = 90
    feed_mode: int = 94
    feed: float = 0.0
    """Millimetres a minute."""


@dataclass(frozen=True)
class Block:
    """One parsed line of G-code."""

    modes: Modes
    """The modes in force after the line."""
    once: float | None
    """The code that acts on this line alone, or that sets the tool offset."""
    x_mm: float | None
    words: dict[str, float]


def parse(line: str, modes: Modes, jog: bool = False) -> Block:
    """Parse a line that has no spaces or comments, given the modes in force before it."""
    codes, words = _split(line)
    once = codes.get("once", codes.get("tool_offset"))
    if jog and (codes.keys() - {"units", "distance", "once"} or once not in (None, 53)):
        raise RefusedError(16)
    units = int(codes.get("units", modes.units))
    scale = 25.4 if units == 20 else 1.0
    feed_mode = int(codes.get("feed_mode", modes.feed_mode))
    keeps_feed = feed_mode == modes.feed_mode == 94 and not jog
    if "F" in words:
        feed = words["F"] * scale
    elif keeps_feed:
        feed = modes.feed
    else:
        feed = 0.0
    modes = replace(
        modes,
        motion=1 if jog else int(codes.get("motion", modes.motion)),
        units=units,
        distance=int(codes.get("distance", modes.distance)),
        feed_mode=feed_mode,
        feed=feed,
    )
    if (once in (4, 10) and "P" not in words) or (once == 10 and "L" not in words):
        raise RefusedError(28)
    moves = "X" in words and once not in _WANT_AXIS_WORDS
    if modes.motion == 1 and not modes.feed and (moves or "motion" in codes):
        raise RefusedError(22)
    if "P" in words and once not in (4, 10):
        raise RefusedError(36)
    return Block(modes, once, words["X"] * scale if "X" in words else None, words)


def _split(line: str) -> tuple[dict[str, float], dict[str, float]]:
    """Return a line's G codes by group, and its other words by letter."""
    codes: dict[str, float] = {}
    words: dict[str, float] = {}
    while line:
        match = re.match(rf"([A-Z])({NUMBER})", line)
        if not match:
            raise RefusedError(2 if "A" <= line[0] <= "Z" else 1)
        letter, value, line = match[1], float(match[2]), line[match.end() :]
        if letter == "G":
            _add_code(codes, value)
        elif letter not in "FLNPXYZ":
            raise RefusedError(20)
        elif letter in words:
            raise RefusedError(25)
        elif letter in "FNP" and value < 0:
            raise RefusedError(4)
        else:
            words[letter] = value
    return codes, words


def _add_code(codes: dict[str, float], value: float) -> None:
    group = next((name for name, members in _GROUPS.items() if value in members), None)
    if group is None:
        raise RefusedError(20)
    if value in _WANT_AXIS_WORDS and _WANT_AXIS_WORDS.intersection(codes.values()):
        raise RefusedError(24)
    if group in codes:
        raise RefusedError(21)
    codes[group] = value
