"""Each round is set against the same centre as the plan's own gains."""

import pytest

from benchmarks import run_faults
from pinchlab.controller.experiment.steps import StepRunner
from pinchlab.controller.optimizer.baselines import centre_for, simple_places
from pinchlab.fl_runtime.learning.task import Task
from tests.controller.experiment.support import run_quick


@pytest.mark.slow
def test_on_a_map_the_centre_is_typical_for_the_plan_s_own_q(experiment, monkeypatch):
    states, run_step = [], StepRunner.run_step
    monkeypatch.setattr(Task, "learner", run_faults.echo)
    monkeypatch.setattr(
        StepRunner, "run_step", lambda s: states.append(s.plan.state) or run_step(s)
    )
    physics = {"preset": "lab", "length_m": 2.0, "clients": 4, "seed": 3}
    changes = {f"rig.physics.{key}": value for key, value in physics.items()}
    changes["sampling"] = {"c01": 0.01, "c02": 0.97, "c03": 0.01, "c04": 0.01}
    run = run_quick(experiment, changes=changes | {"sweep.method": "continuous"})
    for state, each in zip(states, run.table("round"), strict=True):
        problem, clients = state.planner.problem, list(each["draws"])
        typical_s, uniform_s = (
            state.links.round_s(clients, x_m)
            for x_m in (centre_for(problem, state.plan), simple_places(problem)["centre"])
        )
        assert each["centre_s"] == pytest.approx(typical_s, rel=1e-5)
        assert each["centre_s"] != pytest.approx(uniform_s, rel=1e-5)
