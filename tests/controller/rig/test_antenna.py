"""An antenna that travels in real time, through the Grbl driver and the mock's firmware."""

import math
import time

import pytest

from pinchlab._clock import RealClock
from pinchlab.controller.records.recorder import Recorder
from pinchlab.controller.rig.opening import open_carriage_alone
from pinchlab.drivers.carriage.settings import Motion
from tests.support import complete_rig


@pytest.mark.slow
def test_a_carriage_that_lags_its_track_is_not_yet_at_its_target():
    rig = complete_rig({"mock": True, "physics": {"clients": 1}}, "test")
    events, far_too_quick = [], Motion(speed_m_per_s=10, acceleration_m_per_s2=100)
    with open_carriage_alone(rig) as antenna:
        antenna.home()
        with antenna.attached(RealClock(), Recorder(lambda *e: events.append(e)), far_too_quick):
            antenna.start(3.0)
            while not antenna.is_at(3.0):
                time.sleep(0.005)
                antenna.advance()
            assert antenna.position_m == pytest.approx(3.0, abs=0.001)
            assert antenna.advance() == math.inf
    assert [name for name, _ in events if name != "warning"] == ["departure", "travel"]
