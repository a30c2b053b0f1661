"""A radio on another host, which `pinchlab radio serve` reads for this one."""

import math
import time
import uuid
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from threading import Event
from typing import Any

import zmq

from pinchlab._errors import HardwareError, InputError, Interrupted, PinchlabError, check_cancel
from pinchlab._sockets import Context, Socket, connect
from pinchlab.drivers.radio.radios import agreed_rate
from pinchlab.drivers.radio.reading import SnrReading
from pinchlab.drivers.radio.served_messages import (
    MAX_MESSAGE_BYTES,
    PEER_KEYS,
    Reply,
    Request,
    parse,
)
from pinchlab.drivers.radio.settings import RadioSettings, tcp_address
from pinchlab.drivers.radio.tracking import Tracked

_POLL_MS = 50
_FETCH_EVERY_S = 0.025
_COMPARED_FETCHES = 60
_FAREWELL_S = 0.5


class ServedRadio:
    """A radio on another host, read through `pinchlab radio serve`."""

    def __init__(self, settings: RadioSettings, cancel: Event | None = None) -> None:
        with _connected(settings) as socket:
            self._hello = _ask(socket, _request(settings), settings.timeout_s, cancel)
        self.sample_rate_hz = agreed_rate(settings.sample_rate_hz, self._hello.sample_rate_hz)

    def read(
        self, settings: RadioSettings, tones_hz: Sequence[float], cancel: Event | None
    ) -> list[SnrReading]:
        # Longer than the host waits for its radio, so that its own diagnosis arrives.
        within_s = settings.timeout_s + self._hello.longest_s
        with _connected(settings) as socket:
            reply = _ask(socket, _request(settings, tones_hz=tones_hz), within_s, cancel)
        agreed_rate(self.sample_rate_hz, reply.sample_rate_hz)
        if len(reply.readings) != len(tones_hz):
            raise HardwareError(f"{len(reply.readings)} readings came for {len(tones_hz)} tones")
        return [sent.as_reading() for sent in reply.readings]

    def track(
        self, settings: RadioSettings, tones_hz: Sequence[float], reading_s: float, stop: Event
    ) -> Tracked:
        """Have the host track the tones, and yield its readings by this host's clock."""
        scan = uuid.uuid4().hex
        start = _request(
            settings, action="track", scan=scan, tones_hz=tones_hz, reading_s=reading_s
        )
        try:
            with _connected(settings) as socket, suppress(Interrupted):
                reply = _ask(socket, start, settings.timeout_s, stop)
                agreed_rate(self.sample_rate_hz, reply.sample_rate_hz)
                yield from _fetched(socket, scan, len(tones_hz), settings.timeout_s, stop)
        finally:
            # If this is lost, the host stops by itself.
            with suppress(PinchlabError), _connected(settings) as socket:
                _ask(socket, Request(action="stop", scan=scan), _FAREWELL_S, None)

    def samples(self, settings: RadioSettings) -> int:
        return self._hello.samples

    def describe(self) -> dict[str, Any]:
        return {"device": self._hello.device}

    def close(self) -> None:
        """Do nothing: each reading has its own socket, so a late reply is never misread."""


def _fetched(socket: Socket, scan: str, tones: int, timeout_s: float, stop: Event) -> Tracked:
    """Yield the host's readings. The quickest recent request and reply compare the two clocks."""
    there_s: deque[float] = deque(maxlen=_COMPARED_FETCHES)
    back_s: deque[float] = deque(maxlen=_COMPARED_FETCHES)
    fetch, more, last_s = Request(action="fetch", scan=scan), False, -math.inf
    while not stop.wait(0 if more else _FETCH_EVERY_S):
        asked_s = time.monotonic()
        frames = _exchange(socket, fetch, timeout_s, stop)
        heard_s = time.monotonic()
        reply = _checked(frames)
        there_s.append(reply.received_s - asked_s)
        back_s.append(heard_s - reply.sent_s)
        more = reply.more
        if reply.tracked:
            readings = reply.tracked.as_readings(tones, (min(there_s) - min(back_s)) / 2)
            later = readings.t_s > last_s
            last_s = readings.t_s.max(initial=last_s)
            yield replace(readings, t_s=readings.t_s[later], snr_db=readings.snr_db[later])


def _request(settings: RadioSettings, **keys: Any) -> Request:
    return Request(**settings.model_dump(include=PEER_KEYS), **keys)


@contextmanager
def _connected(settings: RadioSettings) -> Iterator[Socket]:
    with Context() as context, context.socket(zmq.REQ) as socket:
        socket.linger, socket.maxmsgsize = 0, MAX_MESSAGE_BYTES
        connect(socket, tcp_address(settings.source), settings.keys)
        yield socket


def _ask(socket: Socket, request: Request, within_s: float, cancel: Event | None) -> Reply:
    return _checked(_exchange(socket, request, within_s, cancel))


def _exchange(
    socket: Socket, request: Request, within_s: float, cancel: Event | None
) -> list[bytes]:
    socket.send(request.model_dump_json().encode())
    deadline = time.monotonic() + within_s
    while not socket.poll(_POLL_MS):
        check_cancel(cancel)
        if time.monotonic() > deadline:
            raise HardwareError(
                f"no answer in {within_s:.1f} s; is `pinchlab radio serve` running there? If it "
                "has keys, this side needs its server_key and a secret_key that it allows"
            )
    return socket.recv_multipart()


def _checked(frames: list[bytes]) -> Reply:
    """Read a reply, and raise the error that it holds."""
    reply = parse(frames, Reply, "the reply")
    if reply.error:
        kind = InputError if reply.exit_status == InputError.exit_status else HardwareError
        raise kind(reply.error)
    return reply
