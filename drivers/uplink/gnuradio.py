"""Samples to a GNU Radio flowgraph on this host, whose ZMQ PULL Source connects to us."""

from contextlib import ExitStack

import numpy as np
import zmq

from pinchlab._errors import HardwareError
from pinchlab._sockets import Context, Listener, ListenKeys
from pinchlab.drivers.uplink.playhead import Playhead
from pinchlab.drivers.uplink.protocol import Outgoing
from pinchlab.drivers.uplink.settings import TransmitterSettings

_LEAD_S = 0.2
_PAD_SAMPLES = 4096


class GnuRadioSink:
    """A flowgraph tells nothing of its radio, so this host's clock stands in."""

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
            Listener(self._context, ListenKeys()).bind(self._socket, settings.sink)
            if not self._socket.poll(round(1000 * settings.timeout_s), zmq.POLLOUT):
                raise self._silence()
            on_failure.pop_all()

    def send(self, pieces: Outgoing) -> int:
        playhead = Playhead(self._settings.sample_rate_hz, _LEAD_S)
        for piece in pieces:
            self._push(piece.astype("<c8").tobytes())
            playhead.give(len(piece))
            playhead.await_room()
        underruns, pad = playhead.underruns, self._settings.pad_samples
        # Filters and radios keep the last samples until others push them out.
        if len(zeros := np.zeros(_PAD_SAMPLES if pad is None else pad, "<c8")):
            self._push(zeros.tobytes())
            playhead.give(len(zeros))
        playhead.await_end()
        return underruns

    def close(self) -> None:
        self._socket.close()
        self._context.term()

    def _push(self, frame: bytes) -> None:
        try:
            self._socket.send(frame)
        except zmq.Again:
            raise self._silence() from None

    def _silence(self) -> HardwareError:
        return HardwareError(
            f"no samples were taken in {self._settings.timeout_s:g} s; is a flowgraph running "
            "whose ZMQ PULL Source has this address?"
        )
