"""The link's rate law and the clients' compute times, fitted to timed uploads."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pinchlab._arrays import Floats
from pinchlab._errors import InputError
from pinchlab._settings import Name, NonNegative, Positive
from pinchlab.calibration.link.model import Link, RateLaw

_LEAST_SCATTER = 0.005
_SLOW_SDS = 3.0
_MOST_STARTS = 40
_CONTENTION = 1.15


@dataclass(frozen=True)
class Timing:
    """One upload. `snr_db` is in the link's bandwidth; `together` counts simultaneous uploads."""

    client: str
    bits: float
    upload_s: float
    snr_db: float
    compute_s: float | None = None
    emulated: bool = False
    together: int = 1


class LatencyFit(RateLaw):
    """With `uploads` at 0, the efficiency and the overhead are assumed, not measured."""

    efficiency_sd: NonNegative | None = None
    overhead_sd_s: NonNegative | None = None
    compute_s: dict[Name, NonNegative] = {}  # noqa: RUF012
    compute_sd_s: dict[Name, NonNegative | None] = {}  # noqa: RUF012
    uploads: int = 0
    slow_uploads: int = 0
    scatter: NonNegative | None = None
    together_slowdown: Positive | None = None
    warnings: tuple[str, ...] = ()


def fit_latency(timings: Iterable[Timing], bandwidth_hz: float) -> LatencyFit:
    """Fit the link to the lone, measured uploads, and each client's compute time to all."""
    timings = list(timings)
    if not 0 < bandwidth_hz < math.inf:
        raise InputError(f"the link's bandwidth must be positive, not {bandwidth_hz:g} Hz")
    measured = [timing for timing in timings if not timing.emulated]
    if not measured:
        warning = "No upload was timed on a real link: the efficiency is assumed to be 1."
        return LatencyFit(**_compute_times(timings), warnings=(warning,))
    bits, taken_s, snr_db = np.array([(t.bits, t.upload_s, t.snr_db) for t in measured], float).T
    usable = (bits > 0) & (taken_s > 0) & np.isfinite(bits + taken_s + snr_db)
    if not usable.all():
        raise InputError(
            f"an upload of {measured[usable.argmin()].client} needs positive bits and "
            "upload_s, and a finite snr_db"
        )
    ideal_s = Link(bandwidth_hz).upload_s(bits, snr_db)
    lone = np.array([timing.together <= 1 for timing in measured])
    used = lone if lone.any() else ~lone
    fit = _fit_link(ideal_s[used], taken_s[used])
    slowdown = None
    if not used.all():
        alone_s = Link(bandwidth_hz, fit).upload_s(bits, snr_db)
        slowdown = float(np.median((taken_s / alone_s)[~used]))
    fit = fit.model_copy(update={**_compute_times(timings), "together_slowdown": slowdown})
    return fit.model_copy(update={"warnings": _warnings(fit, bool(lone.any()))})


def _fit_link(ideal_s: Floats, taken_s: Floats) -> LatencyFit:
    """Least squares on relative errors, leaving out the uploads that something else delayed."""
    design = np.stack([np.ones_like(ideal_s), ideal_s], axis=1)
    line = _best_line_through_two(ideal_s, taken_s)
    count = len(taken_s)
    error = np.log(taken_s / (design @ line))
    # The line was picked for its small median error, which flatters it when uploads are few.
    scatter = 1.4826 * (1 + 5 / max(count - 2, 1)) * float(np.median(np.abs(error)))
    for _ in range(10):
        scatter = max(scatter, _LEAST_SCATTER)
        kept = error < _SLOW_SDS * scatter
        # Nothing speeds an upload up, so a fast one is a wrong SNR: limit its pull, but keep it.
        weight = 1 / np.sqrt(np.maximum(-error[kept] / (_SLOW_SDS * scatter), 1))
        predicted_s = design[kept] @ line
        rows = design[kept] * (weight / predicted_s)[:, None]
        normal = rows.T @ rows
        # Uploads of one duration cannot show an overhead. This weak prior then takes it as 0.
        normal[0, 0] += (2 * scatter / taken_s.min()) ** 2
        target = rows.T @ (weight * (1 + error[kept]))
        line = np.linalg.solve(normal, target)
        if line[0] < 0 or line[1] <= 0:
            line = np.array([0.0, target[1] / normal[1, 1]])
        line[1] = max(line[1], 1e-3 * np.min(taken_s / ideal_s))
        error = np.log(taken_s / (design @ line))
        spare = int(kept.sum()) - 2
        scatter = float(np.linalg.norm(weight * error[kept])) / math.sqrt(max(spare, 1))
    # The last factor approximates Student's t, so that 1.96 sd is a 95% interval.
    sds = np.sqrt(np.diag(np.linalg.inv(normal))) * max(scatter, _LEAST_SCATTER)
    sds *= 1 + 1.2 / max(spare, 1) + 2.5 / max(spare, 1) ** 2
    return LatencyFit(
        efficiency=1 / line[1],
        efficiency_sd=sds[1] / line[1] ** 2 if spare > 0 else None,
        overhead_s=line[0],
        overhead_sd_s=sds[0] if spare > 0 else None,
        uploads=count,
        slow_uploads=count - int(kept.sum()),
        scatter=scatter if spare > 0 else None,
    )


def _best_line_through_two(ideal_s: Floats, taken_s: Floats) -> Floats:
    """(overhead, slope) of least median error, with a penalty for uploads that beat it."""
    spread = np.linspace(0, len(ideal_s) - 1, min(len(ideal_s), _MOST_STARTS)).astype(int)
    pick = np.argsort(ideal_s)[spread]
    ideal, taken = ideal_s[pick], taken_s[pick]
    first, second = np.nonzero(ideal[:, None] < 0.99 * ideal)
    slope = (taken[second] - taken[first]) / (ideal[second] - ideal[first])
    lines = np.concatenate(
        [
            np.stack([np.zeros_like(ideal), taken / ideal], axis=1),
            np.stack([taken[first] - slope * ideal[first], slope], axis=1),
        ]
    )
    lines = lines[(lines[:, 0] >= 0) & (lines[:, 1] > 0)]
    error = np.log(taken / (lines[:, :1] + lines[:, 1:] * ideal))
    typical = np.sort(np.abs(error), axis=1)[:, min(len(pick) // 2 + 1, len(pick) - 1)]
    best: Floats = lines[np.argmin(typical + np.mean(np.maximum(-error, 0), axis=1))]
    return best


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
            "The model gives each client the whole bandwidth, so it will underestimate rounds."
        )
    if fit.efficiency > 1.02 + 2 * (fit.efficiency_sd or 0):
        warnings.append(
            f"The link ran at {fit.efficiency:.2f} times Shannon's rate, which is impossible: "
            "check the bandwidth, and that the uploads crossed the radio link."
        )
    if fit.efficiency_sd is None or fit.efficiency_sd > 0.05 * fit.efficiency:
        warnings.append(
            "The efficiency is not known to 5%: time more uploads, at different SNRs or sizes."
        )
    if fit.slow_uploads > 0.25 * fit.uploads:
        warnings.append(
            f"{fit.slow_uploads} of {fit.uploads} uploads were far slower than the rest and were "
            "left out. Is the host busy?"
        )
    return tuple(warnings)
