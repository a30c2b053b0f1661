"""The q that minimises g plus a price on each client's probability, within the floor."""

import numpy as np

from pinchlab._arrays import Floats
from pinchlab.controller.optimizer.problem import Problem

_MAX_NEWTON_STEPS = 100
# Stands in for c = 0, so that every q stays above 0. It moves J by about its square root.
_LEAST_C = 1e-26


def scaled_constants(problem: Problem) -> tuple[Floats, float]:
    """Each sqrt(c), and nu / omega, in a unit that makes g of the order of 1."""
    nu = problem.nu / problem.omega
    scale = max(np.sqrt(problem.c).sum() ** 2, 1e-6 * nu)
    return np.sqrt(np.maximum(problem.c / scale, _LEAST_C)), nu / scale


def fill(
    root_c: Floats, rise: Floats, floor: Floats, slack: float, psi_1: Floats
) -> tuple[Floats, Floats]:
    """Rows of q = max(floor, root_c / sqrt(psi_1 + rise)) that sum to 1, and their psi_1.

    The free mass to the power -2 is concave in psi_1, so from any first guess, after one step
    Newton's method climbs to the root without overshooting it.
    """
    least = ((root_c / (floor + slack)) ** 2 - rise).max(1)
    for _ in range(_MAX_NEWTON_STEPS):
        psi_1 = np.maximum(psi_1, least)
        psi = rise + psi_1[:, None]
        free = root_c / np.sqrt(psi)
        room: Floats | float = slack
        if slack < 1:
            above = (free > floor).astype(float)
            free *= above
            room = slack + np.vecdot(floor, above)
        total = free.sum(1)
        ratio = total / room
        if np.abs(ratio - 1).max() < 1e-9:
            break
        slope = (free / psi).sum(1) + 1e-300
        psi_1 = np.where(total > 0, psi_1 + (ratio**2 - 1) * total / slope, least)
    return np.maximum(free / ratio[:, None], floor), psi_1
