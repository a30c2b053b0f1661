"""The interface of a transmitter plug-in, which the built-in transmitters also follow."""

from collections.abc import Iterator
from typing import Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray

Outgoing = Iterator[NDArray[np.complex64]]


@runtime_checkable
class IqSink(Protocol):
    """A radio that transmits complex samples.

    A plug-in's `name` is called with `sample_rate_hz`, `carrier_hz`, `gain_db` and its options.

    One that has a tone generator may add `hold_tone(tone_hz, amplitude)`. An amplitude of 0 ends
    the tone. Without it, the pilot comes through `send`.
    """

    def send(self, pieces: Outgoing) -> int:
        """Transmit the pieces with no gap, and return the underruns once the last sample has left.

        They may be endless, so take each only shortly before it is due. Be silent afterwards.
        """

    def close(self) -> None: ...
