"""Turns readings taken on the move into levels at chosen positions. No I/O."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.interpolate import make_interp_spline
from scipy.ndimage import uniform_filter1d

from pinchlab._arrays import Floats
from pinchlab.controller.rig.scan import Scan

Lags = Mapping[str, float]
"""Each radio's lag in seconds. A radio whose lag could not be measured is left out."""

CLIPPED = np.inf
"""The level of a reading that clipped. A place that was not read has NaN."""

_WIDEST_GAP_STEPS = 1.6
_SPLINE_MARGIN = 8
_DEEPEST_BETWEEN_READINGS = 0.3
FADE_POINTS = 21
"""A mean over this many steps spans a few of the quickest fades."""
_FADE_FILLING = 0.15


@dataclass(frozen=True, eq=False)
class ScannedStretch:
    """One move's readings, placed along the guide by the carriage's path and the radios' lags."""

    scan: Scan
    lags: Lags
    names: Sequence[str]
    """The clients, in the order of every array here."""
    step_m: float

    @property
    def floor_db(self) -> Floats:
        """Each client's detection floor."""
        floors: dict[str, float] = {}
        for radio in self.scan.radios.values():
            floors |= dict(zip(radio.clients, radio.floor_db.tolist(), strict=True))
        return np.array([floors[name] for name in self.names])

    @property
    def speed_m_per_s(self) -> float:
        """The carriage's top speed. A mock's is higher than the one that was asked for."""
        return top_speed_m_per_s(self.scan)

    @property
    def reached_m(self) -> float:
        """The position up to which every radio has reported."""
        scan = self.scan
        until_s = min(
            radio.t_s[-1] - self.lags.get(name, 0.0) if len(radio.t_s) else -np.inf
            for name, radio in scan.radios.items()
        )
        return float(np.interp(until_s, scan.path_s, scan.path_m))

    @property
    def share_read(self) -> float:
        """The share of the steps on the way that have a reading."""
        x_m = np.arange(self.scan.path_m.min(), self.scan.path_m.max(), self.step_m)
        return share_read(self.level_db(x_m)) if len(x_m) > _SPLINE_MARGIN else 1.0

    def level_db(self, x_m: Floats) -> Floats:
        """The levels at these positions, as (positions, clients)."""
        columns: dict[str, Floats] = {}
        for name, radio in self.scan.radios.items():
            columns |= dict(zip(radio.clients, self._of_radio(name, x_m).T, strict=True))
        return np.column_stack([columns[name] for name in self.names])

    def _of_radio(self, name: str, x_m: Floats) -> Floats:
        radio, lag_s = self.scan.radios[name], self.lags.get(name, 0.0)
        wanted_s = passing_times_s(self.scan, x_m) + lag_s
        first, last = np.searchsorted(radio.t_s, [wanted_s.min(), wanted_s.max()])
        near = slice(max(first - _SPLINE_MARGIN, 0), last + _SPLINE_MARGIN)
        t_s, snr_db = radio.t_s[near], radio.snr_db[near]
        if len(t_s) < _SPLINE_MARGIN:
            return np.full((len(x_m), len(radio.clients)), np.nan)

        wanted_s = wanted_s.clip(t_s[0], t_s[-1])
        after = np.searchsorted(t_s, wanted_s).clip(1, len(t_s) - 1)
        # Fades are sinusoids in power, which a spline follows far better than it follows decibels.
        power = 10 ** (bridged(snr_db) / 10)
        least = _DEEPEST_BETWEEN_READINGS * np.minimum(power[after - 1], power[after])
        level_db = 10 * np.log10(np.maximum(make_interp_spline(t_s, power)(wanted_s), least))
        level_db = np.maximum(level_db, radio.floor_db)
        level_db[np.isnan(snr_db[after - 1] + snr_db[after])] = CLIPPED

        read_m = np.interp(t_s - lag_s, self.scan.path_s, self.scan.path_m)
        gap_m = abs(read_m[after - 1] - x_m) + abs(read_m[after] - x_m)
        level_db[gap_m > _WIDEST_GAP_STEPS * self.step_m] = np.nan
        return np.asarray(level_db)


def passing_times_s(scan: Scan, x_m: Floats) -> Floats:
    """When the carriage passed these positions. Beyond its path, when it set off or stopped."""
    sign = 1.0 if scan.path_m[-1] >= scan.path_m[0] else -1.0
    along_m = np.maximum.accumulate(sign * scan.path_m)
    set_off = np.searchsorted(along_m, along_m[0], side="right") - 1
    moving = slice(set_off, max(np.searchsorted(along_m, along_m[-1]), set_off) + 1)
    return np.interp(sign * x_m, along_m[moving], scan.path_s[moving])


def top_speed_m_per_s(scan: Scan) -> float:
    """The carriage's speed in the middle half of its way."""
    from_m, to_m = scan.path_m[0], scan.path_m[-1]
    began_s, ended_s = passing_times_s(scan, from_m + (to_m - from_m) * np.array([0.25, 0.75]))
    return float(abs(to_m - from_m) / 2 / (ended_s - began_s)) if ended_s > began_s else 0.0


def share_read(level_db: Floats) -> float:
    """The share of these positions that were read, for the client with the fewest."""
    return float(np.mean(~np.isnan(level_db), axis=0).min())


def bridged(level_db: Floats) -> Floats:
    """The levels, with straight lines across each client's gaps and clipped readings."""
    known = np.isfinite(level_db)
    if known.all():
        return level_db
    filled, index = np.zeros_like(level_db), np.arange(len(level_db))
    for column in np.flatnonzero(known.any(axis=0)):
        rows = known[:, column]
        filled[:, column] = np.interp(index, index[rows], level_db[rows, column])
    return filled


def with_shallow_fades(level_db: Floats) -> Floats:
    """The levels with their deepest fades filled in, so that two readings of them compare well.

    At the bottom of a fade, a tenth of a millimetre changes a level by several decibels.
    """
    power = 10 ** (bridged(level_db) / 10)
    around = uniform_filter1d(power, FADE_POINTS, axis=0).clip(min=0)
    return np.asarray(10 * np.log10(power + _FADE_FILLING * around))
