"""Tracking on each kind of live source, and on streams that misbehave."""

import json
import subprocess
import sys
import time
from threading import Event

import numpy as np
import pytest

from pinchlab._errors import HardwareError
from pinchlab.drivers.radio import tracking
from pinchlab.drivers.radio.bank import RadioBank
from pinchlab.drivers.radio.capture import StreamBroken
from pinchlab.drivers.radio.tracking import StreamReader, track_stream
from tests.drivers.radio.signals import RATE, pilot, radio
from tests.drivers.radio.test_system import HERE, address_of, flowgraph
from tests.support import blocks


def tracked(settings, tone_hz, count):
    """At least so many readings of 10 ms: their times, their SNRs, and when the last came."""
    parts = []
    with RadioBank({"r": settings}, {"a": ("r", tone_hz)}) as bank, bank.tracking(0.01) as radios:
        while sum(len(part.t_s) for part in parts) < count:
            time.sleep(0.02)
            parts += radios["r"].take()
        now_s = time.monotonic()
    t_s, snr_db = zip(*((part.t_s, part.snr_db[:, 0]) for part in parts), strict=True)
    return np.concatenate(t_s), np.concatenate(snr_db), now_s


def test_a_throttled_flowgraph_is_read_evenly(gnuradio):
    with flowgraph(HERE / "steady_flowgraph.py", "tcp://127.0.0.1:*", True, 0.1, RATE) as graph:
        began_s = time.monotonic()
        t_s, snr_db, now_s = tracked(radio(address_of(graph), discard=None), 100e3, 100)
    assert np.median(snr_db) == pytest.approx(20, abs=0.15)
    assert np.quantile(np.diff(t_s), [0.1, 0.9]) == pytest.approx(0.01, abs=3e-4)
    assert began_s < t_s[0] < t_s[-1] < now_s


def test_a_soapysdr_device_is_tracked(soapy):
    script = f"""
from {__name__} import *
settings = radio("driver=mock", carrier_hz=868e6, gain_db=20, timeout_s=60)
print(json.dumps(np.median(tracked(settings, 125e3, 20)[1])))"""
    done = subprocess.run([sys.executable, "-c", script], stdout=subprocess.PIPE, check=True)
    assert json.loads(done.stdout) == pytest.approx(20, abs=0.15)


@pytest.mark.slow
@pytest.mark.parametrize("waits", ["time.sleep(", "("])
def test_the_plug_in_of_the_manual_is_tracked_even_if_it_never_waits(tmp_path, waits):
    [source] = [text for _, _, text in blocks("radios.md") if "class ToneRadio" in text]
    (tmp_path / "my_radio.py").write_text(source.replace("time.sleep(", waits))
    began_s = time.monotonic()
    t_s, snr_db, now_s = tracked(radio(f"{tmp_path}/my_radio.py:ToneRadio"), 100e3, 20)
    assert np.median(snr_db) == pytest.approx(20, abs=0.15)
    assert began_s < t_s[0] < t_s[-1] < now_s


class Script:
    """A stream that plays a list of steps, and the clock that they advance."""

    def __init__(self, monkeypatch, steps):
        self.now_s, self._steps, self.stop = 0.0, iter(steps), Event()
        self._samples = pilot(10_000 * 8)
        monkeypatch.setattr(tracking, "time", self)

    def monotonic(self):
        return self.now_s

    def stream(self):
        for number, step in enumerate(self._steps):
            self.now_s += 0.01
            if step == "break":
                self.now_s += 0.3
                raise StreamBroken("the flowgraph restarted")
            piece = self._samples[number % 8 * 10_000 :][:10_000]
            yield {"samples": piece, "nothing": piece[:0], "lost": None}[step]
        self.stop.set()
        yield None

    def times_s(self):
        settings = radio("tcp://127.0.0.1:1", timeout_s=2, discard=50_000)
        reader = StreamReader(settings, RATE, [100e3], 0.01)
        parts = track_stream(self.stream, reader, settings, "plug it in", self.stop)
        return np.concatenate([part.t_s for part in parts])


def test_a_restart_leaves_a_gap_that_includes_its_old_samples(monkeypatch):
    t_s = Script(monkeypatch, [*["samples"] * 60, "break", *["samples"] * 60]).times_s()
    assert t_s[t_s < 0.6][-1] > 0.35
    assert t_s[t_s > 0.6][0] == pytest.approx(0.91 + 0.05 + 0.005, abs=0.001)


@pytest.mark.parametrize(
    ("steps", "words"),
    [
        (["samples"] * 30 + ["nothing"] * 210, "no samples came in 2.0 s; plug it in"),
        (["samples", "break"] * 6, "6 times in one scan, the flowgraph restarted"),
        (["samples", "lost"] * 400, "no reading could be made"),
    ],
)
def test_a_stream_that_gives_no_readings_is_an_error(monkeypatch, steps, words):
    with pytest.raises(HardwareError, match=words):
        Script(monkeypatch, steps).times_s()
