"""Which law the timed uploads follow: a share of Shannon's rate, a gap, a ceiling or a table."""

import math
from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from pinchlab._arrays import Floats
from pinchlab.calibration.link.line import Line, fit_line
from pinchlab.calibration.link.model import Link, RateLaw
from pinchlab.calibration.link.timing import Uploads

TOLERATED_MISFIT = 0.03
"""An SNR that is 0.2 dB off explains this much, so it is no evidence of another law."""
_LEAST_MISFIT = 0.01
_MOST_MISFIT = 0.3
_GAPS_DB = (0.0, 1.5, 3.0, 4.5, 6.0, 8.0, 10.0, 13.0)
_KNEES = 12
_LEAST_AT_CEILING = 3
_SAME_RATE = 0.03
_SNR_ERROR_DB = 0.5


class Fitted(NamedTuple):
    law: RateLaw
    line: Line
    misfit: float


def misfit(taken_s: ArrayLike, expected_s: ArrayLike) -> float:
    """The mean relative error, to which no upload that was held up adds much."""
    return float(np.minimum(np.abs(np.log(np.divide(taken_s, expected_s))), _MOST_MISFIT).mean())


def fit_law(uploads: Uploads, typed: Link) -> Fitted:
    """The simplest law that explains the times. A typed gap, ceiling or table is kept."""
    given, count = typed.law, len(uploads.bits)
    simplest = _fitted(uploads, typed, RateLaw(gap_db=given.gap_db, rates=given.rates))
    if simplest.misfit <= TOLERATED_MISFIT:
        return simplest
    fits = [(2, simplest)] + [
        (unknowns, _fitted(uploads, typed, shape))
        for unknowns, shape in _richer_shapes(uploads, typed)
        if count >= 2 * unknowns
    ]
    # A wider gap and a higher efficiency nearly cancel, but no link is more than fully efficient.
    fits = [(k, fit) for k, fit in fits if k == 2 or not fit.law.gap_db or fit.law.efficiency <= 1]

    def information_criterion(candidate: tuple[int, Fitted]) -> float:
        unknowns, fit = candidate
        return 2 * count * math.log(fit.misfit + _LEAST_MISFIT) + unknowns * math.log(count)

    return min(fits, key=information_criterion)[1]


def _fitted(uploads: Uploads, typed: Link, shape: RateLaw) -> Fitted:
    ideal_s = Link(typed.bandwidth_hz, shape).upload_s(uploads.bits, uploads.snr_db)
    line = fit_line(ideal_s, uploads.taken_s)
    ceilings = typed.law.max_rate_bps, (shape.max_rate_bps or 0) * line.efficiency
    found = {"efficiency": line.efficiency, "overhead_s": line.overhead_s}
    found["max_rate_bps"] = min(filter(None, ceilings), default=0.0)
    law = RateLaw(**dict(shape) | {key: value for key, value in found.items() if value})
    expected_s = Link(typed.bandwidth_hz, law).upload_s(uploads.bits, uploads.snr_db)
    return Fitted(law, line, misfit(uploads.taken_s, expected_s))


def _richer_shapes(uploads: Uploads, typed: Link) -> Iterator[tuple[int, RateLaw]]:
    """Each with the number of its unknowns, the efficiency and the overhead included."""
    given, rising_db = typed.law, np.sort(uploads.snr_db)
    if given.rates or len(rising_db) < _LEAST_AT_CEILING:
        return
    knees_db = np.linspace(rising_db[0], rising_db[-_LEAST_AT_CEILING], _KNEES).tolist()
    for gap_db, knee_db in product([given.gap_db] if given.gap_db else _GAPS_DB, [None, *knees_db]):
        shape = RateLaw(gap_db=gap_db)
        if knee_db is not None:
            top_bps = float(Link(typed.bandwidth_hz, shape).rate_bps(knee_db))
            shape = RateLaw(gap_db=gap_db, max_rate_bps=top_bps)
        yield 2 + (gap_db != given.gap_db) + (knee_db is not None), shape
    if given.is_plain:
        # Only uploads of several sizes can tell an overhead from the rates.
        several_sizes = uploads.bits.max() > 1.2 * uploads.bits.min()
        for overhead_s in np.linspace(0, 0.9 * uploads.taken_s.min(), 10 if several_sizes else 1):
            rates = _steps(uploads.snr_db, uploads.bits / (uploads.taken_s - overhead_s))
            yield max(len(rates) + several_sizes, 3), RateLaw(rates=rates)


def _steps(snr_db: Floats, rate_bps: Floats) -> tuple[tuple[float, float], ...]:
    """Rates that rise with the SNR. Each step starts midway between the uploads beside it."""
    levels_db, level = np.unique(snr_db, return_inverse=True)
    starts_db = [levels_db[0] - _SNR_ERROR_DB, *(levels_db[1:] + levels_db[:-1]) / 2]
    steps: list[tuple[float, list[float]]] = []
    for index, start_db in enumerate(starts_db):
        # Nothing speeds an upload up, so the fastest at one SNR is the truest.
        steps.append((float(start_db), [rate_bps[level == index].max()]))
        while steps[1:] and np.median(steps[-1][1]) < (1 + _SAME_RATE) * np.median(steps[-2][1]):
            steps[-2][1].extend(steps[-1][1])
            steps.pop()
    return tuple((start_db, float(np.median(rates))) for start_db, rates in steps)
