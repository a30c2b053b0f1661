"""What the uplink needs of a modem and its radios. SNRs are in the whole sample-rate band."""

from collections.abc import Callable, Generator, Sequence
from threading import Event
from typing import Protocol

from pinchlab._warnings.uplink import UplinkWarning


class ModemScheme(Protocol):
    """A modulation and coding scheme of the modem."""

    @property
    def index(self) -> int: ...

    @property
    def name(self) -> str: ...

    @property
    def snr_db(self) -> float:
        """The least SNR at which the scheme works in white noise."""

    @property
    def packet_bytes(self) -> int: ...

    @property
    def bits_per_sample(self) -> float: ...


class ReceivedBurst(Protocol):
    """The packets that were decoded from one transmission."""

    @property
    def scheme(self) -> ModemScheme: ...

    @property
    def snr_db(self) -> float: ...

    @property
    def packets(self) -> Sequence[bytes | None]:
        """Each packet's bytes, or None for a packet that failed its checksum."""


class Receiver(Protocol):
    """The receiver at the feed. It raises `HardwareError` rather than wait for ever."""

    sample_rate_hz: float
    lost_samples: bool
    """Whether samples were lost in the last hearing."""

    @property
    def ladder(self) -> Sequence[ModemScheme]:
        """The modem's schemes, from the most robust to the fastest."""

    def signal_s(self, scheme: int, packets: int) -> float: ...

    def listen(self) -> None:
        """Returns once fresh samples flow."""

    def stop_listening(self) -> None:
        """Leaves the radio free for readings."""

    def hear(
        self, begin: Callable[[], object], is_over: Callable[[], bool]
    ) -> Generator[ReceivedBurst, None, None]:
        """Calls `begin`, and yields the bursts sent from then until `is_over`."""

    def hear_tones(self, tones_hz: Sequence[float]) -> dict[float, float]:
        """Returns the SNR of each of these tones that is in the next few samples."""

    def take_warnings(self) -> list[UplinkWarning]:
        """Returns the warnings since the last call, one of each kind."""


class Transmitter(Protocol):
    """A client's transmitter, as the user of its host set it up."""

    sample_rate_hz: float
    tone_hz: float | None

    @property
    def ladder(self) -> Sequence[ModemScheme]: ...

    def send(self, packets: Sequence[bytes], scheme: int, stop: Event) -> int:
        """Transmit packets, wait until the last sample has left, and count the underruns."""

    def pilot(self, on: bool) -> None:
        """Turn the pilot tone on or off, if there is one, and wait for that to take effect."""


def modem_name(ladder: Sequence[ModemScheme]) -> str:
    """Return a name for a modem's schemes. Hosts with the same name number them alike."""
    return f"{len(ladder)} schemes, {sum(s.packet_bytes * s.bits_per_sample for s in ladder):.0f}"
