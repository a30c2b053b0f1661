"""What a VNA measured along the guide, before it is reduced to one level a stop."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from pinchlab._arrays import Floats


@dataclass(frozen=True, eq=False)
class Traces:
    """`transmission` has a row for each position and receiver, and a column for each frequency."""

    x_m: Floats
    client: NDArray[np.str_]
    frequency_hz: Floats
    transmission: NDArray[np.complex128]
    has_phase: bool = True
    """If not, `transmission` holds magnitudes alone."""
