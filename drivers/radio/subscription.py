"""Receives the messages of one ZeroMQ publisher, for as long as one connection lasts."""

import uuid
from collections.abc import Generator

import zmq
from zmq.utils.monitor import recv_monitor_message

from pinchlab._sockets import Context, connect
from pinchlab.drivers.radio.capture import StreamBroken

MAX_MESSAGE_BYTES = 64 * 2**20

_POLL_MS = 50


def messages(context: Context, address: str, key: bytes) -> Generator[list[bytes], None, None]:
    """Yield each message's frames, or an empty list while waiting.

    It raises StreamBroken if the connection drops. ZeroMQ would otherwise join a restarted
    publisher's messages to the old ones, and stay disconnected after an oversize message. Only a
    socket monitor shows either event.
    """
    # Only a new socket is sure to hold nothing old: draining one or shortening its queue fails.
    with context.socket(zmq.SUB) as socket:
        socket.linger, socket.maxmsgsize = 0, MAX_MESSAGE_BYTES
        socket.subscribe(key)
        watched = zmq.EVENT_HANDSHAKE_SUCCEEDED | zmq.EVENT_DISCONNECTED
        monitor = socket.get_monitor_socket(watched, f"inproc://{uuid.uuid4()}")
        try:
            connect(socket, address)
            connections, dropped = 0, False
            while True:
                frames = socket.recv_multipart() if socket.poll(_POLL_MS) else []
                while monitor.poll(0):
                    if recv_monitor_message(monitor)["event"] == zmq.EVENT_HANDSHAKE_SUCCEEDED:
                        connections += 1
                    elif connections:
                        dropped = True
                # What is queued is good until a second connection could have added to it.
                if connections > 1 or (dropped and not frames):
                    raise StreamBroken(
                        "the connection dropped: the flowgraph stopped, or sent a message over "
                        f"the limit of {MAX_MESSAGE_BYTES // 2**20} MiB"
                    )
                yield frames
        finally:
            socket.disable_monitor()
            monitor.close(linger=0)
