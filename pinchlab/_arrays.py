"""Names for the array types that cross packages."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Intervals = tuple[tuple[float, float], ...]
"""Sorted, disjoint (low, high) stretches of the guide, in metres."""
