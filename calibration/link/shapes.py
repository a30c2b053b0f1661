"""Which law the timed uploads follow: a share of Shannon's rate, a gap, a ceiling or a table."""

import math
from collections.abc import Iterator
from operator import attrgetter
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from pinchlab._arrays import Floats
from pinchlab.calibration.link.line import LineFit, fit_line
from pinchlab.calibration.link.model import Link, RateLaw
from pinchlab.calibration.link.timing import Uploads

TOLERATED_MISFIT = 0.03
"""An SNR that is 0.2 dB off explains this much, so it is no evidence of another law."""
_WORTHWHILE = 0.7
_LEAST_MISFIT = 0.01
_MOST_MISFIT = 0.3
_WIDEST_GAP_DB = 20.0
_LEAST_AT_CEILING = 3
_SAME_RATE = 0.03
_SNR_ERROR_DB = 0.5


class LawFit(NamedTuple):
    """One candidate rate law, with its fit and its mean relative error."""

    law: RateLaw
    line: LineFit
    misfit: float


def misfit(taken_s: ArrayLike, expected_s: ArrayLike) -> float:
    """The mean relative error, to which no upload that was held up adds much."""
    return float(np.minimum(np.abs(np.log(np.divide(taken_s, expected_s))), _MOST_MISFIT).mean())


def fit_law(uploads: Uploads, typed: Link) -> LawFit:
    """The simplest law that explains the times. A typed gap, ceiling or table is kept."""
    given, count = typed.law, len(uploads.bits)
    simplest = _as_typed(uploads, typed)
    if given.rates or simplest.misfit <= TOLERATED_MISFIT:
        return simplest
    table = _table(uploads, typed)
    # A table can follow any law. If it does little better, the misfit is noise.
    if table.misfit > _WORTHWHILE * simplest.misfit:
        return simplest
    richer, steps = list(_curves(uploads, typed)), len(table.law.rates)
    if not given.gap_db and count >= 2 * steps > 2:
        richer.append((2 * steps, table))

    def information_criterion(candidate: tuple[int, LawFit]) -> float:
        unknowns, fit = candidate
        return 2 * count * math.log(fit.misfit + _LEAST_MISFIT) + unknowns * math.log(count)

    return min([(2, simplest), *richer], key=information_criterion)[1]


def _as_typed(uploads: Uploads, typed: Link) -> LawFit:
    shape = RateLaw(gap_db=typed.law.gap_db, rates=typed.law.rates)
    if not (top_bps := typed.law.max_rate_bps):
        return _fitted(uploads, typed, shape)
    # The SNR at which the ceiling begins depends on the efficiency, so the two are found in turn.
    efficiency = _rough_efficiency(uploads, Link(typed.bandwidth_hz, shape))
    for _ in range(3):
        fit = _fitted(
            uploads, typed, shape.model_copy(update={"max_rate_bps": top_bps / efficiency})
        )
        efficiency = fit.law.efficiency
    return fit


def _rough_efficiency(uploads: Uploads, modem: Link) -> float:
    return float(np.quantile(modem.upload_s(uploads.bits, uploads.snr_db) / uploads.taken_s, 0.9))


def _fitted(uploads: Uploads, typed: Link, shape: RateLaw) -> LawFit:
    ideal_s = Link(typed.bandwidth_hz, shape).upload_s(uploads.bits, uploads.snr_db)
    line = fit_line(ideal_s, uploads.taken_s)
    ceilings = typed.law.max_rate_bps, (shape.max_rate_bps or 0) * line.efficiency
    found = {"efficiency": line.efficiency, "overhead_s": line.overhead_s}
    found["max_rate_bps"] = min(filter(None, ceilings), default=0.0)
    law = RateLaw(**dict(shape) | {key: value for key, value in found.items() if value})
    expected_s = Link(typed.bandwidth_hz, law).upload_s(uploads.bits, uploads.snr_db)
    return LawFit(law, line, misfit(uploads.taken_s, expected_s))


def _curves(uploads: Uploads, typed: Link) -> Iterator[tuple[int, LawFit]]:
    """The best with a ceiling, with a gap and with both, each with the number of its unknowns."""
    # Whether each has a gap and a ceiling, and its unknowns with the efficiency and the overhead.
    kinds = [(False, True, 3)]
    if not typed.law.gap_db:
        kinds += [(True, False, 3), (True, True, 4)]
    for gap, ceiling, unknowns in kinds:
        if len(uploads.bits) >= 2 * unknowns:
            shape = _curve(uploads, typed, gap, ceiling)
            rates_bps = Link(typed.bandwidth_hz, shape).rate_bps(uploads.snr_db)
            if not ceiling or np.sum(rates_bps == shape.max_rate_bps) >= _LEAST_AT_CEILING:
                yield unknowns, _fitted(uploads, typed, shape)


def _curve(uploads: Uploads, typed: Link, gap: bool, ceiling: bool) -> RateLaw:
    """A robust fit of the whole law, of which the shape is kept."""
    # Imported here, since most links never need it and it is slow to load.
    from scipy.optimize import least_squares

    bits, taken_s, snr_db = uploads

    def law(values: Floats) -> RateLaw:
        log_efficiency, overhead, gap_db, log_top = values.tolist()
        return RateLaw(
            efficiency=math.exp(log_efficiency),
            overhead_s=overhead * taken_s.min(),
            gap_db=gap_db if gap else typed.law.gap_db,
            max_rate_bps=math.exp(log_top) if ceiling else None,
        )

    def errors(values: Floats) -> Floats:
        return np.log(Link(typed.bandwidth_hz, law(values)).upload_s(bits, snr_db) / taken_s)

    log_top = np.log(np.median((bits / taken_s)[np.argsort(snr_db)[-_LEAST_AT_CEILING:]]))
    # A wider gap and a higher efficiency nearly cancel, but no link is over fully efficient.
    limits = [-20, 0, 0, log_top - 3], [0 if gap else 5, 1, _WIDEST_GAP_DB, log_top + 3]
    efficiency = _rough_efficiency(uploads, Link(typed.bandwidth_hz))
    start = [np.clip(np.log(efficiency) + 0.2, -19, -0.01), 0.01, 1, log_top]
    best = law(least_squares(errors, start, bounds=limits, loss="soft_l1", f_scale=_LEAST_MISFIT).x)
    top_bps = best.max_rate_bps and best.max_rate_bps / best.efficiency
    return RateLaw(gap_db=best.gap_db, max_rate_bps=top_bps)


def _table(uploads: Uploads, typed: Link) -> LawFit:
    """Fits a table of rates.

    Only uploads of several sizes can tell an overhead from the rates.
    """
    bits, taken_s, snr_db = uploads
    overheads_s = np.linspace(0, 0.9 * taken_s.min(), 10 if np.ptp(bits) > 0.2 * bits.min() else 1)
    shapes = (RateLaw(rates=_steps(snr_db, bits / (taken_s - each))) for each in overheads_s)
    return min((_fitted(uploads, typed, shape) for shape in shapes), key=attrgetter("misfit"))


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
