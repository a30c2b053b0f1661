"""The server of `pinchlab radio serve`, and its client.

The radio's host estimates the SNR, so only readings cross the network, as JSON.
"""

import json
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from threading import Event
from typing import Any, Literal, TypeVar

import zmq
from pydantic import Field, JsonValue

from pinchlab._errors import HardwareError, InputError, Interrupted, PinchlabError, check_cancel
from pinchlab._settings import NonNegative, Settings, validate
from pinchlab._sockets import Context, ListenKeys, Socket, SocketBinder, check_may_bind, connect
from pinchlab.drivers.radio.faults import blamed_on
from pinchlab.drivers.radio.radios import (
    LiveRadio,
    RecordedRadio,
    agreed_rate,
    open_local_radio,
)
from pinchlab.drivers.radio.reading import SnrReading
from pinchlab.drivers.radio.served_readings import SentReading, as_sent
from pinchlab.drivers.radio.settings import (
    MAX_TONES,
    DiscardCount,
    Hertz,
    RadioSettings,
    SampleCount,
    Timeout,
    tcp_address,
)

MAX_MESSAGE_BYTES = 2**20
MAX_CAPTURE_S = 600.0

_PROTOCOL_VERSION = 2
"""The newest version. A client opens with version 1, and the host's description names its own."""
_POLL_MS = 50
_PEER_KEYS = {"samples", "discard", "timeout_s", "max_offset_hz", "noise_bandwidth_hz"}
"""The settings that a client may choose. The source, gain and frequency are the host's alone."""


class _Versioned(Settings):
    """A message of this protocol, whose version does not change with that of stored files."""

    format_version: int = Field(1, ge=1, le=_PROTOCOL_VERSION)


class _Request(_Versioned):
    """Asks for a reading of these tones.

    With no tones, it asks only for the radio's description.
    """

    tones_hz: list[float] = Field([], max_length=MAX_TONES)
    samples: SampleCount | None = None
    discard: DiscardCount | None = None
    timeout_s: Timeout | None = None
    max_offset_hz: Hertz | None = None
    noise_bandwidth_hz: Hertz | None = None


class _Reply(_Versioned):
    """The radio's description and any readings, or else an error."""

    error: str | None = None
    exit_status: Literal[1, 2] = 1
    sample_rate_hz: Hertz | None = None
    samples: int = 0
    longest_s: NonNegative = 0.0
    device: dict[str, JsonValue] = Field(default_factory=dict)
    readings: tuple[SentReading, ...] = ()


_Message = TypeVar("_Message", _Request, _Reply)


def _parse(frames: list[bytes], kind: type[_Message], place: str) -> _Message:
    try:
        given = json.loads(b"".join(frames))
    except (ValueError, RecursionError) as error:
        raise InputError(f"{place} is not JSON") from error
    return validate(given, kind, place)


def serve(
    settings: RadioSettings,
    address: str,
    keys: ListenKeys,
    *,
    on_ready: Callable[[str], object],
    on_error: Callable[[str], object],
    cancel: Event,
) -> None:
    """Answer requests, each with a fresh capture, until `cancel` is set."""
    if settings.kind == "served":
        raise InputError("the source is itself a `radio serve` address; read it directly")
    check_may_bind(address, keys)
    with blamed_on(settings.source):
        radio = open_local_radio(settings)
    with (
        closing(radio),
        Context() as context,
        closing(SocketBinder(context, keys)) as listener,
        context.socket(zmq.REP) as socket,
    ):
        socket.linger, socket.maxmsgsize = 0, MAX_MESSAGE_BYTES
        on_ready(listener.bind(socket, address).replace("tcp://", "radio://"))
        while not cancel.is_set():
            if not socket.poll(_POLL_MS):
                continue
            try:
                request = _parse(socket.recv_multipart(), _Request, "the request")
                with blamed_on(settings.source):
                    reply = _answer(radio, settings, request, cancel)
            except Interrupted:
                return
            except PinchlabError as error:
                on_error(str(error))
                reply = {"format_version": 1, "error": str(error), "exit_status": error.exit_status}
            socket.send(json.dumps(reply).encode())


def _answer(
    radio: LiveRadio | RecordedRadio, settings: RadioSettings, request: _Request, cancel: Event
) -> dict[str, Any]:
    settings = settings.model_copy(update=request.model_dump(include=_PEER_KEYS, exclude_none=True))
    longest_s = settings.longest_capture_s(radio.sample_rate_hz)
    if longest_s > MAX_CAPTURE_S:
        raise InputError(f"the reading could take longer than the limit of {MAX_CAPTURE_S:.0f} s")
    readings = radio.read(settings, request.tones_hz, cancel) if request.tones_hz else []
    return {
        "format_version": request.format_version,
        "sample_rate_hz": radio.sample_rate_hz,
        "samples": radio.samples(settings),
        "longest_s": longest_s,
        "device": {
            "source": settings.source,
            **radio.describe(),
            "protocol_version": _PROTOCOL_VERSION,
        },
        "readings": [as_sent(reading, request.format_version) for reading in readings],
    }


class ServedRadio:
    """A radio on another host, read through `pinchlab radio serve`."""

    def __init__(self, settings: RadioSettings, cancel: Event | None = None) -> None:
        self._hello = _ask(settings, 1, [], settings.timeout_s, cancel)
        self._version = _PROTOCOL_VERSION if "protocol_version" in self._hello.device else 1
        self.sample_rate_hz = agreed_rate(settings.sample_rate_hz, self._hello.sample_rate_hz)

    def read(
        self, settings: RadioSettings, tones_hz: Sequence[float], cancel: Event | None
    ) -> list[SnrReading]:
        # Longer than the host waits for its radio, so that its own diagnosis arrives.
        within_s = settings.timeout_s + self._hello.longest_s
        reply = _ask(settings, self._version, tones_hz, within_s, cancel)
        agreed_rate(self.sample_rate_hz, reply.sample_rate_hz)
        if len(reply.readings) != len(tones_hz):
            raise HardwareError(f"{len(reply.readings)} readings came for {len(tones_hz)} tones")
        return [sent.as_reading() for sent in reply.readings]

    def samples(self, settings: RadioSettings) -> int:
        return self._hello.samples

    def describe(self) -> dict[str, Any]:
        return {"device": self._hello.device}

    def close(self) -> None:
        """Do nothing: each request has its own socket, so a late reply is never misread."""


def _ask(
    settings: RadioSettings,
    version: int,
    tones_hz: Sequence[float],
    within_s: float,
    cancel: Event | None,
) -> _Reply:
    chosen = settings.model_dump(include=_PEER_KEYS)
    request = _Request(format_version=version, tones_hz=list(tones_hz), **chosen)
    with Context() as context, context.socket(zmq.REQ) as socket:
        socket.linger, socket.maxmsgsize = 0, MAX_MESSAGE_BYTES
        connect(socket, tcp_address(settings.source), settings.keys)
        socket.send(request.model_dump_json().encode())
        _wait(socket, within_s, cancel)
        reply = _parse(socket.recv_multipart(), _Reply, "the reply")
    if reply.error:
        kind = InputError if reply.exit_status == InputError.exit_status else HardwareError
        raise kind(reply.error)
    return reply


def _wait(socket: Socket, within_s: float, cancel: Event | None) -> None:
    deadline = time.monotonic() + within_s
    while not socket.poll(_POLL_MS):
        check_cancel(cancel)
        if time.monotonic() > deadline:
            raise HardwareError(
                f"no answer in {within_s:.1f} s; is `pinchlab radio serve` running there? If it "
                "has keys, this side needs its server_key and a secret_key that it allows"
            )
