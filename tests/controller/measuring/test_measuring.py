import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pinchlab import calibrate, sweep
from pinchlab.calibration.sweep import Sweep
from pinchlab.controller.measuring.comparing import CurveMatch
from pinchlab.controller.measuring.meter import Meter
from pinchlab.controller.measuring.ripple import find_crest, scan_stops
from pinchlab.controller.measuring.stops import even_stops
from pinchlab.controller.records.recorder import Recorder
from pinchlab.controller.rig.opening import open_rig
from tests.support import complete_rig


def simulated(**physics):
    return open_rig(complete_rig({"mock": True, "physics": physics}, "test"), simulated=True)


def meter_of(rig):
    return Meter(rig, Recorder())


@given(
    edges=st.lists(st.integers(0, 1000), min_size=2, max_size=8, unique=True).map(sorted),
    count=st.integers(5, 60),
    seed=st.integers(0, 99),
)
def test_stops_rise_and_stay_where_the_carriage_may_park(edges, count, seed):
    allowed = tuple((a / 100, b / 100) for a, b in zip(edges[::2], edges[1::2], strict=False))
    stops = even_stops(allowed, count, seed, 0.0045)
    assert len(stops) == count
    assert np.all(np.diff(stops) > 0)
    assert all(any(low <= x <= high for low, high in allowed) for x in stops)


def test_dither_keeps_a_grid_from_locking_onto_the_ripple():
    stops = even_stops(((0.0, 10.0),), 401, 0, 0.005)
    assert abs(np.exp(2j * np.pi * stops / 0.005).mean()) < 0.2


@given(x_m=st.floats(0, 1), phase=st.floats(0, 6.28), count=st.integers(3, 9))
def test_the_crest_of_a_known_wave(x_m, phase, count):
    def cost(x):
        return 7 * np.exp(0.1 * np.cos(2 * np.pi * x / 0.004 + phase))

    crest_m, gain = find_crest(scan_stops(((0.0, 1.0),), x_m, 0.004, count), 0.004, cost)
    assert cost(crest_m) == pytest.approx(7 * np.exp(-0.1))
    assert gain == pytest.approx(np.exp(0.1))
    assert -1e-12 <= crest_m <= 1 + 1e-12


@pytest.mark.slow
def test_a_noisier_rig_or_a_finer_precision_takes_more_stops():
    def stops(precision_db, scatter_db):
        readings = sweep(simulated(scatter_db=scatter_db, clients=4), precision_db=precision_db)
        return len(set(readings.x_m))

    assert stops(0.5, 0.1) == 10 < stops(0.5, 1.5) < stops(0.35, 1.5) < 100


@pytest.mark.slow
def test_sweeps_with_a_few_radios_at_a_time_merge():
    whole = simulated(clients=21)
    parts = []
    for first in range(0, 21, 3):
        clients = [client.model_dump() for client in whole.settings.clients[first : first + 3]]
        given = {"mock": True, "physics": {"clients": 21}, "clients": clients}
        parts.append(
            sweep(open_rig(complete_rig(given, "test"), simulated=True), stops=12 + first // 3)
        )
    fitted = calibrate(Sweep.merge(parts))
    x_m = np.linspace(0, 10, 50)
    error_db = fitted.snr_db(x_m, whole.settings.names, 2e6) - whole.mock.snr_db(x_m, ripple=False)
    assert np.sqrt(np.mean(error_db**2)) < 0.4


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_the_spot_check_passes_ripple_and_catches_a_slip(seed):
    rig = simulated(seed=seed, reflection_db=20, scatter_db=0.5)
    fitted, meter = calibrate(sweep(rig, precision_db=1.0)), meter_of(rig)
    for x_m in np.random.default_rng(seed).uniform(0, 10, 100):
        rig.move_to(x_m)
        assert (
            CurveMatch.of(meter.levels("spot_check", 8), x_m, fitted, rig.settings).mismatch is None
        )
    rig.move_to(4.2)
    elsewhere = meter.levels("spot_check", 8)
    assert CurveMatch.of(elsewhere, 4.2, fitted, rig.settings).fits_elsewhere is None
    slipped = CurveMatch.of(elsewhere, 5.0, fitted, rig.settings)
    assert slipped.fits_elsewhere.elsewhere_m == pytest.approx(4.2, abs=0.2)
    assert not slipped.rules_out_a_slip()
