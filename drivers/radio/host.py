"""The server of `pinchlab radio serve`.

The radio's host estimates the SNR, so only readings cross the network.
"""

import json
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial
from threading import Event

import numpy as np
import zmq

from pinchlab._errors import HardwareError, InputError, Interrupted, PinchlabError
from pinchlab._sockets import Context, ListenKeys, SocketBinder, check_may_bind
from pinchlab.drivers.radio.faults import blamed_on
from pinchlab.drivers.radio.radios import open_local_radio
from pinchlab.drivers.radio.served_messages import (
    MAX_MESSAGE_BYTES,
    PEER_KEYS,
    Reply,
    Request,
    SentReading,
    SentToneReadings,
    VersionsDiffer,
    parse,
)
from pinchlab.drivers.radio.settings import RadioSettings
from pinchlab.drivers.radio.tracking import ToneReadings, Tracking

MAX_CAPTURE_S = 600.0
MAX_NUMBERS_IN_A_REPLY = 30_000
MAX_NUMBERS_WAITING = 10_000_000
UNFETCHED_S = 10.0
"""The host stops tracking if its controller has not fetched any readings for this long."""

_POLL_MS = 50


class _Host:
    """Answers requests for one radio. A new reading or tracking ends any tracking under way."""

    def __init__(self, settings: RadioSettings, cancel: Event) -> None:
        self._settings, self._cancel = settings, cancel
        self._tracking: Tracking | None = None
        self._waiting: ToneReadings | None = None
        self._scan, self._fetched_s = "", 0.0
        with ExitStack() as stack:
            # The device is only ever touched by this one thread.
            self._thread = stack.enter_context(ThreadPoolExecutor(1, "radio"))
            self._radio = self._thread.submit(open_local_radio, settings).result()
            stack.callback(lambda: self._thread.submit(self._radio.close).result())
            stack.callback(self._stop_tracking)
            described = self._thread.submit(self._radio.describe).result()
            self._device = {"source": settings.source, **described}
            self.close = stack.pop_all().close

    def answer(self, request: Request) -> Reply:
        if request.action == "fetch":
            return self._fetch(request.scan)
        if request.action == "stop":
            if request.scan == self._scan:
                self._stop_tracking()
            return Reply()
        radio, tones_hz = self._radio, request.tones_hz
        chosen = request.model_dump(include=PEER_KEYS, exclude_none=True)
        settings = self._settings.model_copy(update=chosen)
        longest_s = settings.longest_capture_s(radio.sample_rate_hz)
        if longest_s > MAX_CAPTURE_S:
            raise InputError(
                f"the reading could take longer than the limit of {MAX_CAPTURE_S:.0f} s"
            )
        readings = []
        if request.action == "track":
            self._stop_tracking()
            track = partial(radio.track, settings, tones_hz, request.reading_s)
            self._tracking = Tracking(track, self._thread)
            self._scan, self._fetched_s = request.scan, time.monotonic()
        elif tones_hz:
            self._stop_tracking()
            readings = self._thread.submit(radio.read, settings, tones_hz, self._cancel).result()
        return Reply(
            sample_rate_hz=radio.sample_rate_hz,
            samples=radio.samples(settings),
            longest_s=longest_s,
            device=self._device,
            readings=tuple(map(SentReading.of, readings)),
        )

    def stop_if_abandoned(self) -> None:
        if time.monotonic() - self._fetched_s > UNFETCHED_S:
            self._stop_tracking()

    def _fetch(self, scan: str) -> Reply:
        if not self._tracking or scan != self._scan:
            raise HardwareError(
                "the host no longer reads for this scan: another program has read the radio, the "
                f"host has restarted, or nothing was fetched for {UNFETCHED_S:g} s"
            )
        self._fetched_s = time.monotonic()
        parts = [*filter(None, [self._waiting]), *self._tracking.take()]
        if not parts:
            return Reply()
        t_s = np.concatenate([part.t_s for part in parts])
        snr_db = np.concatenate([part.snr_db for part in parts])
        if snr_db.size > MAX_NUMBERS_WAITING:
            self._stop_tracking()
            raise HardwareError("the network is too slow for the readings; scan more slowly")
        warnings = tuple(warning for part in parts for warning in part.warnings)
        rows = MAX_NUMBERS_IN_A_REPLY // (snr_db.shape[1] + 1)
        sent = replace(parts[-1], t_s=t_s[:rows], snr_db=snr_db[:rows], warnings=warnings)
        self._waiting = replace(sent, t_s=t_s[rows:], snr_db=snr_db[rows:], warnings=())
        return Reply(tracked=SentToneReadings.of(sent), more=len(t_s) > rows)

    def _stop_tracking(self) -> None:
        tracking, self._tracking, self._waiting = self._tracking, None, None
        if tracking:
            tracking.close()


def serve(
    settings: RadioSettings,
    address: str,
    keys: ListenKeys,
    *,
    on_ready: Callable[[str], object],
    on_error: Callable[[str], object],
    cancel: Event,
) -> None:
    """Answer requests, each from fresh samples, until `cancel` is set."""
    if settings.kind == "served":
        raise InputError("the source is itself a `radio serve` address; read it directly")
    check_may_bind(address, keys)
    with blamed_on(settings.source):
        host = _Host(settings, cancel)
    with (
        closing(host),
        Context() as context,
        closing(SocketBinder(context, keys)) as listener,
        context.socket(zmq.REP) as socket,
    ):
        socket.linger, socket.maxmsgsize = 0, MAX_MESSAGE_BYTES
        on_ready(listener.bind(socket, address).replace("tcp://", "radio://"))
        while not cancel.is_set():
            if not socket.poll(_POLL_MS):
                host.stop_if_abandoned()
                continue
            received_s = time.monotonic()
            try:
                request = parse(socket.recv_multipart(), Request, "the request")
                with blamed_on(settings.source):
                    reply = host.answer(request)
            except Interrupted:
                return
            except VersionsDiffer as error:
                on_error(str(error))
                # Every release can read a reply that holds only an error.
                socket.send(json.dumps({"error": str(error)}).encode())
                continue
            except PinchlabError as error:
                # The message may quote half of a surrogate pair, which is not valid text.
                message = str(error).encode(errors="backslashreplace").decode()
                on_error(message)
                reply = Reply(error=message, exit_status=error.exit_status)
            times = {"received_s": received_s, "sent_s": time.monotonic()}
            socket.send(json.dumps(reply.model_dump() | times).encode())
            host.stop_if_abandoned()
