"""Socket plumbing that the server and its clients share."""

import sys

import zmq

from pinchlab._errors import RunError
from pinchlab._sockets import Socket
from pinchlab.fl_runtime.network.wire import Buffer

_OTHER_FILES = 256


def waiting_frames(socket: Socket) -> list[Buffer] | None:
    """The next message as views of ZeroMQ's own memory, or None if there is none yet."""
    try:
        frame = socket.recv(zmq.DONTWAIT, copy=False)
    except zmq.Again:
        return None
    frames: list[Buffer] = [frame.buffer]
    while frame.more:
        frame = socket.recv(copy=False)
        frames.append(frame.buffer)
    return frames


def allow_open_files(count: int) -> None:
    """Many systems start a process with room for only 256 or 1,024."""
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
