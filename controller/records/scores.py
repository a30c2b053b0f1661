"""What a run's tests say: its final scores, their late means, and its time to a target."""

import math
from collections.abc import Sequence
from statistics import fmean
from typing import Any, NamedTuple

from pinchlab.controller.records.events import Event
from pinchlab.controller.settings.goal import Goal

_LATE_SHARE = 0.25


class Score(NamedTuple):
    """One metric at a run's last test, and over the last quarter of its tests.

    `last` is the score of the model that the run saved, and so the one to headline.
    `mean`, `low` and `high` are None if any of those tests was not finite.
    """

    tests: int
    mean: float | None
    low: float | None
    high: float | None
    last: float | None


class TimeToTarget(NamedTuple):
    """When a run reached a target, in training time. `time_s` and `step` are None if it did not."""

    time_s: float | None
    step: int | None
    after_s: float
    """The time of the test before. For a run that missed, that of its last test: a lower bound."""

    def is_surely_before(self, other: "TimeToTarget") -> bool:
        """Whether this run had met the target by a time at which the other had yet to."""
        if self.time_s is None or self.time_s == other.time_s:
            return False
        return self.time_s <= other.after_s


def time_to_target(tests: Sequence[Event], goal: Goal, test_every: int) -> TimeToTarget:
    """Find the first scheduled test that met the goal. Every time to a target comes from here.

    Nothing after that test counts, so a run that stops early has the time of its longer twin, or
    none. For the same reason the extra test at the end of a run, between two scheduled ones, does
    not count: the longer twin would not have made it.
    """
    after_s = 0.0
    for test in tests:
        scheduled = test["step"] % test_every == 0
        if scheduled and goal.is_met(metrics_of(test).get(goal.metric)):
            return TimeToTarget(test["train_s"], test["step"], after_s)
        if scheduled or test is tests[-1]:
            after_s = test["train_s"]
    return TimeToTarget(None, None, after_s)


def metrics_of(test: Event) -> dict[str, Any]:
    """Gather the metrics of a test or a summary, with the accuracy unless it is a regression."""
    accuracy = {} if test.get("accuracy") is None else {"accuracy": test["accuracy"]}
    return {**accuracy, **test.get("metrics", {})}


def late_tests(tests: Sequence[Event]) -> Sequence[Event]:
    """Return the last quarter of the tests. That of the untrained model counts only if alone."""
    if len(tests) > 1 and tests[0]["step"] == 0:
        tests = tests[1:]
    return tests[len(tests) - math.ceil(_LATE_SHARE * len(tests)) :]


def late_score(tests: Sequence[Event], metric: str) -> Score | None:
    """Score one metric of a run. Returns None if its late tests lack that metric."""
    values = [each[metric] for each in map(metrics_of, late_tests(tests)) if metric in each]
    if not values:
        return None
    if None in values:
        return Score(len(values), None, None, None, values[-1])
    low, high = min(values), max(values)
    # Rounding can put the mean of equal tests past them, and then none of them would meet it.
    return Score(len(values), min(max(fmean(values), low), high), low, high, values[-1])
