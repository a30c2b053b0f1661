"""Estimate nu/omega from short runs on the virtual clock with two very different q."""

from threading import Event

from pinchlab._arrays import Floats
from pinchlab.controller.optimizer.constants import Pilot, estimate_nu_over_omega, pilot_samplings
from pinchlab.controller.stages.planner import Planner
from pinchlab.fl_runtime.federation import Federation
from pinchlab.fl_runtime.learning.task import Task
from pinchlab.fl_runtime.virtual import VirtualClock

SEEDS = 6
ROUNDS = 20


def run_pilots(planner: Planner, task: Task, cancel: Event | None = None) -> Planner:
    settings, names = planner.settings, planner.names
    learners = {name: task.learner(name) for name in names}

    def losses(q: Floats, seed: int) -> list[float]:
        clock = VirtualClock(learners, lambda *_: 1.0, planner.bits)
        federation = Federation(
            clock, task, settings.strategy, names, seed, lambda *_: None, cancel
        )
        federation.wait_for_clients(0)
        federation.set_sampling(dict(zip(names, q.tolist(), strict=True)))
        curve = []
        for _ in range(ROUNDS):
            federation.step()
            curve.append(federation.metrics()["loss"])
        return curve

    seeds = range(settings.seed + 1, settings.seed + 1 + SEEDS)
    first, second = (
        Pilot(q, [losses(q, seed) for seed in seeds])
        for q in pilot_samplings(planner.problem.c, seed=settings.seed)
    )
    estimate = estimate_nu_over_omega(planner.problem.c, first, second)
    return planner.knowing(nu_over_omega=estimate.nu_over_omega, notes=(estimate.note,))
