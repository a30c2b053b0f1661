"""The demodulator's speed on one core, and its memory over a long stream.

`--beside FOLDER` gives the same samples, in turn, to the demodulator of another source tree, and
compares speed and goodput. liquid-dsp's speed is given too, if it is installed.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import psutil  # type: ignore[import-untyped]

from benchmarks.modem import liquid, timed_receiver
from benchmarks.modem_goodput import Modem, best_of, ours_for
from pinchlab.drivers.modem.frame import Complexes
from pinchlab.drivers.modem.receive import Demodulator
from pinchlab.drivers.modem.schemes import LADDER
from tests.drivers.modem.channel import Channel, noise
from tests.drivers.modem.support import packets_for

FULL_SAMPLES, SHORT_SAMPLES, REPEATS = 350_000, 60_000, 3
MARGINS_DB = (-0.7, -1.0, -1.3)
"""Under a working SNR, where the schemes begin to lose packets."""
LIQUID_SNRS_DB = (20, 10, 5)
FULL_MSPS, SHORT_MSPS, SPEED_UP = 10, 2, 2
LONG_SAMPLES, ALLOWED_GROWTH_MB = 30_000_000, 5


@dataclass(frozen=True)
class Stream:
    samples: Complexes
    sent: set[int]
    """The CRC-32 of each packet."""


@dataclass(frozen=True)
class Result:
    msps: float
    """Millions of samples in a processor second."""
    arrived: set[int]


def stream_of(
    modem: Modem, snr_db: float, packets: int, least: int, rng: np.random.Generator
) -> Stream:
    """Return at least `least` samples of bursts, with no pause between them."""
    bursts: list[Complexes] = []
    sent: list[bytes] = []
    while sum(map(len, bursts)) < least:
        sent += packets_for(modem, rng, packets)
        channel = replace(Channel.drawn(snr_db, rng), delay=rng.random())
        if isinstance(modem, liquid.Liquid):
            channel = replace(channel, offset=0.0)
        bursts.append(channel.carry(modem.modulate(sent[-packets:]), rng, after=1))
    return Stream(np.concatenate(bursts), set(map(zlib.crc32, sent)))


class Receivers:
    """The demodulators of some source trees, which take turns on the same samples."""

    def __init__(self, processes: list["subprocess.Popen[str]"], file: Path) -> None:
        self._processes, self._file = processes, file

    def hear(self, title: str, stream: Stream, repeats: int = REPEATS) -> list[Result]:
        """Print and return each one's median speed, and the packets that it got right."""
        np.save(self._file, stream.samples)
        turns = [[self._ask(process) for process in self._processes] for _ in range(repeats)]
        results = [
            Result(
                len(stream.samples) / statistics.median(took_s for took_s, _ in replies) / 1e6,
                stream.sent.intersection(replies[0][1]),
            )
            for replies in zip(*turns, strict=True)
        ]
        cells = (
            f"{r.msps:5.2f} MS/s, {len(r.arrived):3} of {len(stream.sent):<3}" for r in results
        )
        print(f"  {title:25}", " | ".join(cells), flush=True)
        return results

    def _ask(self, process: "subprocess.Popen[str]") -> tuple[float, list[int]]:
        assert process.stdout
        print(self._file, file=process.stdin, flush=True)
        took_s, arrived = json.loads(process.stdout.readline() or sys.exit("a receiver ended"))
        return took_s, arrived


@contextmanager
def receivers_of(trees: list[Path]) -> Iterator[Receivers]:
    with ExitStack() as stack:
        file = Path(stack.enter_context(tempfile.TemporaryDirectory()), "samples.npy")
        commands = ([sys.executable, "-P", timed_receiver.__file__, str(tree)] for tree in trees)
        started = (
            subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
            for command in commands
        )
        yield Receivers([stack.enter_context(process) for process in started], file)


def each_scheme(
    receivers: Receivers, margin_db: float, is_full: bool, rng: np.random.Generator
) -> list[list[Result]]:
    """Return the results by scheme and receiver, at `margin_db` over each working SNR."""
    print(f"{'Full' if is_full else 'One-packet'} bursts, {margin_db:+} dB from the working SNR")
    results = []
    for modem in (ours_for(scheme.snr_db) for scheme in LADDER):
        size = (modem.most_packets, FULL_SAMPLES) if is_full else (1, SHORT_SAMPLES)
        stream = stream_of(modem, modem.snr_db + margin_db, *size, rng)
        title = f"{modem.name} at {modem.snr_db + margin_db:.1f} dB"
        results.append(receivers.hear(title, stream, 1 if margin_db else REPEATS))
        if not margin_db and len(results[-1][0].arrived) < 0.9 * len(stream.sent):
            sys.exit(f"MISSED: {title} loses packets")
    return results


