import threading
import time
from contextlib import ExitStack

import numpy as np
import pytest
import zmq

from pinchlab._errors import HardwareError, InputError, Interrupted
from pinchlab._settings import validate
from pinchlab.drivers.radio.bank import RadioBank
from pinchlab.drivers.radio.checks import check_radios
from pinchlab.drivers.radio.settings import RadioSettings
from tests.drivers.radio.signals import pilot, plain_messages, publisher, radio, read_one, tone
from tests.support import ROOT

OPEN = []


class Scripted:
    """A plug-in that yields what its `script` option names."""

    meeting = threading.Barrier(3)

    def __init__(self, sample_rate_hz, script):
        self.script = script
        OPEN.append(self)

    def stream(self):
        if self.script == "meet":
            self.meeting.wait(60)
        elif self.script == "raise":
            raise OSError("USB is gone")
        elif self.script == "real":
            yield np.zeros(10)
        while self.script == "wait":
            time.sleep(0.01)
            yield np.empty(0, complex)
        yield pilot(100 if self.script == "short" else 16_384)

    def describe(self):
        return {"script": self.script}

    def close(self):
        OPEN.remove(self)


def scripted(script, **keys):
    return radio(f"{__name__}:Scripted", options={"script": script}, **keys)


def bank_of(**radios):
    return RadioBank(radios, {name: (name, 100e3) for name in radios})


def test_one_receiver_hears_every_client_and_clients_may_share_a_tone():
    samples = pilot() + tone(np.random.default_rng(1), 16_384, -200e3, 7).astype("<c8")
    tones = {"a": ("rx", 100e3), "b": ("rx", -200e3), "c": ("rx", 300e3), "d": ("rx", 100e3)}
    with (
        publisher(lambda: plain_messages(samples)) as address,
        RadioBank({"rx": radio(address), "spare": scripted("raise")}, tones) as bank,
    ):
        readings = bank.read()
        assert bank.describe() == {
            "rx": {"source": address, "sample_rate_hz": 1e6, "samples": 16384}
        }
    assert [readings[name].snr_db for name in "abd"] == pytest.approx([20, 7, 20], abs=0.2)
    assert readings["c"].status == "no_signal"


def test_radios_are_read_at_once():
    with bank_of(a=scripted("meet"), b=scripted("meet"), c=scripted("meet")) as bank:
        assert [r.snr_db for r in bank.read().values()] == pytest.approx([20] * 3, abs=0.15)
        assert bank.describe()["b"]["script"] == "meet"
    assert not OPEN


@pytest.mark.parametrize("hwm", [2, 1000])
def test_no_reading_holds_a_sample_from_before_the_move(hwm):
    """The sender never pauses, and its radio lags by 3,000 samples. An old sample is NaN."""
    lock, stop, state = threading.Lock(), threading.Event(), {"lag": None}
    old, new = np.full(1000, np.nan, "<c8").tobytes(), pilot(1000).tobytes()

    def send(socket):
        while not stop.wait(0.0005):
            with lock:
                socket.send(new if state["lag"] == 0 else old)
                state["lag"] = state["lag"] and state["lag"] - 1

    with zmq.Context() as context, context.socket(zmq.PUB) as socket, ExitStack() as stack:
        socket.linger, socket.sndhwm = 0, hwm
        address = f"tcp://127.0.0.1:{socket.bind_to_random_port('tcp://127.0.0.1')}"
        (sender := threading.Thread(target=send, args=[socket])).start()
        stack.callback(sender.join)
        stack.callback(stop.set)
        bank = stack.enter_context(bank_of(a=radio(address, discard=3000, samples=2000)))
        with pytest.raises(HardwareError, match="NaN"):
            bank.read()
        for _ in range(10):
            for lag in (None, 3):
                time.sleep(0.02)
                with lock:
                    state["lag"] = lag
            assert bank.read()["a"].status == "ok"


def test_exactly_the_discarded_samples_are_dropped():
    samples = np.append(np.full(5001, np.nan, "<c8"), pilot())
    with publisher(lambda: plain_messages(samples)) as address:
        assert read_one(address, discard=5001).snr_db == pytest.approx(20, abs=0.15)
        with pytest.raises(HardwareError, match="sample 0 is NaN"):
            read_one(address, discard=5000)


def test_every_failed_radio_is_named():
    radios = {script: scripted(script) for script in ("raise", "real", "short", "good")}
    radios["wait"] = scripted("wait", timeout_s=0.05)
    with bank_of(**radios) as bank, pytest.raises(HardwareError) as caught:
        bank.read()
    causes = ["OSError: USB is gone", "complex arrays", "ended after 100 of", "no samples came"]
    lines = str(caught.value).splitlines()
    for line, name, cause in zip(lines, ["raise", "real", "short", "wait"], causes, strict=True):
        assert line.startswith(f"radio {name} ") and cause in line


