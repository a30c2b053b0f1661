"""The demodulator's processor time on one core, and its memory over a long stream."""

import statistics
import sys
import time

import numpy as np
import psutil  # type: ignore[import-untyped]

from pinchlab.drivers.modem.frame import Complexes
from pinchlab.drivers.modem.receive import Demodulator
from pinchlab.drivers.modem.schemes import LADDER, Scheme
from pinchlab.drivers.modem.transmit import modulate
from tests.drivers.modem.channel import Channel, noise
from tests.drivers.modem.support import packets_for

RATE_HZ = 1e6
BLOCK = 4096
"""Samples in one read from a radio."""
SAMPLES, REPEATS = 500_000, 3
LONG_SAMPLES, ALLOWED_GROWTH_MB = 30_000_000, 5


def stream_of(scheme: Scheme, snr_db: float, packets: int, rng: np.random.Generator) -> Complexes:
    bursts: list[Complexes] = []
    while sum(map(len, bursts)) < SAMPLES:
        burst = modulate(packets_for(scheme, rng, packets), scheme)
        bursts.append(Channel.drawn(snr_db, rng).carry(burst, rng))
    return np.concatenate(bursts)


def feed(demodulator: Demodulator, stream: Complexes) -> list[bool]:
    """Whether each packet arrived."""
    blocks = (stream[start : start + BLOCK] for start in range(0, len(stream), BLOCK))
    bursts = (burst for block in blocks for burst in demodulator.feed(block))
    return [packet is not None for burst in bursts for packet in burst.packets]


def load(title: str, stream: Complexes) -> tuple[float, float]:
    """The share of one core that the stream takes, and the share of its packets that arrive."""
    demodulator, taken_s = Demodulator(), []
    for _ in range(REPEATS):
        began = time.process_time()
        arrived = feed(demodulator, stream)
        taken_s.append(time.process_time() - began)
    share = statistics.median(taken_s) / (len(stream) / RATE_HZ)
    print(f"{title}: {share:.2f} of a core, {sum(arrived)} of {len(arrived)} packets", flush=True)
    return share, sum(arrived) / max(len(arrived), 1)


def growth_mb(stream: Complexes) -> float:
    demodulator, resident_mb = Demodulator(), []
    for _ in range(LONG_SAMPLES // len(stream)):
        feed(demodulator, stream)
        resident_mb.append(psutil.Process().memory_info().rss / 1e6)
    early, late = max(resident_mb[: len(resident_mb) // 10]), max(resident_mb)
    print(f"resident: {late:.1f} MB in {LONG_SAMPLES:,} samples, {early:.1f} in their first tenth")
    return float(late - early)


def main() -> None:
    rng, middle = np.random.default_rng(0), LADDER[len(LADDER) // 2]
    # First, while the process has no freed memory for a leak to hide in.
    busy = stream_of(middle, middle.snr_db, middle.most_packets, rng)
    grown_mb = growth_mb(np.concatenate([busy, noise(rng, len(busy), 0.01)]))
    loads, arrivals = zip(
        *(
            load(f"{s.name} at {s.snr_db} dB", stream_of(s, s.snr_db, s.most_packets, rng))
            for s in LADDER
        ),
        strict=True,
    )
    load("noise alone", noise(rng, SAMPLES))
    for scheme in (LADDER[0], middle, LADDER[-1]):
        under = stream_of(scheme, scheme.snr_db - 3, scheme.most_packets, rng)
        load(f"{scheme.name}, 3 dB under", under)
        load(f"{scheme.name}, one packet a burst", stream_of(scheme, scheme.snr_db, 1, rng))
    met = max(loads) < 1 and min(arrivals) > 0.9 and grown_mb < ALLOWED_GROWTH_MB
    print(
        f"{'met' if met else 'MISSED'}: {min(loads):.2f} to {max(loads):.2f} of a core at 1 MS/s "
        f"and the working SNRs; memory grew by {grown_mb:.1f} MB"
    )
    sys.exit(not met)


if __name__ == "__main__":
    main()
