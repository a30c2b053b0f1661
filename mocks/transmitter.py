"""A transmitter plug-in that sends its samples into a mock rig."""

import json
import socket
from collections.abc import Iterator
from contextlib import closing
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pinchlab._errors import HardwareError, InputError
from pinchlab._sockets import is_loopback
from pinchlab.mocks.presets import SAMPLE_RATE_HZ
from pinchlab.mocks.process import MockControl

SINK = f"{__name__}:MockTransmitter"
_NOMINAL_POWER = 0.125
"""At 0 dB of gain, samples of this mean power arrive with the SNR of the physics file."""


class MockTransmitter:
    """An `IqSink` that connects to a mock rig's `TransmitterServer`."""

    def __init__(
        self, sample_rate_hz: float, carrier_hz: float, gain_db: float, mock: str, link: Any
    ) -> None:
        """`mock` is the rig file's `mock_address`, and `link` one of the mock's clients."""
        if sample_rate_hz != SAMPLE_RATE_HZ:
            raise InputError(f"the mock's radios take {SAMPLE_RATE_HZ:,.0f} samples a second")
        if not is_loopback(mock):
            raise InputError("a mock rig listens on this host's loopback only")
        with closing(MockControl(mock)) as control:
            port = control.ask("transmitter_port")
        self._socket = socket.create_connection(("127.0.0.1", port))
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._answers = self._socket.makefile("rb")
        self._ask({"link": link, "power": _NOMINAL_POWER / 10 ** (gain_db / 10)})

    def send(self, pieces: Iterator[NDArray[np.complex64]]) -> int:
        samples = b"".join(piece.astype("<c8").tobytes() for piece in pieces)
        self._ask({"samples": len(samples) // 8}, samples)
        return 0

    def hold_tone(self, tone_hz: float, amplitude: float) -> None:
        """Have the mock make the pilot tone, at the frequency that it has for this client."""
        self._ask({"tone": amplitude})

    def close(self) -> None:
        self._answers.close()
        self._socket.close()

    def _ask(self, request: dict[str, Any], samples: bytes = b"") -> None:
        self._socket.sendall(json.dumps(request).encode() + b"\n" + samples)
        answer = self._answers.readline()
        if not answer:
            raise HardwareError("the mock rig has stopped")
        if error := json.loads(answer).get("error"):
            raise InputError(error)
