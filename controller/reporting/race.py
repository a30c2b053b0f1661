"""When a run reached a level, judged so that one lucky test decides nothing."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

from pinchlab.controller.records.events import Event
from pinchlab.controller.records.scores import late_score, metrics_of
from pinchlab.controller.settings.goal import Goal

_IN_A_ROW = 3
_LEAST_PROGRESS = 0.5


class Reach(NamedTuple):
    """Training times. The curve crossed the level for good between `after_s` and `by_s`."""

    first_s: float
    time_s: float
    """Spent short of the level, before it was first met and in any relapse."""
    after_s: float
    by_s: float
    held: bool
    """Whether its last tests, or their mean, meet the level."""

    def is_before(self, other: "Reach") -> bool:
        return self.by_s <= other.after_s and self.time_s < other.time_s


def reach(tests: Sequence[Event], goal: Goal) -> Reach | None:
    """None if no test met the level."""
    times_s = [test["train_s"] for test in tests]
    met = [goal.is_met(metrics_of(test).get(goal.metric)) for test in tests]
    if not any(met):
        return None
    first = met.index(True)
    last_short = max((index for index, each in enumerate(met) if not each), default=-1)
    # A test that falls short is charged the time to the next.
    spans_s = (later - sooner for sooner, later in pairwise(times_s))
    short_s = sum(span_s for span_s, each in zip(spans_s, met, strict=False) if not each)
    score = late_score(tests, goal.metric)
    assert score
    held = (score.tests > 1 and goal.is_met(score.mean)) or len(met) - last_short > _IN_A_ROW
    by_s = times_s[min(last_short + 1, len(met) - 1)]
    after_s = times_s[first - 1] if first else 0.0
    return Reach(times_s[first], times_s[0] + short_s, after_s, by_s, held)


def level_of_all(tests: Mapping[str, Sequence[Event]], goal: Goal) -> Goal:
    """The worst mean at which a run ended, of those that got half as far as the best.

    There is no level if no run ended better than an untrained model.
    """
    sign, means, starts = -1 if goal.lower_is_better else 1, [], []
    for own in tests.values():
        score, start = late_score(own, goal.metric), metrics_of(own[0]).get(goal.metric)
        if own[-1]["step"] and score and score.mean is not None:
            means.append(sign * score.mean)
            starts += [sign * start] if not own[0]["step"] and start is not None else []
    if not means or (starts and max(means) <= max(starts)):
        return replace(goal, level=None)
    start = min(starts + means)
    enough = start + _LEAST_PROGRESS * (max(means) - start) if starts else start
    return replace(goal, level=sign * min(mean for mean in means if mean >= enough))
