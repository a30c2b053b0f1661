"""The lock that gives a carriage to one process, and the notes that it leaves for the next."""

import getpass
import hashlib
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock, Timeout

from pinchlab._errors import HardwareError

_HANDOVER_S = 0.5
"""How long to wait for the lock. A replugged port can reappear just before its owner lets go."""


def _state_file(key: str, suffix: str) -> Path:
    user = os.getuid() if hasattr(os, "getuid") else getpass.getuser()
    folder = Path(tempfile.gettempdir()) / f"pinchlab-{user}"
    folder.mkdir(mode=0o700, exist_ok=True)
    return folder / f"{hashlib.sha256(key.encode()).hexdigest()[:16]}.{suffix}"


@contextmanager
def rig_lock(port: str) -> Iterator[None]:
    """Hold a port's lock, or raise an error that names the process that has it.

    Take it before opening the port, since opening reboots many boards. The operating system
    releases it if the process dies.
    """
    lock = FileLock(_state_file(port, "lock"), timeout=_HANDOVER_S, thread_local=False)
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
        with suppress(OSError):
            owner.write_text(str(os.getpid()))
        yield
    finally:
        owner.unlink(missing_ok=True)
        lock.release()


class LastPosition(NamedTuple):
    """Where a process left the carriage."""

    position_m: float
    """From the home switch's zero, or along the guide on a rig that is zeroed by hand."""
    confirmed: bool
    """False from the start of a motion until the device confirms that it ended well."""


class PositionRecord:
    """A file that holds a carriage's `LastPosition`. Replugging the device invalidates it."""

    def __init__(self, port: str, homing: str) -> None:
        self._file = _state_file(port, "position")
        plugged_in_ns = os.stat(port).st_ctime_ns if os.path.exists(port) else 0
        self._subject = f"{homing}@{plugged_in_ns}"

    def load(self) -> LastPosition | None:
        with suppress(OSError, ValueError):
            subject, position_m, confirmed = self._file.read_text().split()
            if subject == self._subject:
                return LastPosition(float(position_m), confirmed == "True")
        return None

    def save(self, last: LastPosition) -> None:
        # Opening empties the file, so a full disk leaves no record rather than a wrong one.
        with suppress(OSError):
            self._file.write_text(f"{self._subject} {float(last.position_m)} {last.confirmed}")


class LoweredSpeed(NamedTuple):
    """A Zaber stage's own top speed and the one that pinchlab set, in the device's units."""

    own: int
    lowered: int


class SpeedRecord:
    """A file that holds a `LoweredSpeed`, so that the speed is restored even after a kill."""

    def __init__(self, device: str) -> None:
        self._file = _state_file(device, "speed")

    def load(self) -> LoweredSpeed | None:
        with suppress(OSError, ValueError):
            own, lowered = map(int, self._file.read_text().split())
            return LoweredSpeed(own, lowered)
        return None

    def save(self, speed: LoweredSpeed) -> None:
        with suppress(OSError):
            self._file.write_text(f"{speed.own} {speed.lowered}")

    def clear(self) -> None:
        with suppress(OSError):
            self._file.unlink()
