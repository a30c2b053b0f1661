"""How well a dense sweep places its clients, with one of them surveyed, and how good its maps are.

Each rig is the mock's `lab`, with its own beam or with each pattern file that is named. The
surveyed client is by turns the first, the last and a random one. `--speed` times the large cases.
"""

import argparse
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.calibration_speed import calibrate
from pinchlab.calibration.channel.fit import fit_channel
from pinchlab.calibration.files.saved_sweep import load_sweep, write_sweep
from pinchlab.calibration.result import Calibration
from pinchlab.calibration.sweep import Sweep
from pinchlab.mocks.physics import World
from pinchlab.mocks.settings import MockSettings

NOISE_DB = 0.2


def swept(seed: int, **physics: Any) -> tuple[World, Sweep]:
    """A `lab` rig's true SNR at every millimetre, with noise."""
    world = World(MockSettings.model_validate({"preset": "lab", "seed": seed, **physics}))
    x_m = np.arange(round(1000 * world.length_m) + 1) / 1000
    snr_db = world.snr_db(x_m).ravel()
    snr_db = snr_db + np.random.default_rng(seed).normal(0, NOISE_DB, len(snr_db))
    names, rows = np.tile(world.names, len(x_m)), len(snr_db)
    x_m = x_m.repeat(len(world.names))
    return world, Sweep(x_m, names, snr_db, np.full(rows, 1e6), np.full(rows, "ok"), 10.1 * x_m)


def score(seeds: range, **physics: Any) -> str:
    worst_m, held, sds_m, losses, map_errors_db = [], [], [], [], []
    for seed in seeds:
        world, sweep = swept(seed, clients=(6, 12)[seed % 2], **physics)
        first, last = np.argmin(world.u_m), np.argmax(world.u_m)
        known = int((first, last, np.random.default_rng(seed).integers(len(world.u_m)))[seed % 3])
        fit = fit_channel(
            sweep, geometry={world.names[known]: (world.u_m[known], world.r_m[known])}
        )
        found = np.array([(c.u_m, c.r_m, c.u_sd_m, c.r_sd_m) for c in fit.clients.values()], float)
        error_m = np.delete(found[:, :2] - np.column_stack([world.u_m, world.r_m]), known, axis=0)
        sd_m = np.delete(found[:, 2:], known, axis=0)
        worst_m.append(np.hypot(*error_m.T).max())
        held += [*(np.abs(error_m) <= 1.96 * sd_m).ravel()]
        sds_m += [*sd_m.ravel()]
        losses.append((abs((fit.loss_db_per_m or 0) - world.loss_db_per_m), fit.loss_sd_db_per_m))
        x_m = np.unique(sweep.x_m)
        map_errors_db.append(np.std(fit.snr_db(x_m, world.names) - world.snr_db(x_m)))
    off, sd = np.array(losses, float).T
    return (
        f"{100 * np.median(worst_m):7.1f}{100 * max(worst_m):7.1f}{np.mean(held):7.0%}"
        f"{100 * np.median(sds_m):7.1f}{np.median(off):8.3f}{off.max():7.3f}"
        f"{np.mean(off <= 1.96 * sd):7.0%}{np.mean(map_errors_db):8.2f}"
    )


def _timed(label: str, work: Callable[[], object]) -> None:
    seconds = []
    for _ in range(3):
        start = time.perf_counter()
        work()
        seconds.append(time.perf_counter() - start)
    print(f"{label}: {min(seconds):.3f} s", flush=True)


def speed(folder: Path) -> None:
    csv, saved, (_, sweep) = folder / "sweep.csv", folder / "calibration.json", swept(0)
    print("12 clients over 10 m")
    _timed("write sweep.csv", lambda: write_sweep(csv, sweep))
    _timed("load sweep.csv", lambda: load_sweep(csv))
    _timed("fit", lambda: fit_channel(sweep))
    fit = fit_channel(sweep)
    _timed("save calibration.json", lambda: fit.save(saved))
    _timed("load calibration.json", lambda: Calibration.load(saved))
    world, sweep = swept(0, clients=100)
    write_sweep(csv, sweep)
    (survey := folder / "survey.csv").write_text(
        f"client,u_m,r_m\n{world.names[50]},{world.u_m[50]},{world.r_m[50]}\n"
    )
    seconds, megabytes, _ = calibrate(csv, "--geometry", str(survey), "--out", str(saved))
    print(f"100 clients, by the command: {seconds:.1f} s, {megabytes:.0f} MB (targets: 15, 700)")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("patterns", nargs="*", type=Path, help="CSV files of angle_deg,gain_db")
    parser.add_argument("--rigs", type=int, default=12)
    parser.add_argument("--first-seed", type=int, default=8000)
    parser.add_argument("--echoes", type=float, nargs="+", default=[0.0, 0.25, 0.4])
    parser.add_argument("--speed", action="store_true")
    options = parser.parse_args()
    if options.speed:
        with tempfile.TemporaryDirectory() as folder:
            return speed(Path(folder))
    seeds = range(options.first_seed, options.first_seed + options.rigs)
    print("targets: within 10 cm with no echoes; the 95% intervals hold 90% of the time or more")
    print(f"{'':30}{'worst place (cm)':>16}{'intervals':>12}{'loss (dB/m)':>18}{'map':>12}")
    print(f"{'pattern':24}{'echoes':>6} median   most   held  sd cm  median   most   held  rms dB")
    for pattern in options.patterns or [None]:
        physics = {"pattern": str(pattern.resolve())} if pattern else {}
        for echoes in options.echoes:
            line = score(seeds, echoes=echoes, **physics)
            print(f"{pattern.stem[:23] if pattern else 'lab':24}{echoes:6.2f}{line}", flush=True)


if __name__ == "__main__":
    main()
