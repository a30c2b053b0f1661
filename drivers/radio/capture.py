"""From a live stream to one unbroken run of fresh samples."""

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
    """The sender went away or began anew, so nothing that it sends next follows on."""


def capture(
    stream: Callable[[], Pieces],
    discard: int,
    count: int,
    within_s: float,
    hint: str,
    cancel: Event | None,
) -> Samples:
    """Drop `discard` samples and keep the next `count`, from a new stream if one breaks."""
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


def _unbroken_run(
    pieces: Pieces, discard: int, count: int, check_time: Callable[[int], None]
) -> Samples:
    """Starts again after any gap."""
    samples = np.empty(count, np.complex64)
    received = filled = gaps = 0
    for piece in pieces:
        if piece is None:
            filled, gaps = 0, gaps + (filled > 0)
            if gaps > MAX_GAPS:
                raise HardwareError(
                    f"samples were lost {gaps} times in one reading; lower the sample rate, "
                    "or read fewer samples"
                )
        else:
            if np.ndim(piece) != 1 or not np.iscomplexobj(piece):
                raise HardwareError("stream() must yield one-dimensional complex arrays")
            kept = piece[max(discard - received, 0) :][: count - filled]
            samples[filled : filled + len(kept)] = kept
            received, filled = received + len(piece), filled + len(kept)
            if filled == count:
                return samples
        check_time(received)
    raise HardwareError(f"the stream ended after {received:,} of {discard + count:,} samples")
