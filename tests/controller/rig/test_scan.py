"""`Rig.scan` on devices: plug-ins in a closed-form room, a radio host, and the mock on the wire."""

import sys
import threading
import time
from contextlib import ExitStack, contextmanager
from types import SimpleNamespace

import numpy as np
import pytest
import yaml

from pinchlab._clock import RealClock
from pinchlab._errors import HardwareError, InputError, Interrupted
from pinchlab._settings import load_yaml
from pinchlab.controller.records.recorder import Recorder
from pinchlab.controller.rig.opening import open_rig
from pinchlab.controller.rig.scan import Scan
from pinchlab.controller.settings.rig import RigSettings
from pinchlab.controller.settings.sweep import obstacle_to_scanning
from pinchlab.drivers.radio import host, tracking
from pinchlab.drivers.radio.settings import RadioSettings
from pinchlab.mocks.running import mock_rig_up
from pinchlab.mocks.settings import MockSettings
from tests.controller.rig import scan_plug_ins
from tests.controller.rig.positions import positions_m
from tests.controller.rig.scan_plug_ins import RATE_HZ, TONES_HZ, Radio, level_db
from tests.drivers.conftest import gnuradio  # noqa: F401
from tests.drivers.radio.test_served import serving
from tests.drivers.radio.test_system import HERE, address_of, flowgraph
from tests.support import complete_rig, in_real_time

pytestmark = pytest.mark.slow

STAGE = {"driver": f"{scan_plug_ins.__name__}:Stage", "settle_s": 0, "acceleration_m_per_s2": 1000}
RADIO = {"source": f"{scan_plug_ins.__name__}:Radio", "sample_rate_hz": RATE_HZ}
OFFSETS_DB = np.array([10 - 3, 10])
"""The link is a tenth as wide as the radio, and client a has an uplink offset."""


@pytest.fixture
def bench(tmp_path):
    def settings(radio=RADIO, **stage):
        clients = [{"name": n, "radio": "rx", "tone_hz": hz} for n, hz in TONES_HZ.items()]
        clients[0]["uplink_offset_db"] = -3
        given = {
            "waveguide": {"length_m": 1.0},
            "link": {"bandwidth_hz": RATE_HZ / 10},
            "carriage": STAGE | {"port": tmp_path.name, "options": stage},
            "radios": {"rx": {"discard": 0, "samples": 4096, "timeout_s": 30} | radio},
            "clients": clients,
        }
        return complete_rig(given, "rig")

    return settings


def bench_db(x_m):
    return np.column_stack([level_db(name, x_m) for name in TONES_HZ]) + OFFSETS_DB


