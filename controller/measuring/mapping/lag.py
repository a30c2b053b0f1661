"""Measures a radio's lag from a stretch that was read in both directions. No I/O.

A lag makes every fade appear later along the way, so the two readings of the stretch are shifted
against each other by twice the lag times the speed.
"""

import numpy as np

from pinchlab._arrays import Floats
from pinchlab.controller.measuring.mapping.stretch import (
    passing_times_s,
    top_speed_m_per_s,
    with_shallow_fades,
)
from pinchlab.controller.rig.scan import Scan
from pinchlab.controller.settings.sweep import MAX_LAG_S

_LEAST_LAG_S = -0.05
"""The carriage's reports may be later than the radio's samples."""
_TRIAL_STEPS = 0.25
_MOST_STEPS = 250
_MOST_CLIENTS = 12
_LEAST_READINGS = 20
_CLEAR_SDS = 5.0
_TRIALS_AT_ONCE = 200


def measure_lags(there: Scan, back: Scan, step_m: float) -> dict[str, float]:
    """The lag of each radio whose readings show one. `back` begins where `there` ended."""
    lags = {radio: _lag_s(there, back, radio, step_m) for radio in back.radios}
    return {radio: lag_s for radio, lag_s in lags.items() if lag_s is not None}


def _lag_s(there: Scan, back: Scan, radio: str, step_m: float) -> float | None:
    """The lag at which the two directions correlate best. None if no lag stands out."""
    speed_m_per_s = top_speed_m_per_s(back)
    length_m = min(np.ptp(there.path_m), np.ptp(back.path_m), _MOST_STEPS * step_m)
    if not (speed_m_per_s and len(there.radios[radio].t_s) >= _LEAST_READINGS):
        return None
    # Readings at even times give the ramps their weight. Only they tell apart the lags that
    # shift a periodic ripple by whole periods.
    turn_m, direction = back.path_m[0], np.sign(back.path_m[-1] - back.path_m[0])
    began_s, ended_s = passing_times_s(back, turn_m + direction * np.array([0, length_m]))
    back_s = np.arange(began_s, ended_s, step_m / speed_m_per_s)
    there_s = passing_times_s(there, np.interp(back_s, back.path_s, back.path_m))
    if len(back_s) < _LEAST_READINGS or len(back.radios[radio].t_s) < _LEAST_READINGS:
        return None

    lags_s = np.arange(_LEAST_LAG_S, MAX_LAG_S, _TRIAL_STEPS * step_m / (2 * speed_m_per_s))
    first, second = _Levels(there, radio, there_s), _Levels(back, radio, back_s)
    correlation = np.concatenate(
        [
            (first.standardised(some) * second.standardised(some)).mean(axis=(1, 2))
            for some in np.array_split(lags_s, len(lags_s) // _TRIALS_AT_ONCE + 1)
        ]
    )
    noise_sd = (len(back_s) * first.clients) ** -0.5
    if correlation.max() - np.median(correlation) < _CLEAR_SDS * noise_sd:
        return None
    return float(lags_s[correlation.argmax()])


class _Levels:
    """A radio's levels at given times of a move, for any lag."""

    def __init__(self, scan: Scan, radio: str, times_s: Floats) -> None:
        readings = scan.radios[radio]
        first, last = np.searchsorted(
            readings.t_s, [times_s.min() + _LEAST_LAG_S, times_s.max() + MAX_LAG_S]
        )
        near = slice(max(first - 1, 0), last + 1)
        every = -(-len(readings.clients) // _MOST_CLIENTS)
        self._t_s, self._times_s = readings.t_s[near], times_s
        self._level_db = with_shallow_fades(readings.snr_db[near, ::every])
        self.clients = self._level_db.shape[1]

    def standardised(self, lags_s: Floats) -> Floats:
        """The levels as (lags, times, clients), each series with a mean of 0 and an sd of 1."""
        times_s = lags_s[:, None] + self._times_s
        level_db = np.stack([np.interp(times_s, self._t_s, db) for db in self._level_db.T], axis=2)
        level_db -= level_db.mean(axis=1, keepdims=True)
        return np.asarray(level_db / (level_db.std(axis=1, keepdims=True) + 1e-3))
