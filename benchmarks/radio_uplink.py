"""The radio demo as a user runs it, replayed on the virtual clock, and under faults."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
import psutil
from safetensors.numpy import load_file

from pinchlab import Now, Policy
from pinchlab.controller.experiment.running import run_experiment
from pinchlab.controller.records.run import Run, load_run
from pinchlab.controller.rig.opening import open_rig
from pinchlab.controller.settings.starter import demo_settings

_VARIANTS: dict[str, dict[str, Any]] = {
    "faults": {},
    # Rounds of a few seconds make a carriage of ordinary speed park.
    "follow": {
        "placement": "follow",
        "rig.physics.carriage.grbl_settings": {110: 300_000, 120: 50_000},
        "rig.carriage.speed_m_per_s": 4,
        "rig.carriage.acceleration_m_per_s2": 50,
        "codec": {"name": "none"},
        "strategy.sample_size": 10,
        "rounds": 8,
    },
    "fedraw": {"strategy.name": "fedraw", "strategy.sample_size": 8, "arrivals": 120}
    | {"data.partition": "rare"},
}


class RecordedDraws(Policy):
    """Draws with the q that each round of another run had."""

    def select(self, now: Now) -> dict[str, float]:
        return dict(self.options["q"][now.step])


def describe(run: Run) -> str:
    summary, uploads = run.summary, run.table("arrival")
    line = f"{summary['outcome']}, accuracy {summary['accuracy']:.1%}"
    if summary["predicted_round_time_s"]:
        error = summary["measured_round_time_s"] / summary["predicted_round_time_s"] - 1
        line += f", rounds off by {error:+.1%}"
    share = fmean(8 * u["bytes"] / u["signal_s"] / shannon_bps(u["heard_db"]) for u in uploads)
    lost = sum(u["retries"] for u in uploads) / sum(u["packets"] for u in uploads)
    return (
        f"{line}; {len(uploads)} uploads, their bursts at {share:.0%} of Shannon's rate, "
        f"{lost:.2%} of packets lost"
    )


def shannon_bps(snr_db: float) -> float:
    return float(1e6 * np.log2(1 + 10 ** (snr_db / 10)))


def demo(seed: int, folder: Path) -> str:
    command = [sys.executable, "-m", "pinchlab", "demo", "--mode", "radio", "--seed", str(seed)]
    began = time.monotonic()
    subprocess.run([*command, "--out", folder / "radio"], capture_output=True, check=True)
    wall_s, run = time.monotonic() - began, load_run(folder / "radio")
    plans = (run.folder / f"plan.{each['plan']}.json" for each in run.table("round"))
    options = {"q": [json.loads(plan.read_text())["q"] for plan in plans]}
    replay = {
        "uplink": "virtual",
        "policy": {"name": f"{__file__}:RecordedDraws", "options": options},
    }
    run_experiment(demo_settings("radio", seed, replay), folder / "virtual", report=False)
    own, others = (load_file(folder / name / "model.safetensors") for name in ("radio", "virtual"))
    apart = max(np.abs(own[name] - others[name]).max() for name in own)
    return f"{wall_s:.0f} s, {describe(run)}; weights within {apart:.2g} of the virtual clock's"


def variant(name: str, seed: int, folder: Path) -> str:
    settings = demo_settings("radio", seed, _VARIANTS[name])

    def meddle(event: dict[str, Any]) -> None:
        step = event["round"] if event["event"] == "round" and name == "faults" else None
        if step == 3:
            family = psutil.Process().children(recursive=True)
            max((p for p in family if p.ppid() != os.getpid()), key=lambda p: p.pid).kill()
        elif step == 5:
            rig.mock.inject("blockage", clients=["c05", "c06"], db=40)
        elif step == 8:
            rig.mock.clear_faults()

    with open_rig(settings.rig) as rig:
        run = run_experiment(settings, folder / "run", rig=rig, observer=meddle, report=False)
    return (
        f"{describe(run)}; {len(run.table('refused'))} tasks failed, "
        f"lost {list(run.summary['lost_clients'])}, travelled {run.summary['travel_m']:.1f} m"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3, help="of the demo; the others run on one")
    parser.add_argument("--only", choices=["demo", *_VARIANTS])
    arguments = parser.parse_args()
    print("Targets for the demo: 120 s, 70%, rounds within 10%, the virtual clock's model")
    cases = [("demo", seed) for seed in range(arguments.seeds)] + [(n, 0) for n in _VARIANTS]
    for name, seed in cases:
        if arguments.only in (None, name):
            with tempfile.TemporaryDirectory() as text:
                folder = Path(text)
                line = demo(seed, folder) if name == "demo" else variant(name, seed, folder)
            print(f"{name}, seed {seed}: {line}", flush=True)


if __name__ == "__main__":
    main()
