"""The link's rate law and the clients' compute times, fitted to timed uploads."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np

from pinchlab._settings import Name, NonNegative, Positive
from pinchlab._warnings.base import RunWarning
from pinchlab._warnings.link import (
    EfficiencyImprecise,
    NoUploadAlone,
    NoUploadTimed,
    TypedLawMisfits,
    UploadsContend,
    UploadsDelayed,
)
from pinchlab.calibration.link.model import Link, RateLaw
from pinchlab.calibration.link.path import judge_path
from pinchlab.calibration.link.shapes import fit_law
from pinchlab.calibration.link.timing import Timing, Uploads

_CONTENTION = 1.15
_MOST_TYPED_MISFIT = 0.1
_TOLERATED_EFFICIENCY_SD = 0.05
_TOLERATED_SLOW_SHARE = 0.25


class LatencyFit(RateLaw):
    """A rate law and the clients' compute times, as fitted to timed uploads.

    With `uploads` at 0, the efficiency and the overhead are assumed, not measured.
    """

    efficiency_sd: NonNegative | None = None
    overhead_sd_s: NonNegative | None = None
    compute_s: dict[Name, NonNegative] = {}  # noqa: RUF012
    compute_sd_s: dict[Name, NonNegative | None] = {}  # noqa: RUF012
    uploads: int = 0
    slow_uploads: int = 0
    scatter: NonNegative | None = None
    together_slowdown: Positive | None = None
    warnings: tuple[str, ...] = ()
    warning_codes: tuple[str, ...] = ()
    """The code of each of `warnings`. A file of format 1 has none."""
    bandwidth_hz: Positive | None = None
    shared: bool = False
    """Both are those of the timed link."""

    def with_warnings(self, warnings: Sequence[RunWarning]) -> Self:
        """The same fit, with these warnings in the form in which they are stored."""
        messages = tuple(warning.message for warning in warnings)
        codes = tuple(warning.code for warning in warnings)
        return self.model_copy(update={"warnings": messages, "warning_codes": codes})

    def in_bandwidth(self, bandwidth_hz: float) -> Self:
        """The same modem in another band: its rates grow with the band."""
        scale = bandwidth_hz / (self.bandwidth_hz or bandwidth_hz)
        rates = tuple((snr_db, rate_bps * scale) for snr_db, rate_bps in self.rates)
        top_bps = self.max_rate_bps and self.max_rate_bps * scale
        changes = {"rates": rates, "max_rate_bps": top_bps, "bandwidth_hz": bandwidth_hz}
        return self if scale == 1 else self.model_copy(update=changes)


def fit_latency(timings: Iterable[Timing], typed: Link, routed: bool = False) -> LatencyFit:
    """Fit the link to the lone, measured uploads, and each client's compute time to all.

    `typed` is what the user has said of the link, and `routed` that the uploads' path is known.
    """
    fit, warnings = fit_and_warnings(timings, typed, routed)
    return fit.with_warnings(warnings)


def fit_and_warnings(
    timings: Iterable[Timing], typed: Link, routed: bool
) -> tuple[LatencyFit, list[RunWarning]]:
    """Fit as `fit_latency` does, but return the warnings apart, for the caller to choose from."""
    timings = list(timings)
    measured = [timing for timing in timings if not timing.emulated]
    if not measured:
        return LatencyFit(**_compute_times(timings)), [NoUploadTimed()]
    lone = [timing for timing in measured if timing.together <= 1]
    law, line, misfit = fit_law(Uploads.of(lone or measured), typed)
    slowdown = None
    if 0 < len(lone) < len(measured) and not typed.shared:
        bits, taken_s, snr_db = Uploads.of(timing for timing in measured if timing.together > 1)
        slowdown = float(np.median(taken_s / replace(typed, law=law).upload_s(bits, snr_db)))
    fit = LatencyFit(
        **dict(law) | line._asdict() | _compute_times(timings),
        uploads=len(lone or measured),
        together_slowdown=slowdown,
        bandwidth_hz=typed.bandwidth_hz,
        shared=typed.shared,
    )
    if doubt := judge_path(measured, typed, routed).doubt:
        return fit, [doubt]
    unexplained = misfit > _MOST_TYPED_MISFIT or law.efficiency > 1 + _MOST_TYPED_MISFIT
    if unexplained and (typed.law.rates or typed.law.gap_db):
        key = "link.rates" if typed.law.rates else "link.gap_db"
        return fit, [TypedLawMisfits(key, misfit, law.efficiency)]
    return fit, _warnings(fit, bool(lone))


def _compute_times(timings: Sequence[Timing]) -> dict[str, Any]:
    samples: dict[str, list[float]] = {}
    for timing in timings:
        if timing.compute_s is not None:
            samples.setdefault(timing.client, []).append(timing.compute_s)
    means, sds = {}, {}
    for client, values in samples.items():
        seconds = np.array(values, float)
        middle = np.quantile(seconds, 0.5, method="lower")
        spread = 1.4826 * np.quantile(np.abs(seconds - middle), 0.5, method="lower")
        kept = seconds[seconds <= middle + max(5 * spread, 0.1 * middle)]
        means[client] = float(kept.mean())
        sds[client] = float(kept.std(ddof=1) / math.sqrt(len(kept))) if len(kept) > 1 else None
    return {"compute_s": means, "compute_sd_s": sds}


def _warnings(fit: LatencyFit, any_lone: bool) -> list[RunWarning]:
    warnings: list[RunWarning] = []
    if not any_lone:
        warnings.append(NoUploadAlone())
    if fit.together_slowdown and fit.together_slowdown > _CONTENTION + (fit.scatter or 0):
        warnings.append(UploadsContend(fit.together_slowdown))
    if fit.efficiency_sd is None or fit.efficiency_sd > _TOLERATED_EFFICIENCY_SD * fit.efficiency:
        warnings.append(EfficiencyImprecise(_TOLERATED_EFFICIENCY_SD))
    if fit.slow_uploads > _TOLERATED_SLOW_SHARE * fit.uploads:
        warnings.append(UploadsDelayed(fit.slow_uploads, fit.uploads))
    return warnings
