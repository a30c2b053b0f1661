"""What a Zaber stage keeps in its own settings."""

import pytest

from pinchlab._errors import HardwareError, InputError
from pinchlab.drivers.carriage.checks import check_carriage
from pinchlab.drivers.carriage.settings import CarriageSettings

OWN_SPEED = 327_680


def kill(carriage):
    """Let go of the port and the lock, and tidy nothing."""
    carriage.axis._connection.close()
    carriage.close()


def test_a_move_on_new_firmware_stores_no_speed(start_mock, connect):
    mock = start_mock(firmware="zaber")
    carriage = connect(mock, speed_m_per_s=0.05)
    carriage.home()
    carriage.move_to(0.1)
    kill(carriage)
    assert mock._firmware._settings["maxspeed"] == OWN_SPEED


@pytest.mark.parametrize(("set_since", "expected"), [(None, OWN_SPEED), (200_000, 200_000)])
def test_the_next_owner_puts_back_a_lowered_speed(start_mock, connect, set_since, expected):
    mock = start_mock(firmware="zaber", zaber_version="6.32")
    stored = mock._firmware._settings
    carriage = connect(mock, speed_m_per_s=0.05)
    carriage.home()
    carriage.move_to(0.1)
    kill(carriage)
    assert stored["maxspeed"] == OWN_SPEED / 4
    stored["maxspeed"] = set_since or stored["maxspeed"]
    with connect(mock, speed_m_per_s=0.06) as carriage:
        assert stored["maxspeed"] == expected
        carriage.move_to(0.2)
    assert stored["maxspeed"] == expected


def test_doctor_sees_a_stage_left_slow(start_mock):
    mock = start_mock(firmware="zaber", zaber_settings={"maxspeed": 16_384})
    _, slow = check_carriage(CarriageSettings(**mock.driver_settings()), 1.0)
    assert slow.level == "warning" and "maxspeed caps the speed at 0.01 m/s" in slow.message


@pytest.mark.parametrize(
    ("stored", "allowed_m"),
    [
        ({"limit.min": 200_000}, (0.2, 1.0)),
        ({"limit.min": -5_000}, (0.0, 1.0)),
        ({"limit.home.preset": -500_000, "limit.min": -400_000, "limit.max": 300_000}, (0.1, 0.8)),
    ],
)
def test_the_stage_s_own_limits_hold_at_both_ends(start_mock, connect, stored, allowed_m):
    mock = start_mock(firmware="zaber", zaber_settings=stored)
    carriage = connect(mock)
    carriage.home()
    assert carriage.allowed == (allowed_m,)
    with pytest.raises(InputError, match="outside the travel limits"):
        carriage.move_to(allowed_m[0] - 0.001)
    for x_m in allowed_m:
        carriage.move_to(x_m)
        assert mock.true_position_m == pytest.approx(x_m, abs=2e-6)


def test_limits_that_leave_no_travel_are_refused(start_mock, connect):
    with pytest.raises(HardwareError, match="leave the stage no travel"):
        connect(start_mock(firmware="zaber", zaber_settings={"limit.max": 0}))


@pytest.mark.parametrize("version", ["6.32", "7.38"])
def test_homing_and_moves_keep_to_the_rig_s_speed(start_mock, connect, version):
    mock = start_mock(firmware="zaber", zaber_version=version)
    with connect(mock, speed_m_per_s=0.05) as carriage:
        carriage.home()
        assert mock._motor._peak == pytest.approx(50)
    with connect(mock, speed_m_per_s=0.04) as carriage:
        carriage.move_to(0.1)
        assert mock._motor._peak == pytest.approx(40)
