"""Means, confidence intervals and paired comparisons over a study's seeds."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean, stdev

import numpy as np
from scipy.stats import t as student

from pinchlab._arrays import Floats
from pinchlab.controller.settings.goal import Goal
from pinchlab.controller.studies.cells import Condition
from pinchlab.controller.studies.results import CellResult

TIME = "time_to_target_s"
_FROM_SUMMARY = ("x_m", "steps", "train_s", "measured_round_time_s")


@dataclass(frozen=True)
class Estimate:
    """A mean with its 95% interval, which one seed cannot give."""

    mean: float
    low: float | None
    high: float | None
    n: int


@dataclass(frozen=True)
class Scores:
    values: dict[str, float]
    missed: bool
    """The run never reached its target, so its time is its whole length: a lower bound."""


@dataclass(frozen=True)
class Row:
    """One score of one condition. Times use geometric means, and pair as speed-ups."""

    condition: Condition
    metric: str
    estimate: Estimate
    missed: int
    baseline: Condition | None
    paired: Estimate | None
    """This minus the baseline or, for times, the baseline's over this."""


def estimate(values: Sequence[float], geometric: bool = False) -> Estimate:
    if geometric:
        logs = estimate([math.log(value) for value in values])
        low, high = (None if end is None else math.exp(end) for end in (logs.low, logs.high))
        return Estimate(math.exp(logs.mean), low, high, logs.n)
    mean, count = fmean(values), len(values)
    if count < 2:
        return Estimate(mean, None, None, count)
    half = float(student.ppf(0.975, count - 1)) * stdev(values) / math.sqrt(count)
    return Estimate(mean, mean - half, mean + half, count)


def scores(result: CellResult, window: float) -> Scores:
    summary = result.summary
    late = [
        test for test in result.tests if (test["train_s"] or 0) >= (1 - window) * summary["train_s"]
    ]
    values = {
        name: fmean(known)
        for name in late[-1]
        if name != "train_s"
        and (known := [v for test in late if (v := test.get(name)) is not None])
    }
    values |= {key: summary[key] for key in _FROM_SUMMARY if summary[key] is not None}
    if Goal.of(result.settings).level is None:
        return Scores(values, False)
    missed = summary[TIME] is None
    return Scores({TIME: summary["train_s"] if missed else summary[TIME]} | values, missed)


def summarise(runs: Mapping[Condition, Mapping[int, Scores]]) -> list[Row]:
    """`runs` holds each condition's completed seeds, conditions in the study's order."""
    has_variants = len({condition.variant for condition in runs}) > 1
    rows = []
    for condition, seeds in runs.items():
        baseline = next(c for c in runs if not has_variants or c.point == condition.point)
        for metric in dict.fromkeys(name for run in seeds.values() for name in run.values):
            own, base = values_of(seeds, metric), values_of(runs[baseline], metric)
            # A target met before any training gives a time of 0, which has no ratio.
            timed = metric == TIME and all([*own.values(), *base.values()])
            shared = own.keys() & base.keys() if condition != baseline else set()
            pairs = [base[s] / own[s] if timed else own[s] - base[s] for s in sorted(shared)]
            compared = bool(pairs) and timed == (metric == TIME)
            rows.append(
                Row(
                    condition,
                    metric,
                    estimate(list(own.values()), timed),
                    sum(run.missed for run in seeds.values()) if metric == TIME else 0,
                    baseline if compared else None,
                    estimate(pairs, timed) if compared else None,
                )
            )
    return rows


def values_of(seeds: Mapping[int, Scores], metric: str) -> dict[int, float]:
    return {seed: run.values[metric] for seed, run in seeds.items() if metric in run.values}


def mean_curve(runs: Iterable[CellResult], metric: str, times_s: Floats) -> list[Estimate]:
    """At each time, over the runs' learning curves. It is NaN where a run has no value."""
    curves = (np.array([(t["train_s"], t.get(metric)) for t in run.tests], float) for run in runs)
    at_times = np.array([np.interp(times_s, *curve.T) for curve in curves])
    gap = Estimate(math.nan, None, None, 0)
    return [estimate(at.tolist()) if np.isfinite(at).all() else gap for at in at_times.T]
