"""Finds a stretch that was just read in the map. No I/O.

A slip shifts every client's curve alike. A change of the room alters some clients' levels or fades,
and shifts nothing.
"""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from scipy.signal import fftconvolve

from pinchlab._arrays import Floats
from pinchlab.controller.measuring.comparing import CLIENTS_TO_LOCATE, NOTABLE_SLIP_M
from pinchlab.controller.measuring.mapping.agreement import Agreement, is_heard, noise_variance
from pinchlab.controller.measuring.mapping.stretch import ScannedStretch, with_shallow_fades
from pinchlab.controller.settings.sweep import MAX_LAG_S

_PHASES = 4
"""Shifts are tried in quarters of a step."""
_FIRST_REACH_M = 0.3
"""The whole map is searched only if these small shifts leave a doubt."""
_MOST_CLIENTS = 16
_LEAST_POINTS = 30
_LEAST_OVERLAP = 0.8
_PLAY_M = 0.002
"""Backlash and a belt's stretch, which are no slip."""
_JITTER_S = 0.005
"""How well a host times its readings against the carriage's reports."""

# Misfits are on the scale of a chi-squared.
_LEVEL_SD_DB = 0.1
_CHANGED_LEVEL = 12.0
"""The most that a change of one client's level counts, or of all clients' together."""
_FADE_ERROR = 0.1
"""The share of the fades' variance by which two good readings of them may differ."""
_CHANGED_FADES = 4.0
_FADE_WEIGHT = 4.0
"""With this weight, noise alone moves the misfit of the fades by about 2 from shift to shift."""
_WORSE = 10.0
_FAR_WORSE = 25.0
_BETTER_IN_PLACE = 2.0
_SAME_MEAN_DB = 1.5
_POINTS_FOR_A_MEAN = 200


class MapLevels(NamedTuple):
    """Every client's level at even steps, as (positions, clients). NaN where it is unknown."""

    start_m: float
    step_m: float
    level_db: Floats

    def x_m(self, cells: slice) -> Floats:
        return self.start_m + self.step_m * np.arange(
            *cells.indices(len(self.level_db)), dtype=float
        )

    def cells(self, from_m: float, to_m: float) -> slice:
        """The steps between two positions."""
        low, high = (np.array(sorted((from_m, to_m))) - self.start_m) / self.step_m
        return slice(max(int(np.ceil(low - 1e-6)), 0), max(int(np.floor(high + 1e-6)) + 1, 0))


@dataclass(frozen=True)
class Match:
    """Where a stretch lies in the map, and how it compares with the map there."""

    verdict: Literal["holds", "slipped", "unsure"]
    shift_m: float
    """The true position less the reported one. Unless it slipped, this is within the play."""
    agreement: Agreement

    @property
    def has_new_fades(self) -> bool:
        """Whether most clients' fades are found nowhere, as in a stall or a room that changed."""
        return self.agreement.of_most(~self.agreement.same_fades)

    @property
    def is_doubtful(self) -> bool:
        """Whether most clients differ from the map in some way, and a slip is not ruled out."""
        return self.verdict == "unsure" and self.agreement.of_most(~self.agreement.same)


def play_m(stretch: ScannedStretch) -> float:
    """The largest shift that the drive and the timing explain, with no slip."""
    return _PLAY_M + _JITTER_S * stretch.speed_m_per_s


