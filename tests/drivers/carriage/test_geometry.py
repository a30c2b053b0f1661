import math
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pinchlab._errors import InputError
from pinchlab._settings import validate
from pinchlab.drivers.carriage import geometry
from pinchlab.drivers.carriage.settings import CarriageSettings


def settings(**keys):
    return validate({"port": "mock"} | keys, CarriageSettings, "rig.yaml")


spans = st.tuples(st.integers(-2, 21), st.integers(1, 8)).map(lambda s: (s[0], s[0] + s[1]))


@given(
    st.fixed_dictionaries(
        {
            "offset_m": st.integers(-2, 22),
            "direction": st.sampled_from([1, -1]),
            "homing": st.sampled_from(["switch", "by_hand"]),
            "limits_m": st.none() | spans,
            "keep_out_m": st.lists(spans, max_size=2),
            "no_parking_m": st.lists(spans, max_size=3),
            "approach": st.sampled_from(["either", "increasing", "decreasing"]),
            "overshoot_m": st.just(1),
        }
    )
)
def test_allowed_intervals_against_walking_the_rail(keys):
    rig = settings(**keys)
    low, high = rig.limits_m or (0, 20)

    def reachable(x):
        a, b = sorted((rig.offset_m, x))
        ahead = rig.homing == "by_hand" or rig.direction * (x - rig.offset_m) >= 0
        blocked = any(z0 < b and a < z1 for z0, z1 in rig.keep_out_m)
        return max(0, low) <= x <= min(20, high) and ahead and not blocked

    try:
        allowed = geometry.allowed_intervals(rig, 20.0)
    except InputError:
        allowed = ()
    assert all(a[1] < b[0] for a, b in pairwise(allowed))
    run_up = {"either": 0, "increasing": -1, "decreasing": 1}[rig.approach]
    for x in (n + 0.5 for n in range(-3, 23)):
        parks = not any(a < x < b for a, b in rig.no_parking_m)
        expected = reachable(x) and reachable(x + run_up) and parks
        assert any(a <= x <= b for a, b in allowed) == expected
        if expected:
            for start in (allowed[0][0], allowed[-1][1]):
                assert all(map(reachable, geometry.route(rig, start, x, slack_taken_up=False)))


@pytest.mark.parametrize(
    ("x_m", "cause"),
    [
        (0.05, "outside the travel limits"),
        (0.25, "no-parking"),
        (0.55, "inside the keep-out zone 0.5 to 0.6"),
        (0.7, "beyond the keep-out zone"),
        (math.nan, "not a position"),
    ],
)
def test_a_refused_target_names_its_cause(x_m, cause):
    rig = settings(limits_m=[0.1, 0.9], no_parking_m=[[0.2, 0.3]], keep_out_m=[[0.5, 0.6]])
    with pytest.raises(InputError, match=f"{cause}.*0.1 to 0.2 m, 0.3 to 0.5 m"):
        geometry.check_target(rig, geometry.allowed_intervals(rig, 1.0), x_m)


def test_move_times():
    rig = settings(speed_m_per_s=0.1, acceleration_m_per_s2=0.5, settle_s=1)
    assert geometry.move_time_s(rig, 3, 1) == pytest.approx(1 + 2 / 0.1 + 0.1 / 0.5)
    assert geometry.move_time_s(rig, 0, 0.005) == pytest.approx(1 + 2 * math.sqrt(0.005 / 0.5))
    one_sided = settings(approach="increasing", overshoot_m=0.1, settle_s=0)
    assert geometry.move_time_s(one_sided, 3, 1) == pytest.approx(21.2 + 1.2)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"limits_m": [2, 1]}, "limits_m: expected .low, high"),
        ({"direction": 2}, "direction"),
        ({"direction": True}, "direction"),
        ({"speed_m_per_s": 0}, "speed_m_per_s"),
        ({"port": "spy:///dev/null"}, "not a device path"),
        ({"port": "socket://127.0.0.1:99999"}, "not a device path"),
        ({"port": "a\0b"}, "not a device path"),
        ({"driver": "zaber"}, "microstep_m"),
        ({"driver": "marlin"}, "grbl, zaber"),
        ({"options": {"a": 1}}, "plug-ins"),
    ],
)
def test_bad_settings(keys, message):
    with pytest.raises(InputError, match=message):
        settings(**keys)
