"""What the checks before a run learn from a strategy's class, whatever its name."""

import numpy as np
import pytest

from pinchlab._errors import InputError
from pinchlab.controller.preflight.sanity_checks import check_buffer
from pinchlab.fl_runtime.checkpoint import split_arrays
from pinchlab.fl_runtime.layout import Entry, Layout
from pinchlab.fl_runtime.settings import ASYNCHRONOUS, StrategySettings
from pinchlab.fl_runtime.strategies.loading import make_strategy
from pinchlab.fl_runtime.strategies.protocol import Setup, Update
from tests.fl_runtime.toys import COUNTS, NAMES

SLOTS = 3
LAYOUT = Layout([Entry("weight", (100,), "float32", "parameter")])


def strategy_named(name):
    settings = StrategySettings(name=name, sample_size=SLOTS)
    rule = make_strategy(Setup(settings, LAYOUT, tuple(NAMES), 0.1))
    rule.set_members(COUNTS)
    return rule, settings


def aggregates_after(rule, arrival):
    start = np.zeros(LAYOUT.size, np.float32)
    rule.add(Update(NAMES[arrival % len(NAMES)], start + 1, 1.0, start=start))
    return rule.aggregate(start) is not None


@pytest.mark.parametrize("name", ASYNCHRONOUS)
def test_a_strategy_aggregates_as_often_as_it_says(name):
    rule, _ = strategy_named(name)
    steps = [arrival for arrival in range(1, 13) if aggregates_after(rule, arrival)]
    first = SLOTS if rule.needs_full_buffer else 1
    assert steps == list(range(first, 13, rule.arrivals_per_aggregate(SLOTS)))


@pytest.mark.parametrize("name", ASYNCHRONOUS)
def test_a_strategy_keeps_no_more_models_than_it_says(name):
    rule, _ = strategy_named(name)
    for arrival in range(20):
        aggregates_after(rule, arrival)
        kept = sum(array.nbytes for array in split_arrays(rule.state())[1].values())
        assert kept <= 4 * LAYOUT.size * rule.models_kept(SLOTS, len(NAMES))


def test_a_run_is_refused_only_if_its_strategy_needs_a_buffer_that_never_fills():
    rule, settings = strategy_named("fedbuff")
    check_buffer(rule, settings, SLOTS)
    with pytest.raises(InputError, match="arrivals is 2"):
        check_buffer(rule, settings, SLOTS - 1)
    rule.needs_full_buffer = False
    check_buffer(rule, settings, SLOTS - 1)
