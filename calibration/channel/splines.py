"""Cubic B-splines on even knots."""

import numpy as np

from pinchlab._arrays import Floats

_BY_POWER = np.array([[1, -3, 3, -1], [4, 0, -6, 3], [1, 3, 3, -3], [0, 0, 0, 1]]) / 6
_SLOPE_BY_POWER = _BY_POWER @ np.diag([1, 2, 3], -1)


def cubic_weights(share: Floats, slope: bool = False) -> Floats:
    """The weights (4, X) of the four nearest coefficients, this far from one knot to the next.

    With `slope`, they give the spline's rise from knot to knot in place of its value.
    """
    square = share * share
    powers = np.array([np.ones_like(share), share, square, square * share])
    return np.asarray((_SLOPE_BY_POWER if slope else _BY_POWER) @ powers)
