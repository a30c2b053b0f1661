"""Transmits through a GNU Radio flowgraph on this host, whose ZMQ PULL Source connects to us."""

from contextlib import ExitStack

import numpy as np
import zmq

from pinchlab._errors import HardwareError
from pinchlab._sockets import Context, ListenKeys, SocketBinder
from pinchlab.drivers.uplink.pacer import TransmitPacer
from pinchlab.drivers.uplink.protocol import Outgoing
from pinchlab.drivers.uplink.settings import TransmitterSettings

_PAD_SAMPLES = 4096
_PAD_S = 0.025
"""It fills a HackRF's buffer at any rate that is advised for it."""


class GnuRadioSink:
    """An `IqSink` on a flowgraph. It is paced by this host's clock, as the radio is not visible."""

    def __init__(self, settings: TransmitterSettings) -> None:
        self._settings = settings
        self._context = Context()
        self._socket = self._context.socket(zmq.PUSH)
        self._socket.linger = 0
        self._socket.sndtimeo = round(1000 * settings.timeout_s)
        self._socket.sndhwm = 16
        with ExitStack() as on_failure:
            on_failure.callback(self.close)
            # A socket that binds keeps nothing for a flowgraph that is started later.
            SocketBinder(self._context, ListenKeys()).bind(self._socket, settings.sink)
            if not self._socket.poll(round(1000 * settings.timeout_s), zmq.POLLOUT):
                raise self._timeout_error()
            on_failure.pop_all()

    def send(self, pieces: Outgoing) -> int:
        pacer = TransmitPacer(self._settings.sample_rate_hz)
        for piece in pieces:
            with pacer.writing(len(piece)):
                self._push(piece.astype("<c8").tobytes())
            pacer.wait_for_room()
        underruns, pad = pacer.underruns, self._settings.pad_samples
        if pad is None:
            pad = max(_PAD_SAMPLES, round(_PAD_S * self._settings.sample_rate_hz))
        # Filters and radios keep the last samples until others push them out.
        zeros = np.zeros(pad, "<c8")
        if len(zeros):
            with pacer.writing(len(zeros)):
                self._push(zeros.tobytes())
        pacer.wait_until_sent()
        return underruns

    def close(self) -> None:
        self._socket.close()
        self._context.term()

    def _push(self, frame: bytes) -> None:
        try:
            self._socket.send(frame)
        except zmq.Again:
            raise self._timeout_error() from None

    def _timeout_error(self) -> HardwareError:
        return HardwareError(
            f"no samples were taken in {self._settings.timeout_s:g} s; is a flowgraph running "
            "whose ZMQ PULL Source has this address?"
        )
