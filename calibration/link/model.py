"""The link's model: how long an upload takes at an SNR."""

import math
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from pinchlab._arrays import Floats
from pinchlab._settings import NonNegative, Positive, Settings

# A deep fade must give a very long upload, not an infinite one.
_LOWEST_SNR_DB = -200.0
# A search along the guide needs a rate that does not jump.
_RAMP_DB = 0.1
# Out of a modem's range nothing arrives. To a search, that is a steep fall to a trickle.
_OUT_OF_RANGE_DECADES = 3.0


class RateLaw(Settings):
    """How a link's rate depends on the SNR.

    upload_s = overhead_s + bits / rate, and the rate is `efficiency` times the modem's.

    The modem's is Shannon's at `gap_db` less SNR, or the best of `rates` that the SNR reaches.
    """

    efficiency: Positive = 1.0
    overhead_s: NonNegative = 0.0
    gap_db: NonNegative = 0.0
    max_rate_bps: Positive | None = None
    rates: tuple[tuple[float, Positive], ...] = ()
    """Each is the least SNR in dB, and the bits a second from there on."""

    @property
    def is_plain(self) -> bool:
        return not (self.gap_db or self.max_rate_bps or self.rates)

    @property
    def in_words(self) -> str:
        """The law as a phrase that can follow "the link runs at"."""
        text = f"{self.efficiency:.1%} of Shannon's rate"
        if self.rates:
            mbps = [self.efficiency * rate_bps / 1e6 for _, rate_bps in self.rates]
            text = f"a table's {len(mbps)} rates, from {min(mbps):.3g} to {max(mbps):.3g} Mbit/s"
        if self.gap_db:
            text += f" with a gap of {self.gap_db:.3g} dB"
        return text + (f", up to {self.max_rate_bps / 1e6:.3g} Mbit/s" if self.max_rate_bps else "")


@dataclass(frozen=True)
class Link:
    """A rate law in a bandwidth, and whether the clients share that band."""

    bandwidth_hz: float
    law: RateLaw = field(default_factory=RateLaw)
    shared: bool = False
    """Whether the clients take turns on one band, or each has one to itself."""
    least_snr_db: float | None = None
    """Where the modem's range ends, if it does."""

    def rate_bps(self, snr_db: ArrayLike) -> Floats:
        law = self.law
        if law.rates:
            knots_db, rates_bps = self._staircase
            # Below the table, a modem keeps its share of Shannon's rate by repeating itself.
            fading = np.minimum(_nats(snr_db) / _nats(knots_db[0]), 1)
            rate_bps = law.efficiency * fading * np.interp(snr_db, knots_db, rates_bps)  # type: ignore[arg-type]
        else:
            nats = _nats(np.subtract(snr_db, law.gap_db) if law.gap_db else snr_db)
            rate_bps = nats * (law.efficiency * self.bandwidth_hz / math.log(2))
        if self.least_snr_db is not None:
            short_db = np.subtract(self.least_snr_db, snr_db)
            rate_bps = rate_bps / 10 ** np.clip(short_db, 0, _OUT_OF_RANGE_DECADES)
        return np.asarray(np.minimum(rate_bps, law.max_rate_bps) if law.max_rate_bps else rate_bps)

    def upload_s(self, bits: ArrayLike, snr_db: ArrayLike) -> Floats:
        return np.asarray(self.law.overhead_s + np.divide(bits, self.rate_bps(snr_db)))

    def round_s(self, ready_s: ArrayLike, upload_s: ArrayLike) -> float:
        """When the last of these uploads ends. A shared band is never idle while one waits."""
        ready, upload = np.asarray(ready_s, float), np.asarray(upload_s, float)
        if self.shared:
            last_first = np.argsort(-ready)
            ready, upload = ready[last_first], np.cumsum(upload[last_first])
        return float(np.max(ready + upload))

    @cached_property
    def _staircase(self) -> tuple[Floats, Floats]:
        """The table's corners. A rate holds until just short of the next one's SNR."""
        least_db, rates_bps = np.array(sorted(self.law.rates)).T
        ends_db = np.maximum(least_db[1:] - _RAMP_DB, least_db[:-1])
        corners_db = np.sort(np.concatenate([least_db, ends_db]))
        return corners_db, np.maximum.accumulate(rates_bps).repeat(2)[:-1]


def _nats(snr_db: ArrayLike) -> Floats:
    return np.asarray(np.log1p(np.exp(np.maximum(snr_db, _LOWEST_SNR_DB) * (math.log(10) / 10))))
