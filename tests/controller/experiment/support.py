import json
import subprocess
import time

from safetensors.numpy import load_file

from pinchlab.controller.experiment.running import run_experiment
from pinchlab.controller.settings.experiment import load_experiment
from tests import forked
from tests.support import PINCHLAB

QUICK = {"uplink": "virtual", "rounds": 3, "local.steps": 2, "data.samples_per_client": 64}
FEDRAW = {"strategy.name": "fedraw", "strategy.sample_size": 4, "data.partition": "rare"}
# Few readings, a wide link and four clients keep runs over real sockets short.
BRIEF = {"sweep.readings": 3, "calibration.probes": 2}
# The mock's carriage takes a tenth of its usual time, unless it moves while clients upload.
HASTY_CARRIAGE = {"rig.physics.carriage.time_scale": 500}
SMALL = BRIEF | HASTY_CARRIAGE | {"rig.physics.clients": 4, "rig.physics.bandwidth_hz": 2e7}
# For a run over real sockets whose test is not about measuring, but which needs curves.
FEW_STOPS = {"sweep.min_stops": 6, "sweep.max_stops": 6, "sweep.ripple_stops": 0}


def run_quick(experiment, name="run", changes=None, **options):
    settings = load_experiment(experiment, QUICK | (changes or {}))
    # QUICK itself has keys that some modes do not use.
    usual = {"report": False, "warn_of_unused_keys": False}
    return run_experiment(settings, experiment.parent / name, **(usual | options))


def warned(run, code):
    """The run's warning events that have this code."""
    return [each for each in run.table("warning") if each["code"] == code]


def sets(changes):
    return [f"--set={key}={json.dumps(value)}" for key, value in changes.items()]


def model_bytes(folder):
    return {name: t.tobytes() for name, t in load_file(folder / "model.safetensors").items()}


def start(*arguments, popen=forked.popen):
    """Start a command. With `popen=subprocess.Popen`, it and its children are new interpreters."""
    command = [*PINCHLAB, *map(str, arguments)]
    return popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def wait_until(condition, process=None, timeout_s=200):
    deadline = time.monotonic() + timeout_s
    while not condition():
        assert not process or process.poll() is None, process.communicate()
        assert time.monotonic() < deadline
        time.sleep(0.02)


def logged(folder, event):
    path = folder / "events.jsonl"
    return path.read_text().count(f'"event": "{event}"') if path.exists() else 0
