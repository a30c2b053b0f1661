"""Moves a position to the middle of a stretch over which J is flat.

Rates that come in steps make such stretches. At an edge, a slight fade would lower the rate.
"""

import numpy as np

from pinchlab.controller.optimizer.problem import Problem

_STEPS_PER_GUIDE = 2048


def middle_of_plateau(problem: Problem, x_m: float) -> float:
    """The middle of the stretch about `x_m` over which no latency changes."""
    low_m, high_m = problem.stretch_at(x_m)
    step_m = problem.length_m / _STEPS_PER_GUIDE
    here = problem.times([x_m])

    def same(*places_m: float) -> list[bool]:
        changes = np.abs(problem.times(places_m) / here - 1).max(1)
        return [change < 1e-13 for change in changes.tolist()]

    def edge(end_m: float) -> float:
        places_m = np.linspace(x_m, end_m, 2 + int(abs(end_m - x_m) / step_m))
        # Smooth curves are spared the walk.
        if not same(places_m[1])[0]:
            return x_m
        return float(places_m[[*same(*places_m), False].index(False) - 1])

    middle_m = (edge(low_m) + edge(high_m)) / 2
    return middle_m if abs(middle_m - x_m) > step_m / 4 and same(middle_m)[0] else x_m
