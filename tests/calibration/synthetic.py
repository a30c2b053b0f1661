"""Sweeps from an equation written out here, so that the tests share no code with the fit."""

from dataclasses import dataclass, replace

import numpy as np

from pinchlab.calibration.sweep import Sweep


@dataclass(frozen=True)
class Truth:
    u_m: np.ndarray
    r_m: np.ndarray
    gain_db: np.ndarray
    loss: float = 0.5
    exponent: float = 2.0

    @classmethod
    def drawn(cls, rng: np.random.Generator, clients: int, **shared: float) -> "Truth":
        u_m, r_m = rng.uniform(0.5, 9.5, clients), rng.uniform(0.8, 3, clients)
        return cls(u_m, r_m, rng.uniform(20, 28, clients), **shared)

    @property
    def names(self) -> list[str]:
        return [f"c{index}" for index in range(len(self.u_m))]

    def snr_db(self, x_m: np.ndarray) -> np.ndarray:
        distance = np.hypot(x_m[:, None] - self.u_m, self.r_m)
        return self.gain_db - self.loss * x_m[:, None] - 10 * self.exponent * np.log10(distance)


def stops(rng: np.random.Generator, count: int) -> np.ndarray:
    return np.linspace(0.02, 9.98, count) + rng.uniform(-0.02, 0.02, count)


def ripple_db(x_m: np.ndarray, reflection: float = 0.1) -> np.ndarray:
    return 20 * np.log10(np.abs(1 + reflection * np.exp(2j * np.pi * x_m / 0.0045)))[:, None]


def sweep_of(x_m: np.ndarray, snr_db: np.ndarray, **columns: object) -> Sweep:
    """`snr_db` is (position, client)."""
    names = np.array([f"c{index}" for index in range(snr_db.shape[1])])
    unknown = np.full(snr_db.size, np.nan)
    x, client = np.repeat(x_m, len(names)), np.tile(names, len(x_m))
    sweep = Sweep(x, client, snr_db.flatten(), unknown, np.full(snr_db.size, "ok"), unknown)
    return replace(sweep, **columns)
