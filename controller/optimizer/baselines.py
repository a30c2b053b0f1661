"""The simple placements that every answer is shown beside."""

import numpy as np

from pinchlab._errors import InputError
from pinchlab.controller.optimizer.problem import Problem
from pinchlab.controller.settings.room import Placement


def simple_places(problem: Problem) -> dict[str, float]:
    """The feed, the centre and the clients' centroid, each moved to the nearest allowed place."""
    u_m = problem.u_m
    if u_m is None or not np.isfinite(u_m).all():
        x_m = np.linspace(0, problem.length_m, 201)
        u_m = x_m[problem.times(x_m).argmin(0)]
    places = {"feed": 0.0, "centre": problem.length_m / 2, "centroid": float(np.mean(u_m))}
    return {name: problem.nearest_allowed(x_m) for name, x_m in places.items()}


def pinned_place(problem: Problem, placement: Placement) -> float | None:
    """Where the placement fixes the antenna, or None if it is free."""
    if placement == "optimal":
        return None
    if isinstance(placement, str):
        return problem.nearest_allowed({"feed": 0.0, "centre": problem.length_m / 2}[placement])
    if not abs(problem.nearest_allowed(placement) - placement) <= 1e-9:
        stretches = ", ".join(f"{low:g} to {high:g} m" for low, high in problem.allowed)
        raise InputError(f"placement: the antenna may go to {stretches}, not {placement:g} m")
    return problem.nearest_allowed(placement)
