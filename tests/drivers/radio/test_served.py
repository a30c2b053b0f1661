import json
import queue
import threading
import time
from contextlib import contextmanager

import pytest
import zmq

from pinchlab._errors import HardwareError, InputError
from pinchlab._sockets import ConnectKeys, ListenKeys, create_keys
from pinchlab.drivers.radio import host
from pinchlab.drivers.radio.served import ServedRadio
from pinchlab.drivers.radio.served_messages import PROTOCOL_VERSION, SentReading
from tests.controller.rig import scan_plug_ins
from tests.drivers.radio.signals import pilot, plain_messages, publisher, radio, read_one


@contextmanager
def serving(settings, **keys):
    ready, cancel = queue.Queue(), threading.Event()
    server = threading.Thread(
        target=host.serve,
        args=(settings, "tcp://127.0.0.1:*", ListenKeys(**keys)),
        kwargs={"on_ready": ready.put, "on_error": print, "cancel": cancel},
    )
    server.start()
    try:
        yield ready.get(timeout=60)
    finally:
        cancel.set()
        server.join()


@contextmanager
def asking(address):
    with zmq.Context() as context, context.socket(zmq.REQ) as socket:
        socket.linger, socket.rcvtimeo = 0, 60_000
        socket.connect(address.replace("radio", "tcp"))
        yield socket


@pytest.fixture
def recording(tmp_path):
    pilot().tofile(tmp_path / "a.cf32")
    return tmp_path / "a.cf32"


def test_a_served_reading_is_the_local_one(recording):
    with serving(radio(recording)) as address:
        for keys in [{}, {"tone_hz": -100e3}, {"samples": 4096, "noise_bandwidth_hz": 1e4}]:
            assert read_one(address, sample_rate_hz=None, **keys) == read_one(recording, **keys)
        with pytest.raises(InputError, match="but the source has 1,000,000"):
            read_one(address, sample_rate_hz=2e6)


def test_each_request_is_a_new_capture_and_a_fault_comes_back_in_words():
    captures = iter([plain_messages(pilot(snr_db=5)), [[b"odd"]], plain_messages(pilot(snr_db=25))])
    with publisher(lambda: next(captures)) as source, serving(radio(source)) as address:
        assert read_one(address).snr_db == pytest.approx(5, abs=0.2)
        with pytest.raises(HardwareError, match=f"{address}.*{source}: cannot read a message"):
            read_one(address)
        assert read_one(address).snr_db == pytest.approx(25, abs=0.2)


@pytest.mark.slow
def test_only_allowed_keys_get_readings(recording, tmp_path):
    host, friend, stranger = (create_keys(tmp_path, name) for name in ("host", "friend", "other"))
    with serving(radio(recording), secret_key=host[1], allowed_keys=[friend[0]]) as address:
        keys = ConnectKeys(secret_key=friend[1], server_key=host[0])
        assert read_one(address, keys=keys).status == "ok"
        for keys in (None, ConnectKeys(secret_key=stranger[1], server_key=host[0])):
            with pytest.raises(HardwareError, match=r"no answer.*keys"):
                read_one(address, keys=keys, timeout_s=0.3)


def test_bad_requests_are_answered_and_the_host_goes_on(recording):
    with serving(radio(recording)) as address, asking(address) as socket:
        for request, words in [
            (b"\xff", "not JSON"),
            (b"[" * 100_000, "not JSON"),
            (b"3", "expected nested keys"),
            (b'{"action": "erase"}', "action"),
            (b'{"source": "b.cf32"}', "unknown key"),
            (b'{"\\ud800": 1}', "the request"),
            (b'{"tones_hz": [NaN]}', "finite"),
            (b'{"tones_hz": [9e9]}', "outside the band"),
            (b'{"discard": 1000000000000}', "limit of 600 s"),
        ]:
            socket.send(request.replace(b"{", b'{"protocol": %d, ' % PROTOCOL_VERSION))
            assert words in json.loads(socket.recv())["error"]
        assert read_one(address).status == "ok"


def test_a_host_of_another_release_is_refused():
    def answer_as_release_0_2(socket):
        socket.recv()
        socket.send_json({"format_version": 1, "error": "protocol: unknown key", "exit_status": 2})

    with zmq.Context() as context, context.socket(zmq.REP) as socket:
        socket.linger, socket.rcvtimeo = 0, 60_000
        port = socket.bind_to_random_port("tcp://127.0.0.1")
        old = threading.Thread(target=answer_as_release_0_2, args=(socket,))
        old.start()
        with pytest.raises(HardwareError, match="upgrade both"):
            read_one(f"radio://127.0.0.1:{port}")
        old.join()


@pytest.mark.parametrize("request_", [{"format_version": 1, "tones_hz": [1e5]}, {"protocol": 99}])
def test_a_controller_of_another_release_gets_an_error_that_it_can_read(recording, request_):
    with serving(radio(recording)) as address, asking(address) as socket:
        socket.send_json(request_)
        [(key, words)] = socket.recv_json().items()
    assert key == "error"
    assert "upgrade both" in words


def ask(socket, **keys):
    socket.send_json({"protocol": PROTOCOL_VERSION, "scan": "mine", **keys})
    return socket.recv_json()


def wait_until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


LIVE = {"source": f"{scan_plug_ins.__name__}:Radio", "sample_rate_hz": scan_plug_ins.RATE_HZ}
TRACK = {"action": "track", "tones_hz": [61e3], "reading_s": 0.001}


@pytest.mark.slow
def test_a_host_stops_tracking_for_a_controller_that_has_vanished(monkeypatch):
    monkeypatch.setattr(host, "UNFETCHED_S", 0.5)
    with serving(radio(**LIVE)) as address, asking(address) as socket:
        ask(socket, **TRACK)
        wait_until(lambda: scan_plug_ins.Radio.streams == 1)
        wait_until(lambda: scan_plug_ins.Radio.streams == 0)
        assert "nothing was fetched" in ask(socket, action="fetch")["error"]


@pytest.mark.slow
def test_tracked_readings_come_in_bounded_replies_and_only_to_their_scan(monkeypatch):
    monkeypatch.setattr(host, "MAX_NUMBERS_IN_A_REPLY", 20)
    with serving(radio(**LIVE)) as address, asking(address) as socket:
        ask(socket, **TRACK)
        assert "no longer" in ask(socket, action="fetch", scan="another")["error"]
        ask(socket, action="stop", scan="another")
        wait_until(lambda: ask(socket, action="fetch")["more"])
        t_s = ask(socket, action="fetch")["tracked"]["t_s"]
        assert 0 < len(t_s) <= 10
        assert read_one(address, 61e3, sample_rate_hz=None).status == "ok"
        assert "another program" in ask(socket, action="fetch")["error"]


def test_a_served_recording_cannot_be_tracked(recording):
    with serving(radio(recording)) as address:
        settings = radio(address)
        with pytest.raises(InputError, match="sweep by stops"):
            next(ServedRadio(settings).track(settings, [1e5], 0.01, threading.Event()))


@pytest.mark.parametrize(
    "warning",
    [{"code": "unheard_of", "values": {}}, {"code": "tone_unclaimed", "values": {"line_hz": "x"}}],
)
def test_a_warning_that_cannot_be_read_is_an_error(warning):
    with pytest.raises(HardwareError, match=warning["code"]):
        SentReading(snr_db=3, noise_bandwidth_hz=1e6, warnings=[warning]).as_reading()
