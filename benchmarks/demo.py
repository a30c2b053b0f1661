"""Both demos as a user runs them: time, memory, accuracy, prediction, and what is left behind."""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

from pinchlab.controller.records.run import load_run
from pinchlab.mocks.physics import World
from pinchlab.mocks.settings import MockSettings


def measure(mode: str, seed: int, folder: Path) -> str:
    command = [sys.executable, "-m", "pinchlab", "demo", "--json", "--out", str(folder)]
    began, family, peak = time.monotonic(), set(), 0
    with psutil.Popen(
        [*command, "--mode", mode, "--seed", str(seed)],
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
    ) as demo:
        while demo.poll() is None:
            with suppress(psutil.Error, subprocess.TimeoutExpired):
                family |= set(members := [demo, *demo.children(recursive=True)])
                # Proportional: pages that forked clients share count once.
                peak = max(peak, sum(each.memory_full_info().pss for each in members))
                demo.wait(1)
        summary, wall_s = json.load(demo.stdout), time.monotonic() - began
    left = sum(each.is_running() for each in family)
    line = (
        f"{mode}, seed {seed}: {summary['outcome']} in {wall_s:.1f} s, {peak / 1e9:.2f} GB, "
        f"accuracy {summary['accuracy']:.1%}, {left} processes left"
    )
    run = load_run(folder)
    assert run.calibration and run.calibration.latency
    truth = World(MockSettings.model_validate(run.manifest.settings["rig"]["physics"]))
    line += f"; efficiency off by {run.calibration.latency.efficiency / truth.efficiency - 1:+.1%}"
    if mode == "sync":
        error = summary["measured_round_time_s"] / summary["predicted_round_time_s"] - 1
        line += f"; rounds off by {error:+.1%} under {len(run.table('plan'))} plan(s)"
    return line


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3)
    print("Targets: 60 s, 3 GB, 70%, no process left, efficiency and rounds within 5%")
    for seed in range(parser.parse_args().seeds):
        for mode in ("sync", "fedraw"):
            with tempfile.TemporaryDirectory() as folder:
                print(measure(mode, seed, Path(folder)), flush=True)


if __name__ == "__main__":
    main()
