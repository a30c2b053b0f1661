"""Ctrl-C, SIGTERM and SIGHUP: an orderly stop first, and a forced one if that does not come.

The first signal only sets a flag. The carriage brakes as soon as it sees that, and the command
stops at its next safe point. Code that never looks at the flag, such as a user's policy that never
returns, is interrupted after a second signal, and the process exits if even that does not end it.
"""

import _thread
import math
import os
import select
import signal
import socket
import threading
import time
from contextlib import suppress

from pinchlab._errors import Interrupted

_ECHO_S = 0.1
"""One key press can deliver two signals, as when a wrapper such as make passes its own on."""
_BRAKING_S = 2.0
"""Nothing is forced sooner than this after the first signal, so that the carriage can brake."""
_UNATTENDED_S = 10.0
"""Nobody may be there to repeat a SIGTERM or a SIGHUP, so after this long it counts as repeated."""
_CLEAN_UP_S = 10.0
"""The time that a forced stop gets to record its end and close its devices."""
_HINT = b"Still stopping. Press Ctrl-C again to stop at once.\n"


def cancel_on_signals() -> threading.Event:
    """Returns the flag that the first signal sets. Call it from the main thread."""
    return _SignalWatcher().cancel


class _SignalWatcher:
    """Hears of signals on a thread, which also works while the main thread is stuck in C code."""

    def __init__(self) -> None:
        self.cancel = threading.Event()
        self._interrupt_is_due = False
        self._signals, self._wakeup = socket.socketpair()
        self._wakeup.setblocking(False)
        self._numbers = _stop_signals()
        signal.set_wakeup_fd(self._wakeup.fileno(), warn_on_full_buffer=False)
        for number in self._numbers:
            signal.signal(number, self._handle)
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._detach_child)
        threading.Thread(target=self._watch, name="signals", daemon=True).start()

    def _handle(self, *_: object) -> None:
        if self._interrupt_is_due:
            self._interrupt_is_due = False
            raise KeyboardInterrupt

    def _detach_child(self) -> None:
        """Keeps a signal to a forked child, such as a data loader, from stopping the run."""
        signal.set_wakeup_fd(-1)
        for number in self._numbers:
            # Ctrl-C reaches the whole process group, and a dead worker would fail the run.
            signal.signal(number, signal.SIG_IGN if number == signal.SIGINT else signal.SIG_DFL)

    def _watch(self) -> None:
        """Set the flag at the first signal, and force the stop by steps if the process lives on."""
        first = self._next_signal(math.inf)
        self.cancel.set()
        self._ignore_signals(_ECHO_S)
        repeated = self._next_signal(_BRAKING_S) is not None
        if repeated:
            self._ignore_signals(_BRAKING_S)
        elif first == signal.SIGINT:
            with suppress(OSError):
                os.write(2, _HINT)
            self._next_signal(math.inf)
        else:
            self._next_signal(_UNATTENDED_S)
        self._interrupt_main_thread()
        self._ignore_signals(_CLEAN_UP_S)
        os._exit(Interrupted.exit_status)

    def _next_signal(self, timeout_s: float) -> int | None:
        until_s = time.monotonic() + timeout_s
        while (left_s := until_s - time.monotonic()) > 0:
            readable, _, _ = select.select([self._signals], [], [], min(left_s, 3600))
            # Python reports every signal that has a handler, and not only ours.
            if readable and (number := self._signals.recv(1)[0]) in self._numbers:
                return number
        return None

    def _ignore_signals(self, for_s: float) -> None:
        until_s = time.monotonic() + for_s
        while self._next_signal(until_s - time.monotonic()) is not None:
            pass

    def _interrupt_main_thread(self) -> None:
        self._interrupt_is_due = True
        if hasattr(signal, "pthread_kill"):
            # Unlike interrupt_main, a real signal also ends a sleep or a wait for a lock.
            signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGINT)
        else:
            _thread.interrupt_main()


def _stop_signals() -> list[int]:
    numbers: list[int] = [signal.SIGINT, signal.SIGTERM]
    # Under nohup the user has asked that a closed terminal not end the run.
    if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) is not signal.SIG_IGN:
        numbers.append(signal.SIGHUP)
    return numbers
