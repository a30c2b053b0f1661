"""What a rig reads while its carriage moves: the carriage's path, and each radio's readings."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from pinchlab._arrays import Floats
from pinchlab._warnings.readings import ReadingWarning


@dataclass(frozen=True, eq=False)
class RadioScan:
    """One radio's readings of its clients, in order of time. Lost samples leave a gap in `t_s`."""

    clients: tuple[str, ...]
    t_s: Floats
    """The middle of each reading. It is late by the radio's lag, which is unknown but constant."""
    snr_db: Floats
    """The uplink SNRs in the link's bandwidth, as (readings, clients). NaN where it clipped."""
    floor_db: Floats
    """Each client's detection floor. A reading with no signal has exactly this SNR."""
    warnings: tuple[ReadingWarning, ...] = ()

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        return cls(
            parts[0].clients,
            np.concatenate([part.t_s for part in parts]),
            np.concatenate([part.snr_db for part in parts]),
            np.max([part.floor_db for part in parts], axis=0),
            tuple(warning for part in parts for warning in part.warnings),
        )


@dataclass(frozen=True, eq=False)
class Scan:
    """A part of one move, or all of it. Times are on the rig's stopwatch."""

    path_s: Floats
    path_m: Floats
    """Where the carriage says that it was at each of `path_s`. It went straight between them."""
    radios: dict[str, RadioScan]

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        """One scan from consecutive parts of a move."""
        return cls(
            np.concatenate([part.path_s for part in parts]),
            np.concatenate([part.path_m for part in parts]),
            {
                name: RadioScan.join([part.radios[name] for part in parts])
                for name in parts[0].radios
            },
        )
