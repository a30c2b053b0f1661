"""Whether timed uploads crossed the radio link, as far as their times can show."""

from collections.abc import Sequence
from itertools import compress
from typing import Literal, NamedTuple

import numpy as np

from pinchlab._warnings.link import UploadsIgnoreSnr, UploadsTooFast
from pinchlab.calibration.link.model import Link
from pinchlab.calibration.link.timing import Timing, Uploads

_TELLING_RATIO = 1.5
_TELLING_SHARE = 0.25
_LEAST_SLOPE = 0.15
_LEAST_UPLOADS = 4


class PathVerdict(NamedTuple):
    """Which path the uploads took, with a warning if it was not the radio."""

    verdict: Literal["radio", "other", "unknown"]
    doubt: UploadsTooFast | UploadsIgnoreSnr | None = None


def too_fast(
    timings: Sequence[Timing], bandwidth_hz: float, allowance_db: float = 1.0
) -> UploadsTooFast | None:
    """Warns of any uploads that no radio could have carried, even with `allowance_db` more SNR."""
    bits, taken_s, snr_db = Uploads.of(timings)
    limit = Link(bandwidth_hz)
    impossible = taken_s < limit.upload_s(bits, snr_db + allowance_db)
    if not impossible.any():
        return None
    clients = tuple(dict.fromkeys(timing.client for timing in compress(timings, impossible)))
    return UploadsTooFast(float(max(limit.upload_s(bits, snr_db) / taken_s)), clients=clients)


def judge_path(timings: Sequence[Timing], typed: Link, routed: bool = False) -> PathVerdict:
    """Judges from their times whether the uploads crossed the radio link.

    `routed` says that the path is known, so that only the impossible puts it in doubt.
    """
    measured = [timing for timing in timings if not timing.emulated]
    if doubt := too_fast(measured, typed.bandwidth_hz):
        return PathVerdict("other", doubt)
    lone = [timing for timing in measured if timing.together <= 1]
    if routed or len(lone) < _LEAST_UPLOADS:
        return PathVerdict("radio" if routed else "unknown")
    bits, taken_s, snr_db = Uploads.of(lone)
    expected_s = bits / typed.rate_bps(snr_db)
    expected, taken = np.log(expected_s / bits), np.log(taken_s / bits)
    overhead_hides_it = np.ptp(expected_s) < _TELLING_SHARE * np.median(taken_s)
    if np.ptp(expected) < np.log(_TELLING_RATIO) or overhead_hides_it:
        return PathVerdict("unknown")
    (slope, _), covariance = np.polyfit(expected, taken, 1, cov=True)
    # Near Student's t for a chance of 1 in 200 that noise alone gives such a slope.
    if slope >= max(_LEAST_SLOPE, (2.6 + 8 / (len(lone) - 2)) * np.sqrt(covariance[0, 0])):
        return PathVerdict("radio")
    weakest_is_slower = taken[expected.argmax()] - np.median(taken) > np.log(_TELLING_RATIO)
    if slope >= _LEAST_SLOPE or weakest_is_slower:
        return PathVerdict("unknown")
    return PathVerdict("other", UploadsIgnoreSnr(float(snr_db.min()), float(snr_db.max())))
