"""Finds and decodes the bursts in a stream of samples."""

import math
from collections.abc import Generator
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from pinchlab._errors import InputError
from pinchlab.drivers.modem import coding, detect, header, ofdm
from pinchlab.drivers.modem.detect import BLOCK, BLOCK_STARTS, REACH
from pinchlab.drivers.modem.equalize import MAX_STRETCH, equalize, estimate_channel
from pinchlab.drivers.modem.frame import (
    CHIRP_SAMPLES,
    DATA_CELLS,
    HEAD_SYMBOLS,
    HEADER_SYMBOLS,
    KNOWN,
    MAX_SAMPLES,
    PREFIX,
    SYMBOL,
    TRAINING_SYMBOLS,
    Complexes,
    grid_of,
)
from pinchlab.drivers.modem.kernels import compile_kernels, kernel
from pinchlab.drivers.modem.schemes import Scheme, burst_samples

TAIL = math.ceil(MAX_STRETCH * MAX_SAMPLES)
"""A burst is returned once this many samples have followed it, or on a flush."""
_HEAD = slice(HEAD_SYMBOLS * SYMBOL)


@dataclass(frozen=True)
class Burst:
    """One received burst: its packets, and what was measured of its signal."""

    scheme: Scheme
    snr_db: float
    """Mean power over the noise in the whole band, up to the last packet that arrived."""
    offset: float
    """The carrier offset, in cycles a sample."""
    start: int
    """Its first sample, counted from the first that the demodulator was fed."""
    length: int
    """Its number of samples as sent, even if it was cut short."""
    packets: list[bytes | None]
    """None stands for a packet that was lost."""


@dataclass(frozen=True)
class _BurstHeader:
    """Where a burst starts, its carrier offset, and what its header says."""

    start: int
    offset: float
    scheme: Scheme
    packets: int


class Demodulator:
    """Turns a stream of samples into bursts, however the stream is split into blocks.

    It holds at most one burst's samples. Samples that are not finite count as zeros.
    The first one that a process makes compiles the kernels, so make one before anything is timed.
    """

    def __init__(self) -> None:
        compile_kernels()
        # Allocate and free one large block. glibc then keeps the pages of a burst's temporary
        # arrays, which would otherwise be faulted in anew and take a quarter of the time.
        np.empty(2**24, np.uint8)
        self._samples_fed = 0
        self._found: list[Burst] = []
        self._restart()

    def feed(self, samples: ArrayLike) -> list[Burst]:
        """Add samples, and return the bursts that they complete."""
        samples = np.asarray(samples)
        if samples.ndim != 1:
            raise InputError(f"samples must be in one dimension, not of shape {samples.shape}")
        for start in range(0, len(samples), MAX_SAMPLES):
            with np.errstate(over="ignore", invalid="ignore"):
                piece = samples[start : start + MAX_SAMPLES].astype(np.complex64)
            _zero_if_not_finite(piece)
            self._pieces.append(piece)
            self._samples_fed += len(piece)
            while self._wanted.stop <= self._samples_fed:
                self._advance()
        found, self._found = self._found, []
        return found

    def flush(self) -> list[Burst]:
        """Return the remaining bursts, as if silence followed. Call it at a gap or at the end."""
        while self._cursor < self._samples_fed:
            self._advance()
        self._restart()
        found, self._found = self._found, []
        return found

    def _restart(self) -> None:
        self._cursor = self._samples_fed - REACH
        self._held_from = self._cursor
        self._pieces = [np.zeros(REACH, np.complex64)]
        self._search = self._search_for_bursts()
        self._wanted = next(self._search)

    def _advance(self) -> None:
        """Send the search the range of samples that it asked for, padded with zeros if need be."""
        held = np.concatenate(self._pieces) if len(self._pieces) > 1 else self._pieces[0]
        held = held[self._cursor - self._held_from :]
        self._pieces, self._held_from = [held], self._cursor
        part = held[self._wanted.start - self._cursor : self._wanted.stop - self._cursor]
        if missing := len(self._wanted) - len(part):
            part = np.pad(part, (0, missing))
        self._wanted = self._search.send(part)

    def _search_for_bursts(self) -> Generator[range, Complexes, None]:
        """Search for bursts for ever, and add each to `_found`.

        This is a coroutine. It yields the range of sample numbers that it needs next, and is sent
        those samples, so it does not depend on how the stream was split.
        """
        while True:
            samples = yield range(self._cursor, self._cursor + BLOCK)
            chirp = detect.find_chirp(samples)
            if chirp is None:
                self._cursor += BLOCK_STARTS
                continue
            earliest = self._cursor + chirp - REACH
            self._cursor += chirp + PREFIX
            first = earliest + CHIRP_SAMPLES
            samples = yield range(first, first + 2 * REACH + _HEAD.stop)
            head = _read_header(samples, earliest)
            if head is None:
                continue
            end = head.start + burst_samples(head.scheme, head.packets)
            samples = yield range(head.start + CHIRP_SAMPLES, end + TAIL)
            burst = _read_burst(samples, head)
            self._found.append(burst)
            # If it was cut short, the next burst may start within the last packet that arrived.
            arrived = _last_arrival(burst.packets)
            unbroken = burst_samples(head.scheme, arrived - 1) if arrived else CHIRP_SAMPLES
            self._cursor = head.start + unbroken


@kernel("(complex64[::1],)")
def _zero_if_not_finite(samples: Complexes) -> None:
    for place in range(len(samples)):
        if not (math.isfinite(samples[place].real) and math.isfinite(samples[place].imag)):
            samples[place] = 0


def _read_header(samples: Complexes, earliest: int) -> _BurstHeader | None:
    samples = detect.normalized(samples, slice(None))
    delay, offset = detect.find_training(samples)
    grid = ofdm.to_grid(samples[delay:], HEAD_SYMBOLS, offset)
    gains, _ = estimate_channel(grid, KNOWN[:TRAINING_SYMBOLS])
    fields = header.decode((grid * gains.conj()).take(DATA_CELLS[:HEADER_SYMBOLS]))
    if fields is None:
        return None
    scheme, packets = fields
    return _BurstHeader(earliest + delay, offset, scheme, packets)


def _read_burst(samples: Complexes, head: _BurstHeader) -> Burst:
    scheme = head.scheme
    symbols = HEAD_SYMBOLS + head.packets * scheme.symbols
    sent = grid_of(header.encode(scheme, head.packets))
    equalized = equalize(detect.normalized(samples, _HEAD), symbols, head.offset, sent)
    packets = coding.decode(equalized.cells, equalized.snrs, scheme)
    snr_db = equalized.snr_db(HEAD_SYMBOLS + max(_last_arrival(packets), 1) * scheme.symbols)
    length = burst_samples(scheme, head.packets)
    return Burst(scheme, snr_db, equalized.offset, head.start, length, packets)


def _last_arrival(packets: list[bytes | None]) -> int:
    """Return the place of the last packet that arrived, counted from 1, or 0 if none did."""
    return max((place for place, packet in enumerate(packets, 1) if packet is not None), default=0)
