"""A metric over a run's tests. One test can be lucky, so a run is judged by a mean."""

import math
from collections.abc import Sequence
from statistics import fmean
from typing import Any, NamedTuple

from pinchlab.controller.records.events import Event

_LATE_SHARE = 0.25


class Score(NamedTuple):
    """Of the last quarter of the tests. The values are None if any of them was not finite."""

    tests: int
    mean: float | None
    low: float | None
    high: float | None
    last: float | None


def metrics_of(test: Event) -> dict[str, Any]:
    """Every metric of a test or a summary. Each holds the accuracy apart, null in a regression."""
    accuracy = {} if test.get("accuracy") is None else {"accuracy": test["accuracy"]}
    return {**accuracy, **test.get("metrics", {})}


def late_tests(tests: Sequence[Event]) -> Sequence[Event]:
    """The test of the untrained model is among them only if it is the only one."""
    trained = len(tests) - (len(tests) > 1 and not tests[0]["step"])
    return tests[len(tests) - math.ceil(_LATE_SHARE * trained) :]


def late_score(tests: Sequence[Event], metric: str) -> Score | None:
    values = [each[metric] for each in map(metrics_of, late_tests(tests)) if metric in each]
    if not values:
        return None
    if None in values:
        return Score(len(values), None, None, None, values[-1])
    low, high = min(values), max(values)
    # Rounding can put the mean of equal tests past them, and then none of them would meet it.
    return Score(len(values), min(max(fmean(values), low), high), low, high, values[-1])
