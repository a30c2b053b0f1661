"""Whether timed uploads crossed the radio link, as far as their times can show."""

from collections.abc import Sequence
from itertools import compress
from typing import Literal, NamedTuple

import numpy as np

from pinchlab._words import name_list
from pinchlab.calibration.link.model import Link
from pinchlab.calibration.link.timing import Timing, Uploads

_TELLING_RATIO = 1.5
_TELLING_SHARE = 0.25
_LEAST_SLOPE = 0.15
_LEAST_UPLOADS = 4


class PathVerdict(NamedTuple):
    """Which path the uploads took, with a warning if it was not the radio."""

    verdict: Literal["radio", "other", "unknown"]
    doubt: str = ""


def too_fast(timings: Sequence[Timing], bandwidth_hz: float, allowance_db: float = 1.0) -> str:
    """Names any uploads that no radio could have carried, even with `allowance_db` more SNR."""
    bits, taken_s, snr_db = Uploads.of(timings)
    limit = Link(bandwidth_hz)
    impossible = taken_s < limit.upload_s(bits, snr_db + allowance_db)
    if not impossible.any():
        return ""
    names = list(dict.fromkeys(timing.client for timing in compress(timings, impossible)))
    return (
        f"The traffic probably took another path than the radio link: uploads of "
        f"{name_list(names)} ran at up to {max(limit.upload_s(bits, snr_db) / taken_s):.3g} times "
        "Shannon's rate, which is impossible. Check the clients' route and link.bandwidth_hz."
    )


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
    return PathVerdict(
        "other",
        "The traffic probably took another path than the radio link: uploads at "
        f"{snr_db.min():.1f} dB were hardly slower than at {snr_db.max():.1f} dB. Check the "
        "clients' route or, if the radios were at their top rate, give it as link.max_rate_bps.",
    )
