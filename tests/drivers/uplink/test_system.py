"""Whole runs through the real GNU Radio and the real SoapySDR binding."""

import signal
import socket
import subprocess
from contextlib import ExitStack, contextmanager

import numpy as np
import pytest
import yaml

from pinchlab.controller.experiment.running import run_experiment
from pinchlab.controller.records.run import load_run
from pinchlab.controller.settings.experiment import load_experiment
from pinchlab.drivers.modem.schemes import LADDER
from pinchlab.fl_runtime.air.mac import MacScheduler
from pinchlab.fl_runtime.learning.task import Task
from pinchlab.fl_runtime.network.server import Server
from pinchlab.fl_runtime.network.settings import ServerSettings
from pinchlab.fl_runtime.network.share import share_of
from pinchlab.fl_runtime.settings import TaskSettings
from pinchlab.fl_runtime.transport import Joined
from tests.controller.experiment.support import model_bytes, start, wait_until
from tests.drivers.radio.test_system import EXAMPLES, address_of, flowgraph
from tests.drivers.uplink.support import Air
from tests.fl_runtime.network.support import expect
from tests.support import run_cli, run_json

RATE = ["--sample-rate-hz", "500e3"]
TUNING = [*RATE, "--carrier-hz", "915e6", "--gain-db", 7]


def free_address():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return f"tcp://127.0.0.1:{probe.getsockname()[1]}"


@contextmanager
def running(*arguments):
    with start(*arguments) as process:
        try:
            yield process
        finally:
            process.kill()


def train_over(folder, feed, snr_db, *transmit):
    """One client on a rig with no mock, against the same training on the virtual clock."""
    server = free_address()
    keys = {
        "rig": {
            "waveguide": {"length_m": 1},
            "link": {"bandwidth_hz": 500e3, "access": "shared"},
            "radios": {"feed": {"sample_rate_hz": 500e3, "timeout_s": 60, **feed}},
            "clients": [{"name": "a", "u_m": 0, "r_m": 1, "snr_at_1m_db": snr_db}],
        },
        "uplink": "radio",
        "rounds": 2,
        "local": {"steps": 2},
        "data": {"samples_per_client": 64, "partition": "iid"},
        "codec": {"name": "quantize", "bits": 4},
        "calibration": {"probes": 2},
        "server": {"bind": server, "remote_clients": "all"},
    }
    (experiment := folder / "experiment.yaml").write_text(yaml.safe_dump(keys))
    with running("client", server, "a", "--once", "--transmit", *transmit) as client:
        summary = run_json("run", experiment, "--out", folder / "run")
        assert client.wait(60) == 0, client.communicate()
    assert (summary["outcome"], summary["uplink"], summary["rig"]) == ("completed", "radio", "real")
    virtual = load_experiment(experiment, {"uplink": "virtual"})
    run_experiment(virtual, folder / "virtual", report=False)
    assert model_bytes(folder / "run") == model_bytes(folder / "virtual")
    arrivals = load_run(folder / "run").table("arrival")
    assert len(arrivals) == 2
    assert max(each["heard_db"] for each in arrivals) == pytest.approx(snr_db, abs=1.5)
    assert all(each["air_s"] > each["signal_s"] for each in arrivals)
    return arrivals


def test_an_update_crosses_two_flowgraphs_and_their_channel_model(gnuradio, tmp_path):
    sink = free_address()
    sending = ["--simulate", 0, "--port", sink.rpartition(":")[2], *RATE]
    with flowgraph(EXAMPLES / "uplink.py", *sending) as transmitter:
        air = address_of(transmitter).rpartition(":")[2]
        hearing = ["--simulate", air, "--port", 0, "--noise-dbfs", -21, "--offset-hz", 7e3, *RATE]
        with flowgraph(EXAMPLES / "receiver.py", *hearing) as receiver:
            source, patient = address_of(receiver), ["--set", "transmit.timeout_s=60"]
            train_over(tmp_path, {"source": source}, 12, sink, *RATE, *patient)
            with running("radio", "tone", sink, "--tone-hz", 50e3, *RATE, *patient) as tone:
                assert "Sending" in tone.stdout.readline()
                options = ["--set", "timeout_s=60", "--set", "discard=250000"]
                reading = run_json("snr", source, "--tone-hz", 50e3, *RATE, *options)
    assert reading["tone_hz"] == pytest.approx(57e3, abs=50)


