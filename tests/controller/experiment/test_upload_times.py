import numpy as np
import pytest

from pinchlab.controller.experiment.upload_times import UploadTimes
from pinchlab.fl_runtime.transport import Arrival


def has_slowdown_after(times, arrivals, air_s):
    times.note(arrivals, air_s, 800)
    return times.has_slowdown


def test_three_slow_uploads_in_a_row_are_a_slowdown():
    times = UploadTimes(shared_band=False)
    noticed = [
        has_slowdown_after(times, [Arrival("b", 0, None, 0.1, air_s, air_s, 800)], {"b": 0.5})
        for air_s in (1.0, 1.0, 0.5, 1.0, 1.0, 1.0)
    ]
    assert noticed == [False] * 5 + [True]
    assert times.take_slowdowns() == {"b": pytest.approx(2)}
    assert times.take_slowdowns() == {}


@pytest.mark.parametrize(("air_s", "odd"), [(2.0, False), (1.0, True)])
def test_an_upload_is_judged_by_its_own_size(air_s, odd):
    doubled = [Arrival("a", 0, None, 0.0, air_s, air_s, 1600)] * 3
    assert has_slowdown_after(UploadTimes(shared_band=False), doubled, {"a": 1.0}) == odd


@pytest.mark.parametrize(
    ("air_s", "slowdowns"),
    [
        ((1, 1, 1), {}),
        ((2.8, 0.1, 0.1), {}),
        ((3.4, 0.1, 0.1), dict.fromkeys("abc", 1.2)),
        ((1, 1, 2), {"c": 2}),
    ],
    ids=["in turn", "packets mixed", "mixed and slowed", "one slowed"],
)
def test_on_a_shared_band_only_lost_air_time_is_a_change(air_s, slowdowns):
    times_s = zip("abc", np.cumsum(air_s), air_s, strict=True)
    arrivals = [Arrival(name, 0, None, 0.0, *times, 800) for name, *times in times_s]
    times = UploadTimes(shared_band=True)
    noticed = [has_slowdown_after(times, arrivals, dict.fromkeys("abc", 1.0)) for _ in range(3)]
    assert noticed == [False, False, bool(slowdowns)]
    assert times.take_slowdowns() == pytest.approx(slowdowns)
