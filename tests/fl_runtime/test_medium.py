"""The medium against the closed form, and against a band that is stepped through in small ticks."""

import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pinchlab.calibration.link.model import Link
from pinchlab.fl_runtime.medium import Medium

uploads = st.lists(st.tuples(st.floats(0, 5), st.floats(0.01, 3)), min_size=1, max_size=8)


def filled(needs_s, ready_s, shared=True, **options):
    medium = Medium(lambda client, bits: needs_s[client], shared, **options)
    for client, at_s in ready_s.items():
        medium.add(client, 8, at_s)
    return medium


def ends_s(medium):
    return {
        upload.client: upload.end_s
        for upload in iter(lambda: medium.next and medium.finish(), None)
    }


def last_end_s(uploads):
    """A shared band's closed form, for pairs of a ready time and a lone upload's time."""
    return max(r + sum(tau for later, tau in uploads if later >= r) for r, _ in uploads)


@given(uploads, st.booleans())
def test_the_last_upload_ends_as_the_closed_form_says(uploads, shared):
    ready_s, needs_s = (dict(enumerate(part)) for part in zip(*sorted(uploads), strict=True))
    expected_s = last_end_s(uploads) if shared else max(map(sum, uploads))
    assert max(ends_s(filled(needs_s, ready_s, shared)).values()) == pytest.approx(expected_s)
    link = Link(1e6, shared=shared)
    assert link.round_s(*zip(*uploads, strict=True)) == pytest.approx(expected_s)


@given(uploads, st.floats(0, 8), st.floats(0.3, 3))
def test_a_change_of_rate_acts_on_what_is_still_to_send(uploads, change_s, factor):
    ready_s, needs_s = (dict(enumerate(part)) for part in zip(*sorted(uploads), strict=True))
    left_s, ticked, now_s, tick_s = dict(needs_s), {}, 0.0, 0.002
    while left_s:
        if ready_s[first := min(left_s)] <= now_s:
            left_s[first] -= tick_s / (factor if now_s >= change_s else 1)
            if left_s[first] <= 0:
                ticked[first] = now_s + tick_s
                del left_s[first]
        now_s += tick_s

    medium = filled(needs_s, ready_s)
    needs_s.update({client: factor * time_s for client, time_s in needs_s.items()})
    medium.retime(change_s)
    assert ends_s(medium) == pytest.approx(ticked, abs=0.07)


@pytest.mark.parametrize(
    ("dropped", "expected"), [("a", {"b": 3, "c": 5}), ("b", {"a": 2, "c": 4})]
)
def test_the_queue_moves_up_when_an_upload_is_given_up(dropped, expected):
    medium = filled(dict.fromkeys("abc", 2), dict.fromkeys("abc", 0))
    medium.drop(dropped, now_s=1)
    assert ends_s(medium) == expected


def test_a_band_is_free_at_once_when_its_only_upload_is_given_up():
    medium = filled({"a": 10, "b": 1}, {"a": 0})
    medium.drop("a", now_s=2)
    medium.add("b", 8, 3)
    assert ends_s(medium) == {"b": 4}


@pytest.mark.parametrize(("limit_s", "expected_s"), [(math.inf, 1), (5, 6)])
def test_a_dead_link_holds_the_band_no_longer_than_its_limit(limit_s, expected_s):
    medium = filled({"dead": math.inf, "b": 1}, {"dead": 0, "b": 0}, limit_s=limit_s)
    assert medium.finish().lost
    upload = medium.finish()
    assert (upload.lost, upload.taken_s, upload.air_s) == (False, expected_s, 1)


def test_a_restored_band_is_still_busy():
    needs_s = dict.fromkeys("ab", 2)
    medium = filled(needs_s, {})
    medium.restore(filled(needs_s, {"a": 0}).state())
    medium.add("b", 8, 1)
    assert ends_s(medium) == {"a": 2, "b": 4}
