"""A spectrum analyser's traces, in which the level is that of one tone above a noise floor."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pinchlab._arrays import Floats
from pinchlab.calibration.files.remedies import Advice, ReadError, Remedy
from pinchlab.calibration.files.trace import UNMEASURED, Trace, hertz_text

_LEAST_POINTS = 5
_CLEAR_DB = 10.0
_VALLEY_DB = 6.0
# A peak must pass the floor by five of its sds. Noise with no averaging has an sd of over 4 dB,
# but passes its median by 13 dB in only one point of a million.
_SDS = 5
_LEAST_MARGIN_DB, _MOST_MARGIN_DB = 3.0, 13.0
# Shares of a trace's points that lie within 10 dB of its peak.
_SURELY_NARROW, _NARROW = 0.02, 0.1
# A peak's width at 0.3 of a depth, over that at the whole depth, is 0.55 for an analyser's filter
# and near 1 for a passband.
_PART_OF_DEPTH, _FLAT_TOP = 0.3, 0.7
_LEAST_DRIFT = 0.02
_STEADY_FLOOR_DB = 3.0
# Shares of the traces that must show the tone, or else it may be a spur or a glitch.
_MOST, _A_FEW = 0.5, 0.1


@dataclass(frozen=True)
class TraceTone:
    """A trace's tone. If it is under the floor, it has no frequency and its level is a bound."""

    level_db: float
    frequency_hz: float | None


class _Spectrum:
    """A trace in dB, with its floor and its highest point."""

    def __init__(self, trace: Trace) -> None:
        self.trace, self.hertz = trace, trace.frequency_hz
        self.level_db: Floats = 20 * np.log10(np.maximum(np.abs(trace.values), UNMEASURED))
        self.floor_db, one_sd_up_db = map(float, np.percentile(self.level_db, [50, 84]))
        margin_db = _SDS * (one_sd_up_db - self.floor_db)
        self.threshold_db = self.floor_db + min(max(margin_db, _LEAST_MARGIN_DB), _MOST_MARGIN_DB)
        self.clear_db = max(self.threshold_db, self.floor_db + _CLEAR_DB)
        self.peak = int(self.level_db.argmax())
        self.peak_db = float(self.level_db[self.peak])
        self.has_clear_peak = self.peak_db >= self.clear_db

    def points_within(self, down_db: float) -> int:
        """How many points stand out of the floor and are at most `down_db` under the peak."""
        return int(np.sum(self.level_db >= max(self.peak_db - down_db, self.threshold_db)))

    def has_flat_top(self) -> bool:
        """Whether the peak falls away as a passband does, and not as an analyser's filter does."""
        depth_db = min(_CLEAR_DB, self.peak_db - self.threshold_db)
        if depth_db < _LEAST_MARGIN_DB:
            return False
        return self._reach(_PART_OF_DEPTH * depth_db) > _FLAT_TOP * self._reach(depth_db)

    def _reach(self, down_db: float) -> float:
        """How many points from the peak the trace falls by `down_db` for the last time.

        The farther side counts, since the end of the span may cut the other short.
        """
        edge_db, reaches = self.peak_db - down_db, []
        for side_db in (self.level_db[self.peak :], self.level_db[self.peak :: -1]):
            valleys = np.cumsum(side_db < self.threshold_db)
            last = int(np.flatnonzero((side_db >= edge_db) & (valleys == 0))[-1])
            reach = float(last)
            if last + 1 < len(side_db):
                reach += (side_db[last] - edge_db) / (side_db[last] - side_db[last + 1])
            reaches.append(reach)
        return max(reaches)

    def rival(self) -> int | None:
        """The top of a second clear peak within 10 dB of the first, if there is one."""
        least_db = max(self.clear_db, self.peak_db - _CLEAR_DB)
        # Noise dents the top of a weak tone, so only a deep valley parts two tones.
        valleys = np.cumsum(self.level_db < min(self.threshold_db, least_db - _VALLEY_DB))
        elsewhere_db = np.where(valleys == valleys[self.peak], -np.inf, self.level_db)
        is_rival = elsewhere_db.max() >= least_db
        return int(elsewhere_db.argmax()) if is_rival else None

    def tone(self, low_hz: float, high_hz: float) -> TraceTone:
        """The highest point between two frequencies, less the floor's power."""
        inside_db = np.where(
            (self.hertz >= low_hz) & (self.hertz <= high_hz), self.level_db, -np.inf
        )
        top_db = max(float(inside_db.max()), self.threshold_db)
        level_db = float(10 * np.log10(10 ** (top_db / 10) - 10 ** (self.floor_db / 10)))
        is_heard = inside_db.max() >= self.threshold_db
        return TraceTone(level_db, float(self.hertz[inside_db.argmax()]) if is_heard else None)


