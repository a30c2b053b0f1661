"""A synchronous round of 10 clients with no training, beside bare pyzmq and beside Flower.

`make bench BENCHMARKS=round_overhead` installs Flower in an environment of its own, and runs this.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

from pinchlab._sockets import create_keys

ROUNDS = {0.1: 150, 4.8: 20, 45.0: 3}
"""Timed rounds of each pass, by megabytes."""
FLOWER_ROUNDS = {0.1: 40, 4.8: 8, 45.0: 3}
PASSES = {0.1: 5, 4.8: 2, 45.0: 2}
WARM_UP_ROUNDS = 1
QUIET = {"FLWR_TELEMETRY_ENABLED": "0", "FLWR_DISABLE_UPDATE_CHECK": "1", "no_proxy": "127.0.0.1"}


@dataclass
class Figures:
    round_s: list[float] = field(default_factory=list)
    peak_mib: float = 0.0

    @property
    def ms(self) -> float:
        return 1000 * statistics.median(self.round_s)

    def add(self, python: str, path: str, megabytes: float, rounds: int, *keys: str) -> None:
        size = round(megabytes * 1e6 / 4)
        command = [python, "-m", f"benchmarks.rounds.{path}", size, rounds + WARM_UP_ROUNDS, *keys]
        done = subprocess.run(
            list(map(str, command)), capture_output=True, text=True, env=os.environ | QUIET
        )
        if done.returncode:
            sys.exit(done.stderr)
        result = json.loads(done.stdout.splitlines()[-1])
        self.round_s += result["round_s"][WARM_UP_ROUNDS:]
        self.peak_mib = max(self.peak_mib, result["peak_mib"])

    def __str__(self) -> str:
        return f"{self.ms:9.1f} ms {self.peak_mib:6.0f} MiB"


def beside_the_floor(megabytes: float, *keys: str) -> tuple[Figures, Figures]:
    """The two take turns, so that a drift in the machine's speed falls on both."""
    floor, ours = Figures(), Figures()
    for _ in range(PASSES[megabytes]):
        floor.add(sys.executable, "floor", megabytes, ROUNDS[megabytes], *keys)
        ours.add(sys.executable, "ours", megabytes, ROUNDS[megabytes], *keys)
    return floor, ours


def compare(megabytes: float, flower_python: str | None, keys: str) -> bool:
    floor, ours = beside_the_floor(megabytes)
    print(f"{megabytes:g} MB\n  bare pyzmq        {floor}\n  pinchlab          {ours}")
    floor_curve, ours_curve = beside_the_floor(megabytes, keys)
    print(f"  bare pyzmq, CURVE {floor_curve}\n  pinchlab, CURVE   {ours_curve}")
    allowed_ms = 1.3 * floor.ms + 5
    checks = {f"{ours.ms:.1f} ms, at most {allowed_ms:.1f}": ours.ms <= allowed_ms}
    if flower_python:
        flower = Figures()
        flower.add(flower_python, "flower", megabytes, FLOWER_ROUNDS[megabytes])
        print(f"  Flower            {flower}")
        speed, memory = flower.ms / ours.ms, ours.peak_mib / flower.peak_mib
        if megabytes >= 4.8:
            checks[f"{speed:.1f} times as fast as Flower, at least 5"] = speed >= 5
        if megabytes >= 45:
            checks[f"{memory:.2f} of Flower's memory, at most 0.25"] = memory <= 0.25
    for check, met in checks.items():
        print(f"  {'met' if met else 'MISSED'}: {check}", flush=True)
    return all(checks.values())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    found = os.environ.get("FLOWER_PYTHON")
    parser.add_argument("--flower", default=found, help="a Python interpreter that has flwr")
    parser.add_argument("--megabytes", type=float, nargs="+", choices=ROUNDS, default=ROUNDS)
    options = parser.parse_args()
    if not options.flower:
        print("Flower is left out: give --flower to compare with it.")
    with tempfile.TemporaryDirectory() as keys:
        for name in ("server", "client"):
            create_keys(Path(keys), name)
        met = [compare(megabytes, options.flower, keys) for megabytes in options.megabytes]
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
