import json
import signal
import subprocess
import sys

import pytest

from tests.drivers.commands import json_here, run_here
from tests.drivers.radio.signals import pilot, plain_messages, publisher, tag_header

TONE = ["--sample-rate-hz", "1e6", "--tone-hz", "-100e3"]
WITHOUT_HEAVY_PACKAGES = [
    sys.executable,
    "-c",
    "import sys; sys.modules.update(dict.fromkeys(['torch', 'scipy', 'matplotlib', 'jinja2', "
    "'safetensors', 'serial', 'filelock'])); from pinchlab.controller.cli.main import main; main()",
]


@pytest.fixture
def recording(tmp_path):
    pilot(hz=-115e3).tofile(tmp_path / "a.cf32")
    return tmp_path / "a.cf32"


def test_snr_of_a_recording(recording):
    result = json_here("snr", recording, *TONE)
    assert result["snr_db"] == pytest.approx(20, abs=0.15)
    assert (result["status"], result["noise_bandwidth_hz"]) == ("ok", 1e6)
    words = run_here("snr", recording, *TONE, "--noise-bandwidth-hz", "1e5").stdout
    assert f"SNR {result['snr_db'] + 10:.2f} +/- 0.04 dB in 100,000 Hz" in words


def test_no_signal_is_a_result_and_says_where_a_tone_is(recording):
    done = run_here("snr", recording, "--sample-rate-hz", "1e6", "--tone-hz", "115e3")
    assert done.stdout.startswith("No signal: the SNR is under -2")
    assert "-115,000 Hz" in done.stderr


def test_a_tagged_stream_needs_no_option():
    frame = tag_header(0) + pilot(hz=-100e3).tobytes()
    with publisher(lambda: [[frame]]) as address:
        result = json_here("snr", address, *TONE, "--set", "timeout_s=60")
    assert result["snr_db"] == pytest.approx(20, abs=0.15)


def test_exit_statuses(tmp_path):
    assert "gone.cf32 does not" in run_here("snr", tmp_path / "gone.cf32", *TONE, status=2).stderr
    with publisher(list) as address:
        done = run_here("snr", address, *TONE, "--json", "--set", "timeout_s=0.1", status=1)
    assert done.stdout == ""
    assert f"{address}: no samples came" in done.stderr


@pytest.mark.slow
def test_serve_with_keys_on_a_host_without_torch(tmp_path):
    host, peer = (json_here("keys", name, "--out", tmp_path) for name in ("host", "peer"))
    with publisher(lambda: plain_messages(pilot(hz=-100e3))) as source:
        command = [
            *WITHOUT_HEAVY_PACKAGES, "radio", "serve", source, "--sample-rate-hz", "1e6", "--json",
            "--bind", "tcp://127.0.0.1:*", "--set", "discard=0",
            "--secret-key", host["secret_key"], "--allowed-keys", peer["public_key"],
        ]  # fmt: skip
        with subprocess.Popen(command, stdout=subprocess.PIPE) as server:
            try:
                address = json.loads(server.stdout.readline())["address"]
                keys = ["--secret-key", peer["secret_key"], "--server-key", host["public_key"]]
                result = json_here("snr", address, *TONE[2:], *keys, "--set", "timeout_s=60")
            finally:
                server.send_signal(signal.SIGTERM)
    assert result["snr_db"] == pytest.approx(20, abs=0.15)
    assert server.returncode == 0


def test_serve_refuses_an_open_address_before_it_opens_the_radio(tmp_path):
    missing = tmp_path / "gone.cf32"  # So that it could not go on to bind even without the rule.
    done = run_here("radio", "serve", missing, *TONE[:2], "--bind", "tcp://*:5560", status=2)
    assert "can be reached from other hosts" in done.stderr
