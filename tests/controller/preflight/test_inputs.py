import subprocess
import sys

import pytest

from pinchlab import InputError
from pinchlab.controller.preflight.forecast import forecast
from pinchlab.controller.settings.experiment import load_experiment
from tests.controller.experiment.support import QUICK, run_quick
from tests.support import run_cli, run_json


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"placement": 11}, "placement: the carriage may park at"),
        ({"placement": "middle"}, "placement: .*'centre'"),
        ({"sampling": "best"}, "sampling"),
        ({"rig.physics.sead": 1}, "sead: unknown key; did you mean seed"),
        ({"rig": "absent.yaml"}, "absent.yaml: No such file"),
        ({"strategy.name": "fedraw", "strategy.sample_size": 13}, "never fill"),
        ({"uplink": "native", "rig": "real-rig.yaml"}, "would run on this host"),
        ({"server.bind": "tcp://0.0.0.0:5555"}, "other hosts"),
        ({"sweep.min_stops": 30}, "above max_stops"),
        ({"calibration.file": "absent.json"}, "absent.json"),
        ({"data.path": "absent.npz"}, "absent.npz"),
        ({"model.name": "absent.py:make"}, "absent.py"),
    ],
)
def test_bad_settings_are_refused_before_a_folder_is_made(experiment, changes, message):
    with pytest.raises(InputError, match=message):
        run_quick(experiment, changes=changes)
    assert not (experiment.parent / "run").exists()


def test_an_override_reaches_through_the_rig_file_into_the_physics(experiment):
    settings = load_experiment(experiment, ["rig.physics.clients=5", "rig.physics.seed=7"])
    assert (len(settings.rig.clients), settings.rig.physics.seed) == (5, 7)


def test_keywords_may_be_in_any_case(experiment):
    settings = load_experiment(
        experiment, ["uplink=Virtual", "placement=FEED", "data.partition=IID"]
    )
    assert (settings.uplink, settings.placement, settings.data.partition) == (
        "virtual",
        "feed",
        "iid",
    )


def test_nothing_is_overwritten(experiment):
    experiment.write_text(mine := experiment.read_text() + "# mine\n")
    assert "already exists" in run_cli("init", experiment.parent, status=2).stderr
    assert experiment.read_text() == mine
    run_quick(experiment)
    with pytest.raises(InputError, match="pinchlab resume"):
        run_quick(experiment)


def test_a_dry_run_opens_nothing(experiment):
    changes = ["--set=rig=real-rig.yaml", "--set=rig.carriage.port=/dev/no-such-port"]
    expected = run_json("run", experiment, "--dry-run", *changes, cwd=experiment.parent)
    assert (expected["rig"], len(expected["moves_m"])) == ("real", 11)
    assert expected["duration_s"] == pytest.approx(expected["rig_s"] + expected["train_s"])
    assert not (experiment.parent / "runs").exists()
    assert not any("mock" in each for each in expected["assumptions"])


def test_a_dry_run_says_why_a_mock_is_done_sooner_than_its_rig_time(experiment):
    wired = forecast(load_experiment(experiment, {"rig.physics.carriage.time_scale": 20}))
    assert "this mock runs 20 times as fast" in wired.assumptions[-1]
    assert "this mock takes no time" in forecast(load_experiment(experiment, QUICK)).assumptions[-1]


def test_a_dry_run_allows_a_scan_no_more_than_a_step_a_millisecond(experiment):
    def scanned(time_scale):
        changes = {"sweep.method": "continuous", "rig.physics.carriage.time_scale": time_scale}
        return forecast(load_experiment(experiment, changes))

    real, under_limit, instant = scanned(1), scanned(5), scanned(1e6)
    measuring_s = (real.duration_s - under_limit.duration_s) / (1 - 1 / 5)
    rest_s = real.duration_s - measuring_s
    # Out and back along 10 m, at 1 m/s.
    assert instant.duration_s - rest_s == pytest.approx(20, abs=0.5)
    assert instant.rig_s == real.rig_s > measuring_s > 200
    assert "no more than 1 m/s" in instant.assumptions[-1]
    assert "m/s" not in under_limit.assumptions[-1]


def test_a_dry_run_foretells_the_moves_and_with_a_calibration_the_time(experiment):
    known = {"rounds": 40, "rig.physics.efficiency": 0.6, "calibration.efficiency": 0.6}
    moves_m = forecast(load_experiment(experiment, QUICK)).moves_m
    run = run_quick(experiment, changes=known)
    assert [reading["x_m"] for reading in run.table("reading")][:10] == pytest.approx(moves_m[:10])
    saved = QUICK | known | {"calibration.file": "run/calibration.json"}
    expected = forecast(load_experiment(experiment, saved))
    assert expected.train_s == pytest.approx(run.summary["train_s"], rel=0.15)


@pytest.mark.slow
def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "pinchlab", "--help"]
    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    modules = {line.rpartition("|")[2].strip() for line in imports.splitlines()}
    assert "typer" in modules
    assert not modules & {"torch", "scipy", "matplotlib"}
