"""Turns a live stream into timed readings of its tones, for a scan on the move."""

import math
import time
from collections import deque
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import Executor, wait
from contextlib import closing
from dataclasses import dataclass, replace
from threading import Event

import numpy as np

from pinchlab._arrays import Floats
from pinchlab._errors import HardwareError
from pinchlab._warnings.readings import LevelUnsteady, ReadingWarning
from pinchlab.drivers.radio.capture import MAX_RESTARTS, StreamBroken, check_piece
from pinchlab.drivers.radio.estimator import estimate_snr
from pinchlab.drivers.radio.protocol import Pieces, Samples
from pinchlab.drivers.radio.reading import SnrReading
from pinchlab.drivers.radio.sample_clock import PATIENCE_S, SampleClock
from pinchlab.drivers.radio.settings import RadioSettings
from pinchlab.drivers.radio.tone_tracker import ToneTracker, noise_differs
from pinchlab.drivers.radio.tones import TonePlan

_BATCH_S = 0.05
_ESTIMATES = 3
"""The noise is the median of this many estimates, since unmarked lost samples can spoil one."""
_LONGEST_ESTIMATES_S = 0.2


@dataclass(frozen=True, eq=False)
class ToneReadings:
    """The next readings of one radio's tones. There may be none."""

    t_s: Floats
    """The middle of each reading by `time.monotonic`, late by the radio's constant lag."""
    snr_db: Floats
    """As (readings, tones). NaN where it clipped, and `floor_db` where there was no signal."""
    floor_db: float
    noise_bandwidth_hz: float
    shortest_s: float
    """The shortest reading that this radio's tones allow."""
    warnings: tuple[tuple[float, ReadingWarning], ...] = ()
    """Each with the tone that it is about."""


Tracked = Generator[ToneReadings, None, None]
"""A radio's readings. The first item says that every sample from now on will be read."""


class Tracking:
    """Runs a radio's tracking on the one `thread` that may touch it, from now until `close`."""

    def __init__(self, track: Callable[[Event], Tracked], thread: Executor) -> None:
        self._stop = Event()
        self._queue: deque[ToneReadings] = deque()
        self._job = thread.submit(lambda: self._queue.extend(track(self._stop)))

    def take(self) -> list[ToneReadings]:
        """Return what has been read since the last call, or raise what has ended the tracking."""
        if self._job.done():
            self._job.result()
        return [self._queue.popleft() for _ in range(len(self._queue))]

    def close(self) -> None:
        self._stop.set()
        wait([self._job])


