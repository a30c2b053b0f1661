"""The link's rate law and the clients' compute times, fitted to timed uploads."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np

from pinchlab._settings import Name, NonNegative, Positive
from pinchlab.calibration.link.model import Link, RateLaw
from pinchlab.calibration.link.path import judge_path
from pinchlab.calibration.link.shapes import fit_law
from pinchlab.calibration.link.timing import Timing, Uploads

_CONTENTION = 1.15
_MOST_TYPED_MISFIT = 0.1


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
    bandwidth_hz: Positive | None = None
    shared: bool = False
    """Both are those of the timed link."""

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
    timings = list(timings)
    measured = [timing for timing in timings if not timing.emulated]
    if not measured:
        warning = "No upload was timed on a real link: the efficiency is assumed to be 1."
        return LatencyFit(**_compute_times(timings), warnings=(warning,))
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
    doubt = judge_path(measured, typed, routed).doubt
    unexplained = misfit > _MOST_TYPED_MISFIT or law.efficiency > 1 + _MOST_TYPED_MISFIT
    if unexplained and not doubt and (typed.law.rates or typed.law.gap_db):
        doubt = (
            f"The typed link.{'rates' if typed.law.rates else 'gap_db'} does not explain the timed "
            f"uploads: at best it is {misfit:.0%} off, with an efficiency of {law.efficiency:.2f}. "
            "Correct it, or leave it out to have the rates fitted."
        )
    warnings = (doubt,) if doubt else _warnings(fit, bool(lone))
    return fit.model_copy(update={"warnings": warnings})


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


def _warnings(fit: LatencyFit, any_lone: bool) -> tuple[str, ...]:
    warnings = []
    if not any_lone:
        warnings.append("No upload was timed alone, so the efficiency includes any contention.")
    if (fit.together_slowdown or 0) > _CONTENTION + (fit.scatter or 0):
        warnings.append(
            f"Simultaneous uploads took {fit.together_slowdown:.2f} times as long as lone ones. "
            "If the clients share one band, set link.access to shared, or rounds will be "
            "underestimated."
        )
    return (*warnings, *imprecision(fit))


def imprecision(fit: LatencyFit) -> list[str]:
    """Warnings that the fitted efficiency is imprecise, or that many uploads were delayed."""
    warnings = []
    if fit.efficiency_sd is None or fit.efficiency_sd > 0.05 * fit.efficiency:
        warnings.append(
            "The efficiency is not known to 5%: time more uploads, at different SNRs or sizes."
        )
    if fit.slow_uploads > 0.25 * fit.uploads:
        warnings.append(
            f"{fit.slow_uploads} of {fit.uploads} uploads were far slower than the rest and were "
            "left out. Is the host busy?"
        )
    return warnings
