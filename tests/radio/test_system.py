"""Against the real GNU Radio and SoapySDR, as Debian packages them."""

import json
import os
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest

from pinchlab.drivers.radio.bank import RadioBank
from pinchlab.drivers.radio.settings import RadioSettings
from tests.support import ROOT, run_cli, run_json

SYSTEM_PYTHON = "/usr/bin/python3"
HERE = Path(__file__).parent
EXAMPLES = ROOT / "examples" / "gnuradio"
TUNING = ["--sample-rate-hz", "1e6", "--carrier-hz", "868e6", "--gain-db", "20"]


def need(what, command, **options):
    """The command's output; skips if it fails, unless the system's packages are required."""
    try:
        done = subprocess.run(command, capture_output=True, text=True, check=True, **options)
    except (OSError, subprocess.CalledProcessError) as error:
        give_up = pytest.fail if os.environ.get("PINCHLAB_REQUIRE_SYSTEM") else pytest.skip
        give_up(f"needs {what}: {getattr(error, 'stderr', error)}")
    return done.stdout


@pytest.fixture(scope="module")
def gnuradio():
    need("gnuradio", [SYSTEM_PYTHON, "-c", "from gnuradio import gr"])


@pytest.fixture(scope="module")
def soapy_environment(tmp_path_factory):
    folder = tmp_path_factory.mktemp("soapy")
    where = "import SoapySDR, _SoapySDR; print(SoapySDR.__file__, _SoapySDR.__file__)"
    for file in map(Path, need("python3-soapysdr", [SYSTEM_PYTHON, "-c", where]).split()):
        shutil.copy(file, folder)
    (modules := folder / "modules").mkdir()
    module = modules / "mock.so"
    build = ["g++", "-shared", "-fPIC", HERE / "mock_soapy.cpp", "-o", module, "-lSoapySDR"]
    need("g++ and libsoapysdr-dev", build)
    environment = {
        "PYTHONPATH": str(folder),
        "SOAPY_SDR_ROOT": str(folder),
        "SOAPY_SDR_PLUGIN_PATH": str(modules),
    }
    # Opening a device runs each module's discovery, so no other module may be in reach.
    check = f"import SoapySDR as s; assert s.listModules() == ({str(module)!r},), s.listModules()"
    need(
        "a SoapySDR binding for this Python, and no other SoapySDR module",
        [sys.executable, "-c", check],
        env=os.environ | environment,
    )
    return environment


@pytest.fixture
def soapy(soapy_environment, monkeypatch):
    for name, value in soapy_environment.items():
        monkeypatch.setenv(name, value)


@contextmanager
def flowgraph(script, *arguments):
    command = [SYSTEM_PYTHON, script, *map(str, arguments)]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, text=True, bufsize=1, **pipes) as process:
        try:
            yield process
        finally:
            process.terminate()
            try:
                process.wait(30)
            finally:
                process.kill()


def address_of(process):
    return process.stdout.readline().split()[-1]


def test_the_example_flowgraphs_give_their_set_snr(gnuradio):
    rate = ["--sample-rate-hz", "250e3"]
    sending = ["--simulate", 0, "--tone-hz", "50e3", "--level-dbfs", -12, *rate]
    with flowgraph(EXAMPLES / "transmitter.py", *sending) as transmitter:
        air = address_of(transmitter).rpartition(":")[2]
        hearing = ["--simulate", air, "--port", 0, "--noise-dbfs", -29, "--offset-hz", 4e3, *rate]
        with flowgraph(EXAMPLES / "receiver.py", *hearing) as receiver:
            patient = ["--set", "timeout_s=60"]
            result = run_json("snr", address_of(receiver), "--tone-hz", "50e3", *rate, *patient)
    print(f"set 17 dB, read {result['snr_db']:.3f} dB")
    assert result["status"] == "ok"
    assert result["snr_db"] == pytest.approx(17, abs=0.3)
    assert result["tone_hz"] == pytest.approx(54e3, abs=5)
    assert (transmitter.returncode, receiver.returncode) == (0, 0)


