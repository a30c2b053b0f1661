"""Dense sweeps of rooms with a beam and echoes, from rays added up here and nowhere else."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from pinchlab.calibration.sweep import Sweep
from tests.calibration.synthetic import sweep_of

WAVELENGTH_M = 0.0107
RIPPLE_PERIOD_M = 0.00425
Pattern = Callable[[np.ndarray], np.ndarray]


def isotropic(angle_deg: np.ndarray) -> np.ndarray:
    return np.zeros_like(angle_deg)


def one_beam(angle_deg: np.ndarray) -> np.ndarray:
    """A beam at 30 degrees, over a floor that is 13 dB down."""
    return 10 * np.log10(0.95 * np.exp(-(((angle_deg - 30) / 22) ** 2)) + 0.05)


def side_lobes(angle_deg: np.ndarray) -> np.ndarray:
    """A table with a beam at 20 degrees, two side lobes and a back lobe."""
    angles = [0, 12, 20, 28, 38, 48, 62, 74, 90, 115, 135, 155, 180]
    gains = [-9, -2, 0, -3, -11, -6, -16, -12, -18, -21, -24, -14, -28]
    return np.interp(angle_deg, angles, gains)


@dataclass(frozen=True)
class Room:
    """Clients beside a guide. The floor, a side wall and the end wall each reflect `echo`."""

    u_m: np.ndarray
    r_m: np.ndarray
    gain_db: np.ndarray
    pattern: Pattern = isotropic
    echo: float = 0.0
    loss: float = 0.5
    ripple: float = 0.1
    length_m: float = 10.0
    walls_m: tuple[float, float, float] = (1.2, 3.5, 1.5)

    @classmethod
    def drawn(cls, seed: int, clients: int, length_m: float = 10.0, **rest: object) -> "Room":
        rng = np.random.default_rng(seed)
        u_m, r_m = rng.uniform(0.05, 0.95, clients) * length_m, rng.uniform(1, 2.5, clients)
        walls_m = tuple(rng.uniform([0.8, 3, 0.5], [1.6, 4.5, 2.5]))
        return cls(
            u_m, r_m, rng.uniform(28, 36, clients), length_m=length_m, walls_m=walls_m, **rest
        )

    @property
    def names(self) -> list[str]:
        return [f"c{index}" for index in range(len(self.u_m))]

    def survey(self, *clients: int) -> dict[str, tuple[float, float]]:
        return {f"c{index}": (self.u_m[index], self.r_m[index]) for index in clients}

    def direct_db(self, x_m: np.ndarray) -> np.ndarray:
        """The level (position, client) of the direct ray alone."""
        return self._in_db(x_m, self._ray(x_m, self.u_m, self.r_m))

    def echoes(self, x_m: np.ndarray) -> list[np.ndarray]:
        floor_m, side_m, end_m = self.walls_m
        images = [
            (self.u_m, np.hypot(self.r_m, 2 * floor_m)),
            (self.u_m, 2 * side_m - self.r_m),
            (2 * (self.length_m + end_m) - self.u_m, self.r_m),
        ]
        direct = self._ray(x_m, self.u_m, self.r_m)
        return [-self.echo * self._ray(x_m, *image) / direct for image in images]

    def snr_db(self, x_m: np.ndarray) -> np.ndarray:
        standing = 1 + self.ripple * np.exp(2j * np.pi * x_m / RIPPLE_PERIOD_M)
        fading = 1 + sum(self.echoes(x_m)) if self.echo else 1
        return self.direct_db(x_m) + 20 * np.log10(np.abs(fading * standing[:, None]))

    def sweep(self, x_m: np.ndarray | None = None, noise_db: float = 0.2, seed: int = 0) -> Sweep:
        x_m = np.arange(round(self.length_m * 1000) + 1) / 1000 if x_m is None else x_m
        snr_db = self.snr_db(x_m)
        return sweep_of(x_m, snr_db + np.random.default_rng(seed).normal(0, noise_db, snr_db.shape))

    def _ray(self, x_m: np.ndarray, u_m: np.ndarray, r_m: np.ndarray) -> np.ndarray:
        along_m = u_m - x_m[:, None]
        distance_m = np.hypot(along_m, r_m)
        gain_db = self.pattern(np.degrees(np.arccos(along_m / distance_m)))
        return 10 ** (gain_db / 20) * np.exp(-2j * np.pi * distance_m / WAVELENGTH_M) / distance_m

    def _in_db(self, x_m: np.ndarray, field: np.ndarray) -> np.ndarray:
        return self.gain_db - self.loss * x_m[:, None] + 20 * np.log10(np.abs(field))
