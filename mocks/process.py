"""Starts the mock rig's process, and sends commands to one that is running."""

import json
from threading import Lock
from typing import Any

import zmq

from pinchlab._children import start_child, stop_child
from pinchlab._errors import HardwareError, InputError
from pinchlab._sockets import connect
from pinchlab.mocks.rig_file import Endpoints
from pinchlab.mocks.settings import MockSettings

_REPLY_TIMEOUT_MS = 20_000


class MockProcess:
    """A running mock rig's process. It ends on `close`, or when its parent does."""

    def __init__(self, settings: MockSettings) -> None:
        self._child = start_child("pinchlab.mocks.host")
        assert self._child.stdin and self._child.stdout
        try:
            self._child.stdin.write(settings.model_dump_json().encode() + b"\n")
            self._child.stdin.flush()
            hello = json.loads(self._child.stdout.readline() or '{"error": "its process ended"}')
            if "error" in hello:
                raise HardwareError(f"the mock rig did not start: {hello['error']}")
        except BaseException:
            self.close()
            raise
        self.endpoints = Endpoints(**hello)

    @property
    def running(self) -> bool:
        return self._child.poll() is None

    def close(self) -> None:
        stop_child(self._child)


class MockControl:
    """A connection to a mock rig's control socket. It is thread-safe."""

    def __init__(self, address: str) -> None:
        self._address = address
        self._lock = Lock()
        self._context = zmq.Context()
        self._socket = self._context.socket(zmq.REQ)
        # A reply that comes too late is dropped, and the next request still goes out.
        self._socket.req_relaxed = self._socket.req_correlate = True
        self._socket.linger = 0
        connect(self._socket, address)

    def check_physics(self, physics: MockSettings) -> None:
        """Raise if the running mock was started with other physics than these."""
        running, stated = self.ask("physics"), physics.model_dump(mode="json")
        if changed := [key for key in stated if stated[key] != running.get(key)]:
            raise InputError(
                f"physics.{changed[0]} differs from that of the mock at {self._address}, which is "
                "already up; give the change to `pinchlab mock up`"
            )

    def close(self) -> None:
        self._socket.close()
        self._context.term()

    def ask(self, command: str, **arguments: Any) -> Any:
        """Send one of `Control`'s commands, and return its result."""
        with self._lock:
            self._socket.send_json([command, arguments])
            if not self._socket.poll(_REPLY_TIMEOUT_MS):
                raise HardwareError(
                    f"the mock rig at {self._address} does not answer; "
                    "start it again with `pinchlab mock up`"
                )
            reply = json.loads(self._socket.recv())
        if "error" in reply:
            raise InputError(reply["error"])
        return reply["result"]
