"""Cubic B-splines on even knots."""

import numpy as np

from pinchlab._arrays import Floats

_BY_POWER = np.array([[1, -3, 3, -1], [4, 0, -6, 3], [1, 3, 3, -3], [0, 0, 0, 1]]) / 6


def cubic_weights(share: Floats) -> Floats:
    """The weights (4, X) of the four nearest coefficients, this far from one knot to the next."""
    square = share * share
    return _BY_POWER @ np.array([np.ones_like(share), share, square, square * share])
