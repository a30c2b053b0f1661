"""Synthetic captures, a publisher in GNU Radio's format, and a short way to read either."""

import struct
import threading
from contextlib import contextmanager

import numpy as np
import zmq

from pinchlab.drivers.radio.bank import RadioBank
from pinchlab.drivers.radio.settings import RadioSettings

RATE = 1e6
NOISE = 1e-6
TUNING = ["--sample-rate-hz", "1e6", "--carrier-hz", "868e6", "--gain-db", "20"]


def noise(rng, count, power=NOISE):
    return rng.normal(scale=np.sqrt(power / 2), size=(count, 2)) @ [1, 1j]


def tone(rng, count, hz, snr_db, linewidth_hz=0.0):
    walk = np.cumsum(rng.normal(scale=np.sqrt(2 * np.pi * linewidth_hz / RATE), size=count))
    phase = 2 * np.pi * (hz / RATE * np.arange(count) + rng.random()) + walk
    return np.sqrt(NOISE * 10 ** (snr_db / 10)) * np.exp(1j * phase)


def pilot(count=16_384, hz=100e3, snr_db=20.0, seed=0):
    rng = np.random.default_rng(seed)
    return (tone(rng, count, hz, snr_db) + noise(rng, count)).astype("<c8")


def tag_header(index):
    return struct.pack("<HBQQ", 0x5FF0, 1, index, 0)


@contextmanager
def publisher(messages):
    """Yields an address. Each subscriber is sent `messages()`, a list of lists of frames."""
    stop = threading.Event()
    with zmq.Context() as context, context.socket(zmq.XPUB) as socket:
        socket.linger, socket.sndhwm = 0, 0
        socket.xpub_verbose = True
        port = socket.bind_to_random_port("tcp://127.0.0.1")

        def publish():
            while not stop.is_set():
                if socket.poll(10) and socket.recv()[0]:
                    for frames in messages():
                        socket.send_multipart(frames)

        thread = threading.Thread(target=publish)
        thread.start()
        try:
            yield f"tcp://127.0.0.1:{port}"
        finally:
            stop.set()
            thread.join()


def plain_messages(samples, pieces=7):
    return [[piece.tobytes()] for piece in np.array_split(samples, pieces)]


def radio(source, **keys):
    patient = {"sample_rate_hz": RATE, "discard": 0, "timeout_s": 60}
    return RadioSettings(source=str(source), **patient | keys)


def read_one(source, tone_hz=100e3, **keys):
    with RadioBank({"rx": radio(source, **keys)}, {"a": ("rx", tone_hz)}) as bank:
        return bank.read()["a"]
