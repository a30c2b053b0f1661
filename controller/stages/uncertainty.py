"""Carry a calibration's uncertainty through to x* and to the plan's expected regret."""

from collections.abc import Callable, Sequence

import numpy as np

from pinchlab._arrays import Floats
from pinchlab.controller.optimizer.outer import Sampling, sample
from pinchlab.controller.optimizer.plan import Plan
from pinchlab.controller.optimizer.problem import Problem

DRAWS = 24


def with_uncertainty(
    plan: Plan,
    problem: Problem,
    latencies: Sequence[Callable[[Floats], Floats]],
    sampling: Sampling = "optimal",
) -> Plan:
    """Each of `latencies` is one plausible truth, for which the best position is found anew.

    The regret is that of the position alone, since q* is solved again from the SNR measured there.
    """
    x_m = _candidates(problem, plan.x_m)
    t = np.concatenate([latency(x_m) for latency in latencies])
    cost = sample(problem, t, sampling)[1].reshape(len(latencies), len(x_m))
    regret = cost[:, np.argmin(abs(x_m - plan.x_m))] / cost.min(axis=1) - 1
    x_sd_m = np.sqrt(np.mean((x_m[cost.argmin(axis=1)] - plan.x_m) ** 2))
    return plan.model_copy(
        update={"x_sd_m": float(x_sd_m), "expected_regret": float(regret.mean())}
    )


def _candidates(problem: Problem, x_m: float) -> Floats:
    """Dense near the plan, where the optimum mostly stays, and sparse over the rest."""
    near = problem.length_m * np.geomspace(0.002, 0.08, 7)
    grid = np.concatenate([x_m - near, [x_m], x_m + near, np.linspace(0, problem.length_m, 9)])
    return np.unique([np.clip(grid, low, high) for low, high in problem.allowed])
