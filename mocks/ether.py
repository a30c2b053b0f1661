"""The mock's side of its transmitters: whose samples are in the air, and whose tone is on.

A transmitter is a loopback connection. It sends a line of JSON, with any samples after it, and is
answered with a line once that is done. It falls silent when the connection closes.
"""

import json
import socket
import time
import zlib
from contextlib import suppress
from dataclasses import dataclass
from threading import Lock, Thread
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from pinchlab.mocks.air import BLOCK, Flight, Path, Samples
from pinchlab.mocks.presets import SAMPLE_RATE_HZ
from pinchlab.mocks.scene import Scene

_MOST_SAMPLES = 2**23
_MOST_LINE_BYTES = 2**20
_RAMP = np.arange(1, BLOCK + 1, dtype=np.float32) / BLOCK


@dataclass(eq=False)
class _Sender:
    connection: socket.socket
    link: Any
    """One of the mock's clients, or a table [x_m, snr_db]."""
    path: Path
    power: float
    """The mean power of samples that arrive with the link's SNR."""
    tone: float = 0.0
    flight: Flight | None = None
    began: float = 0.0
    last: tuple[float, float] | None = None
    """Its gain, and the guide's phase, as the last block ended."""


class Ether:
    def __init__(self, scene: Scene) -> None:
        self._scene, self._lock = scene, Lock()
        self._senders: list[_Sender] = []
        self._listener = socket.create_server(("127.0.0.1", 0), backlog=1024)
        self.port: int = self._listener.getsockname()[1]
        Thread(target=self._accept, name="mock-ether", daemon=True).start()

    @property
    def is_busy(self) -> bool:
        return any(sender.flight for sender in list(self._senders))

    def tone_levels(self) -> NDArray[np.float64]:
        """Each client's, as an amplitude. Until a transmitter is there, all are left on."""
        world, senders = self._scene.world, list(self._senders)
        levels = np.full(len(world.names), 0.0 if senders else 1.0)
        for sender in senders:
            if sender.tone and isinstance(sender.link, str):
                levels[world.columns[sender.link]] = sender.tone / sender.power**0.5
        return levels

    def block(self, x_m: float, starts_at: float) -> Samples | None:
        """All that reaches the feed from this moment on, against noise of unit power."""
        parts = []
        for sender in list(self._senders):
            if (flight := sender.flight) and sender.began <= starts_at:
                parts.append(flight.block() * self._gains(sender, x_m))
                if flight.is_over:
                    sender.flight = sender.last = None
                    with suppress(OSError):
                        sender.connection.sendall(b"{}\n")
        return np.sum(parts, axis=0) if parts else None

    def close(self) -> None:
        with suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _gains(self, sender: _Sender, x_m: float) -> Samples:
        """A moving pinch changes both the level and the length of guide that is crossed."""
        world = self._scene.world
        if isinstance(sender.link, str):
            snr_db = self._scene.snr_db(x_m)[world.columns[sender.link]]
        else:
            snr_db = np.interp(x_m, *sender.link)
        snr = 10 ** (min(snr_db, 200) / 10) * world.bandwidth_hz / SAMPLE_RATE_HZ
        gain, phase = float(np.sqrt(snr / sender.power)), -np.pi * x_m / world.ripple_period_m
        (last_gain, last_phase), sender.last = sender.last or (gain, phase), (gain, phase)
        turn = last_phase % (2 * np.pi) + (phase - last_phase) * _RAMP
        gains = (last_gain + (gain - last_gain) * _RAMP) * (np.cos(turn) + 1j * np.sin(turn))
        return np.asarray(gains, np.complex64)

    def _accept(self) -> None:
        with suppress(OSError):
            while True:
                connection, _ = self._listener.accept()
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                Thread(target=self._attend, args=(connection,), daemon=True).start()

    def _attend(self, connection: socket.socket) -> None:
        faults = OSError, ValueError, LookupError, TypeError
        with connection, connection.makefile("rb") as lines, suppress(*faults):
            hello, world = json.loads(lines.readline(_MOST_LINE_BYTES)), self._scene.world
            if isinstance(link := hello["link"], str) and link not in world.columns:
                connection.sendall(b'{"error": "the mock has no client of that name"}\n')
                return
            rng = np.random.default_rng([world.settings.seed, zlib.crc32(str(link).encode())])
            sender = _Sender(connection, link, Path(world.settings.air, rng), hello["power"])
            with self._lock:
                self._senders.append(sender)
            try:
                connection.sendall(b"{}\n")
                self._obey(sender, lines)
            finally:
                with self._lock:
                    self._senders.remove(sender)

    def _obey(self, sender: _Sender, lines: BinaryIO) -> None:
        while True:
            request = json.loads(lines.readline(_MOST_LINE_BYTES))
            if "tone" in request:
                sender.tone = float(request["tone"])
                sender.connection.sendall(b"{}\n")
            else:
                samples = np.frombuffer(
                    lines.read(8 * min(request["samples"], _MOST_SAMPLES)), "<c8"
                )
                sender.began, sender.flight = time.monotonic(), Flight(sender.path, samples)
