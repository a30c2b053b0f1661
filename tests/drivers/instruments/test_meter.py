import math
import socket
import time
from threading import Event

import pytest

from pinchlab import HardwareError, InputError, Interrupted
from pinchlab._warnings.readings import LevelLooksLikeWatts
from pinchlab.drivers.instruments import live
from tests.drivers.instruments.support import (
    STOPPED_METER,
    levels,
    mock_instrument,
    opened,
    scripted,
    set_by_hand,
)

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
        ("-43.21 dBm", "dBm", -43.21, "ok"),
        ("-4.321E+01DBM", "W", -43.21, "ok"),
        ("+2.0E-06 W", "dBm", -26.9897, "ok"),
        ("20 nW", "mW", -46.9897, "ok"),
        ("-3 dB", "dB", -3, "ok"),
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
        ("-43.2 dB", "dBm", "not a level in dBm"),
        ("-43.2 dBm", "dB", "not a level in dB"),
        ("0.2 V", "W", "not a level in W"),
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


@pytest.mark.parametrize("end", [b"\n\0", b"\0\n", b"\n\r", b"\r\n\0\0"])
def test_padding_around_a_line_s_end_is_dropped(end):
    answers = iter(["-11", "-22"])
    with (
        scripted(lambda _: next(answers), end=end) as at,
        opened(at, ASKED, driver="scpi", unit="dBm") as meter,
    ):
        assert levels(meter) + levels(meter) == [-11, -22]


def test_a_free_running_meter_is_stopped_for_the_readings_and_started_again():
    with mock_instrument("meter") as bench:
        bench.panel.write("READ1?")
        assert bench.panel.query("SYST:ERR?") == '-213,"Init ignored"'
        set_by_hand(bench, "INIT2:CONT OFF")
        with opened(bench.address, bench.asked, driver="scpi", unit="dBm") as meter:
            assert levels(meter) == pytest.approx(bench.truth(ripple=True), abs=1e-3)
        assert [bench.panel.query(f"INIT{n}:CONT?") for n in (1, 2, 3)] == ["1", "0", "1"]


@pytest.mark.slow
def test_a_query_with_no_answer_is_explained_from_the_error_queue():
    with mock_instrument("meter") as bench:
        set_by_hand(bench, "TRIG:SOUR BUS")
        with (
            opened(bench.address, bench.asked, driver="scpi", unit="dBm", timeout_s=2) as meter,
            pytest.raises(HardwareError, match=r"does not answer READ1\?.*-214.*Trigger deadlock"),
        ):
            meter.read()


def read_with_errors(answer, *errors):
    queue = []

    def respond(line):
        if line == "SYST:ERR?":
            return queue.pop(0) if queue else "0"
        queue.extend(errors)
        return answer

    fixed = {key: text for key, text in STOPPED_METER.items() if key != "SYST:ERR?"}
    with scripted(respond, fixed) as at, opened(at, ASKED, driver="scpi", unit="dBm") as meter:
        return meter.read()["a"]


def test_a_number_that_comes_with_an_error_is_not_taken_for_a_level():
    overload = '-231,"Data questionable;Input Overload ChA"'
    under_zero = '-231,"Data questionable;Upper window log error"'
    assert read_with_errors("+2.1E+01", overload).status == "clipped"
    assert read_with_errors("+9.91E+37", under_zero).status == "no_signal"
    with pytest.raises(HardwareError, match=r"'-40', but reports .*corrupt or stale"):
        read_with_errors("-40", overload, '-230,"Data corrupt or stale"')


@pytest.mark.slow
def test_a_meter_that_knows_only_its_name_and_its_query():
    with (
        scripted({"READ?": "-40"}.get, {"*IDN?": "Acme,PM0"}) as at,
        opened(at, ASKED, driver="scpi", unit="dBm", setup=["AVG 4"]) as meter,
    ):
        assert levels(meter) == [-40]


def test_a_meter_that_is_slow_to_say_that_it_runs_is_still_stopped(monkeypatch):
    monkeypatch.setattr("pinchlab.drivers.instruments.connection._PROMPT_S", 0.01)
    heard = []

    def answer(line):
        heard.append(line)
        if line == "INIT:CONT?":
            time.sleep(0.05)
            return "1"
        return "-40" if line == "READ?" and "INIT:CONT OFF" in heard else None

    fixed = {key: text for key, text in STOPPED_METER.items() if key != "INIT:CONT?"}
    with scripted(answer, fixed) as at, opened(at, ASKED, driver="scpi", unit="dBm") as meter:
        assert levels(meter) == [-40]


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
            return '-113,"Undefined header"' if heard[-2:-1] == ["FREK 1"] else '+0,"No error"'
        return "-1" if "?" in line else None

    keys, query = {"driver": "scpi", "unit": "dBm"}, "INIT;MEAS? {a} <arg> %s"
    fixed = {key: text for key, text in STOPPED_METER.items() if key != "SYST:ERR?"}
    with scripted(answer, fixed) as at:
        with opened(at, {"a;*RST": query, "b": query}, setup=["FREQ 28 GHz"], **keys) as meter:
            assert list(meter.read()) == ["a;*RST", "b"]
        assert heard == ["SYST:ERR?", "FREQ 28 GHz", "SYST:ERR?", query, "SYST:ERR?"]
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