def time_liquid(rng: np.random.Generator) -> None:
    """Print the speed of its 256-carrier OFDM, in its best scheme at each SNR, with no offset."""
    try:
        print(f"liquid-dsp {liquid.library().liquid_libversion().decode()}")
    except OSError as error:
        print(f"liquid-dsp is left out: {error}")
        return
    modems = [m for m in liquid.every_scheme() if (m.carriers, m.packet_bytes) == (256, 1050)]
    for snr_db, modem in zip(LIQUID_SNRS_DB, best_of(modems, False, LIQUID_SNRS_DB), strict=True):
        stream, taken_s = stream_of(modem, snr_db, 1, FULL_SAMPLES, rng), []
        for _ in range(REPEATS):
            began = time.process_time()
            heard = modem.receive(stream.samples, 0.0)
            taken_s.append(time.process_time() - began)
        msps = len(stream.samples) / statistics.median(taken_s) / 1e6
        bits = 8 * sum(len(packet) for packet in heard if packet) / len(stream.samples)
        print(f"  {modem.name} at {snr_db} dB: {msps:.2f} MS/s, {bits:.2f} bits a sample")


def growth_mb(rng: np.random.Generator) -> float:
    modem = ours_for(10)
    busy = stream_of(modem, 10, modem.most_packets, FULL_SAMPLES, rng).samples
    stream = np.concatenate([busy, noise(rng, len(busy), 0.01)])
    demodulator, resident_mb = Demodulator(), []
    for _ in range(LONG_SAMPLES // len(stream)):
        for start in range(0, len(stream), timed_receiver.BLOCK):
            demodulator.feed(stream[start : start + timed_receiver.BLOCK])
        resident_mb.append(psutil.Process().memory_info().rss / 1e6)
    early, late = max(resident_mb[: len(resident_mb) // 10]), max(resident_mb)
    print(f"resident: {late:.1f} MB in {LONG_SAMPLES:,} samples, {early:.1f} in their first tenth")
    return float(late - early)


def verdict(is_met: bool, figures: str) -> bool:
    print(f"{'met' if is_met else 'MISSED'}: {figures}")
    return is_met


def speed_verdict(title: str, results: list[list[Result]], target_msps: float) -> bool:
    speeds = [ours.msps for ours, *_ in results]
    figures = f"{min(speeds):.1f} to {max(speeds):.1f} MS/s, for a target of {target_msps}"
    return verdict(min(speeds) >= target_msps, f"{title} at {figures}")


def comparison_verdicts(timed: list[list[Result]], near: list[list[Result]]) -> list[bool]:
    gains = [ours.msps / theirs.msps for ours, theirs in timed]
    both = sum(len(ours.arrived & theirs.arrived) for ours, theirs in timed + near)
    won = sum(len(ours.arrived - theirs.arrived) for ours, theirs in timed + near)
    lost = sum(len(theirs.arrived - ours.arrived) for ours, theirs in timed + near)
    return [
        verdict(min(gains) >= SPEED_UP, f"{min(gains):.1f} to {max(gains):.1f} times as fast"),
        verdict(
            won >= lost,
            f"both got {both:,} packets, only this tree {won}, and only the other {lost}",
        ),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--beside", type=Path, metavar="FOLDER")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    rng = np.random.default_rng(options.seed)
    # First, while the process has no freed memory for a leak to hide in.
    grown_mb = growth_mb(rng)
    trees = [Path(__file__).parents[1], *filter(None, [options.beside])]
    print(" | ".join(map(str, trees)))
    with receivers_of(trees) as receivers:
        receivers.hear("noise alone", Stream(noise(rng, FULL_SAMPLES), set()))
        full, short = (each_scheme(receivers, 0, is_full, rng) for is_full in (True, False))
        near = [row for margin in MARGINS_DB for row in each_scheme(receivers, margin, True, rng)]
    time_liquid(rng)
    verdicts = [
        verdict(grown_mb < ALLOWED_GROWTH_MB, f"memory grew by {grown_mb:.1f} MB"),
        speed_verdict("full bursts", full, FULL_MSPS),
        speed_verdict("one-packet bursts", short, SHORT_MSPS),
        *(comparison_verdicts(full + short, near) if options.beside else []),
    ]
    sys.exit(not all(verdicts))


if __name__ == "__main__":
    main()
