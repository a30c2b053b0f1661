from typing import Protocol

from numpy.random import Generator
from numpy.typing import ArrayLike

from pinchlab.drivers.modem.receive import Burst, Demodulator


class Sized(Protocol):
    @property
    def packet_bytes(self) -> int: ...
    @property
    def most_packets(self) -> int: ...


def packets_for(scheme: Sized, rng: Generator, count: int | None = None) -> list[bytes]:
    """Full packets, and by default a full burst of them."""
    return [rng.bytes(scheme.packet_bytes) for _ in range(count or scheme.most_packets)]


def receive(*pieces: ArrayLike) -> list[Burst]:
    receiver = Demodulator()
    return [burst for piece in pieces for burst in receiver.feed(piece)] + receiver.flush()


def packets_in(*pieces: ArrayLike) -> list[list[bytes | None]]:
    return [burst.packets for burst in receive(*pieces)]
