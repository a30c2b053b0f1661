"""Child processes that ignore the terminal's Ctrl-C and never outlive their parent."""

import os
import subprocess
import sys
import threading
from collections.abc import Callable, Mapping
from subprocess import PIPE, Popen, TimeoutExpired

_GRACE_S = 5.0


def start_child(
    module: str, *arguments: str, environment: Mapping[str, str] | None = None
) -> "Popen[bytes]":
    """Run `python -m module` with pipes. The child must end when its input closes."""
    # -P: a lab's own calibration.py in the working folder must shadow nothing.
    return Popen(
        [sys.executable, "-P", "-m", module, *arguments],
        stdin=PIPE,
        stdout=PIPE,
        # Each of these keeps Ctrl-C away on one kind of system, and does nothing on the other.
        start_new_session=True,
        creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
        env={**os.environ, **(environment or {})},
    )


def stop_child(child: "Popen[bytes]") -> None:
    """Close the child's input, which asks it to exit, and kill it if it lingers."""
    try:
        child.communicate(timeout=_GRACE_S)
    except TimeoutExpired:
        child.kill()
        child.wait()


def take_parent_pipe() -> int:
    """Move the parent's pipe off standard input, and return its new descriptor.

    Call it before a thread waits on the pipe. On Windows, loading NumPy or SciPy inspects standard
    input, and hangs while another thread is reading it.
    """
    pipe = os.dup(0)
    with open(os.devnull, "rb") as nothing:
        os.dup2(nothing.fileno(), 0)
    return pipe


def watch_parent(on_exit: Callable[[], object]) -> None:
    """Call `on_exit` from a thread once standard input closes, as it does when the parent dies."""
    pipe = take_parent_pipe()

    def watch() -> None:
        while os.read(pipe, 4096):
            pass
        on_exit()

    threading.Thread(target=watch, name="watch-parent", daemon=True).start()
