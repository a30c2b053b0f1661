"""From a live stream to one unbroken run of fresh samples."""

import time
from contextlib import closing
from threading import Event

import numpy as np

from pinchlab._errors import HardwareError, check_cancel
from pinchlab.drivers.radio.protocol import IqSource, Samples

MAX_GAPS = 20


def capture(
    source: IqSource, discard: int, count: int, within_s: float, hint: str, cancel: Event | None
) -> Samples:
    """Drop `discard` samples and keep the next `count`, starting again after any gap."""
    samples = np.empty(count, np.complex64)
    received = filled = gaps = 0
    deadline = time.monotonic() + within_s
    with closing(source.stream()) as pieces:
        for piece in pieces:
            check_cancel(cancel)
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
            if time.monotonic() > deadline:
                raise HardwareError(
                    f"only {received:,} of {discard + count:,} samples came in {within_s:.1f} s; "
                    "check sample_rate_hz, or raise timeout_s"
                    if received
                    else f"no samples came in {within_s:.1f} s; {hint}"
                )
    raise HardwareError(f"the stream ended after {received:,} of {discard + count:,} samples")
