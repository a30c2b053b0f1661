"""A q that the user pinned: uniform, each client's share of the data, or typed."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import compress

import numpy as np

from pinchlab._arrays import Floats
from pinchlab._errors import InputError
from pinchlab._words import name_list
from pinchlab.controller.optimizer.problem import Problem
from pinchlab.controller.settings.room import Sampling


def can_draw(names: Iterable[str], sampling: Sampling) -> bool:
    """Whether the sampling gives any of these clients a chance."""
    return any(isinstance(sampling, str) or sampling[name] for name in names)


def pinned_q(problem: Problem, sampling: Sampling) -> Floats | None:
    """The pinned probabilities, in the order of the problem's clients.

    None if q is free. A typed q is scaled to sum to 1 over the clients that have a signal.
    """
    if isinstance(sampling, str):
        uniform = np.full(len(problem.names), 1 / len(problem.names))
        return {"optimal": None, "uniform": uniform, "data": problem.p}[sampling]
    if not can_draw(problem.names, sampling):
        drawn = name_list([name for name, q in sampling.items() if q])
        raise InputError(f"sampling: it draws only {drawn}, from which there is no signal")
    q = np.array([sampling[name] for name in problem.names])
    return np.asarray(q / q.sum())


def never_drawn(problem: Problem, sampling: Sampling) -> list[str]:
    """The clients that matter to the model, and that a pinned q gives no chance."""
    if (q := pinned_q(problem, sampling)) is None:
        return []
    return list(compress(problem.names, (q == 0) & (problem.p + problem.c > 0)))


def as_judged(problem: Problem, sampling: Sampling) -> Problem:
    """The problem whose J ranks designs under this sampling.

    A q that leaves clients out has no g. With g held at 1, J is the round time alone.
    """
    if not never_drawn(problem, sampling):
        return problem
    return replace(problem, c=np.zeros(len(problem.names)), nu=1.0)


def pinned_notes(problem: Problem, sampling: Sampling) -> Iterator[str]:
    """Notes on the clients that a pinned q never draws, and on those that have no signal."""
    if left_out := never_drawn(problem, sampling):
        yield (
            f"sampling never draws {name_list(left_out)}. The model is then biased towards the "
            "other clients, and the convergence bound does not hold: there is no g, and every "
            "objective here is the round time alone."
        )
    typed, heard = {} if isinstance(sampling, str) else sampling, set(problem.names)
    if silent := [name for name, q in typed.items() if q and name not in heard]:
        yield (
            f"sampling names {name_list(silent)}, from which there is no signal. "
            "The other probabilities are scaled up to sum to 1."
        )