def test_a_radio_that_fails_to_open_leaves_none_open():
    with pytest.raises(InputError, match=r"radio b .*needs the methods"):
        bank_of(a=scripted("good"), b=radio("builtins:dict"))
    with pytest.raises(InputError, match="outside the band"):
        bank_of(a=scripted("good", sample_rate_hz=1e5))
    assert not OPEN
    assert not [thread for thread in threading.enumerate() if thread.name.startswith("radio-")]


def test_a_reading_can_be_cancelled():
    cancel = threading.Event()
    threading.Timer(0.1, cancel.set).start()
    with bank_of(a=scripted("wait", timeout_s=3600)) as bank, pytest.raises(Interrupted):
        bank.read(cancel)


def test_the_plug_in_in_the_manual_works(tmp_path):
    manual = (ROOT / "docs" / "radios.md").read_text()
    (tmp_path / "my_radio.py").write_text(manual.split("```python\n")[1].split("```")[0])
    given = {"source": "my_radio.py:ToneRadio", "sample_rate_hz": 1e6, "options": {"snr_db": 12}}
    with bank_of(a=validate(given, RadioSettings, "rig.yaml", tmp_path)) as bank:
        assert bank.read()["a"].snr_db == pytest.approx(12, abs=0.3)


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"source": "serial=1234"}, "needs driver=NAME"),
        ({"source": "driver=rtlsdr"}, "needs carrier_hz and gain_db"),
        ({"source": "tcp://*:5555"}, "an address to bind"),
        ({"source": "tcp://127.0.0.1"}, "tcp://HOST:PORT"),
        ({"source": "127.0.0.1:5555"}, "is not one of"),
        ({"source": "udp://127.0.0.1:5555"}, "is not one of"),
        ({"source": "a.cf32", "key": "k"}, "key applies only when the source is a GNU Radio"),
        ({"source": "a.cf32", "sample_rate_hz": None}, "sample_rate_hz is required"),
        ({"source": "a.cf32", "samples": 2**30}, "samples"),
    ],
)
def test_wrong_settings(given, words):
    with pytest.raises(InputError, match=words):
        validate({"sample_rate_hz": 1e6} | given, RadioSettings, "rig.yaml")


@pytest.mark.parametrize("source", ["a.cf32", "a.sigmf-meta", "mine.py:Radio"])
def test_paths_follow_the_settings_file_and_survive_a_dump(tmp_path, source):
    settings = validate({"source": source, "sample_rate_hz": 1e6}, RadioSettings, "", tmp_path)
    assert settings.source == f"{tmp_path.resolve()}/{source}"
    assert validate(settings.model_dump(mode="json"), RadioSettings, "") == settings


def test_a_recording_may_be_named_like_a_device(tmp_path):
    (tmp_path / "gain=20 (1).cf32").touch()
    given = {"source": "gain=20 (1).cf32", "sample_rate_hz": 1e6}
    assert validate(given, RadioSettings, "", tmp_path).kind == "raw"


def test_doctors_findings(tmp_path):
    pilot(hz=118e3).tofile(tmp_path / "drifted.cf32")
    (pilot() * 200).tofile(tmp_path / "clipped.cf32")
    (pilot() * 60).tofile(tmp_path / "loud.cf32")
    radios = {name: radio(tmp_path / f"{name}.cf32") for name in ("drifted", "clipped", "loud")}
    radios |= {"good": scripted("good"), "dead": scripted("raise"), "spare": scripted("good")}
    tones = {name: (name, 100e3) for name in radios if name != "spare"}
    findings = check_radios(radios, tones | {"mirror": ("good", -100e3), "edge": ("good", 480e3)})
    text = "\n".join(f"{f.subject}: {f.level}: {f.message}: {f.remedy}" for f in findings)
    for line in [
        "client good: ok: 20.0 dB",
        "radio good: warning: the tone at -100,000 Hz lies on the IQ image",
        "client mirror: warning: no tone within",
        "client edge: warning: the tone is at the edge",
        "radio drifted: warning: it is a recording",
        "set tone_hz to 118000",
        "radio clipped: error: the samples are clipped",
        "radio loud: warning: the tone is within 6 dB of full scale",
        "radio spare: warning: no client uses it",
    ]:
        assert line in text
    assert {f.subject for f in findings if f.level == "error"} == {"radio clipped", "radio dead"}
    assert not OPEN
