"""A stream of samples, split anywhere, to bursts of packets."""

import math
from collections.abc import Generator
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from pinchlab._errors import InputError
from pinchlab.drivers.modem import coding, detect, header, ofdm
from pinchlab.drivers.modem.detect import BLOCK, BLOCK_STARTS, REACH
from pinchlab.drivers.modem.equalize import MOST_STRETCH, equalize, sound
from pinchlab.drivers.modem.frame import (
    CHIRP_SAMPLES,
    HEAD_SYMBOLS,
    IS_DATA,
    KNOWN,
    MOST_SAMPLES,
    PREFIX,
    SYMBOL,
    TRAINING_SYMBOLS,
    Complexes,
    grid_of,
    samples_in,
)
from pinchlab.drivers.modem.schemes import Scheme, burst_samples

TAIL = math.ceil(MOST_STRETCH * MOST_SAMPLES)
"""A burst is returned once this many samples have followed it, or on a flush."""
_HEAD = slice(HEAD_SYMBOLS * SYMBOL)


@dataclass(frozen=True)
class Burst:
    scheme: Scheme
    snr_db: float
    """Mean power over the noise in the whole band, up to the last packet that arrived."""
    offset: float
    """Of the carrier, in cycles a sample."""
    start: int
    """Counted from the first sample that the receiver was fed."""
    length: int
    """As it was sent, even if it was cut short."""
    packets: list[bytes | None]
    """None stands for a packet that was lost."""


@dataclass(frozen=True)
class _Head:
    start: int
    offset: float
    scheme: Scheme
    packets: int


class Demodulator:
    """Holds no more than one burst's samples. Those that are not finite count as zeros."""

    def __init__(self) -> None:
        # Once it has freed a block this large, glibc keeps the pages of a burst's temporary arrays.
        # Faulting them in again for every burst would take a quarter of the time.
        np.empty(2**24, np.uint8)
        self._fed = 0
        self._found: list[Burst] = []
        self._restart()

    def feed(self, samples: ArrayLike) -> list[Burst]:
        """The bursts that these samples complete."""
        samples = np.asarray(samples)
        if samples.ndim != 1:
            raise InputError(f"samples must be in one dimension, not of shape {samples.shape}")
        for start in range(0, len(samples), MOST_SAMPLES):
            with np.errstate(over="ignore", invalid="ignore"):
                piece = samples[start : start + MOST_SAMPLES].astype(np.complex64)
            piece[~np.isfinite(piece)] = 0
            self._pieces.append(piece)
            self._fed += len(piece)
            while self._wanted.stop <= self._fed:
                self._advance()
        found, self._found = self._found, []
        return found

    def flush(self) -> list[Burst]:
        """What is left, as if silence followed. Later samples are not joined to earlier ones."""
        while self._cursor < self._fed:
            self._advance()
        self._restart()
        found, self._found = self._found, []
        return found

    def _restart(self) -> None:
        self._cursor = self._fed - REACH
        self._held_from = self._cursor
        self._pieces = [np.zeros(REACH, np.complex64)]
        self._listener = self._listen()
        self._wanted = next(self._listener)

    def _advance(self) -> None:
        """Hands the listener the samples that it waits for."""
        held = np.concatenate(self._pieces) if len(self._pieces) > 1 else self._pieces[0]
        held = held[self._cursor - self._held_from :]
        self._pieces, self._held_from = [held], self._cursor
        part = held[self._wanted.start - self._cursor : self._wanted.stop - self._cursor]
        if missing := len(self._wanted) - len(part):
            part = np.pad(part, (0, missing))
        self._wanted = self._listener.send(part)

    def _listen(self) -> Generator[range, Complexes, None]:
        """Asks for samples by their numbers, so it cannot tell how the stream was split."""
        while True:
            chirp = detect.find_chirp((yield range(self._cursor, self._cursor + BLOCK)))
            if chirp is None:
                self._cursor += BLOCK_STARTS
                continue
            earliest = self._cursor + chirp - REACH
            self._cursor += chirp + PREFIX
            first = earliest + CHIRP_SAMPLES
            head = _read_head((yield range(first, first + 2 * REACH + _HEAD.stop)), earliest)
            if head is None:
                continue
            end = head.start + burst_samples(head.scheme, head.packets)
            burst = _read_burst((yield range(head.start + CHIRP_SAMPLES, end + TAIL)), head)
            self._found.append(burst)
            # If it was cut short, the next burst may start where its lost packets should be.
            unbroken = max(_last_arrival(burst.packets) - 1, 0) * head.scheme.symbols
            self._cursor = head.start + samples_in(unbroken)


def _read_head(samples: Complexes, earliest: int) -> _Head | None:
    samples = detect.levelled(samples, slice(None))
    delay, offset = detect.find_training(samples)
    grid = ofdm.to_grid(samples[delay:], HEAD_SYMBOLS, offset)
    gains, _ = sound(grid, KNOWN[:TRAINING_SYMBOLS])
    fields = header.decode((grid * gains.conj())[IS_DATA[:HEAD_SYMBOLS]])
    return _Head(earliest + delay, offset, *fields) if fields else None


def _read_burst(samples: Complexes, head: _Head) -> Burst:
    scheme = head.scheme
    symbols = HEAD_SYMBOLS + head.packets * scheme.symbols
    sent = grid_of(header.encode(scheme, head.packets))
    heard = equalize(detect.levelled(samples, _HEAD), symbols, head.offset, sent)
    is_payload = IS_DATA[HEAD_SYMBOLS:symbols]
    cells, snrs = heard.cells[HEAD_SYMBOLS:][is_payload], heard.snrs[HEAD_SYMBOLS:][is_payload]
    packets = coding.decode(cells.reshape(head.packets, -1), snrs.reshape(head.packets, -1), scheme)
    snr_db = heard.snr_db(HEAD_SYMBOLS + max(_last_arrival(packets), 1) * scheme.symbols)
    length = burst_samples(scheme, head.packets)
    return Burst(scheme, snr_db, heard.offset, head.start, length, packets)


def _last_arrival(packets: list[bytes | None]) -> int:
    """Counted from 1, or 0 if all were lost."""
    return max((place for place, packet in enumerate(packets, 1) if packet is not None), default=0)