def worst_shift_m(scan, radio, lag_s, true_db):
    """The largest error of position, of those that best explain each quarter of the readings."""
    x_m, snr_db = positions_m(scan, radio, lag_s), scan.radios[radio].snr_db
    moving = np.flatnonzero((x_m > scan.path_m.min()) & (x_m < scan.path_m.max()))
    shifts_m, worst_m = np.linspace(-0.004, 0.004, 161), 0.0
    for rows in np.array_split(moving, 4):
        rows = rows[:: 1 + len(rows) // 60]
        expected_db = true_db((x_m[rows] + shifts_m[:, None]).ravel())
        errors_db = expected_db.reshape(len(shifts_m), len(rows), -1) - snr_db[rows]
        misfits_db = np.abs(errors_db).mean(axis=(1, 2))
        assert misfits_db.min() < 0.7
        worst_m = max(worst_m, abs(shifts_m[misfits_db.argmin()]))
    return worst_m


def spacing_m(scan, radio):
    steps_m = np.abs(np.diff(positions_m(scan, radio, 0)))
    return np.quantile(steps_m[steps_m > 0], 0.8)


def scanned(rig, *arguments):
    return Scan.join(list(rig.scan(*arguments)))


@in_real_time
def test_plug_ins_give_uplink_snrs_at_their_true_positions(bench):
    with open_rig(bench(RADIO | {"options": {"lag_s": 0.07}})) as rig:
        cleared = []
        rig.before_reading = lambda: cleared.append(Radio.streams)
        rig.stopwatch.restore(500.0)
        switch_s = sys.getswitchinterval()
        scan = scanned(rig, 0.1, 5.0, 0.001, 0.1)
        assert sys.getswitchinterval() == pytest.approx(switch_s, abs=2e-6)
        assert (rig.antenna.setting, rig.position_m, cleared, Radio.streams) == (0.1, 0.1, [0], 0)
        assert 500 < scan.path_s[0] < scan.path_s[-1] - 1.1 < rig.stopwatch.elapsed_s - 1.1
    heard = scan.radios["rx"]
    assert heard.clients == ("a", "b")
    assert worst_shift_m(scan, "rx", 0.07, bench_db) < 0.0005
    assert spacing_m(scan, "rx") == pytest.approx(0.001, rel=0.03)
    assert heard.snr_db[-1] == pytest.approx(bench_db([0.1])[0], abs=0.3)
    assert heard.floor_db[1] - heard.floor_db[0] == pytest.approx(3)


def test_a_fast_carriage_is_slowed_once_its_pace_is_known(bench):
    with open_rig(bench(pace=40)) as rig:
        assert spacing_m(scanned(rig, 1.0, 0.1, 0.001, 0), "rx") > 0.01
        assert spacing_m(scanned(rig, 0.7, 0.1, 0.001, 0), "rx") < 0.0013


def test_a_host_with_another_clock_times_its_readings_as_well(bench, monkeypatch):
    ahead = SimpleNamespace(monotonic=lambda: time.monotonic() + 1234.5)
    for module in (host, tracking):
        monkeypatch.setattr(module, "time", ahead)
    with serving(RadioSettings(**RADIO)) as address, open_rig(bench({"source": address})) as rig:
        scan = scanned(rig, 0.1, 0.1, 0.001, 0.05)
        assert rig.read_snr()["b"].snr_db == pytest.approx(level_db("b", 0.1), abs=0.3)
    assert worst_shift_m(scan, "rx", 0.0, bench_db) < 0.0005
    assert spacing_m(scan, "rx") == pytest.approx(0.001, rel=0.03)


def test_a_drivers_doubt_names_its_client(bench, monkeypatch):
    settings = bench()
    monkeypatch.setattr(scan_plug_ins, "TONES_HZ", {"a": 61e3, "b": -30e3})
    with open_rig(settings) as rig:
        heard = scanned(rig, 0.0, 0.1, 0.001, 0.2).radios["rx"]
    assert [(each.code, each.clients) for each in heard.warnings] == [("tone_unclaimed", ("b",))]
    assert np.median(heard.snr_db[:, 1]) == heard.floor_db[1]


def test_what_cannot_be_scanned_is_refused_before_anything_moves(bench, tmp_path):
    np.ones(8192, np.complex64).tofile(tmp_path / "a.cf32")
    assert "recording" in obstacle_to_scanning(bench(RADIO | {"source": str(tmp_path / "a.cf32")}))
    with open_rig(bench()) as rig:
        for arguments in [
            (2, 0.1, 0.001, 0),
            (1, 0, 0.001, 0),
            (1, 0.1, 0, 0),
            (1, 0.1, 1, np.nan),
        ]:
            with pytest.raises(InputError, match=r"outside the travel|positive speed"):
                scanned(rig, *arguments)
        assert rig.position_m == 0


@pytest.fixture
def wired(mock_settings):
    with ExitStack() as stack:

        def opened(rig=None, cancel=None, **physics):
            room = {"preset": "lab", "length_m": 2.0, "clients": 4, "radio_lag_s": 0} | physics
            room["scatter_db"] = 0
            room["carriage"] = {"start_m": 0.01} | physics.get("carriage", {})
            rig = stack.enter_context(open_rig(mock_settings(rig, **room), cancel=cancel))
            rig.home()
            return rig

        yield opened


@pytest.mark.parametrize(("firmware", "lag_s"), [("grbl", 0.0), ("grbl", 0.1), ("zaber", 0.1)])
@in_real_time
def test_the_mocks_readings_lie_at_their_true_positions(wired, firmware, lag_s):
    rig = wired(radio_lag_s=lag_s, carriage={"firmware": firmware})
    before_s = rig.stopwatch.full_scale_s
    parts = list(rig.scan(1.5, 0.1, 0.001, 0.15))
    fast = Scan.join(parts)
    assert rig.stopwatch.full_scale_s - before_s > 15.2
    assert np.all(np.diff(fast.path_s) > 0)
    assert np.all(np.diff(fast.radios["feed"].t_s) > 0)
    for part in parts:
        t_s = part.radios["feed"].t_s
        assert np.all((part.path_s[0] <= t_s) & (t_s <= part.path_s[-1]))
    assert worst_shift_m(fast, "feed", lag_s, rig.mock.snr_db) < 0.002
    assert spacing_m(fast, "feed") == pytest.approx(0.001, rel=0.03)

    rig.mock.keep_real_time(True)
    slow = scanned(rig, 1.4, 0.1, 0.001, 0.15)
    assert worst_shift_m(slow, "feed", lag_s, rig.mock.snr_db) < 0.0005
    assert spacing_m(slow, "feed") == pytest.approx(0.001, rel=0.03)


@in_real_time
def test_lost_and_stale_samples_misplace_no_reading(wired):
    rig = wired()
    rig.mock.inject("dropped_samples", samples=20_000, every_s=0.4)
    rig.mock.inject("stale_samples", samples=50_000)
    scan = scanned(rig, 1.2, 0.1, 0.001, 0.05)
    assert worst_shift_m(scan, "feed", 0, rig.mock.snr_db) < 0.002
    assert np.sum(np.diff(scan.radios["feed"].t_s) > 0.019) >= 2


@in_real_time
def test_a_real_flowgraph_feeds_a_scan(gnuradio, tmp_path):  # noqa: F811
    with through_gnu_radio(tmp_path, length_m=0.3) as (mock, rig_file):
        with open_rig(load_yaml(rig_file, RigSettings)) as rig:
            rig.home()
            scan = scanned(rig, 0.15, 0.1, 0.001, 0.05)
        assert worst_shift_m(scan, "feed", 0, mock.snr_db) < 0.001
    assert spacing_m(scan, "feed") == pytest.approx(0.001, rel=0.03)


@contextmanager
def through_gnu_radio(folder, time_scale=1, **physics):
    """A mock, and the file of a rig that knows nothing of it and hears it through a flowgraph."""
    room = {"preset": "lab", "clients": 4, "radio_lag_s": 0, "scatter_db": 0} | physics
    room["carriage"] = {"start_m": 0.01, "time_scale": time_scale}
    with (
        mock_rig_up(MockSettings(**room), folder) as mock,
        flowgraph(HERE / "relay_flowgraph.py", mock.radios["feed"]) as graph,
    ):
        rig = yaml.safe_load(mock.rig_file.read_text())
        rig = {key: value for key, value in rig.items() if key not in ("physics", "mock_address")}
        rig["radios"]["feed"]["source"] = address_of(graph)
        (folder / "relayed.yaml").write_text(yaml.safe_dump(rig))
        yield mock, folder / "relayed.yaml"


@contextmanager
def left_at_rest(rig):
    """Checks that a scan which ends early leaves no thread, and a carriage that knows its place."""
    before = set(threading.enumerate())
    yield
    assert set(threading.enumerate()) <= before
    assert 0 < rig.antenna.setting == rig.position_m < 1.9
    time.sleep(0.05)
    assert rig.mock.true_position_m == pytest.approx(rig.position_m, abs=2e-4)


def test_however_a_scan_ends_the_carriage_is_at_rest_in_a_known_place(wired):
    cancel = threading.Event()
    rig = wired({"radios": {"feed": {"timeout_s": 1.0}}}, cancel)
    with left_at_rest(rig):
        parts = rig.scan(2.0, 0.01, 0.001, 0)
        next(parts)
        parts.close()
    with left_at_rest(rig):
        parts = rig.scan(2.0, 0.01, 0.001, 0)
        next(parts)
        assert rig.read_snr()
    with left_at_rest(rig), pytest.raises(Interrupted):
        for _ in rig.scan(2.0, 0.01, 0.001, 0):
            cancel.set()
    cancel.clear()
    with left_at_rest(rig), pytest.raises(HardwareError, match=r"radio feed.*no samples came"):
        for _ in rig.scan(2.0, 0.01, 0.001, 0):
            rig.mock.inject("dead_radio")


def test_a_carriage_fault_ends_the_scan_and_latches(wired):
    rig = wired()
    parts = rig.scan(2.0, 0.01, 0.001, 0)
    next(parts)
    rig.mock.inject("limit_switch")
    with pytest.raises(HardwareError, match="limit"):
        list(parts)
    assert rig.position_m is None
    assert rig.read_snr()


def test_it_scans_between_training_steps(wired):
    rig = wired()
    with rig.antenna.attached(RealClock(), Recorder(), rig.settings.carriage):
        rig.antenna.start(0.01)
        scan = scanned(rig, 0.06, 0.1, 0.001, 0.05)
        rig.antenna.advance()
        assert rig.antenna.is_at(0.06)
        assert rig.antenna.travelled_m == pytest.approx(0.01)
    assert (scan.path_m[0], scan.path_m[-1]) == pytest.approx((0.01, 0.06), abs=2e-5)
    assert spacing_m(scan, "feed") == pytest.approx(0.001, rel=0.03)
