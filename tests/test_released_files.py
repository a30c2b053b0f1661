"""What a released version stored, and what was written against it, works in this one."""

import json
import shutil
import subprocess
import sys

import pytest

import pinchlab
from pinchlab.controller.experiment.running import resume_experiment
from pinchlab.controller.records.events import counted, read_events
from pinchlab.controller.settings.experiment import load_experiment
from pinchlab.controller.settings.rig import load_rig
from pinchlab.controller.studies.catalogue import find_study
from tests.support import ROOT, run_cli, run_json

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
    assert_same_training(resumed.events, pinchlab.load_run(stored / f"{name}-finished").events)


@pytest.mark.parametrize("name", ["fedavg", "fedraw"])
def test_a_finished_run_is_reported_and_lengthened(stored, name):
    folder = stored / f"{name}-finished"
    assert resume_experiment(folder).summary["steps"] == 12
    assert "The rig was a mock" in (folder / "report.html").read_text()
    longer = resume_experiment(folder, ["rounds=30", "arrivals=30"], report=False)
    assert_same_training(
        longer.events, counted(read_events(stored / f"{name}-lengthened.jsonl")[0])
    )


def assert_same_training(events, released):
    """Every key that the release logged has the same value. Another CPU may train differently."""
    kinds = {"round": 1e-9, "arrival": 1e-9, "aggregate": 1e-9, "evaluate": 0.01}
    now, then = ([e for e in log if e["event"] in kinds] for log in (events, released))
    assert len(now) == len(then) > 12
    for new, old in zip(now, then, strict=True):
        for key in old.keys() - {"seq"}:
            assert new[key] == pytest.approx(old[key], abs=kinds[old["event"]]), (key, old)


def test_a_problem_file_has_the_same_answer(stored):
    plan = run_json("optimize", stored / "problem.yaml")
    released = json.loads((stored / "problem-plan.json").read_text())
    for key in ("x_m", "q", "objective", "round_time_s", "convergence_factor"):
        assert plan[key] == pytest.approx(released[key], rel=1e-5)
    assert plan["allowed_m"] == released["allowed_m"]
    assert plan.keys() >= released.keys()


def test_a_finished_study_is_not_run_again(stored):
    study = find_study(str(stored / "typed-study.yaml"), "quick", stored / "typed-study")
    assert (len(study.cells[""]), study.unfinished()) == (1, [])


def test_a_key_that_a_finished_study_never_had_is_a_change_unless_it_is_the_default(stored):
    def study(access):
        given = str(stored / "typed-study.yaml"), "quick", stored / "typed-study"
        return find_study(*given, [f"rig.link.access={access}"])

    assert study("dedicated").unfinished() == []
    with pytest.raises(pinchlab.InputError, match=r"rig\.link\.access"):
        study("shared").unfinished()


def test_an_open_rig_still_estimates_a_move(stored):
    with pinchlab.open_rig(stored / "rig.yaml", changes={"physics.clients": 1}) as rig:
        assert rig.move_time_s(0, 1) > 1 / rig.settings.carriage.speed_m_per_s


def test_a_notebook_runs(stored):
    subprocess.run([sys.executable, "programs/notebook.py"], cwd=stored, check=True)
    run = pinchlab.load_run(stored / "runs/notebook")
    assert (run.summary["outcome"], len(run.table("round"))) == ("completed", 3)


def test_an_own_model_loader_and_strategy_train(stored):
    changes = {"uplink": "virtual", "strategy.name": "median.py:Median"}
    run = pinchlab.train(stored / "programs/experiment.yaml", stored / "own", changes=changes)
    first, *_, last = run.table("evaluate")
    assert last["accuracy"] > first["accuracy"] + 0.1


def test_an_own_carriage_and_radio_are_swept(stored):
    (stored / "programs/rig.yaml").write_text("""
waveguide: {length_m: 0.2}
link: {bandwidth_hz: 1.0e+6}
carriage:
  {driver: "stage.py:SimulatedStage", port: own, options: {length_m: 0.2},
   speed_m_per_s: 1, settle_s: 0}
radios: {desk: {source: "radio.py:ToneRadio", sample_rate_hz: 1.0e+6}}
clients: [{name: a, radio: desk, tone_hz: 100.0e+3}]
""")
    run_cli("sweep", "--rig", stored / "programs/rig.yaml", "--out", stored / "swept", "--stops", 5)
    levels = [
        float(row.split(",")[2]) for row in (stored / "swept/sweep.csv").read_text().split()[1:]
    ]
    assert levels == pytest.approx([20] * 5, abs=0.5)