def find_in_map(stretch: ScannedStretch, known: MapLevels, cells: slice) -> Match | None:
    """Looks for the part of a stretch that should lie on these cells. None if they are unmapped."""
    mapped = np.flatnonzero(np.isfinite(known.level_db[cells]).any(axis=1))
    if len(mapped) < min(_LEAST_POINTS, len(known.level_db) // 2):
        return None
    cells = slice(cells.start + mapped[0], cells.start + mapped[-1] + 1)
    nearby = _find_within(stretch, known, cells, _FIRST_REACH_M)
    if nearby.verdict == "holds" and nearby.agreement.of_most(nearby.agreement.same):
        return nearby
    return _find_within(stretch, known, cells, known.step_m * len(known.level_db))


class _Trials(NamedTuple):
    """The shifts that were tried, and the misfit of the fades and of the mean levels at each."""

    shifts_m: Floats
    of_fades: Floats
    of_levels: Floats


def _try_shifts(stretch: ScannedStretch, known: MapLevels, cells: slice, reach_m: float) -> _Trials:
    """Tries every shift up to `reach_m`. With no client heard, it tries only 0."""
    x_m, floor_db = known.x_m(cells), stretch.floor_db
    fractions_m = known.step_m * np.arange(_PHASES) / _PHASES
    read_db = stretch.level_db((fractions_m[:, None] + x_m).ravel()).reshape(_PHASES, len(x_m), -1)
    heard = is_heard(read_db[0], floor_db) & is_heard(known.level_db[cells], floor_db)
    if not heard.any():
        return _Trials(*np.zeros((3, 1)))
    columns = np.flatnonzero(heard)[:: -(-heard.sum() // _MOST_CLIENTS)]
    margin = round((1 - _LEAST_OVERLAP) * len(x_m))
    first = max(cells.start - round(reach_m / known.step_m), -margin)
    last = min(cells.stop + round(reach_m / known.step_m), len(known.level_db) + margin)
    of_fades, of_levels = _misfits(
        read_db[:, :, columns], _padded(known.level_db[:, columns], first, last)
    )
    shifts_m = known.step_m * (np.arange(of_fades.shape[1]) + first - cells.start)
    return _Trials((shifts_m - fractions_m[:, None]).ravel(), of_fades.ravel(), of_levels.ravel())


def _find_within(stretch: ScannedStretch, known: MapLevels, cells: slice, reach_m: float) -> Match:
    """The verdict on the shifts up to `reach_m`."""
    x_m = known.x_m(cells)

    def agreement(shift_m: float) -> Agreement:
        steps = round(shift_m / known.step_m)
        there_db = _padded(known.level_db, cells.start + steps, cells.stop + steps)
        here_db = stretch.level_db(x_m + steps * known.step_m - shift_m)
        return Agreement.of(there_db, here_db, stretch.floor_db)

    shifts_m, of_fades, of_levels = _try_shifts(stretch, known, cells, reach_m)
    if len(shifts_m) == 1:
        return Match("unsure", 0.0, agreement(0.0))
    within_play = abs(shifts_m) <= play_m(stretch)
    misfit = of_fades + of_levels
    # Where the readings prefer no shift, the smallest wins.
    here = np.where(within_play, misfit + (2 * shifts_m / play_m(stretch)) ** 2, np.inf).argmin()
    in_place, best = agreement(shifts_m[here]), misfit.argmin()

    # Readings whose lag is unknown may lie this far off without any slip.
    lags_known = len(stretch.lags) == len(stretch.scan.radios)
    unsure_m = 0.0 if lags_known else 2 * MAX_LAG_S * stretch.speed_m_per_s
    unslipped = misfit[within_play | (abs(shifts_m) <= unsure_m)].min()
    if unslipped > misfit[best] + _FAR_WORSE:
        slipped = Match("slipped", float(shifts_m[best]), agreement(shifts_m[best]))
        if _every_client_shows(slipped, in_place):
            return slipped
        if slipped.agreement.of_most(slipped.agreement.same):
            return Match("unsure", 0.0, in_place)

    rivals = misfit[abs(shifts_m) > max(NOTABLE_SLIP_M, unsure_m)]
    beats_rivals = unslipped + _WORSE < rivals.min(initial=np.inf)
    unchanged = of_levels[here] < _CHANGED_LEVEL and in_place.of_most(in_place.same)
    # A slip would have been found, so new fades about the old means are those of a changed room.
    new_fades = ~in_place.same_fades & (abs(in_place.offset_db) < _SAME_MEAN_DB)
    only_fades_changed = len(x_m) >= _POINTS_FOR_A_MEAN and in_place.of_most(new_fades)
    holds = beats_rivals or unchanged or only_fades_changed
    return Match("holds" if holds else "unsure", float(shifts_m[here]), in_place)


def _every_client_shows(slipped: Match, in_place: Agreement) -> bool:
    """Whether a slip explains all clients. Moving a client shifts its own fades, and no others."""
    there = slipped.agreement
    if there.heard.sum() < CLIENTS_TO_LOCATE and abs(slipped.shift_m) <= NOTABLE_SLIP_M:
        return False
    # Slow fades nearly repeat, so a client may fit elsewhere too. But then it fits better in place.
    fits = there.same_fades & (there.fade_error < _BETTER_IN_PLACE * in_place.fade_error)
    return bool(fits[there.heard & in_place.heard].all()) and there.of_most(there.same)


def _padded(level_db: Floats, first: int, last: int) -> Floats:
    """The rows from `first` to `last`, with NaN for those beyond the map's ends."""
    rows = np.arange(first, last)
    inside = (rows >= 0) & (rows < len(level_db))
    return np.where(inside[:, None], level_db[rows.clip(0, len(level_db) - 1)], np.nan)


def _misfits(read_db: Floats, map_db: Floats) -> tuple[Floats, Floats]:
    """The misfit of the fades and that of the mean levels, each as (phases, places in the map)."""
    _, points, clients = read_db.shape
    read = np.array([with_shallow_fades(phase_db) for phase_db in read_db])
    mapped = with_shallow_fades(map_db)

    def running_mean(values: Floats) -> Floats:
        sums = np.cumsum(np.concatenate([np.zeros_like(values[:1]), values]), axis=0)
        return np.asarray((sums[points:] - sums[:-points]) / points)

    read_mean, map_mean = read.mean(axis=1, keepdims=True), running_mean(mapped)
    products = fftconvolve(mapped[None], (read - read_mean)[:, ::-1], "valid", axes=1) / points
    fades = read.var(axis=1, keepdims=True)
    variance = fades + running_mean(mapped**2) - map_mean**2 - 2 * products
    noise = np.max([noise_variance(phase_db) for phase_db in read_db], axis=0)
    expected = 2 * noise + _FADE_ERROR * fades.mean(axis=0) + _LEVEL_SD_DB**2
    # A client whose fades do not fit counts the same wherever that is so, and has no vote.
    fades_differ = variance > _CHANGED_FADES * expected
    of_fades = np.log1p((variance / expected).clip(0, _CHANGED_FADES)).sum(axis=2)
    of_fades *= _FADE_WEIGHT * np.sqrt(points / clients)
    of_fades[:, running_mean(np.isfinite(map_db).any(axis=1).astype(float)) < _LEAST_OVERLAP] = (
        np.inf
    )

    def of_levels(offset_db: Floats) -> Floats:
        squares = offset_db**2 / (_LEVEL_SD_DB**2 + expected / points)
        capped = np.where(fades_differ, _CHANGED_LEVEL, squares.clip(max=_CHANGED_LEVEL))
        return np.asarray(capped.sum(axis=2))

    offset_db = read_mean - map_mean
    all_drifted = _CHANGED_LEVEL + of_levels(offset_db - offset_db.mean(axis=2, keepdims=True))
    return of_fades, np.minimum(of_levels(offset_db), all_drifted)
