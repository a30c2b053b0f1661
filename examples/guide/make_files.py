"""Writes what a VNA would save along a made-up guide, into probe/ and horns/.

The guide is 4 m long, loses 1.3 dB/m, has an index of 1.45, and its end reflects 14 dB down.
"""

from pathlib import Path

import numpy as np

LIGHT_M_PER_S = 299_792_458.0
HERTZ = np.linspace(27e9, 29e9, 401)
HORNS = {"door": (0.8, 0.7), "desk": (2.1, 1.2), "window": (3.3, 0.9)}
"""Each one's place along the guide and distance from it, in metres."""

rng = np.random.default_rng(0)
wavenumber = 2 * np.pi * HERTZ / LIGHT_M_PER_S
gamma = 1.3 * np.log(10) / 20 + 1.45j * wavenumber


def save(path: Path, x_m: float, air_m: float, gain_db: float) -> None:
    guide = np.exp(-gamma * x_m) * (1 + 10 ** (-14 / 20) * np.exp(-2 * gamma * (4 - x_m)))
    s21 = 10 ** ((gain_db + rng.normal(0, 0.05)) / 20) * guide
    s21 *= np.exp(-1j * wavenumber * air_m) / air_m
    match = np.full_like(s21, 0.1)
    columns = np.column_stack([match, s21, s21, match]).view(float)
    path.parent.mkdir(exist_ok=True)
    table = np.column_stack([HERTZ, columns])
    np.savetxt(path, table, ["%.0f"] + ["%.6e"] * 8, header="Hz S RI R 50")


stops_mm = np.linspace(50, 3950, 20).round() + rng.integers(-20, 21, 20)
for x_mm in [*stops_mm, *(3600 + 0.5 * np.arange(40))]:
    save(Path(f"probe/x={x_mm:g}mm.s2p"), x_mm / 1e3, air_m=0.1, gain_db=-50)
for x_mm in stops_mm:
    for name, (u_m, r_m) in HORNS.items():
        air_m = np.hypot(x_mm / 1e3 - u_m, r_m)
        save(Path(f"horns/{name}_{x_mm:g}mm.s2p"), x_mm / 1e3, air_m, gain_db=-45)
