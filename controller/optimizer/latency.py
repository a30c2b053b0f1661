"""Each client's time for one round, as a function of the antenna's position."""

import math
from collections.abc import Callable
from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike

from pinchlab._arrays import Floats

# A deep fade must give a very long upload, not an infinite one.
_LOWEST_SNR_DB = -200.0
_SPEED_OF_LIGHT_M_S = 299_792_458.0


class Latency(Protocol):
    def __call__(self, x_m: Floats, /) -> Floats:
        """Seconds for each position (X,) and client, as (X, N)."""


class LinkLatency:
    """Compute time plus an upload at a share of Shannon's rate, for any SNR curve.

    `snr_db` maps positions (X,) to (X, N), in the link's bandwidth. `upload_bits`, `compute_s`
    and `efficiency` are one number, or one for each client.
    """

    def __init__(
        self,
        snr_db: Callable[[Floats], Floats],
        length_m: float,
        *,
        upload_bits: ArrayLike,
        compute_s: ArrayLike,
        bandwidth_hz: float,
        efficiency: ArrayLike = 1.0,
        overhead_s: float = 0.0,
    ) -> None:
        self.snr_db = snr_db
        self.length_m = length_m
        self._fixed_s = np.asarray(compute_s, float) + overhead_s
        nats = np.asarray(upload_bits, float) * math.log(2)
        self._upload_s = nats / (np.asarray(efficiency, float) * bandwidth_hz)

    def __call__(self, x_m: Floats, /) -> Floats:
        return self.from_snr(self.snr_db(np.clip(np.asarray(x_m, float), 0, self.length_m)))

    def from_snr(self, snr_db: Floats) -> Floats:
        """Latencies for SNRs, with clients on the last axis."""
        snr = np.exp(np.maximum(snr_db, _LOWEST_SNR_DB) * (math.log(10) / 10))
        latency_s: Floats = self._fixed_s + self._upload_s / np.log1p(snr)
        return latency_s


def guided_snr(
    u_m: ArrayLike, r_m: ArrayLike, snr_at_1m_db: ArrayLike, loss_db_per_m: ArrayLike = 0.0
) -> Callable[[Floats], Floats]:
    """The SNR curves of clients at known places. With no loss this is the paper's model."""
    u, r, level, loss = (np.asarray(v, float) for v in (u_m, r_m, snr_at_1m_db, loss_db_per_m))

    def snr_db(x_m: Floats) -> Floats:
        x = x_m[:, None]
        curves: Floats = level - loss * x - 10 * np.log10((x - u) ** 2 + r**2)
        return curves

    return snr_db


def budget_snr_at_1m_db(
    carrier_hz: float, power_dbm: float, noise_dbm_per_hz: float, bandwidth_hz: float
) -> float:
    """The SNR at 1 m between isotropic antennas: the paper's equation (2)."""
    friis_db = 20 * math.log10(_SPEED_OF_LIGHT_M_S / (4 * math.pi * carrier_hz))
    return power_dbm + friis_db - noise_dbm_per_hz - 10 * math.log10(bandwidth_hz)
