"""Names for the array types that cross packages."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Intervals = tuple[tuple[float, float], ...]
"""Sorted, disjoint (low, high) stretches of the guide, in metres."""


def nearest_allowed(allowed: Iterable[tuple[float, float]], x_m: float) -> float:
    places = (min(max(x_m, low), high) for low, high in allowed)
    return float(min(places, key=lambda place: abs(place - x_m)))
