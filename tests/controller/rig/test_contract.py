"""What every rig must do. To check hardware, give pytest this file and --rig=RIG.yaml."""

import json
import math
from threading import Event

import numpy as np
import pytest

from pinchlab._errors import InputError, Interrupted
from pinchlab._files import plain
from pinchlab.controller.rig.opening import open_rig
from pinchlab.controller.settings.rig import load_rig

MOCKS = {
    "grbl": {},
    "grblhal-socket": {
        "preset": "bench",
        "carriage": {"firmware": "grblhal", "transport": "socket"},
    },
    "zaber": {"preset": "bench", "carriage": {"firmware": "zaber"}},
    "simulated": {},
    "simulated-bench": {"preset": "bench"},
}
TOLERANCE_M = 2e-4


def pytest_generate_tests(metafunc):
    hardware = metafunc.config.getoption("rig", None)
    metafunc.parametrize("opened", ["hardware"] if hardware else MOCKS, indirect=True)


@pytest.fixture(scope="module")
def opened(request, mock_settings):
    if request.param == "hardware":
        settings = load_rig(request.config.getoption("rig"))
    else:
        settings = mock_settings(scatter_db=0, **MOCKS[request.param])
    if settings.carriage and settings.carriage.driver == "zaber":
        pytest.importorskip("zaber_motion")
    cancel = Event()
    with open_rig(settings, cancel=cancel, simulated="simulated" in request.param) as rig:
        rig.home()
        yield rig, cancel


@pytest.fixture
def rig(opened):
    return opened[0]


def place(rig, share):
    """Tests keep to the first half metre, so that they are quick on a slow rig."""
    low, high = rig.allowed[0]
    return low + share * min(0.5, high - low)


@pytest.mark.slow
def test_moves_arrive_from_either_side(rig):
    for share in (0.8, 0.2, 0.21, 0.21):
        x_m, before_s = place(rig, share), rig.stopwatch.elapsed_s
        assert rig.move_to(x_m) == rig.position_m == pytest.approx(x_m, abs=TOLERANCE_M)
        assert rig.stopwatch.elapsed_s > before_s
        if rig.mock:
            assert rig.mock.true_position_m == pytest.approx(x_m, abs=TOLERANCE_M)


@pytest.mark.slow
def test_homing_again_returns_to_the_same_place(rig):
    if rig.settings.carriage.homing == "by_hand":
        pytest.skip("this rig has no switch")
    rig.move_to(place(rig, 0.3))
    rig.home()
    assert rig.position_m == pytest.approx(rig.settings.carriage.offset_m, abs=TOLERANCE_M)


def test_a_target_out_of_bounds_is_refused_and_costs_nothing(rig):
    x_m = rig.move_to(place(rig, 0.4))
    for target in (rig.allowed[0][0] - 0.001, rig.allowed[-1][1] + 0.001, math.nan, math.inf):
        with pytest.raises(InputError):
            rig.move_to(target)
    assert rig.position_m == x_m


def test_a_set_cancel_flag_starts_nothing(opened):
    rig, cancel = opened
    x_m = rig.move_to(place(rig, 0.5))
    cancel.set()
    try:
        for act in (rig.home, rig.read_snr, lambda: rig.move_to(place(rig, 1))):
            with pytest.raises(Interrupted):
                act()
    finally:
        cancel.clear()
    assert rig.position_m == x_m


def test_every_radio_client_is_heard_and_heard_alike_on_coming_back(rig):
    visits = []
    for _ in range(2):
        rig.move_to(place(rig, 0.1))
        rig.move_to(place(rig, 0.6))
        readings = rig.read_snr()
        assert list(readings) == list(rig.settings.measured)
        assert all(reading.status == "ok" for reading in readings.values()), readings
        visits.append([reading.snr_db for reading in readings.values()])
    assert visits[0] == pytest.approx(visits[1], abs=3)


@pytest.mark.slow
def test_readings_are_the_mocks_true_uplink_snr(rig):
    if not rig.mock:
        pytest.skip("only a mock knows the truth")
    rig.move_to(place(rig, 0.9))
    truth_db, bandwidth_hz = rig.mock.true_snr_db(), rig.settings.link.bandwidth_hz
    for client, reading in rig.read_snr().items():
        link_db = reading.snr_db + 10 * np.log10(reading.noise_bandwidth_hz / bandwidth_hz)
        allowed_db = 0.3 + 4 * rig.settings.physics.scatter_db
        assert link_db == pytest.approx(truth_db[client], abs=allowed_db)


def test_it_describes_itself_for_the_record(rig):
    described = json.loads(json.dumps(plain(rig.describe())))
    assert described["mock"] == rig.settings.mock
    assert set(described["radios"]) == set(rig.settings.radios_in_use)
    assert list(described["links"]) == list(rig.settings.names)
