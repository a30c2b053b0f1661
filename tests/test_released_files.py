"""What a released version stored opens whole in this one."""

import shutil

import pytest

import pinchlab
from pinchlab.controller.experiment.running import resume_experiment
from pinchlab.controller.settings.experiment import load_experiment
from pinchlab.controller.settings.rig import load_rig
from pinchlab.controller.studies.catalogue import find_study
from tests.support import ROOT

RELEASES = sorted((ROOT / "tests" / "released").iterdir())


@pytest.fixture(params=RELEASES, ids=lambda folder: folder.name)
def stored(request, tmp_path):
    return shutil.copytree(request.param, tmp_path / "stored")


def test_settings_files_load(stored):
    assert len(load_experiment(stored / "experiment.yaml").rig.clients) == 12
    assert not load_rig(stored / "real-rig.yaml").mock
    assert len(find_study(str(stored / "study.yaml"), "quick", stored / "out").unfinished()) == 9


@pytest.mark.parametrize("name", ["fedavg", "fedraw"])
def test_an_interrupted_run_is_read_and_resumed(stored, name):
    run = pinchlab.load_run(stored / name)
    assert run.summary["outcome"] == "interrupted"
    refit = pinchlab.calibrate(run.sweep, model=run.calibration.model)
    for client, fit in run.calibration.clients.items():
        assert refit.clients[client].u_m == pytest.approx(fit.u_m, abs=0.2)
    assert 0 < pinchlab.optimize(calibration=stored / name / "calibration.json").x_m < 10

    resumed = resume_experiment(stored / name)
    assert (resumed.summary["outcome"], resumed.summary["steps"]) == ("completed", 12)
    assert resumed.summary["x_m"] == run.summary["x_m"]
    assert resumed.events[: len(run.events)] == run.events
    assert (stored / name / "report.html").exists()
