"""One owner per rig, and what one owner leaves for the next."""

import getpass
import hashlib
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from pinchlab._errors import HardwareError
from pinchlab._files import write_atomically
from pinchlab.drivers.carriage.settings import CarriageSettings


def _state_file(key: str, suffix: str) -> Path:
    user = os.getuid() if hasattr(os, "getuid") else getpass.getuser()
    folder = Path(tempfile.gettempdir()) / f"pinchlab-{user}"
    folder.mkdir(mode=0o700, exist_ok=True)
    return folder / f"{hashlib.sha256(key.encode()).hexdigest()[:16]}.{suffix}"


@contextmanager
def rig_lock(port: str) -> Iterator[None]:
    """Taken before the port is opened, since opening reboots many boards. The OS frees it."""
    lock = FileLock(_state_file(port, "lock"), blocking=False, thread_local=False)
    owner = _state_file(port, "owner")
    try:
        lock.acquire()
    except Timeout:
        who = "another process"
        with suppress(OSError, ValueError):
            who = f"process {int(owner.read_text())}"
        raise HardwareError(
            f"{port} is in use: {who} holds the rig lock. Ctrl-C or SIGTERM makes that process "
            "stop the carriage and let go"
        ) from None
    try:
        owner.write_text(str(os.getpid()))
        yield
    finally:
        owner.unlink(missing_ok=True)
        lock.release()


class ParkedPosition:
    """Carries a zero set by hand to the next command. It is erased while anything moves."""

    def __init__(self, settings: CarriageSettings) -> None:
        self._file = _state_file(f"{settings.port} {settings.direction}", "parked")

    def load(self) -> float | None:
        try:
            return float(self._file.read_text())
        except (OSError, ValueError):
            return None

    def save(self, x_m: float | None) -> None:
        if x_m is None:
            self._file.unlink(missing_ok=True)
        else:
            write_atomically(self._file, repr(x_m))
