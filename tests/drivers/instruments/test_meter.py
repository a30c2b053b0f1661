import math
import socket
from threading import Event

import pytest

from pinchlab import HardwareError, InputError, Interrupted
from pinchlab._warnings.readings import LevelLooksLikeWatts
from pinchlab.drivers.instruments import live
from tests.drivers.instruments.support import opened, scripted

ASKED = {"a": "READ?"}


def read_once(answer, unit):
    with scripted(lambda _: answer) as at, opened(at, ASKED, driver="scpi", unit=unit) as meter:
        return meter.read()["a"]


@pytest.mark.parametrize(
    ("answer", "unit", "level_db", "status"),
    [
        ("-4.32100000E+01\r", "dBm", -43.21, "ok"),
        ("+2.0E-06", "W", -26.9897, "ok"),
        ("0.5", "mW", -3.0103, "ok"),
        ("10", "uW", -20, "ok"),
        ("-3.1E-11", "W", math.nan, "no_signal"),
        ("-9.9E37", "dBm", math.nan, "no_signal"),
        ("+9.90000000E+37", "W", math.nan, "clipped"),
    ],
)
def test_answers_become_levels(answer, unit, level_db, status):
    reading = read_once(answer, unit)
    assert reading.snr_db == pytest.approx(level_db, abs=1e-4, nan_ok=True)
    assert (reading.status, reading.noise_bandwidth_hz) == (status, None)


@pytest.mark.parametrize(
    ("answer", "unit", "cause"),
    [
        ("+9.91E+37", "dBm", "SCPI's `not a number`"),
        ("nan", "dBm", "not one number"),
        ("", "dBm", "not one number"),
        ("-43,2", "dBm", "not one number"),
        ("\xff\xfe", "dBm", "makes no sense"),
        ("1e999", "W", "cannot be a level"),
        ("2.8e10", "dBm", "cannot be a level"),
        ("-43.2", "W", "is the meter showing dBm"),
        ("-43.2\n-43.3", "dBm", "out of step"),
    ],
)
def test_what_is_not_a_level_is_refused(answer, unit, cause):
    with pytest.raises(HardwareError, match=f"instrument it .*127.0.0.1.*{cause}"):
        read_once(answer, unit)


def test_watts_taken_for_dbm_are_doubted():
    assert read_once("2.1E-08", "dBm").warnings == (LevelLooksLikeWatts(2.1e-8, "dBm"),)


@pytest.mark.slow
def test_a_late_answer_is_not_taken_for_the_next_one():
    answers, cancel, release = iter(["-11", "-22"]), Event(), Event()

    def answer_after_ctrl_c(_):
        """The first answer comes only once the second question has been asked."""
        text = next(answers)
        if cancel.is_set():
            release.set()
        cancel.set()
        release.wait()
        return text

    with scripted(answer_after_ctrl_c) as at, opened(at, ASKED, driver="scpi", unit="dB") as meter:
        with pytest.raises(Interrupted):
            meter.read(cancel)
        assert meter.read()["a"].snr_db == -22


def test_the_user_s_text_is_sent_as_it_is_and_a_refused_setup_is_named():
    heard = []

    def answer(line):
        heard.append(line)
        if line == "SYST:ERR?":
            return '-113,"Undefined header"' if "FREK 1" in heard else '+0,"No error"'
        return "-1" if "?" in line else None

    keys, query = {"driver": "scpi", "unit": "dBm"}, "INIT;MEAS? {a} <arg> %s"
    with scripted(answer) as at:
        with opened(at, {"a;*RST": query, "b": query}, setup=["FREQ 28 GHz"], **keys) as meter:
            assert list(meter.read()) == ["a;*RST", "b"]
        assert heard == ["*CLS", "FREQ 28 GHz", "SYST:ERR?", query]
        with pytest.raises(HardwareError, match=r"'FREK 1'.*Undefined header"):
            opened(at, ASKED, setup=["FREK 1"], **keys).__enter__()


def test_nothing_listening():
    with socket.socket() as reserved, pytest.raises(HardwareError, match="check its address"):
        reserved.bind(("127.0.0.1", 0))
        at = f"TCPIP::127.0.0.1::{reserved.getsockname()[1]}::SOCKET"
        opened(at, ASKED, driver="scpi", unit="dBm").__enter__()


def test_without_pyvisa_it_says_what_to_install(monkeypatch):
    monkeypatch.setattr(live, "find_spec", lambda _: None)
    with (
        scripted(lambda _: None) as at,
        pytest.raises(InputError, match=r"pinchlab\[instruments\]"),
    ):
        opened(at, ASKED, driver="pna").__enter__()
