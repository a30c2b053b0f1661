"""The real SoapySDR binding, on mock modules. test_devices.py has the real ones."""

import json
import subprocess
import sys

import numpy as np
import pytest

from tests.drivers.radio.signals import TUNING
from tests.support import run_cli, run_json

pytestmark = pytest.mark.usefixtures("soapy")

SESSIONS = """
import json, sys
from dataclasses import asdict
from pinchlab._errors import HardwareError
from pinchlab.drivers.radio.bank import RadioBank
from pinchlab.drivers.radio.settings import RadioSettings

def session(readings=1, **keys):
    keys = dict(sample_rate_hz=1e6, carrier_hz=868e6, gain_db=20, discard=0, timeout_s=60) | keys
    try:
        with RadioBank({"r": RadioSettings(**keys)}, {"a": ("r", keys["sample_rate_hz"] / 8)}) as b:
            return b.describe()["r"], [asdict(b.read()["a"]) for _ in range(readings)]
    except HardwareError as error:
        return str(error)

print(json.dumps([session(**keys) for keys in json.loads(sys.argv[1])]))
"""

TWO_BURSTS = """
import sys
from contextlib import closing
from threading import Event
from pinchlab.drivers.uplink.settings import TransmitterSettings
from pinchlab.drivers.uplink.transmitter import UplinkTransmitter

tuning = dict(sample_rate_hz=1e6, carrier_hz=868e6, gain_db=20, timeout_s=60)
with closing(UplinkTransmitter(TransmitterSettings(sink=sys.argv[1], **tuning))) as transmitter:
    for _ in range(2):
        transmitter.send([b"x"], 10, Event())
print(transmitter.summary)
"""


def sessions(*each):
    """For each radio's keys, (its description, its readings) or else its error."""
    command = [sys.executable, "-c", SESSIONS, json.dumps(each)]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)


def assert_sound(reading, snr_db=20):
    assert (reading["status"], reading["warnings"]) == ("ok", [])
    assert reading["snr_db"] == pytest.approx(snr_db, abs=0.3)


@pytest.mark.slow
def test_short_reads_time_outs_and_overflows():
    result = run_json(
        "snr", "driver=mock,fault=lossy", "--tone-hz", "125e3", *TUNING,
        "--set", "discard=0", "--set", "timeout_s=60",
    )  # fmt: skip
    print(f"set 20 dB, read {result['snr_db']:.3f} dB")
    assert result["status"] == "ok"
    assert result["snr_db"] == pytest.approx(20, abs=0.3)


@pytest.mark.slow
def test_long_sweeps():
    keys = {"source": "driver=mock", "readings": 300, "samples": 512, "antenna": "RX2"}
    [(description, readings)] = sessions(keys)
    assert np.mean([reading["snr_db"] for reading in readings]) == pytest.approx(20, abs=0.1)
    assert description.items() >= {"hardware": "mock", "antenna": "RX2", "gain_db": 20}.items()


@pytest.mark.slow
def test_faults_are_named():
    cases = [
        ("mock,fault=silent", {"timeout_s": 0.2}, "no samples came"),
        ("mock", {"channel": 1}, "there is no channel 1"),
        ("mock", {"antenna": "TX"}, "must be one of: RX1, RX2"),
        ("null,type=null", {}, "the device has 0"),
        ("mock,fault=agc", {}, "automatic gain control will not turn off"),
        ("mock,fault=gain", {}, "gain_db was set to 20, but the device reports 0"),
        (
            "mock,fault=rate",
            {},
            "the rate was set to 1e+06, but the device reports 2.048e+06",
        ),
        ("mock,fault=broken", {}, "STREAM_ERROR"),
        ("mock,fault=overflows", {}, "samples were lost 21 times"),
    ]
    errors = sessions(*({"source": f"driver={driver}"} | keys for driver, keys, _ in cases))
    for (driver, _, words), error in zip(cases, errors, strict=True):
        assert error.startswith(f"radio r (driver={driver})")
        assert words in error


@pytest.mark.slow
def test_a_missing_soapy_module_is_named():
    done = run_cli("snr", "driver=absent", "--tone-hz", "125e3", *TUNING, status=1)
    assert "driver=absent: cannot open the device" in done.stderr


@pytest.mark.slow
def test_no_module_gives_a_reading_samples_from_before_it():
    drivers = ["uhd", "lime"]
    keys = {"sample_rate_hz": 2e6, "readings": 3}
    for _, readings in sessions(*({"source": f"driver={name}"} | keys for name in drivers)):
        assert len(readings) == 3
        for reading in readings:
            assert_sound(reading)


@pytest.mark.slow
@pytest.mark.parametrize(("driver", "tuned"), [("uhd", "867,375,000"), ("lime", "868,000,000")])
def test_a_transmitter_s_second_burst_needs_no_new_stream(tmp_path, driver, tuned):
    # The mock LimeSDR refuses a second stream, for which a real one would calibrate again.
    command = [sys.executable, "-c", TWO_BURSTS, f"driver={driver},sent={tmp_path / 'sent.cf32'}"]
    assert f"tuned to {tuned} Hz" in subprocess.check_output(command, text=True)
    first, second = np.fromfile(tmp_path / "sent.cf32", "<c8").reshape(2, -1)
    assert first.any() and np.array_equal(first, second)


@pytest.mark.slow
def test_a_usrp_lasts_a_long_sweep():
    keys = {"sample_rate_hz": 1e7, "samples": 512, "readings": 100}
    [(_, readings)] = sessions({"source": "driver=uhd"} | keys)
    assert [reading["status"] for reading in readings] == ["ok"] * 100


@pytest.mark.slow
def test_the_analogue_filter_is_set():
    cases = [
        ({"source": "driver=uhd"}, 4e6, 20),
        ({"source": "driver=uhd", "filter_hz": 4e6}, 5.25e6, 16.7),
        ({"source": "driver=lime"}, 1e6, 20),
        ({"source": "driver=mock"}, None, 20),
    ]
    results = sessions(*(keys for keys, _, _ in cases))
    for (_, filter_hz, snr_db), (description, [reading]) in zip(cases, results, strict=True):
        assert description["filter_hz"] == filter_hz
        assert_sound(reading, snr_db)


@pytest.mark.slow
def test_a_tone_outside_the_filter_is_warned_of():
    done = run_cli("snr", "driver=uhd,fault=filter", "--tone-hz", "125e3", *TUNING)
    assert "outside the receiver's analogue filter" in done.stderr


@pytest.mark.slow
def test_a_read_that_never_returns_still_times_out():
    hasty = ["--set", "timeout_s=0.1", "--set", "discard=0"]
    done = run_cli("snr", "driver=mock,fault=hung", "--tone-hz", "125e3", *TUNING, *hasty, status=1)
    assert "no samples came" in done.stderr


@pytest.mark.slow
def test_a_modules_chatter_is_kept_off_the_terminal():
    done = run_cli("snr", "driver=mock", "--tone-hz", "125e3", *TUNING, "--json")
    assert_sound(json.loads(done.stdout))
    assert done.stderr == ""
