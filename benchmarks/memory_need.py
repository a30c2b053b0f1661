"""The stated and the real memory and checkpoint of `cnn_mnist` with 120 virtual clients."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from pinchlab.controller.records.folder import CHECKPOINT
from pinchlab.controller.settings.starter import write_starter

CLIENTS = 120
RIG = {
    "waveguide": {"length_m": 10},
    "link": {"bandwidth_hz": 2e7},
    "clients": [
        {"name": f"c{n}", "u_m": 10 * n / CLIENTS, "r_m": 2, "snr_at_1m_db": 20}
        for n in range(CLIENTS)
    ],
}
SCENE = {
    "rig": RIG,
    "uplink": "virtual",
    "model.name": "cnn_mnist",
    "local": {"steps": 1, "batch_size": 4},
    "data.partition": "iid",
    "arrivals": 400,
    "evaluate_every": 400,
    "rounds": 1,
}
CASES: dict[str, dict[str, Any]] = {
    "one round of one client, as the floor": {"strategy.sample_size": 1},
    "FedRAW": {"strategy.name": "fedraw"},
    "FedRAW, top 1%": {"strategy.name": "fedraw", "codec": "top_k"},
    "FedBuff, 8 bits": {"strategy.name": "fedbuff", "codec": "quantize"},
}


def report(name: str, changes: dict[str, Any], folder: Path) -> None:
    sets = [f"--set={key}={json.dumps(value)}" for key, value in (SCENE | changes).items()]
    command = [sys.executable, "-m", "pinchlab", "run", str(write_starter(folder)[0]), *sets]
    stated = json.loads(subprocess.check_output([*command, "--dry-run", "--json"]))["needs"]
    quiet = subprocess.DEVNULL
    run = subprocess.Popen([*command, f"--out={folder / 'run'}"], stdout=quiet, stderr=quiet)
    _, status, usage = os.wait4(run.pid, 0)
    assert status == 0
    print(
        f"{name}: the process took {usage.ru_maxrss * 1024 / 1e6:,.0f} MB, with "
        f"{stated['memory_bytes'] / 1e6:,.0f} stated for its models; the checkpoint "
        f"{(folder / 'run' / CHECKPOINT).stat().st_size / 1e6:,.0f} MB, with "
        f"{stated['checkpoint_bytes'] / 1e6:,.0f} stated",
        flush=True,
    )


def main() -> None:
    for name, changes in CASES.items():
        with tempfile.TemporaryDirectory() as scratch:
            report(name, changes, Path(scratch))


if __name__ == "__main__":
    main()
