"""That no wrong byte is delivered, and nothing raises, however bad the samples are."""

import sys
import warnings
from collections import Counter
from collections.abc import Callable

import numpy as np

from pinchlab.drivers.modem.frame import Complexes
from pinchlab.drivers.modem.receive import Demodulator
from pinchlab.drivers.modem.schemes import LADDER, Scheme
from pinchlab.drivers.modem.transmit import BURST_POWER, modulate
from tests.drivers.modem.channel import Channel, noise, tone
from tests.drivers.modem.support import packets_for

Rng = np.random.Generator
Fault = Callable[[Complexes, Rng], Complexes]
MOST_LOSS = 0.01
"""Of each scheme, at its working SNR."""


def untouched(samples: Complexes, rng: Rng) -> Complexes:
    return samples


def with_a_tone(samples: Complexes, rng: Rng) -> Complexes:
    power = BURST_POWER * 10 ** rng.uniform(-3, 1)
    return samples + tone(len(samples), rng.uniform(-0.5, 0.5), power)


def cut_short(samples: Complexes, rng: Rng) -> Complexes:
    return samples[: rng.integers(len(samples))]


def with_a_gap(samples: Complexes, rng: Rng) -> Complexes:
    start = rng.integers(len(samples))
    return np.delete(samples, slice(start, start + int(10 ** rng.uniform(0, 4))))


def only_noise(samples: Complexes, rng: Rng) -> Complexes:
    return noise(rng, len(samples), 10 ** rng.uniform(-12, 12))


def only_tones(samples: Complexes, rng: Rng) -> Complexes:
    return with_a_tone(with_a_tone(0 * samples, rng), rng)


CASES: dict[str, tuple[int, tuple[float, float], Fault]] = {
    "at the working SNR": (77, (0, 0), untouched),
    "0.5 to 1.5 dB under": (60, (-1.5, -0.5), untouched),
    "1.5 to 10 dB under": (17, (-10, -1.5), untouched),
    "with a tone": (5, (0, 3), with_a_tone),
    "cut short": (8, (0, 3), cut_short),
    "with samples dropped": (5, (0, 3), with_a_gap),
    "noise alone": (5, (0, 0), only_noise),
    "tones alone": (2, (0, 0), only_tones),
}
"""The full bursts of each scheme, the dB over its working SNR, and what befalls the samples."""


def tally(case: str, schemes: list[Scheme], rng: Rng, packets: int | None = None) -> Counter[str]:
    """A burst of each scheme, in one stream that is split at random."""
    _, margins_db, fault = CASES[case]
    receiver, heard, fed = Demodulator(), [], 0
    sent: dict[bytes, tuple[Scheme, int]] = {}
    for scheme in schemes:
        contents = packets_for(scheme, rng, packets)
        sent |= {content: (scheme, place) for place, content in enumerate(contents)}
        channel = Channel.drawn(scheme.snr_db + rng.uniform(*margins_db), rng)
        samples = fault(channel.carry(modulate(contents, scheme), rng), rng)
        fed += len(samples)
        for piece in np.split(samples, np.sort(rng.integers(len(samples) + 1, size=3))):
            heard += receiver.feed(piece)
    heard += receiver.flush()
    total = len(sent)
    # Each is right only once, and only in its own place.
    verdicts = [
        "right" if sent.pop(packet, None) == (burst.scheme, place) else "wrong"
        for burst in heard
        for place, packet in enumerate(burst.packets)
        if packet is not None
    ]
    return Counter(verdicts) + Counter(packets=total, samples=fed, bursts=len(heard))


def main() -> None:
    warnings.simplefilter("error")
    rng, wrong, losses = np.random.default_rng(0), 0, {}
    for case, (bursts, margins_db, fault) in CASES.items():
        tallies = {scheme: tally(case, [scheme] * bursts, rng) for scheme in LADDER}
        total = sum(tallies.values(), Counter[str]())
        wrong += total["wrong"]
        sent = 0 if fault in (only_noise, only_tones) else total["packets"]
        print(
            f"{case}: {sent:,} packets sent in {total['samples']:,} samples; {total['bursts']:,} "
            f"bursts heard, {total['right']:,} packets right, {total['wrong']} wrong",
            flush=True,
        )
        if (margins_db, fault) == ((0, 0), untouched):
            losses = {s.name: 1 - each["right"] / each["packets"] for s, each in tallies.items()}
            print("  lost:", ", ".join(f"{name}: {loss:.2%}" for name, loss in losses.items()))
    met = not wrong and max(losses.values()) < MOST_LOSS
    print(
        f"{'met' if met else 'MISSED'}: {wrong} wrong packets; "
        f"at most {max(losses.values()):.2%} lost at a working SNR"
    )
    sys.exit(not met)


if __name__ == "__main__":
    main()