def test_no_reading_of_a_real_flowgraph_holds_a_sample_from_before_it(gnuradio):
    with flowgraph(HERE / "tagged_flowgraph.py") as graph:
        common = {"sample_rate_hz": 250e3, "timeout_s": 60}
        radios = {
            "plain": RadioSettings(source=address_of(graph), **common),
            "tagged": RadioSettings(source=address_of(graph), key="cli1", pass_tags=True, **common),
        }

        def set_level(level):
            print(level, file=graph.stdin)
            assert graph.stdout.readline() == "set\n"

        with RadioBank(radios, {name: (name, -60e3) for name in radios}) as bank:
            for _ in range(2):
                # A single sample at this level would spoil the next reading.
                set_level(1000)
                assert {reading.status for reading in bank.read().values()} == {"clipped"}
                time.sleep(0.2)  # Old samples pile up wherever they can.
                set_level(0.1)
                for reading in bank.read().values():
                    assert reading.snr_db == pytest.approx(20, abs=0.3)
                    assert (reading.status, reading.warnings) == ("ok", ())


def test_the_example_flowgraphs_drive_a_soapy_device(gnuradio, soapy, tmp_path):
    with flowgraph(EXAMPLES / "receiver.py", "--device", "driver=mock", "--port", 0, *TUNING) as rx:
        options = ["--tone-hz", "125e3", "--set", "timeout_s=60", *TUNING[:2]]
        assert run_json("snr", address_of(rx), *options)["snr_db"] == pytest.approx(20, abs=0.3)

    sent = tmp_path / "sent.cf32"
    device = ["--device", f"driver=mock,sent={sent}", "--tone-hz", "125e3", *TUNING]
    with flowgraph(EXAMPLES / "transmitter.py", *device) as transmitter:
        while not (sent.exists() and sent.stat().st_size >= 8 * 65_536):
            assert transmitter.poll() is None
            time.sleep(0.05)
    spectrum = np.abs(np.fft.fft(np.fromfile(sent, "<c8", 4096))) / 4096
    assert spectrum.argmax() == 512
    assert spectrum.max() == pytest.approx(10**-0.5, rel=0.01)


def test_soapy_short_reads_time_outs_and_overflows(soapy):
    result = run_json(
        "snr", "driver=mock,fault=lossy", "--tone-hz", "125e3", *TUNING,
        "--set", "discard=0", "--set", "timeout_s=60",
    )  # fmt: skip
    print(f"set 20 dB, read {result['snr_db']:.3f} dB")
    assert result["status"] == "ok"
    assert result["snr_db"] == pytest.approx(20, abs=0.3)


SOAPY_SESSION = """
import json
from pinchlab._errors import HardwareError
from pinchlab.drivers.radio.bank import RadioBank
from pinchlab.drivers.radio.settings import RadioSettings

def session(source, readings=1, **keys):
    tuning = dict(sample_rate_hz=1e6, carrier_hz=868e6, gain_db=20, discard=0, timeout_s=60)
    radios = {"r": RadioSettings(source=source, **tuning | keys)}
    try:
        with RadioBank(radios, {"a": ("r", 125e3)}) as bank:
            return [bank.describe()["r"], [bank.read()["a"].snr_db for _ in range(readings)]]
    except HardwareError as error:
        return str(error)

print(json.dumps({
    "long": session("driver=mock", 300, samples=512, antenna="RX2"),
    "silent": session("driver=mock,fault=silent", timeout_s=0.2),
    "channel": session("driver=mock", channel=1),
    "antenna": session("driver=mock", antenna="TX"),
    "null": session("driver=null,type=null"),
    **{f: session(f"driver=mock,fault={f}") for f in "agc gain rate broken overflows".split()},
}))
"""


def test_soapy_long_sweeps_and_faults(soapy):
    done = subprocess.run([sys.executable, "-c", SOAPY_SESSION], stdout=subprocess.PIPE, check=True)
    results = json.loads(done.stdout)
    description, snrs = results.pop("long")
    assert np.mean(snrs) == pytest.approx(20, abs=0.1)
    assert description.items() >= {"hardware": "mock", "antenna": "RX2", "gain_db": 20}.items()
    expected = {
        "silent": "no samples came",
        "channel": "there is no channel 1",
        "antenna": "must be one of: RX1, RX2",
        "null": "the device has 0",
        "agc": "automatic gain control will not turn off",
        "gain": "gain_db was set to 20, but the device reports 0",
        "rate": "sample_rate_hz was set to 1e+06, but the device reports 2.048e+06",
        "broken": "STREAM_ERROR",
        "overflows": "samples were lost 21 times",
    }
    for fault, words in expected.items():
        assert results[fault].startswith("radio r (driver="), fault
        assert words in results[fault]


def test_a_missing_soapy_module_is_named(soapy):
    done = run_cli("snr", "driver=absent", "--tone-hz", "125e3", *TUNING, status=1)
    assert "driver=absent: cannot open the device" in done.stderr
