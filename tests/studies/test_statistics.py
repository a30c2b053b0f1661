from datetime import UTC, datetime, time

import numpy as np
import pytest
from scipy import stats

from pinchlab.controller.studies.cells import Condition
from pinchlab.controller.studies.results import CellResult
from pinchlab.controller.studies.running import next_stop
from pinchlab.controller.studies.statistics import TIME, Scores, estimate, scores, summarise

A, B = Condition("a", ()), Condition("b", ())


def test_intervals_hold_the_truth_95_times_in_100():
    samples = np.random.default_rng(0).normal(3, 2, (2000, 4))
    held = [each.low < 3 < each.high for each in map(estimate, samples.tolist())]
    assert 0.935 < np.mean(held) < 0.965


def test_pairs_are_by_seed_and_agree_with_scipy():
    a, b = np.random.default_rng(1).uniform(1, 2, (2, 6))
    runs = {
        A: {seed: Scores({"accuracy": v, TIME: v}, False) for seed, v in enumerate(a)},
        B: {seed: Scores({"accuracy": v, TIME: v}, False) for seed, v in enumerate(b) if seed},
    }
    rows = {row.metric: row.paired for row in summarise(runs) if row.condition == B}
    difference = stats.ttest_rel(b[1:], a[1:]).confidence_interval()
    ratio = np.exp(stats.ttest_rel(np.log(a[1:]), np.log(b[1:])).confidence_interval())
    assert (rows["accuracy"].low, rows["accuracy"].high) == pytest.approx(tuple(difference))
    assert (rows[TIME].low, rows[TIME].high) == pytest.approx(tuple(ratio))


def result(reached_s):
    summary = {
        "train_s": 100.0,
        TIME: reached_s,
        "x_m": 1,
        "steps": 9,
        "measured_round_time_s": None,
    }
    tests = [{"train_s": t, "accuracy": t / 200} for t in (0, 50, 80, 100)]
    return CellResult(
        settings={"target_accuracy": 0.7}, outcome="completed", summary=summary, tests=tests
    )


def test_a_run_that_misses_the_target_counts_for_its_whole_length():
    runs = {A: {0: scores(result(4.0), 0.25), 1: scores(result(None), 0.25)}}
    rows = {row.metric: row for row in summarise(runs)}
    assert (rows[TIME].estimate.mean, rows[TIME].estimate.n, rows[TIME].missed) == (
        pytest.approx(20),
        2,
        1,
    )
    assert rows["accuracy"].estimate.mean == pytest.approx(0.45)


def test_a_stop_time_is_the_next_one():
    evening = datetime(2027, 1, 31, 22, 0, tzinfo=UTC)
    assert next_stop(time(7, 30, tzinfo=UTC), evening) == datetime(2027, 2, 1, 7, 30, tzinfo=UTC)
    assert next_stop(time(23, 0, tzinfo=UTC), evening) == datetime(2027, 1, 31, 23, 0, tzinfo=UTC)