class StreamReader:
    """Cuts a stream's pieces into readings, and times them. It does no I/O."""

    def __init__(
        self, settings: RadioSettings, rate_hz: float, tones_hz: Sequence[float], reading_s: float
    ) -> None:
        self._settings, self._rate_hz, self._reading_s = settings, rate_hz, reading_s
        self._discard, self._count = settings.capture_size(rate_hz)
        self._plan = TonePlan(tones_hz, rate_hz, self._count, settings.max_offset_hz)
        self._columns = [self._plan.tones_hz.index(tone_hz) for tone_hz in tones_hz]
        quick = _ESTIMATES * self._count <= _LONGEST_ESTIMATES_S * rate_hz
        self._for_noise = self._count * (_ESTIMATES if quick else 1)
        self._tracker: ToneTracker | None = None
        self._noise_level: float | None = None
        """The level at which the noise was estimated. None while an estimate is due."""
        self._warnings: list[tuple[float, ReadingWarning]] = []
        self._last_s = -math.inf
        self.restart()

    def restart(self) -> None:
        """Begin a new stream, whose first samples are dropped again."""
        self._clock = SampleClock(self._rate_hz)
        self._pieces: list[Samples] = []
        self._held = self._already_read = 0
        self._middles: Floats = np.empty(0)
        self._snr_db: Floats = np.empty((0, len(self._columns)))

    def add(self, piece: Samples | None, arrived_s: float) -> None:
        """Take the stream's next piece. None marks lost samples."""
        if piece is None:
            self._clock.note_loss()
            self._read_held(at_a_gap=True)
            self._pieces, self._held, self._already_read = [], 0, 0
        elif len(piece):
            fresh = piece[max(self._discard - self._clock.count, 0) :]
            self._clock.note_arrival(len(piece), arrived_s)
            scale = 1 / (self._settings.full_scale or 1.0)
            with np.errstate(invalid="ignore", over="ignore"):  # The tracker reports bad samples.
                self._pieces.append(np.multiply(fresh, scale, dtype=np.complex64))
            self._held += len(fresh)
            due = self._for_noise if self._noise_level is None else _BATCH_S * self._rate_hz
            if self._held - self._already_read >= due:
                self._read_held(at_a_gap=False)

    def take(self) -> ToneReadings | None:
        """Return the readings that can now be timed, or None if it is still starting."""
        self._clock.advance()
        if not (self._tracker and self._clock.is_running):
            return None
        decided = np.searchsorted(self._middles, self._clock.decided, "right")
        t_s, snr_db = self._clock.times_s(self._middles[:decided]), self._snr_db[:decided]
        self._middles, self._snr_db = self._middles[decided:], self._snr_db[decided:]
        latest_s = np.fmax.accumulate(np.append(self._last_s, t_s))
        kept, self._last_s = t_s > latest_s[:-1], latest_s[-1]
        warnings, self._warnings = tuple(self._warnings), []
        tracker = self._tracker
        scale = tracker.floor_db, tracker.noise_bandwidth_hz, tracker.shortest_s
        return ToneReadings(t_s[kept], snr_db[kept], *scale, warnings)

    def _read_held(self, at_a_gap: bool) -> None:
        if self._held < (self._count if self._noise_level is None else 1):
            return
        samples = np.concatenate(self._pieces)
        tracker = self._estimate_noise(samples) if self._noise_level is None else self._tracker
        assert tracker
        start = self._already_read
        if count := tracker.readings_in(len(samples) - start):
            if not self._read(tracker, samples, start):
                # These samples stay, and are read again once the noise has been estimated anew.
                self._noise_level = None
                self._pieces, self._held = [samples[start:]], len(samples) - start
                self._already_read = 0
                return
            start += count * tracker.spacing
        # One more reading, which overlaps the last, keeps the gap as short as it can be.
        last = len(samples) - tracker.span
        if at_a_gap and last >= max(start - tracker.spacing // 2, 0):
            self._read(tracker, samples, last)
        kept_from = max(min(start - tracker.spacing, len(samples)), 0)
        self._pieces, self._held = [samples[kept_from:]], len(samples) - kept_from
        self._already_read = start - kept_from

    def _read(self, tracker: ToneTracker, samples: Samples, start: int) -> bool:
        """Read the held samples from `start` on. Return false if the noise has changed."""
        batch = tracker.read(samples[start:])
        if self._noise_level is None:
            self._noise_level = batch.noise_level
        elif noise_differs(batch.noise_level, self._noise_level):
            return False
        first = self._clock.count - len(samples) + start + tracker.span / 2
        middles = first + tracker.spacing * np.arange(len(batch.snr_db))
        self._middles = np.append(self._middles, middles)
        self._snr_db = np.concatenate([self._snr_db, batch.snr_db[:, self._columns]])
        return True

    def _estimate_noise(self, samples: Samples) -> ToneTracker:
        """Run the full estimator, and return the tracker that uses its result."""
        starts = range(0, min(len(samples), self._for_noise) - self._count + 1, self._count)
        estimates = [self._estimate(samples[start : start + self._count]) for start in starts]
        by_noise = [
            sorted(readings, key=lambda reading: reading.noise_dbfs or 0.0)
            for readings in zip(*estimates, strict=True)
        ]
        estimate = [readings[(len(readings) - 1) // 2] for readings in by_noise]
        if self._tracker:
            self._tracker.adopt_noise(estimate)
            return self._tracker
        self._warnings = [
            (tone_hz, warning)
            for tone_hz, reading in zip(self._plan.tones_hz, estimate, strict=True)
            for warning in reading.warnings
            if not isinstance(warning, LevelUnsteady)
        ]
        self._tracker = ToneTracker(self._plan, estimate, self._reading_s)
        return self._tracker

    def _estimate(self, samples: Samples) -> list[SnrReading]:
        return estimate_snr(
            samples,
            self._rate_hz,
            self._plan.tones_hz,
            max_offset_hz=self._settings.max_offset_hz,
            noise_bandwidth_hz=self._settings.noise_bandwidth_hz,
        )


def track_stream(
    stream: Callable[[], Pieces],
    reader: StreamReader,
    settings: RadioSettings,
    hint: str,
    stop: Event,
) -> Tracked:
    """Yield a stream's readings until `stop` is set. If the stream breaks, start a new one.

    `hint` is the advice given if no samples come.
    """
    assert settings.sample_rate_hz
    within_s = settings.longest_capture_s(settings.sample_rate_hz) + 4 * PATIENCE_S
    heard_s = read_s = taken_s = time.monotonic()
    with closing(_through_restarts(stream, reader.restart, settings.timeout_s)) as pieces:
        for piece in pieces:
            now_s = time.monotonic()
            if stop.is_set():
                return
            if piece is not None and len(piece):
                # A pause of this host is no fault of the radio.
                read_s += max(now_s - heard_s - PATIENCE_S, 0.0)
                heard_s = now_s
            elif now_s - heard_s > settings.timeout_s:
                raise HardwareError(f"no samples came in {settings.timeout_s:.1f} s; {hint}")
            reader.add(piece, now_s)
            if now_s - taken_s >= _BATCH_S / 2:
                taken_s = now_s
                if readings := reader.take():
                    read_s = now_s if len(readings.t_s) else read_s
                    yield readings
            if heard_s - read_s > within_s:
                raise HardwareError(
                    f"no reading could be made in {within_s:.1f} s, as samples were lost or came "
                    "too slowly; check sample_rate_hz, or lower it"
                )


def _through_restarts(
    stream: Callable[[], Pieces], on_restart: Callable[[], None], timeout_s: float
) -> Pieces:
    """Yield the pieces of one stream after another, unless they keep breaking."""
    breaks_s: deque[float] = deque(maxlen=MAX_RESTARTS + 1)
    while True:
        try:
            with closing(stream()) as pieces:
                for piece in pieces:
                    if piece is not None:
                        check_piece(piece)
                    yield piece
            raise HardwareError("the stream ended")
        except StreamBroken as error:
            breaks_s.append(time.monotonic())
            if len(breaks_s) > MAX_RESTARTS and breaks_s[-1] - breaks_s[0] < timeout_s:
                raise HardwareError(f"{len(breaks_s)} times in one scan, {error}") from error
            on_restart()


def with_warnings(tracked: Tracked, warnings: Sequence[tuple[float, ReadingWarning]]) -> Tracked:
    """Add warnings to the first of a radio's readings."""
    with closing(tracked):
        for readings in tracked:
            yield replace(readings, warnings=(*readings.warnings, *warnings))
            warnings = ()
