"""Synthetic guides, from a field equation written out here and shared with no fit."""

from dataclasses import dataclass

import numpy as np

from pinchlab._arrays import Floats
from pinchlab.calibration.sweep import Reading, Sweep
from pinchlab.calibration.traces import Traces

LIGHT_M_PER_S = 299_792_458.0


@dataclass(frozen=True)
class TrueGuide:
    length_m: float = 4.0
    loss_db_per_m: float = 1.3
    reflection_db: float = 14.0
    reflection_turns: float = 0.3
    index: float = 1.45
    carrier_hz: float = 28e9

    @classmethod
    def drawn(cls, rng: np.random.Generator) -> "TrueGuide":
        low, high = (2, 0.2, 10, 0, 1.1, 24e9), (6, 2, 25, 1, 1.7, 40e9)
        return cls(*rng.uniform(low, high).tolist())

    @property
    def period_m(self) -> float:
        return LIGHT_M_PER_S / (2 * self.index * self.carrier_hz)

    def field(self, x_m: Floats, hertz: Floats | None = None) -> np.typing.NDArray[np.complex128]:
        wavenumber = 2 * np.pi * (self.carrier_hz if hertz is None else hertz) / LIGHT_M_PER_S
        gamma = self.loss_db_per_m * np.log(10) / 20 + 1j * wavenumber * self.index
        end = 10 ** (-self.reflection_db / 20) * np.exp(2j * np.pi * self.reflection_turns)
        return np.exp(-gamma * x_m) * (1 + end * np.exp(-2 * gamma * (self.length_m - x_m)))

    def stops(self, rng: np.random.Generator, count: int, dither_m: float, scans: int) -> Floats:
        """Coarse stops, and scans of 40 steps of 0.5 mm: near the far end, then the middle."""
        coarse = np.linspace(0.05, self.length_m - 0.05, count)
        coarse += rng.uniform(-dither_m, dither_m, count)
        fine = [share * self.length_m + 5e-4 * np.arange(40) for share in (0.9, 0.5)[:scans]]
        return np.concatenate([coarse, *fine])

    def horns(self, rng: np.random.Generator) -> dict[str, tuple[float, float]]:
        shares = np.array([0.2, 0.5, 0.8]) + rng.uniform(-0.1, 0.1, 3)
        places = zip(self.length_m * shares, rng.uniform(0.5, 2, 3), strict=True)
        return dict(zip("abc", places, strict=True))

    def sweep(
        self,
        rng: np.random.Generator,
        x_m: Floats,
        horns: dict[str, tuple[float, float]] | None = None,
        noise_db: float = 0.05,
        misplaced_m: float = 0.0,
    ) -> Sweep:
        """A power meter's readings: of these horns, or of a probe that rides with the pinch."""
        true_m = x_m + rng.normal(0, misplaced_m, len(x_m))
        guide_db = 20 * np.log10(np.abs(self.field(true_m))) - 35
        levels = {
            name: guide_db - 20 * np.log10(np.hypot(true_m - u_m, r_m))
            for name, (u_m, r_m) in (horns or {}).items()
        }
        readings = (
            Reading(x, name, level + rng.normal(0, noise_db))
            for name, level_db in (levels or {"probe": guide_db}).items()
            for x, level in zip(x_m.tolist(), level_db.tolist(), strict=True)
        )
        return Sweep.of(readings, "dbm")

    def traces(self, rng: np.random.Generator, x_m: Floats, hertz: Floats) -> tuple[Sweep, Traces]:
        """A VNA's, through a riding probe whose coupling differs a little at each stop."""
        noise_db = rng.normal(0, 0.03, (len(x_m), 1)) + rng.normal(0, 0.04, (len(x_m), len(hertz)))
        cable = np.exp(-2j * np.pi * hertz * 12e-9)
        s21 = self.field(x_m[:, None], hertz) * cable * 10 ** ((noise_db - 30) / 20)
        mean_db = 10 * np.log10(np.mean(np.abs(s21) ** 2, axis=1))
        sweep = Sweep.of(map(Reading, x_m.tolist(), ["probe"] * len(x_m), mean_db), "relative")
        return sweep, Traces(x_m, sweep.client, hertz, s21)
