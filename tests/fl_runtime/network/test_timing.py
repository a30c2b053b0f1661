"""The arithmetic of upload times, on a clock that the test sets."""

import math

import pytest

from pinchlab._warnings.uplink import LanTooSlow, TrainingTooSlow, UplinkWarning
from pinchlab.fl_runtime.medium import Medium
from pinchlab.fl_runtime.network.timing import Timeline
from pinchlab.fl_runtime.transport import Arrival, Joined, Left, Refused, Trained, UploadBegan
from tests.fl_runtime.network.support import WEIGHTS, order


def timeline(paced_s=None):
    line = Timeline(paced_s and Medium(lambda client, bits: paced_s, limit_s=100))
    line.add(Joined("a", (1,)), 0)
    line.pop(0)
    return line


def run_task(line, task=1, *, sent_s=10, took_s, compute_s, planned_s=0.0):
    line.open(order("a", task, compute_s=planned_s), sent_s)
    line.add(Arrival("a", task, Trained(WEIGHTS), compute_s, 0), sent_s + took_s)


def drain(line):
    """Every message but the starts of uploads."""
    return [m for m in due(line, math.inf) if not isinstance(m, UploadBegan)]


def due(line, until_s):
    return list(iter(lambda: line.pop(until_s), None))


def test_a_native_upload_is_timed_where_it_arrived_however_late_it_is_collected():
    line = timeline()
    run_task(line, took_s=3, compute_s=1)
    (arrival,) = drain(line)
    assert (arrival.compute_s, arrival.upload_s) == (1, 2)


def test_a_paced_upload_arrives_at_dispatch_plus_compute_plus_its_paced_time():
    line = timeline(paced_s=5)
    run_task(line, took_s=1.25, compute_s=1, planned_s=1)
    assert due(line, 15.999) == [UploadBegan("a", 1)]
    assert line.pop(16).upload_s == 5


@pytest.mark.parametrize(
    ("timing", "kind"),
    [
        ({"took_s": 8, "compute_s": 1, "planned_s": 1}, LanTooSlow),
        ({"took_s": 2, "compute_s": 2, "planned_s": 1}, TrainingTooSlow),
    ],
)
def test_a_slow_lan_or_host_is_reported_but_not_endlessly(timing, kind):
    line, messages = timeline(paced_s=5), []
    for task in range(150):
        run_task(line, task, **timing)
        messages += drain(line)
    warnings = [(type(m), m.cases) for m in messages if isinstance(m, UplinkWarning)]
    assert warnings == [(kind, 1), (kind, 10), (kind, 100)]
    assert messages[-1].upload_s == max(5, timing["took_s"] - timing["compute_s"])


@pytest.mark.parametrize("paced_s", [101, math.inf, math.nan])
def test_a_link_too_poor_to_finish_fails_at_the_task_timeout(paced_s):
    line = timeline(paced_s)
    run_task(line, took_s=1, compute_s=1)
    assert (due(line, 11), line.next_s) == ([UploadBegan("a", 1)], 111)
    assert [(type(m), m.task) for m in drain(line)] == [(Refused, 1)]


def test_an_update_still_being_held_is_lost_with_its_client_or_its_order():
    line = timeline(paced_s=5)
    run_task(line, 1, took_s=1, compute_s=1)
    run_task(line, 2, sent_s=12, took_s=1, compute_s=1)
    assert [(type(m), m.task) for m in drain(line)] == [(Arrival, 2)]
    run_task(line, 3, sent_s=20, took_s=1, compute_s=1)
    line.add(Left("a", "died"), 22)
    assert drain(line) == [Left("a", "died")]


def test_a_client_that_rejoined_unseen_holds_no_earlier_order():
    line = timeline()
    line.add(Left("a", "died"), 1)
    line.add(Joined("a", (1,)), 2)
    run_task(line, took_s=1, compute_s=1)
    assert [type(m) for m in drain(line)] == [Left, Joined]


@pytest.mark.parametrize(("shared", "air_s"), [(False, [2, 4, 1]), (True, [2, 2, 1])])
def test_on_a_shared_band_a_native_upload_begins_when_the_one_before_it_ends(shared, air_s):
    line = Timeline(None, shared)
    for name in "abc":
        line.add(Joined(name, (1,)), 0)
    drain(line)
    for name, compute_s, at_s in (("a", 1, 3), ("b", 1, 5), ("c", 7, 8)):
        line.open(order(name, 1), 0)
        line.add(Arrival(name, 1, Trained(WEIGHTS), compute_s, 0), at_s)
    assert [(a.upload_s, a.air_s) for a in drain(line)] == list(zip((2, 4, 1), air_s, strict=True))


def queued_on_a_shared_band(upload_s):
    """The updates of a, b and c, which are all ready at 1 s."""
    line = Timeline(Medium(lambda client, bits: upload_s[client], shared=True))
    for name in "abc":
        line.add(Joined(name, (1,)), 0)
    drain(line)
    for task, name in enumerate("abc"):
        line.open(order(name, task), 0)
        line.add(Arrival(name, task, Trained(WEIGHTS), 1, 0), 1)
    return line


def starts(line, until_s):
    return [m.client for m in due(line, until_s) if isinstance(m, UploadBegan)]


def test_a_paced_upload_begins_when_its_turn_on_the_band_comes():
    line = queued_on_a_shared_band(dict.fromkeys("abc", 5))
    line.add(UploadBegan("c", 2), 1)
    seen = [starts(line, at_s) for at_s in (1, 5.9, 6, 10.9, 11, 99)]
    assert seen == [["a"], [], ["b"], [], ["c"], []]


def test_the_start_of_a_paced_upload_follows_a_change_of_rate_and_a_withdrawal():
    upload_s = dict.fromkeys("abc", 4)
    line = queued_on_a_shared_band(upload_s)
    assert starts(line, 3) == ["a"]
    upload_s["a"] = 8
    line.retime(3)
    line.withdraw("b", 3)
    assert [starts(line, at_s) for at_s in (6.9, 7, 99)] == [[], ["c"], []]


def test_a_held_update_begins_its_paced_upload_only_when_it_is_released():
    line = timeline(paced_s=5)
    line.open(order("a", 1, held=True), 0)
    line.add(Arrival("a", 1, Trained(WEIGHTS), 1, 0), 1)
    assert due(line, 20) == []
    line.release("a", 20)
    assert (line.next_s, due(line, 20)) == (20, [UploadBegan("a", 1)])
