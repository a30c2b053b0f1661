"""Tests a radio link: one end sends known packets in every scheme, and the other counts them."""

import hashlib
import struct
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future
from contextlib import closing
from dataclasses import dataclass
from statistics import fmean, median
from threading import Event

from pinchlab._errors import check_cancel
from pinchlab.drivers.modem.receive import Burst
from pinchlab.drivers.modem.schemes import LADDER, Scheme, burst_samples
from pinchlab.drivers.uplink.receiver import UplinkReceiver
from pinchlab.drivers.uplink.transmitter import UplinkTransmitter

_LABEL = struct.Struct("<HHH")
"""Starts each packet: the number of passes, this pass, and the packet's place in its burst."""
_QUIET_S = 3.0
_TIMED_BURSTS = 3
_LONGEST_DELAY_S = 1.0


@dataclass(frozen=True)
class SchemeResult:
    """How many packets of one scheme were sent and lost."""

    scheme: str
    working_snr_db: float
    sent: int
    lost: int
    goodput_bps: float
    """The rate of good data, if full bursts were sent with no pause."""


@dataclass(frozen=True)
class LinkResult:
    """The link's SNR and carrier offset, and the result of each scheme."""

    snr_db: float
    offset_hz: float
    schemes: list[SchemeResult]

    @property
    def best(self) -> SchemeResult:
        return max(self.schemes, key=lambda result: result.goodput_bps)


@dataclass(frozen=True)
class LinkTiming:
    """What a transmission costs beyond the length of its signal."""

    delay_s: float
    """Until the receiver has decoded it."""
    overhead_s: float
    """Until the transmitter has also said that it is done, and so the band is free."""


def known_packet(scheme: Scheme, passes: int, number: int, place: int) -> bytes:
    """Return the test packet for this place, which the receiver can also compute."""
    label = _LABEL.pack(passes, number, place)
    filling = hashlib.shake_128(label + bytes([scheme.index]))
    return label + filling.digest(scheme.packet_bytes - len(label))


def send_passes(transmitter: UplinkTransmitter, passes: int, cancel: Event) -> int:
    """Send one full burst of each scheme in each pass, and return the number of underruns."""
    underruns = 0
    for number in range(passes):
        for scheme in LADDER:
            check_cancel(cancel)
            places = range(scheme.most_packets)
            packets = [known_packet(scheme, passes, number, place) for place in places]
            underruns += transmitter.send(packets, scheme.index, cancel)
    return underruns


def time_bursts(
    transmitter: UplinkTransmitter, receiver: UplinkReceiver, thread: Executor, cancel: Event
) -> LinkTiming | None:
    """Send short bursts from `thread`, and return their median timing, or None if one is lost."""
    timings = []
    for _ in range(_TIMED_BURSTS):
        check_cancel(cancel)
        if (timing := _time_burst(transmitter, receiver, thread, cancel)) is None:
            return None
        timings.append(timing)
    return LinkTiming(median(t.delay_s for t in timings), median(t.overhead_s for t in timings))


def _time_burst(
    transmitter: UplinkTransmitter, receiver: UplinkReceiver, thread: Executor, cancel: Event
) -> LinkTiming | None:
    sent: list[Future[float]] = []

    def send() -> float:
        transmitter.send([b"timed"], 0, cancel)
        return time.monotonic()

    def is_over() -> bool:
        return sent[0].done() and time.monotonic() > sent[0].result() + _LONGEST_DELAY_S

    receiver.listen()
    signal_ends = time.monotonic() + receiver.signal_s(0, 1)
    with closing(receiver.hear(lambda: sent.append(thread.submit(send)), is_over)) as bursts:
        if not any(len(burst.packets) == 1 for burst in bursts):
            return None
    heard = time.monotonic()
    return LinkTiming(heard - signal_ends, max(heard, sent[0].result()) - signal_ends)


def hear_until_quiet(receiver: UplinkReceiver, wait_s: float, cancel: Event) -> Iterator[Burst]:
    """Yield the bursts of a sender on another host, until it has been quiet for a while.

    The sender may start at any time within `wait_s`.
    """
    until = time.monotonic() + wait_s
    longest_s = max(receiver.signal_s(scheme.index, scheme.most_packets) for scheme in LADDER)

    def is_over() -> bool:
        return cancel.is_set() or time.monotonic() > until

    for burst in hear_while(receiver, lambda: None, is_over):
        until = time.monotonic() + _QUIET_S + 2 * longest_s
        yield burst
    check_cancel(cancel)


def hear_while(
    receiver: UplinkReceiver, begin: Callable[[], object], is_over: Callable[[], bool]
) -> Iterator[Burst]:
    """Call `begin`, and yield the full bursts that arrive until `is_over` returns true."""
    with closing(receiver.hear(begin, is_over)) as bursts:
        yield from (burst for burst in bursts if len(burst.packets) == burst.scheme.most_packets)


def judge(bursts: Iterable[Burst], sample_rate_hz: float) -> LinkResult | None:
    """Count the test packets in these bursts, or return None if there are none.

    Bursts that were missed altogether count as lost.
    """
    arrived: dict[int, set[tuple[int, int]]] = {scheme.index: set() for scheme in LADDER}
    passes, snrs_db, offsets = 0, [], []
    for burst in bursts:
        labels = [_label_of(packet, burst.scheme) for packet in burst.packets]
        for total_passes, number, place in filter(None, labels):
            passes = max(passes, total_passes)
            arrived[burst.scheme.index].add((number, place))
        if any(labels):
            snrs_db.append(burst.snr_db)
            offsets.append(burst.offset)
    if not passes:
        return None
    results = []
    for scheme in LADDER:
        sent, good = passes * scheme.most_packets, len(arrived[scheme.index])
        signal_s = passes * burst_samples(scheme, scheme.most_packets) / sample_rate_hz
        goodput_bps = 8 * scheme.packet_bytes * good / signal_s
        results.append(SchemeResult(scheme.name, scheme.snr_db, sent, sent - good, goodput_bps))
    return LinkResult(median(snrs_db), fmean(offsets) * sample_rate_hz, results)


def _label_of(packet: bytes | None, scheme: Scheme) -> tuple[int, int, int] | None:
    """Return a packet's label, or None unless it is an intact test packet."""
    if packet is None or len(packet) < _LABEL.size:
        return None
    label = _LABEL.unpack_from(packet)
    return label if packet == known_packet(scheme, *label) else None
