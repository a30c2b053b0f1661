"""The modem's modulation and coding schemes, from the most robust to the fastest."""

from dataclasses import dataclass

from pinchlab.drivers.modem import frame, ldpc

PACKET_BYTES = ldpc.MESSAGE_BITS // 8 - 6
"""A code word's message, less the packet's length and checksum."""
_MODULATIONS = {2: "QPSK", 4: "16QAM", 6: "64QAM", 8: "256QAM"}


@dataclass(frozen=True)
class Scheme:
    """One modulation and code rate."""

    index: int
    """Its place in the ladder, and its number in a header."""
    cell_bits: int
    """Coded bits on one carrier of one symbol."""
    symbols: int
    """The symbols that a packet takes, however few bytes it holds."""
    snr_db: float
    """The working SNR: in white noise, full bursts lose under 1% of packets from here up."""

    @property
    def name(self) -> str:
        return f"{_MODULATIONS[self.cell_bits]} {ldpc.MESSAGE_BITS / self.coded_bits:.2f}"

    @property
    def coded_bits(self) -> int:
        return self.symbols * frame.DATA_CARRIERS * self.cell_bits

    @property
    def packet_bytes(self) -> int:
        return PACKET_BYTES

    @property
    def most_packets(self) -> int:
        """The most packets that one burst can hold."""
        return (frame.MAX_SYMBOLS - frame.HEAD_SYMBOLS) // self.symbols

    @property
    def bits_per_sample(self) -> float:
        """Goodput in full bursts, with every overhead and no loss."""
        return 8 * self.packet_bytes * self.most_packets / burst_samples(self, self.most_packets)


_SCHEME_TABLE = (
    (2, 79, -2.2),
    (2, 66, -1.5),
    (2, 53, -0.4),
    (2, 43, 0.9),
    (2, 36, 2.0),
    (2, 31, 3.2),
    (4, 26, 4.8),
    (4, 22, 6.0),
    (4, 19, 7.3),
    (4, 17, 8.3),
    (4, 15, 9.6),
    (6, 13, 11.6),
    (6, 12, 12.6),
    (6, 11, 13.7),
    (6, 10, 15.0),
    (6, 9, 16.7),
    (8, 8, 18.8),
    (8, 7, 21.3),
    (8, 6, 25.0),
)
LADDER = tuple(
    Scheme(index, cell_bits, symbols, snr_db)
    for index, (cell_bits, symbols, snr_db) in enumerate(_SCHEME_TABLE)
)
"""Every scheme, from the most robust to the fastest."""


def best_scheme(snr_db: float) -> Scheme | None:
    """Return the fastest scheme that works at this SNR, or None if none does."""
    return next((scheme for scheme in reversed(LADDER) if scheme.snr_db <= snr_db), None)


def burst_samples(scheme: Scheme, packets: int) -> int:
    """Return the length of a burst of so many packets."""
    return frame.samples_in(frame.HEAD_SYMBOLS + packets * scheme.symbols)
