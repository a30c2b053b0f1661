"""Whether timed uploads crossed the radio link, as far as their times can show."""

from collections.abc import Sequence
from itertools import compress
from typing import Literal, NamedTuple

import numpy as np

from pinchlab._words import name_list
from pinchlab.calibration.link.model import Link
from pinchlab.calibration.link.timing import Timing, Uploads

_SNR_ALLOWANCE_DB = 1.0
_TELLING_RATIO = 1.5
_TELLING_SHARE = 0.25
_LEAST_SLOPE = 0.15
_MOST_COMPARED = 200


class Path(NamedTuple):
    verdict: Literal["radio", "other", "unknown"]
    doubt: str = ""


def too_fast(timings: Sequence[Timing], bandwidth_hz: float) -> str:
    """Says which uploads no radio could have carried; empty if there are none."""
    bits, taken_s, snr_db = Uploads.of(timings)
    limit = Link(bandwidth_hz)
    impossible = taken_s < limit.upload_s(bits, snr_db + _SNR_ALLOWANCE_DB)
    if not impossible.any():
        return ""
    names = list(dict.fromkeys(timing.client for timing in compress(timings, impossible)))
    return (
        f"The traffic probably took another path than the radio link: uploads of "
        f"{name_list(names)} ran at up to {max(limit.upload_s(bits, snr_db) / taken_s):.3g} times "
        "Shannon's rate, which is impossible. Check the clients' route and link.bandwidth_hz."
    )


def judge_path(timings: Sequence[Timing], typed: Link, routed: bool = False) -> Path:
    """`routed` says that the path is known, so that only the impossible puts it in doubt."""
    measured = [timing for timing in timings if not timing.emulated]
    if doubt := too_fast(measured, typed.bandwidth_hz):
        return Path("other", doubt)
    lone = [timing for timing in measured if timing.together <= 1]
    if routed or not lone:
        return Path("radio" if routed else "unknown")
    bits, taken_s, snr_db = Uploads.of(lone[:: len(lone) // _MOST_COMPARED + 1])
    expected_s = bits / typed.rate_bps(snr_db)
    expected, taken = np.log(expected_s / bits), np.log(taken_s / bits)
    weak, strong = np.nonzero(expected[:, None] - expected > np.log(_TELLING_RATIO))
    if not len(weak) or np.ptp(expected_s) < _TELLING_SHARE * np.median(taken_s):
        return Path("unknown")
    slopes = (taken[weak] - taken[strong]) / (expected[weak] - expected[strong])
    if np.median(slopes) >= _LEAST_SLOPE:
        return Path("radio" if np.mean(slopes > 0) >= 2 / 3 else "unknown")
    return Path(
        "other",
        "The traffic probably took another path than the radio link: uploads at "
        f"{snr_db.min():.1f} dB were no slower than at {snr_db.max():.1f} dB. Check the clients' "
        "route or, if the radios were at their top rate, give it as link.max_rate_bps.",
    )
