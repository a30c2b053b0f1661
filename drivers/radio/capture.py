"""Takes one unbroken run of fresh samples from a live stream."""

import time
from collections.abc import Callable
from contextlib import closing
from threading import Event

import numpy as np

from pinchlab._errors import HardwareError, check_cancel
from pinchlab.drivers.radio.protocol import Pieces, Samples

MAX_GAPS = 20
MAX_RESTARTS = 5


class StreamBroken(HardwareError):
    """The sender disconnected or restarted, so its next samples do not follow the last."""


def capture(
    stream: Callable[[], Pieces],
    discard: int,
    count: int,
    within_s: float,
    hint: str,
    cancel: Event | None,
) -> Samples:
    """Drop `discard` samples, and return the next `count`.

    If the stream breaks, it starts a new one. `hint` is the advice given if no samples come.
    """
    deadline = time.monotonic() + within_s

    def check_time(received: int) -> None:
        check_cancel(cancel)
        if time.monotonic() > deadline:
            shortfall = (
                f"only {received:,} of {discard + count:,} samples came in {within_s:.1f} s; "
                "check sample_rate_hz, or raise timeout_s"
                if received
                else f"no samples came in {within_s:.1f} s; {hint}"
            )
            raise HardwareError(f"{breaks[-1]}. Then {shortfall}" if breaks else shortfall)

    breaks: list[StreamBroken] = []
    while len(breaks) <= MAX_RESTARTS:
        try:
            with closing(stream()) as pieces:
                return _unbroken_run(pieces, discard, count, check_time)
        except StreamBroken as error:
            breaks.append(error)
    raise HardwareError(f"{len(breaks)} times in one reading, {breaks[-1]}")


def check_piece(piece: Samples) -> None:
    """Raise unless a plug-in's piece holds complex samples."""
    if np.ndim(piece) != 1 or not np.iscomplexobj(piece):
        raise HardwareError("stream() must yield one-dimensional complex arrays")


def _unbroken_run(
    pieces: Pieces, discard: int, count: int, check_time: Callable[[int], None]
) -> Samples:
    """Collect `count` samples in a row, starting again after each gap."""
    samples = np.empty(count, np.complex64)
    received = filled = gaps = 0
    for piece in pieces:
        if piece is None:
            if filled:
                gaps += 1
            filled = 0
            if gaps > MAX_GAPS:
                raise HardwareError(
                    f"samples were lost {gaps} times in one reading; lower the sample rate, "
                    "or read fewer samples"
                )
        else:
            check_piece(piece)
            start = max(discard - received, 0)
            kept = piece[start : start + count - filled]
            samples[filled : filled + len(kept)] = kept
            received += len(piece)
            filled += len(kept)
            if filled == count:
                return samples
        check_time(received)
    raise HardwareError(f"the stream ended after {received:,} of {discard + count:,} samples")
