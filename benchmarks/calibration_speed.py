"""Time and memory of `pinchlab calibrate` with `auto`, from process start to JSON. Unix only."""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from pinchlab._files import csv_text
from pinchlab.mocks.physics import World
from pinchlab.mocks.settings import MockSettings

SIZES = ((100, 100), (10, 1000), (100, 1000), (100, 10_000), (1000, 1000))
FOLDERS = ((1, 100, "s2p"), (10, 100, "s2p"), (1, 1000, "s2p"), (10, 100, "csv"))
POINTS = 1601


def write_sweep(path: Path, clients: int, positions: int) -> None:
    world, rng = World(MockSettings(clients=clients)), np.random.default_rng(0)
    with path.open("w") as file:
        file.write("x_m,client,snr_db\n")
        for x_m in np.sort(rng.uniform(0, world.length_m, positions)).round(5).tolist():
            snr_db = (world.snr_db(x_m)[0] + rng.normal(0, 0.5, clients)).round(2).tolist()
            file.write(csv_text(zip([x_m] * clients, world.names, snr_db, strict=True)))


def write_traces(folder: Path, clients: int, positions: int, suffix: str) -> None:
    """A file for each position and receiver, as a Keysight PNA saves it."""
    world, rng = World(MockSettings(clients=clients)), np.random.default_rng(0)
    hertz = np.linspace(57e9, 63e9, POINTS)
    names = [f"S{ports}({part})" for ports in (11, 21, 12, 22) for part in ("DB", "DEG")]
    top, separator, end = {
        "s2p": ("# Hz S dB R 50\n", " ", ""),
        "csv": (f"BEGIN CH1_DATA\nFreq(Hz),{','.join(names)}\n", ",", "END\n"),
    }[suffix]
    rows = (separator.join(["%.0f", *["%.7e"] * len(names)]) + "\n") * POINTS
    folder.mkdir()
    for x_m in rng.uniform(0, world.length_m, positions).tolist():
        for name, snr_db in zip(world.names, world.snr_db(x_m)[0], strict=True):
            values = rng.uniform(-180, 180, (POINTS, 1 + len(names)))
            values[:, 0], values[:, 1::2] = hertz, rng.normal(snr_db - 70, 0.5, (POINTS, 4))
            text = top + rows % tuple(values.ravel().tolist()) + end
            (folder / f"{name}_x={1000 * x_m:.3f}mm.{suffix}").write_text(text)


def calibrate(path: Path, *options: str) -> tuple[float, float, str]:
    """Seconds, peak megabytes and the model chosen."""
    command = [sys.executable, "-m", "pinchlab", "calibrate", str(path), "--json", *options]
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE) as child:
        assert child.stdout
        model = json.load(child.stdout)["model"]
        usage = os.wait4(child.pid, 0)[2]
    megabytes = usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
    return time.perf_counter() - start, megabytes, model


def main() -> None:
    print("targets: 100 by 1,000 in 10 s and 1,000 MB; 10 times the rows, about 10 times the cost")
    print(f"{'clients':>8}{'positions':>11}{'seconds':>9}{'MB':>6}  model")
    with tempfile.TemporaryDirectory() as folder:
        for clients, positions in SIZES:
            write_sweep(path := Path(folder, "sweep.csv"), clients, positions)
            seconds, megabytes, model = calibrate(path)
            print(f"{clients:8}{positions:11}{seconds:9.2f}{megabytes:6.0f}  {model}", flush=True)
    print(f"\ntarget: 1,000 files of {POINTS:,} points in 30 s and 1,000 MB")
    print(f"{'clients':>8}{'files':>11}{'seconds':>9}{'MB':>6}  format")
    for clients, positions, suffix in FOLDERS:
        with tempfile.TemporaryDirectory() as folder:
            write_traces(path := Path(folder, "traces"), clients, positions, suffix)
            seconds, megabytes, _ = calibrate(path)
        files = clients * positions
        print(f"{clients:8}{files:11}{seconds:9.2f}{megabytes:6.0f}  {suffix}", flush=True)


if __name__ == "__main__":
    main()
