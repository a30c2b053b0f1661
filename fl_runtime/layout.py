"""Where each tensor of a state_dict lies in the flat vector that strategies and the wire use."""

import hashlib
import json
import math
from collections.abc import Iterable
from typing import Literal, NamedTuple

Role = Literal["parameter", "buffer", "integer"]
_ORDER: tuple[Role, ...] = ("parameter", "buffer", "integer")


class Entry(NamedTuple):
    """One tensor of a state_dict."""

    name: str
    shape: tuple[int, ...]
    dtype: str
    role: Role


class Layout:
    """The place of each tensor in the flat vector.

    Parameters come first, then float buffers, then integer buffers, so each role is one slice.
    """

    def __init__(self, entries: Iterable[Entry], frozen: Iterable[str] = ()) -> None:
        self.frozen = frozenset(frozen)
        """The names of the parameters that take no gradient."""
        self.entries = tuple(sorted(entries, key=lambda entry: _ORDER.index(entry.role)))
        self.places: dict[str, slice] = {}
        self.size = 0
        counts = dict.fromkeys(_ORDER, 0)
        for entry in self.entries:
            count = math.prod(entry.shape)
            self.places[entry.name] = slice(self.size, self.size + count)
            self.size += count
            counts[entry.role] += count
        self.parameters = slice(0, counts["parameter"])
        self.buffers = slice(counts["parameter"], self.size)
        self.integers = slice(self.size - counts["integer"], self.size)
        self.digest = hashlib.sha256(json.dumps(self.entries).encode()).hexdigest()[:32]
