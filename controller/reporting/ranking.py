"""The level at which a comparison times its runs, and their order by that time, in words."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from pinchlab._words import count, name_list, seconds, times
from pinchlab.controller.records.events import Event
from pinchlab.controller.records.manifest import Manifest
from pinchlab.controller.records.scores import TimeToTarget, late_score, metrics_of
from pinchlab.controller.settings.goal import Goal

_LEAST_PROGRESS = 0.5
_LIMITS = ("rounds", "arrivals", "time_limit_s")


def full_length_runs(manifests: Mapping[str, Manifest]) -> list[str]:
    """Name the runs that were not cut short by a stop, a fault or a lower limit than another's.

    Only these set the level, so that a run cannot lower it to where it led by ending early.
    """
    limits = {
        name: [manifest.settings.get(key) or math.inf for key in _LIMITS]
        for name, manifest in manifests.items()
        if manifest.outcome == "completed" and not manifest.settings.get("stop_at_target")
    }

    def is_shorter(own: list[float], other: list[float]) -> bool:
        return own != other and all(a <= b for a, b in zip(own, other, strict=True))

    return [
        name
        for name, own in limits.items()
        if not any(is_shorter(own, other) for other in limits.values())
    ]


def common_level(runs: Sequence[Sequence[Event]], goal: Goal) -> Goal:
    """Choose a level for runs that share no target, given each run's tests.

    It is the worst mean at which a run ended, of those that improved at least half as much as the
    best. There is no level if no run ended better than an untrained model.
    """
    sign = -1 if goal.lower_is_better else 1
    means, untrained = [], []
    for tests in runs:
        score = late_score(tests, goal.metric)
        if not (score and score.mean is not None):
            continue
        means.append(sign * score.mean)
        first = metrics_of(tests[0]).get(goal.metric)
        if tests[0]["step"] == 0 and first is not None:
            untrained.append(sign * first)
    if not means or (untrained and max(means) <= max(untrained)):
        return replace(goal, level=None)
    start = min(untrained + means)
    enough = start + _LEAST_PROGRESS * (max(means) - start) if untrained else start
    return replace(goal, level=sign * min(mean for mean in means if mean >= enough))


def clear_winner(timings: Mapping[str, TimeToTarget]) -> str | None:
    """Name the run that surely reached the level before every other, if there is one."""
    for name, own in timings.items():
        others = [timing for other, timing in timings.items() if other != name]
        if others and all(own.is_surely_before(other) for other in others):
            return name
    return None


def ranking_sentences(timings: Mapping[str, TimeToTarget]) -> Iterator[str]:
    """Credit every run that reached the level, and set apart only those that are surely slower."""
    reached_s = {name: each.time_s for name, each in timings.items() if each.time_s is not None}
    order = sorted(reached_s, key=reached_s.__getitem__)
    missed = [name for name in timings if name not in reached_s]
    if not order:
        yield "No run reached it, so none is ranked."
        return
    first = order[0]
    credits = [f"{quoted([name])} in {seconds(reached_s[name])}" for name in order]
    yield f"It was reached by {name_list(credits)}."
    if clear_winner(timings):
        yield f"{quoted([first])} was soonest."

    slower = [name for name in timings if timings[first].is_surely_before(timings[name])]
    if tied := [name for name in order[1:] if name not in slower]:
        yield f"{quoted([first, *tied])} are not ranked, since their ranges overlap."
    if reached_s[first] > 0:
        factors = [
            f"{quoted([name])} took {times(reached_s[name] / reached_s[first])}"
            for name in order
            if name in slower
        ]
        if factors:
            yield f"{name_list(factors)} as long as {quoted([first])}."
    if behind := [name for name in missed if name in slower]:
        yield f"{quoted(behind)} trained at least as long as {quoted([first])} without reaching it."
    if stopped := [name for name in missed if name not in slower]:
        yield f"{quoted(stopped)} had not reached it, but stopped too soon to be ranked."


def relapses(tests: Sequence[Event], timing: TimeToTarget, goal: Goal) -> str:
    """Say how many tests fell short after a run met its goal. The text is empty if none did."""
    later = [test for test in tests if timing.step is not None and test["step"] > timing.step]
    short = [test for test in later if not goal.is_met(metrics_of(test).get(goal.metric))]
    return f"{len(short):,} of its {count(len(later), 'later test')} fell short" if short else ""


def quoted(names: Sequence[str]) -> str:
    """List runs' names in quotation marks, since a name may hold commas."""
    return name_list([f"“{name}”" for name in names])
