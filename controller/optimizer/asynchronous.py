"""Placement for FedRAW: the antenna decides who arrives, and so which labels shape the model."""

from collections.abc import Callable
from functools import cache

import numpy as np
from numpy.typing import ArrayLike

from pinchlab._arrays import Floats
from pinchlab._errors import InputError
from pinchlab.controller.optimizer.band import band_of
from pinchlab.controller.optimizer.baselines import pinned_place, simple_places
from pinchlab.controller.optimizer.deadline import on_time, with_reach
from pinchlab.controller.optimizer.plan import NO_INFLUENCE, Baseline, ClientPlan, Plan, Profile
from pinchlab.controller.optimizer.plateau import middle_of_plateau
from pinchlab.controller.optimizer.problem import Problem
from pinchlab.controller.settings.room import Placement
from pinchlab.fl_runtime.influence import Clients, label_influence, lasting_influence
from pinchlab.fl_runtime.settings import StrategySettings

MIN_ARRIVAL_SHARE = 0.6
# Influences this close differ by no more than the replay's noise, so arrival rate counts too.
INFLUENCE_TIE = 0.05
_RATE_POINTS = 401
_REPLAY_POINTS = 41

Score = Callable[[float], float]
"""A position to the lasting influence of the least-served label there."""
Rates = Callable[[Floats], Floats]
"""Latencies (X, N) to the arrivals a second of all clients together, (X,)."""


def place_for_influence(
    problem: Problem,
    label_counts: ArrayLike,
    strategy: StrategySettings,
    *,
    placement: Placement = "optimal",
    min_arrival_share: float = MIN_ARRIVAL_SHARE,
    seed: int,
    compute_s: ArrayLike | None = None,
    measured: tuple[float, Floats] | None = None,
) -> Plan:
    """The x that serves the least-served label best, of those with enough of the best arrival rate.

    `compute_s` is the part of each latency that varies from task to task; all of it if None,
    except that an upload on a shared band never varies.
    With `measured`, a position and the latencies found there, the plan describes those instead.
    """
    counts = np.asarray(label_counts, float)
    if counts.ndim != 2 or len(counts) != len(problem.names) or not (counts.sum(1) > 0).all():
        raise InputError("label counts: each client needs a row with at least one sample")

    band = band_of(problem)

    def steady_s(t: Floats) -> ArrayLike:
        return 0.0 if compute_s is None else np.maximum(t - np.array(compute_s), 0)

    def order(t: Floats) -> Clients:
        return band.arrival_order(t, steady_s(t), seed)

    def rates(t: Floats) -> Floats:
        return np.array([band.arrival_rate(row, steady_s(row), seed) for row in t])

    def least_served(t: Floats) -> float:
        lasting = lasting_influence(order(t), counts, strategy)
        return max(float(lasting[counts.any(0)].min()), NO_INFLUENCE)

    @cache
    def score(x_m: float) -> float:
        return least_served(problem.times([x_m])[0])

    x_m = measured[0] if measured else pinned_place(problem, placement)
    places = simple_places(problem)
    if x_m is None:
        x_m = _choose(problem, score, rates, min_arrival_share)
        if not (held := on_time(problem, "optimal")).allows(x_m):
            x_m = _choose(held, score, rates, min_arrival_share)
    t = measured[1] if measured else problem.times([x_m])[0]
    least = least_served(t)
    plan = Plan(
        mode="async",
        access=band.access,
        x_m=x_m,
        q={},
        objective=1 / least,
        label_influence=label_influence(order(t), counts, strategy).tolist(),
        least_influence=least,
        arrivals_per_s=rates(t[None])[0],
        baselines={
            name: Baseline(
                x_m=place,
                objective=1 / score(place),
                least_influence=score(place),
                arrivals_per_s=rates(problem.times([place]))[0],
            )
            for name, place in places.items()
        },
        clients={
            name: ClientPlan(latency_s=t[i], p=problem.p[i]) for i, name in enumerate(problem.names)
        },
        allowed_m=list(problem.allowed),
        sample_size=strategy.sample_size,
        profile=_profile(problem, score, rates),
    )
    return with_reach(plan, problem, "optimal")


def _choose(problem: Problem, score: Score, rates: Rates, min_arrival_share: float) -> float:
    """The best of a coarse grid, the fastest place, and those where the rate meets its floor."""
    fine_m = np.concatenate(problem.grid(_RATE_POINTS))
    fine = rates(problem.times(fine_m))
    least_rate = min_arrival_share * fine.max()
    enough = np.pad(fine >= least_rate, 1)
    edges = enough[1:-1] & ~(enough[:-2] & enough[2:])
    coarse_m = np.concatenate(problem.grid(_REPLAY_POINTS))
    coarse_m = coarse_m[rates(problem.times(coarse_m)) >= least_rate]
    x_m = np.concatenate([coarse_m, fine_m[edges], [fine_m[fine.argmax()]]])
    scores = np.array([score(place) for place in x_m.tolist()])
    near_best = scores >= (1 - INFLUENCE_TIE) * scores.max()
    best = np.where(near_best, scores * rates(problem.times(x_m)), 0.0).argmax()
    return middle_of_plateau(problem, float(x_m[best]))


def _profile(problem: Problem, score: Score, rates: Rates) -> Profile:
    x_m = np.linspace(0, problem.length_m, _REPLAY_POINTS)
    t = problem.times(x_m)
    return Profile(
        x_m=x_m.tolist(),
        objective=[1 / score(place) for place in x_m.tolist()],
        arrivals_per_s=rates(t).tolist(),
        latency_s=dict(zip(problem.names, t.T.tolist(), strict=True)),
    )
