"""Timed uploads, one by one and as columns."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pinchlab._arrays import Floats
from pinchlab._errors import InputError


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


class Uploads(NamedTuple):
    """Timed uploads, as columns."""

    bits: Floats
    taken_s: Floats
    snr_db: Floats

    @classmethod
    def of(cls, timings: Iterable[Timing]) -> "Uploads":
        timings = list(timings)
        rows = np.array([(t.bits, t.upload_s, t.snr_db) for t in timings], float).reshape(-1, 3)
        usable = (rows[:, :2] > 0).all(axis=1) & np.isfinite(rows).all(axis=1)
        if not usable.all():
            raise InputError(
                f"an upload of {timings[usable.argmin()].client} needs positive bits and "
                "upload_s, and a finite snr_db"
            )
        return cls(*rows.T)
