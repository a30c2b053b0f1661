"""Child processes that ignore the terminal's Ctrl-C and never outlive their parent."""

import os
import sys
import threading
from collections.abc import Callable, Mapping
from subprocess import PIPE, Popen, TimeoutExpired

_GRACE_S = 5.0


def start_child(
    module: str, *arguments: str, environment: Mapping[str, str] | None = None
) -> "Popen[bytes]":
    """Run `python -m module` with pipes. The child must call `watch_parent`."""
    # -P: a lab's own calibration.py in the working folder must shadow nothing.
    return Popen(
        [sys.executable, "-P", "-m", module, *arguments],
        stdin=PIPE,
        stdout=PIPE,
        start_new_session=True,
        env={**os.environ, **(environment or {})},
    )


def stop_child(child: "Popen[bytes]") -> None:
    """Close the child's input, which asks it to exit, and kill it if it lingers."""
    try:
        child.communicate(timeout=_GRACE_S)
    except TimeoutExpired:
        child.kill()
        child.wait()


def watch_parent(on_exit: Callable[[], object]) -> None:
    """Call `on_exit` from a thread once standard input closes, as it does when the parent dies."""

    def watch() -> None:
        while os.read(0, 4096):
            pass
        on_exit()

    threading.Thread(target=watch, name="watch-parent", daemon=True).start()
