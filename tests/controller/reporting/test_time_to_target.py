"""The time to a target has one definition, under which stopping early never helps."""

import numpy as np
import pytest

from pinchlab import load_run
from pinchlab.controller.records.scores import TimeToTarget, time_to_target
from pinchlab.controller.reporting.live.state import FolderWatcher
from pinchlab.controller.reporting.run_data import RunData
from pinchlab.controller.settings.goal import Goal
from pinchlab.controller.studies.results import CellResult
from tests.controller.reporting.runs import Script


def made_until(times_s, values, last_step, every, killed):
    """The tests of a run that ends at `last_step`. Unless it is killed, it is tested there too."""
    steps = {*range(0, last_step + 1, every), *([] if killed else [last_step])}
    return [
        {"step": step, "train_s": times_s[step], "metrics": {"score": values[step]}}
        for step in sorted(steps)
    ]


@pytest.mark.parametrize("seed", range(40))
def test_any_prefix_of_a_run_has_its_time_or_a_true_lower_bound(seed):
    rng = np.random.default_rng(seed)
    every, sign = int(rng.integers(1, 6)), int(rng.choice([-1, 1]))
    goal = Goal("score", lower_is_better=sign < 0, level=sign * rng.uniform(0.3, 1.3))
    times_s = np.cumsum([0, *rng.uniform(0.1, 2, 30)]).tolist()
    values = (sign * (np.linspace(0, 1, 31) + rng.normal(0, 0.15, 31))).tolist()
    whole = time_to_target(made_until(times_s, values, 30, every, True), goal, every)
    met = [step for step in range(0, 31, every) if sign * values[step] >= sign * goal.level]
    assert whole.time_s == (times_s[met[0]] if met else None)

    for last_step in range(31):
        for killed in (True, False):
            tests = made_until(times_s, values, last_step, every, killed)
            prefix = time_to_target(tests, goal, every)
            if met and last_step >= met[0]:
                assert prefix == whole
            else:
                assert prefix.time_s is None
                assert not met or prefix.after_s < whole.time_s
            assert not prefix.is_surely_before(whole) and not whole.is_surely_before(prefix)


@pytest.mark.parametrize(
    ("strategy", "every", "steps", "expected_s"),
    [
        ("fedavg", None, 9, 6.0),
        ("fedavg", 4, 9, 8.0),
        ("fedavg", 4, 7, None),
        ("fedraw", 3, 7, 6.0),
        ("fedraw", None, 30, 25.0),
        ("fedraw", None, 24, None),
    ],
)
def test_the_summary_the_report_the_live_page_and_a_study_agree(
    tmp_path, strategy, every, steps, expected_s
):
    script = Script(tmp_path, strategy=strategy, settings={"evaluate_every": every}).ready()
    tested = [*range(0, steps, every or {"fedavg": 1, "fedraw": 25}[strategy]), steps]
    for script.steps in tested:
        script.train_s = float(script.steps)
        script.test(0.75 if script.steps >= 6 else 0.5)
    run = load_run(script.end())
    assert run.summary["time_to_target_s"] == expected_s

    claim = RunData.of(run).narrative.target
    assert claim.value == (f"{expected_s:#.3g} s" if expected_s else "\N{EN DASH}")
    assert claim.note in str(FolderWatcher(tmp_path).poll())
    tests = [{"train_s": t["train_s"], "accuracy": t["accuracy"]} for t in run.table("evaluate")]
    cell = CellResult(
        settings=run.manifest.settings, outcome="completed", summary=run.summary, tests=tests
    )
    assert cell.time_to(run.manifest.goal).time_s == expected_s


def test_two_runs_that_meet_the_target_untrained_are_not_ranked():
    assert not TimeToTarget(0.0, 0, 0.0).is_surely_before(TimeToTarget(0.0, 0, 0.0))
