import json
import queue
import threading
from contextlib import contextmanager

import pytest
import zmq

from pinchlab._errors import HardwareError, InputError
from pinchlab._sockets import ConnectKeys, ListenKeys, create_keys
from pinchlab._warnings.readings import OlderHostWarning
from pinchlab.drivers.radio.served import serve
from pinchlab.drivers.radio.served_readings import SentReading
from tests.drivers.radio.signals import pilot, plain_messages, publisher, radio, read_one


@contextmanager
def serving(settings, **keys):
    ready, cancel = queue.Queue(), threading.Event()
    host = threading.Thread(
        target=serve,
        args=(settings, "tcp://127.0.0.1:*", ListenKeys(**keys)),
        kwargs={"on_ready": ready.put, "on_error": print, "cancel": cancel},
    )
    host.start()
    try:
        yield ready.get(timeout=60)
    finally:
        cancel.set()
        host.join()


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
    with (
        serving(radio(recording)) as address,
        zmq.Context() as context,
        context.socket(zmq.REQ) as socket,
    ):
        socket.linger, socket.rcvtimeo = 0, 60_000
        socket.connect(address.replace("radio", "tcp"))
        for request, words in [
            (b"\xff", "not JSON"),
            (b"[" * 100_000, "not JSON"),
            (b"3", "expected nested keys"),
            (b'{"format_version": 99}', "newer than this pinchlab"),
            (b'{"source": "b.cf32"}', "unknown key"),
            (b'{"\\ud800": 1}', "the request"),
            (b'{"tones_hz": [NaN]}', "finite"),
            (b'{"tones_hz": [9e9]}', "outside the band"),
            (b'{"discard": 1000000000000}', "limit of 600 s"),
        ]:
            socket.send(request)
            assert words in json.loads(socket.recv())["error"]
        assert read_one(address).status == "ok"


# The replies of release 0.2.0 have exactly these keys, and its two sides refuse any others.
OLD_READING = {
    "snr_db": 3.0,
    "noise_bandwidth_hz": 1e6,
    "status": "no_signal",
    "sd_db": None,
    "signal_dbfs": None,
    "noise_dbfs": -30.0,
    "tone_hz": None,
    "warnings": ["the nearest unclaimed tone is at 100,000 Hz"],
}
OLD_REPLY = {
    "format_version": 1,
    "sample_rate_hz": 1e6,
    "samples": 16_384,
    "longest_s": 1.0,
    "device": {"source": "a.cf32"},
    "readings": [OLD_READING],
}


def test_a_host_that_sends_its_warnings_as_text_is_still_read():
    versions = []

    def answer_as_an_old_host(socket):
        for readings in ([], [OLD_READING]):
            versions.append(socket.recv_json()["format_version"])
            socket.send_json(OLD_REPLY | {"readings": readings})

    with zmq.Context() as context, context.socket(zmq.REP) as socket:
        socket.linger, socket.rcvtimeo = 0, 60_000
        port = socket.bind_to_random_port("tcp://127.0.0.1")
        host = threading.Thread(target=answer_as_an_old_host, args=(socket,))
        host.start()
        reading = read_one(f"radio://127.0.0.1:{port}")
        host.join()
    assert versions == [1, 1]
    assert reading.warnings == (OlderHostWarning(OLD_READING["warnings"][0]),)


def test_a_client_of_version_1_gets_its_warnings_as_text(recording):
    with (
        serving(radio(recording)) as address,
        zmq.Context() as context,
        context.socket(zmq.REQ) as socket,
    ):
        socket.linger, socket.rcvtimeo = 0, 60_000
        socket.connect(address.replace("radio", "tcp"))
        socket.send_json({"format_version": 1, "tones_hz": [-100e3]})
        reply = socket.recv_json()
    [reading] = reply["readings"]
    assert (reply.keys(), reading.keys()) == (OLD_REPLY.keys(), OLD_READING.keys())
    assert reply["format_version"] == 1
    assert reading["warnings"] == [read_one(recording, tone_hz=-100e3).warnings[0].message]


@pytest.mark.parametrize(
    "warning",
    [{"code": "unheard_of", "values": {}}, {"code": "tone_unclaimed", "values": {"line_hz": "x"}}],
)
def test_a_warning_that_cannot_be_read_is_an_error(warning):
    with pytest.raises(HardwareError, match=warning["code"]):
        SentReading(**OLD_READING | {"warnings": [warning]}).as_reading()
