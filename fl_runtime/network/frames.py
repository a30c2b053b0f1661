"""Socket plumbing that the server and its clients share."""

import math
import sys
from collections.abc import Sequence
from typing import cast

import zmq

from pinchlab._errors import RunError
from pinchlab._sockets import Socket
from pinchlab.fl_runtime.network.wire import Buffer

_OTHER_FILES = 256
# Below this, a copy costs less than the thread that pyzmq wakes to release a shared buffer.
_COPY_BELOW_BYTES = 2**18
# Plain integers: arithmetic on pyzmq's enums runs in Python, once for every frame.
_EVENTS, _READABLE = int(zmq.EVENTS), int(zmq.POLLIN)
_LAST, _MORE = int(zmq.DONTWAIT), int(zmq.DONTWAIT | zmq.SNDMORE)


def send_frames(socket: Socket, frames: Sequence[Buffer]) -> None:
    """Send a message without blocking. A large frame is shared, and must not change."""
    for count, frame in enumerate(frames, 1):
        flags = _LAST if count == len(frames) else _MORE
        socket.send(frame, flags, copy=len(frame) < _COPY_BELOW_BYTES)


def receive_frames(socket: Socket, wait_s: float = 0.0) -> list[Buffer] | None:
    """The next message as views of ZeroMQ's own memory, or None if none comes in time."""
    if wait_s > 0:
        ready = bool(zmq.zmq_poll([(socket, _READABLE)], math.ceil(1000 * wait_s)))
    else:
        # Unlike a poll, this does not hand the interpreter to another thread.
        ready = bool(cast(int, socket.get(_EVENTS)) & _READABLE)
    if not ready:
        return None
    frame = socket.recv(copy=False)
    frames: list[Buffer] = [frame.buffer]
    while frame.more:
        frame = socket.recv(copy=False)
        frames.append(frame.buffer)
    return frames


def allow_open_files(count: int) -> None:
    """Raise the limit on open files if need be, since it is often only 256 or 1,024."""
    if sys.platform == "win32":
        return
    import resource

    needed = count + _OTHER_FILES
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if soft != resource.RLIM_INFINITY and soft < needed:
        try:
            resource.setrlimit(resource.RLIMIT_NOFILE, (needed, hard))
        except (ValueError, OSError) as error:
            raise RunError(
                f"this many clients need {needed} open files, but the limit is {hard} (ulimit -Hn)"
            ) from error
