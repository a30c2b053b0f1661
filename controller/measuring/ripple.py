"""Finds the best point within one period of the guide's standing wave."""

from collections.abc import Callable

import numpy as np

from pinchlab._arrays import Floats, Intervals

Cost = Callable[[float], float]


def scan_stops(allowed: Intervals, x_m: float, period_m: float, count: int) -> Floats:
    """Rising stops over one period around `x_m`; none where the carriage has no room for it."""
    low, high = min(allowed, key=lambda stretch: max(stretch[0] - x_m, x_m - stretch[1]))
    if high - low < period_m:
        return np.empty(0)
    start_m = np.clip(x_m - period_m / 2, low, high - period_m)
    return np.asarray(start_m + period_m * np.arange(count) / count)


def find_crest(stops: Floats, period_m: float, cost_at: Cost) -> tuple[float, float]:
    """Returns the position of least cost, and the period's mean cost over the cost there.

    It fits a sinusoid to the stops, which is more precise than taking the best noisy one.
    """
    log_cost = np.log([cost_at(float(x_m)) for x_m in stops])
    wave = 2 * np.mean(log_cost * np.exp(2j * np.pi * (stops - stops[0]) / period_m))
    turns = (np.angle(-wave) / (2 * np.pi)) % 1
    return float(stops[0] + turns * period_m), float(np.exp(abs(wave)))
