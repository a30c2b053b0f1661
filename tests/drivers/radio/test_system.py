"""Against the real GNU Radio, as Debian packages it."""

import subprocess
import time
from contextlib import ExitStack, contextmanager

import numpy as np
import pytest

from pinchlab.drivers.radio.bank import RadioBank
from pinchlab.drivers.radio.gnuradio import decode
from pinchlab.drivers.radio.settings import RadioSettings
from tests.drivers.conftest import SYSTEM_PYTHON
from tests.drivers.radio.signals import TUNING, read_one
from tests.support import ROOT, run_json

HERE = ROOT / "tests" / "drivers" / "radio"
EXAMPLES = ROOT / "examples" / "gnuradio"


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
    # This device's filter starts wide open, which costs 17 dB.
    with flowgraph(EXAMPLES / "receiver.py", "--device", "driver=uhd", "--port", 0, *TUNING) as rx:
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


@pytest.mark.parametrize("pass_tags", [False, True])
def test_a_flowgraph_restarted_in_mid_reading_is_not_spliced(gnuradio, monkeypatch, pass_tags):
    """The first flowgraph is slow and clipped, and is killed once it has been heard."""
    script = HERE / "steady_flowgraph.py"
    with ExitStack() as running:
        first = running.enter_context(flowgraph(script, "tcp://127.0.0.1:*", pass_tags, 2, 20e3))
        address = address_of(first)

        def restart_then_decode(*arguments):
            if first.poll() is None:
                first.kill()
                first.wait()
                address_of(running.enter_context(flowgraph(script, address, pass_tags, 0.1, 1e6)))
            return decode(*arguments)

        monkeypatch.setattr("pinchlab.drivers.radio.gnuradio.decode", restart_then_decode)
        reading = read_one(address, samples=100_000)
    assert (reading.status, reading.warnings) == ("ok", ())
    assert reading.snr_db == pytest.approx(20, abs=0.3)