def test_an_update_crosses_the_soapy_binding(soapy, tmp_path):
    device = f"driver=air,sent={tmp_path / 'air.cf32'}"
    feed = {"source": device, "carrier_hz": 915e6, "gain_db": 0}
    arrivals = train_over(tmp_path, feed, 21, device, *TUNING)
    assert [each["retries"] for each in arrivals] == [0, 0]
    log = (tmp_path / "air.cf32.log").read_text().splitlines()
    assert log and log == ["on 915000000 7", "off"] * (len(log) // 2)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_tone_is_unbroken_and_ends_on_a_signal(soapy, tmp_path, number):
    sent = tmp_path / "air.cf32"
    with running("radio", "tone", f"driver=air,sent={sent}", "--tone-hz", 61_234, *TUNING) as tone:
        wait_until(lambda: sent.exists() and sent.stat().st_size > 8 * 100_000, tone)
        tone.send_signal(number)
        tone.wait(60)
    assert (tmp_path / "air.cf32.log").read_text().splitlines() == ["on 915000000 7", "off"]
    wanted = 0.125**0.5 * np.exp(2j * np.pi * 61_234 / 500e3 * np.arange(100_000))
    assert np.abs(np.fromfile(sent, "<c8", 100_000) - wanted).max() < 1e-4


@pytest.mark.parametrize("ending", ["signal", "server"])
def test_a_client_s_pilot_waits_for_the_run_and_ends_with_either(soapy, tmp_path, ending):
    log, ear = tmp_path / "air.cf32.log", Air()
    ear.ladder, ear.sample_rate_hz = LADDER, 500e3
    band, task = MacScheduler(ear, {"a": 50e3}), Task(TaskSettings(), ["a"], 0)
    share = share_of(task)
    given = ServerSettings(), ["a"], task.layout.digest, task.layout.size
    sending = ["--transmit", f"driver=air,sent={tmp_path / 'air.cf32'}", "--tone-hz", 50e3, *TUNING]
    with ExitStack() as serving:
        server = serving.enter_context(Server(*given, band=band, share=share))
        with running("client", server.address, "a", *sending) as client:
            expect(server, Joined)
            assert not log.exists()
            band.clear_for_reading()
            wait_until(log.exists, client)
            client.terminate() if ending == "signal" else serving.close()
            if ending == "signal":
                assert client.wait(60) == 130
            wait_until(lambda: "off" in log.read_text(), timeout_s=15)
    assert log.read_text().splitlines() == ["on 915000000 7", "off"]


@pytest.mark.parametrize(
    ("fault", "status", "words"),
    [
        ("underflows", 0, "ran out of samples"),
        ("silent", 1, "no samples were taken in 0.3 s"),
        ("broken", 1, "the stream failed"),
        ("loud", 1, "would send with 9"),
    ],
)
def test_a_faulty_device_is_named_and_left_off(soapy, tmp_path, fault, status, words):
    device = f"driver=air,fault={fault},sent={tmp_path / 'air.cf32'}"
    timeout = f"transmit.timeout_s={0.3 if fault == 'silent' else 60}"
    options = [*TUNING, "--sample-rate-hz", 4e6 if status else 2e6, "--passes", 1, "--set", timeout]
    assert words in run_cli("radio", "test", "--transmit", device, *options, status=status).stderr
    assert not (tmp_path / "air.cf32.on").exists()


def test_a_missing_flowgraph_is_named():
    options = ["--tone-hz", 1e3, *RATE, "--set", "transmit.timeout_s=0.1"]
    done = run_cli("radio", "tone", free_address(), *options, status=1)
    assert "is a flowgraph running" in done.stderr


def test_the_example_flowgraph_needs_a_frequency_and_a_gain(gnuradio):
    command = [EXAMPLES / "uplink.py", "--device", "driver=air", "--carrier-hz", "1e9"]
    assert (
        "needs --carrier-hz and --gain-db"
        in subprocess.run(command, capture_output=True, text=True).stderr
    )
