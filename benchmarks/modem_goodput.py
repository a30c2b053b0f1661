"""Goodput at every whole dB, beside liquid-dsp's, in white noise and with an echo and phase noise.

Goodput is the bits that arrived right over all the samples of their bursts. Both modems meet the
same channel, and have their scheme picked on other draws than those that are counted.
"""

import math
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from benchmarks.modem import liquid
from pinchlab.drivers.modem.frame import Complexes
from pinchlab.drivers.modem.schemes import LADDER, Scheme, best_scheme
from pinchlab.drivers.modem.transmit import modulate
from tests.drivers.modem.channel import Channel
from tests.drivers.modem.support import Sized, packets_for, packets_in

SNRS_DB = range(20, -1, -1)
LEAST_SHARE = 0.45
ECHO = 0.5
"""6 dB down, 1.5 samples late, and in any phase."""
PHASE_STEP = math.sqrt(2 * math.pi * 10 / 1e6)
"""A linewidth of 10 Hz at 1 MS/s."""
TO_PICK, TO_COUNT = (6, 100_000), (12, 500_000)
"""The least bursts, and the least samples."""


class Modem(Sized, Protocol):
    @property
    def name(self) -> str: ...
    def modulate(self, packets: list[bytes]) -> Complexes: ...
    def receive(self, samples: Complexes, offset: float) -> list[bytes | None]: ...


@dataclass(frozen=True)
class Ours(Scheme):
    def modulate(self, packets: list[bytes]) -> Complexes:
        return modulate(packets, self)

    def receive(self, samples: Complexes, offset: float) -> list[bytes | None]:
        """It finds the offset for itself."""
        return [packet for packets in packets_in(samples) for packet in packets]


def channels(snr_db: float, impaired: bool, rng: np.random.Generator) -> Iterator[Channel]:
    turns = rng.random()
    while True:
        channel = Channel.drawn(snr_db, rng)
        # Steps of the golden ratio spread even a few echoes evenly over all phases.
        turns += (5**0.5 - 1) / 2
        echo = ECHO * np.exp(2j * np.pi * turns)
        yield replace(channel, echo=echo, phase_step=PHASE_STEP) if impaired else channel


def goodput(
    modem: Modem, snr_db: float, impaired: bool, least: tuple[int, int], rng: np.random.Generator
) -> float:
    """In bits a sample."""
    bits = samples = 0
    for bursts, channel in enumerate(channels(snr_db, impaired, rng), 1):
        packets = packets_for(modem, rng)
        burst = modem.modulate(packets)
        heard = modem.receive(channel.carry(burst, rng, after=600), channel.offset)
        bits += 8 * modem.packet_bytes * len(set(packets).intersection(heard))
        samples += len(burst)
        is_hopeless = least == TO_PICK and bursts == 3 and not bits
        if is_hopeless or (bursts >= least[0] and samples >= least[1]):
            break
    return bits / samples


def best_of(
    modems: Sequence[Modem], impaired: bool, snrs_db: Sequence[int] = SNRS_DB
) -> list[Modem]:
    """For each SNR. They fall, so a scheme's last goodput bounds its next, and few are tried."""
    rng = np.random.default_rng(0)
    bounds, picked = {modem: _lossless(modem, rng) for modem in modems}, []
    for snr_db in snrs_db:
        tried = set()
        while (best := max(bounds, key=bounds.__getitem__)) not in tried:
            bounds[best] = goodput(best, snr_db, impaired, TO_PICK, rng)
            tried.add(best)
        picked.append(best)
    return picked


def _lossless(modem: Modem, rng: np.random.Generator) -> float:
    packets = packets_for(modem, rng)
    return 8 * modem.packet_bytes * len(packets) / len(modem.modulate(packets))


def ours_for(snr_db: float) -> Ours:
    return Ours(**vars(best_scheme(snr_db)))


def shannon(snr_db: float) -> float:
    return math.log2(1 + 10 ** (snr_db / 10))


def shares(title: str, picked: list[Modem], impaired: bool) -> list[float]:
    print(f"{title}, {'with the echo and phase noise' if impaired else 'in white noise'}")
    rng, found = np.random.default_rng(1), []
    for snr_db, modem in zip(SNRS_DB, picked, strict=True):
        rate = goodput(modem, snr_db, impaired, TO_COUNT, rng)
        found.append(rate / shannon(snr_db))
        print(f"  {snr_db:2} dB: {rate:.2f} bits a sample, {found[-1]:5.1%}  {modem.name}")
    print(f"  {min(found):.1%} to {max(found):.1%} of Shannon's rate", flush=True)
    return found


def main() -> None:
    try:
        peer = f"liquid-dsp {liquid.library().liquid_libversion().decode()} {liquid.codes()}"
    except OSError as error:
        sys.exit(f"{error}; install liquid-dsp, or name its library in LIQUID_LIBRARY")
    # In white noise ours gets no search: it uses the scheme that `pinchlab modem encode` would.
    least = min(shares("pinchlab", [ours_for(snr_db) for snr_db in SNRS_DB], False))
    shares("pinchlab", best_of([ours_for(scheme.snr_db) for scheme in LADDER], True), True)
    for impaired in (False, True):
        shares(peer, best_of(liquid.every_scheme(), impaired), impaired)
    met = least >= LEAST_SHARE
    print(f"{'met' if met else 'MISSED'}: at least {least:.1%}, for a target of {LEAST_SHARE:.0%}")
    sys.exit(not met)


if __name__ == "__main__":
    main()
