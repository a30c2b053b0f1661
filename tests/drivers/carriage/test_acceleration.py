"""`doctor` compares the controller's own acceleration with the rig file's."""

import pytest

from pinchlab.drivers.carriage.checks import check_carriage
from pinchlab.drivers.carriage.settings import CarriageSettings


def about_acceleration(**keys):
    findings = check_carriage(CarriageSettings(**keys), 1.0)
    assert findings[0].level == "ok"
    return [each for each in findings if "accelerates" in each.message]


@pytest.mark.parametrize(
    ("firmware", "setting"),
    [("grbl", "$120"), ("grblhal", "$120"), ("fluidnc", "axes/x/acceleration_mm_per_sec2")],
)
def test_the_factory_s_acceleration_is_reported_with_what_follows(virtual, firmware, setting):
    virtual(firmware=firmware, grbl_settings={120: 10})
    [found] = about_acceleration(port="virtual")
    assert found.level == "warning" and "at 0.01 m/s², not the rig file's 0.5" in found.message
    assert "from 0.1 m/s takes 500.0 mm, not 10.0" in found.message
    assert "acceleration_m_per_s2: 0.01 " in found.remedy and setting in found.remedy
    assert not about_acceleration(port="virtual", acceleration_m_per_s2=0.01)


def test_a_quicker_controller_is_reported_at_the_speed_that_it_allows(virtual):
    virtual(grbl_settings={110: 3000, 120: 1250})
    [found] = about_acceleration(port="virtual")
    assert "from 0.05 m/s takes 1.0 mm, not 2.5" in found.message


@pytest.mark.parametrize(("accel", "expected"), [(82, None), (205, "1.251"), (0, "1000")])
def test_a_zaber_stage_s_acceleration(start_mock, accel, expected):
    mock = start_mock(firmware="zaber")
    mock._firmware._settings["accel"] = accel
    remedies = [each.remedy.split()[2] for each in about_acceleration(**mock.driver_settings())]
    assert remedies == ([expected] if expected else [])
