"""A loopback TCP relay that can be cut, frozen or slowed, for the chaos runs and the tests."""

import socket
import threading
import time
from contextlib import suppress
from typing import Self

from pinchlab._sockets import split_address


class CuttableLink:
    def __init__(self, target: str, upstream_bytes_per_s: float = float("inf")) -> None:
        self._target_port = int(split_address(target)[1])
        self._rate = upstream_bytes_per_s
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._open: list[socket.socket] = []
        self._frozen: set[socket.socket] = set()
        self.upstream = bytearray()
        """The first bytes that clients sent, as an eavesdropper would see them."""
        self.address = f"tcp://127.0.0.1:{self._listener.getsockname()[1]}"
        threading.Thread(target=self._accept, daemon=True).start()

    def cut(self) -> None:
        """Both ends see their connections close. New ones may be made."""
        ends, self._open = self._open, []
        _shut(*ends)

    def freeze(self) -> None:
        """The present connections stay open and carry nothing more, as when a cable is pulled."""
        self._frozen.update(self._open)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        _shut(self._listener)
        self.cut()

    def _accept(self) -> None:
        with self._listener, suppress(OSError):
            while True:
                near, _ = self._listener.accept()
                threading.Thread(target=self._join, args=(near,), daemon=True).start()

    def _join(self, near: socket.socket) -> None:
        with near, socket.socket() as far, suppress(OSError):
            far.connect(("127.0.0.1", self._target_port))
            for end in (near, far):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self._open += [near, far]
            down = threading.Thread(target=self._carry, args=(far, near, False), daemon=True)
            down.start()
            self._carry(near, far, True)
            down.join()

    def _carry(self, source: socket.socket, sink: socket.socket, upstream: bool) -> None:
        with suppress(OSError):
            while chunk := source.recv(4096):
                if upstream:
                    self.upstream += chunk[: max(0, 2**16 - len(self.upstream))]
                    time.sleep(len(chunk) / self._rate)
                if source not in self._frozen:
                    sink.sendall(chunk)
        if source not in self._frozen:
            _shut(source, sink)


def _shut(*ends: socket.socket) -> None:
    for end in ends:
        with suppress(OSError):
            end.shutdown(socket.SHUT_RDWR)
