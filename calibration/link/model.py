"""The Link: how long an upload takes at an SNR."""

import math
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from pinchlab._arrays import Floats
from pinchlab._settings import NonNegative, Positive, Settings

# A deep fade must give a very long upload, not an infinite one.
_LOWEST_SNR_DB = -200.0


class RateLaw(Settings):
    """upload_s = overhead_s + bits / (efficiency * Shannon's rate)."""

    efficiency: Positive = 1.0
    overhead_s: NonNegative = 0.0


@dataclass(frozen=True)
class Link:
    bandwidth_hz: float
    law: RateLaw = field(default_factory=RateLaw)
    shared: bool = False
    """Whether the clients take turns on one band, or each has one to itself."""

    def rate_bps(self, snr_db: ArrayLike) -> Floats:
        snr = np.exp(np.maximum(snr_db, _LOWEST_SNR_DB) * (math.log(10) / 10))
        return np.asarray(np.log1p(snr) * (self.law.efficiency * self.bandwidth_hz / math.log(2)))

    def upload_s(self, bits: ArrayLike, snr_db: ArrayLike) -> Floats:
        return np.asarray(self.law.overhead_s + np.divide(bits, self.rate_bps(snr_db)))

    def round_s(self, ready_s: ArrayLike, upload_s: ArrayLike) -> float:
        """When the last of these uploads ends. A shared band is never idle while one waits."""
        ready, upload = np.asarray(ready_s, float), np.asarray(upload_s, float)
        if self.shared:
            last_first = np.argsort(-ready)
            ready, upload = ready[last_first], np.cumsum(upload[last_first])
        return float(np.max(ready + upload))
