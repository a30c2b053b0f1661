"""One scan on a real rig, or on the mock's behind the wire: a move, and the readings on its way."""

import math
import sys
import time
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from dataclasses import replace
from threading import Event
from typing import TYPE_CHECKING

import numpy as np

from pinchlab._arrays import Floats
from pinchlab._errors import InputError, check_cancel
from pinchlab._warnings.readings import ReadingWarning
from pinchlab.controller.rig.carriage_antenna import CarriageAntenna, Glide
from pinchlab.controller.rig.level_scale import in_link_bandwidth
from pinchlab.controller.rig.scan import RadioScan, Scan
from pinchlab.controller.settings.rig import RigSettings
from pinchlab.drivers.radio.bank import RadioBank
from pinchlab.drivers.radio.tone_tracker import SHORTEST_READING_S
from pinchlab.drivers.radio.tracking import ToneReadings, Tracking

if TYPE_CHECKING:
    from pinchlab.controller.rig.rig import Rig

_PART_S = 0.2
_POLL_S = 0.02
_SWITCH_S = 5e-5
_SLOWEST_M_PER_S = 2e-5
"""Grbl moves no slower than 1 mm a minute."""
_PARTS_APART_S = 1e-9
"""A part's path starts this long after the last one's end, so that joined times keep rising."""


class _RadioFeed:
    """Collects one radio's readings, and hands them out as its clients' uplink SNRs."""

    def __init__(self, rig: RigSettings, radio: str, tracking: Tracking) -> None:
        self._rig, self._tracking = rig, tracking
        self._clients = [client for client in rig.clients if client.radio == radio]
        tones_hz = sorted({rig.tones[client.name][1] for client in self._clients})
        self._columns = [tones_hz.index(rig.tones[client.name][1]) for client in self._clients]
        self._t_s: list[Floats] = []
        self._snr_db: list[Floats] = []
        self._warnings: list[ReadingWarning] = []
        self.latest: ToneReadings | None = None
        self.until_s = -math.inf
        """The time of the newest reading."""

    def collect(self) -> None:
        for readings in self._tracking.take():
            self.latest = readings
            self.until_s = readings.t_s.max(initial=self.until_s)
            self._t_s.append(readings.t_s)
            self._snr_db.append(readings.snr_db)
            for tone_hz, warning in readings.warnings:
                names = tuple(each.name for each in self._clients if each.tone_hz == tone_hz)
                self._warnings.append(replace(warning, clients=names))

    def take(self, from_s: float, until_s: float, zero_s: float) -> RadioScan:
        """Returns the readings between two times, with their own times counted from `zero_s`."""
        assert self.latest
        t_s, snr_db = np.concatenate(self._t_s), np.concatenate(self._snr_db)
        first, end = np.searchsorted(t_s, [from_s, until_s], "right")
        self._t_s, self._snr_db = [t_s[end:]], [snr_db[end:]]
        offsets_db = np.array([client.uplink_offset_db for client in self._clients])
        offsets_db += in_link_bandwidth(self._rig, 0.0, self.latest.noise_bandwidth_hz)
        warnings, self._warnings = tuple(self._warnings), []
        return RadioScan(
            tuple(client.name for client in self._clients),
            t_s[first:end] - zero_s,
            snr_db[first:end, self._columns] + offsets_db,
            self.latest.floor_db + offsets_db,
            warnings,
        )


def scan_on_the_move(
    rig: "Rig",
    radios: object,
    to_m: float,
    speed_m_per_s: float,
    step_m: float,
    linger_s: float,
    cancel: Event | None,
) -> Generator[Scan, None, None]:
    """Does `Rig.scan`. The carriage slows down if a step would be shorter than a reading."""
    antenna = rig.antenna
    assert isinstance(antenna, CarriageAntenna) and isinstance(radios, RadioBank)
    if not (speed_m_per_s > 0 and 0 < step_m < math.inf and 0 <= linger_s < math.inf):
        raise InputError("a scan needs a positive speed and step, and a linger of 0 s or more")
    to_m = antenna.check_target(to_m)
    top_m_per_s = antenna.settings.speed_m_per_s
    speed_m_per_s = min(speed_m_per_s, top_m_per_s)
    # A mock gains the same factor at every speed, so that a slower scan is truly slower.
    speed_up = min(antenna.pace, max(step_m / SHORTEST_READING_S / top_m_per_s, 1.0))
    true_m_per_s = speed_m_per_s * speed_up

    with rig.stopwatch.running(), _threads_switching_quickly():
        if rig.before_reading:
            rig.before_reading()
        began_s = time.monotonic()
        with radios.tracking(step_m / true_m_per_s) as trackings:
            feeds = {name: _RadioFeed(rig.settings, name, each) for name, each in trackings.items()}
            while not all(feed.latest for feed in feeds.values()):
                _wait_and_collect(feeds, cancel)
            shortest_s = max(feed.latest.shortest_s for feed in feeds.values() if feed.latest)
            readable_m_per_s = step_m / shortest_s
            asked_m_per_s = max(
                min(true_m_per_s, readable_m_per_s) / antenna.pace, _SLOWEST_M_PER_S
            )
            full_scale_m_per_s = min(speed_m_per_s, readable_m_per_s)
            with antenna.gliding(to_m, asked_m_per_s, full_scale_m_per_s) as glide:
                yield from _parts(glide, feeds, began_s, linger_s, rig.stopwatch.zero_s, cancel)


@contextmanager
def _threads_switching_quickly() -> Iterator[None]:
    """Keeps a thread that computes from delaying the radios' and the carriage's threads.

    By default each of their calls would wait 5 ms for it, and a stream would fall behind.
    """
    usual_s = sys.getswitchinterval()
    sys.setswitchinterval(_SWITCH_S)
    try:
        yield
    finally:
        sys.setswitchinterval(usual_s)


def _wait_and_collect(feeds: dict[str, _RadioFeed], cancel: Event | None) -> None:
    time.sleep(_POLL_S)
    check_cancel(cancel)
    for feed in feeds.values():
        feed.collect()


def _parts(
    glide: Glide,
    feeds: dict[str, _RadioFeed],
    from_s: float,
    linger_s: float,
    zero_s: float,
    cancel: Event | None,
) -> Generator[Scan, None, None]:
    """Yields each stretch of time for which the path and every radio's readings are known."""
    path, end_s = glide.path, math.inf
    while from_s < end_s:
        _wait_and_collect(feeds, cancel)
        if glide.move.done():
            glide.move.result()
            end_s = path.ended_s + linger_s
        elif path.ended_s < math.inf:
            continue  # The arrival is still being confirmed.
        until_s = min(end_s, path.known_until_s, *(feed.until_s for feed in feeds.values()))
        if until_s >= min(from_s + _PART_S, end_s):
            path_s, path_m = path.between(from_s, until_s)
            path_s -= zero_s
            path_s[0] += _PARTS_APART_S
            heard = {name: feed.take(from_s, until_s, zero_s) for name, feed in feeds.items()}
            yield Scan(path_s, path_m, heard)
            from_s = until_s