def hold_tones(traces: Sequence[Trace]) -> bool:
    """Whether the traces show one tone over a floor, and not a signal across their band.

    All are judged together, by the clearest, since the tone may be lost at some positions.
    """
    if any(trace.from_vna or len(trace.values) < _LEAST_POINTS for trace in traces):
        return False
    spectra = [_Spectrum(trace) for trace in traces if np.ptp(trace.frequency_hz) > 0]
    clear = [spectrum for spectrum in spectra if spectrum.has_clear_peak]
    if not spectra:
        return False
    best = max(clear or spectra, key=lambda spectrum: spectrum.peak_db - spectrum.floor_db)
    width, points = best.points_within(_CLEAR_DB), len(best.hertz)
    # Noise stays put as the pinch moves, but a filter's stopband moves with its passband.
    floor_moves = np.ptp([spectrum.floor_db for spectrum in spectra]) > _STEADY_FLOOR_DB
    if not clear:
        weak = [spectrum for spectrum in spectra if spectrum.peak_db >= spectrum.threshold_db]
        recurs = sum(abs(spectrum.peak - best.peak) <= _NARROW * points for spectrum in weak) > 1
        if recurs and not floor_moves and width <= _NARROW * points:
            raise _question(best, "has a weak peak that may be a tone")
        return False
    if width > max(3, _SURELY_NARROW * points):
        if best.has_flat_top():
            return False
        if width > _NARROW * points or floor_moves:
            if best.trace.kind != "dbm":
                return False
            raise _question(best, "has a peak that may be a tone or a passband")
    if len(clear) < len(spectra) * (_MOST if floor_moves else _A_FEW):
        raise _question(best, "has a tone, but most of the other traces do not")
    for spectrum in clear:
        if (rival := spectrum.rival()) is not None:
            tops = [spectrum.hertz[point] for point in sorted([spectrum.peak, rival])]
            raise ReadError(
                f"{spectrum.trace.source}: the trace has more than one tone",
                *map(at_frequency, tops),
                Remedy.TAKE_TONE.advice("--trace", "tone"),
            )
    return True


def tones_in(traces: Sequence[Trace]) -> list[TraceTone]:
    """Each trace's tone. A weak one counts only near where its receiver's clear ones were."""
    spectra = [_Spectrum(trace) for trace in traces]
    seen_hz: dict[str, list[float]] = {}
    for spectrum in spectra:
        if spectrum.has_clear_peak:
            seen_hz.setdefault(spectrum.trace.client, []).append(spectrum.hertz[spectrum.peak])
    tones = []
    for spectrum in spectra:
        seen = seen_hz.get(spectrum.trace.client, spectrum.hertz[[0, -1]])
        low_hz, high_hz = min(seen), max(seen)
        drift_hz = max(high_hz - low_hz, _LEAST_DRIFT * float(np.ptp(spectrum.hertz)))
        tones.append(spectrum.tone(low_hz - drift_hz, high_hz + drift_hz))
    return tones


def at_frequency(frequency_hz: float) -> Advice:
    """Advice to take every trace's level at one frequency."""
    option = ("--frequency-hz", f"{frequency_hz:.12g}")
    return Remedy.CHOOSE_FREQUENCY.advice(*option, frequency=hertz_text(frequency_hz))


def _question(spectrum: _Spectrum, cause: str) -> ReadError:
    return ReadError(
        f"{spectrum.trace.source}: the trace {cause}",
        Remedy.TAKE_TONE.advice("--trace", "tone"),
        Remedy.TAKE_MEAN.advice("--trace", "mean"),
    )
