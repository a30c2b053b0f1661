"""The interface of a radio plug-in, which the built-in live sources also follow."""

from collections.abc import Generator
from typing import Any, Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray

Samples = NDArray[np.complexfloating[Any, Any]]
Pieces = Generator[Samples | None, None, None]
"""A stream of blocks of samples, in which None marks lost samples."""


@runtime_checkable
class IqSource(Protocol):
    """A live source of complex samples.

    A plug-in's `name` is called as `name(sample_rate_hz=..., **options)` and returns one.
    """

    def stream(self) -> Pieces:
        """Start afresh and yield samples, in pieces of any size, until the generator is closed.

        Each reading calls this once, so nothing queued before the call may be yielded.
        Yield an empty array at least every half second while waiting, and None where samples
        were lost. A piece is copied before the next is asked for.
        """

    def describe(self) -> dict[str, Any]:
        """Return JSON values that identify the device, for the run's record."""

    def close(self) -> None: ...
