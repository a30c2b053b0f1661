"""Works out when a stream's samples were taken, from when its pieces arrived. It does no I/O.

A piece's offset is its arrival time less the duration of all the samples so far. Delays only add
to it, so the lowest offsets show the true one, apart from the radio's constant lag. Those pieces
are the anchors, and the samples between two anchors are timed by their count.
"""

from collections import deque
from statistics import median
from typing import NamedTuple

import numpy as np

from pinchlab._arrays import Floats

PATIENCE_S = 1.0
"""How long a change of the offset must last, to be more than a delay on a busy host."""

_LOOK_AHEAD_S = 0.15
_JITTER_S = 2e-4
_MAX_DOUBT_S = 1e-3
"""Samples whose time is in more doubt than this are left out."""
_REMEMBERED_SLOPES = 15


class _Anchor(NamedTuple):
    sample: float
    offset_s: float


class SampleClock:
    """Times the samples of one stream. A sample is named by how many arrived before it."""

    def __init__(self, sample_rate_hz: float) -> None:
        self._rate_hz = sample_rate_hz
        self._arrivals: list[tuple[int, float]] = []
        self._losses: list[int] = []
        self._anchor: _Anchor | None = None
        self._spans: list[tuple[_Anchor, _Anchor]] = []
        self._slopes = deque([0.0, 0.0], maxlen=_REMEMBERED_SLOPES)
        self.count = 0
        """The number of samples that have arrived."""
        self.is_running = False
        """Whether it has been able to time any samples yet."""

    @property
    def decided(self) -> float:
        """The number of samples that have been timed, or left out."""
        return self._anchor.sample if self._anchor else 0

    def note_arrival(self, samples: int, arrived_s: float) -> None:
        self.count += samples
        self._arrivals.append((self.count, arrived_s))

    def note_loss(self) -> None:
        """Note that the source has reported lost samples here."""
        self._losses.append(self.count)

    def advance(self) -> None:
        """Time as many of the samples as the arrivals so far allow."""
        counts, arrived_s = np.reshape(self._arrivals, (-1, 2)).T
        offsets_s = arrived_s - counts / self._rate_hz
        # A stall of this host shows nothing about the offset, however long it lasts.
        watched_s = np.cumsum(np.diff(arrived_s, prepend=arrived_s[:1]).clip(max=_LOOK_AHEAD_S))
        first = 0
        while first < len(counts):
            waited_s = watched_s[-1] - watched_s[first]
            if waited_s < _LOOK_AHEAD_S:
                break
            index, offset_s = self._least_delayed(counts[first:], offsets_s[first:])
            anchor = _Anchor(counts[first + index], offset_s)
            if self._anchor:
                if abs(offset_s - self._anchor.offset_s) > _JITTER_S and waited_s < PATIENCE_S:
                    break
                self._join(self._anchor, anchor)
            self._anchor = anchor
            first += index + 1
        del self._arrivals[:first]

    def times_s(self, samples: Floats) -> Floats:
        """Return the times of these decided samples, in order, with NaN for any left out.

        Earlier samples are then forgotten.
        """
        times_s = np.full(len(samples), np.nan)
        for start, end in self._spans:
            inside = slice(*np.searchsorted(samples, [start.sample, end.sample], "right"))
            offsets_s = np.interp(
                samples[inside], [start.sample, end.sample], [start.offset_s, end.offset_s]
            )
            times_s[inside] = samples[inside] / self._rate_hz + offsets_s
        if len(samples):
            self._spans = [span for span in self._spans if span[1].sample > samples[-1]]
        return times_s

    def _least_delayed(self, counts: Floats, offsets_s: Floats) -> tuple[int, float]:
        """Return which of the arrivals since the last anchor is the next, and its true offset."""
        lowest_s = float(offsets_s.min())
        if self._anchor and lowest_s < self._anchor.offset_s - _JITTER_S:
            # A source that runs fast keeps falling, so follow the lower edge of its arrivals.
            slopes = (offsets_s - self._anchor.offset_s) / (counts - self._anchor.sample)
            index = int(slopes.argmin())
            return index, float(offsets_s[index])
        return int(np.argmax(offsets_s <= lowest_s + _JITTER_S)), lowest_s

    def _join(self, start: _Anchor, end: _Anchor) -> None:
        """Time the samples between two anchors, unless some were lost at an unknown place."""
        losses = [count for count in self._losses if start.sample <= count < end.sample]
        self._losses = [count for count in self._losses if count >= end.sample]
        step_s, samples = end.offset_s - start.offset_s, end.sample - start.sample
        if losses and step_s > _JITTER_S:
            self._spans.append((start, start._replace(sample=losses[0])))
            self._spans.append((end._replace(sample=losses[-1]), end))
            self.is_running = True
            return
        self._slopes.append(step_s / samples)
        usual_s = median(self._slopes) * samples
        if abs(step_s - usual_s) <= _MAX_DOUBT_S + abs(usual_s) / 2:
            self._spans.append((start, end))
            self.is_running = True
