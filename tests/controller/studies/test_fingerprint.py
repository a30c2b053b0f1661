"""A study knows what its cells ran on, and never pools cells that differ in it."""

import csv
import json
import shutil
from dataclasses import replace
from threading import Event

import numpy as np
import pytest

from pinchlab import InputError, load_run
from pinchlab.controller.studies import cluster, fingerprint
from pinchlab.controller.studies.catalogue import find_study
from pinchlab.controller.studies.findings import Findings
from pinchlab.controller.studies.fingerprint import FINGERPRINT, inputs_of, this_release
from pinchlab.controller.studies.results import CellResult, run_cell
from pinchlab.controller.studies.running import run_study
from tests.support import ROOT

CLIENTS = [{"name": f"c{u}", "u_m": u, "r_m": 1, "snr_at_1m_db": 20} for u in (1, 4, 9)]
EXPERIMENT = {
    "rig": {"waveguide": {"length_m": 10}, "link": {"bandwidth_hz": 1e6}, "clients": CLIENTS},
    "uplink": "virtual",
    "rounds": 3,
    "local": {"steps": 1},
    "data": {"samples_per_client": 32},
    "metrics": {"mine": "own.py:mine"},
}
OWN = """
from parts.numbers import VALUE

def mine(outputs, targets):
    return VALUE
"""
IDX = ("train-images-idx3-ubyte", "train-labels-idx1-ubyte")


@pytest.fixture
def lab(tmp_path):
    lab = tmp_path / "lab"
    (lab / "parts").mkdir(parents=True)
    (lab / "idx").mkdir()
    (lab / "experiment.yaml").write_text(json.dumps(EXPERIMENT))
    (lab / "own.py").write_text(OWN)
    (lab / "parts/numbers.py").write_text("VALUE = 1.0\n")
    for name in ("file.json", "data.npz", "rows.csv", *(f"idx/{name}" for name in IDX)):
        (lab / name).write_text("contents")
    return lab


def study_in(lab, seeds=1, rerun_changed=False, **changes):
    given = {"experiment": "experiment.yaml", "seeds": seeds, "set": changes}
    (lab / "study.yaml").write_text(json.dumps(given))
    study = find_study(str(lab / "study.yaml"), "quick", lab / "out")
    return replace(study, rerun_changed=rerun_changed)


def run_here(cell, **options):
    return run_cell(cell.settings, cell.fingerprint, cell.folder, **options)


def interrupt(cell):
    cancel = Event()

    def observe(event):
        if event["event"] == "round":
            cancel.set()

    assert run_here(cell, cancel=cancel, observer=observe).outcome == "interrupted"


@pytest.fixture
def in_process(monkeypatch):
    """Run a study's cells here, and draw nothing."""

    def run_locally(cells, workers, cancel, ended):
        for cell in cells:
            run_here(cell)

    monkeypatch.setattr("pinchlab.controller.studies.local.run_locally", run_locally)
    monkeypatch.setattr("pinchlab.controller.studies.figures.write_figures", lambda *_: None)


def files_in(folder):
    return {p.relative_to(folder): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


def rows_of(path):
    with path.open() as file:
        return list(csv.DictReader(file))


CODE_KEYS = [
    *("policy.name", "codec.name", "model.name", "data.loader"),
    *("local.optimizer", "local.loss", "local.train", "metrics.other"),
]
STAGE = {"driver": "own.py:mine", "port": "own"}
ON_A_RIG = {
    "uplink": "paced",
    "rig.carriage": STAGE,
    "rig.radios": {"desk": {"source": "own.py:mine", "sample_rate_hz": 1e6}},
    "rig.clients.0": {"name": "a", "radio": "desk", "tone_hz": 1e5},
}


@pytest.mark.parametrize(
    ("changes", "edited", "key"),
    [
        *(({key: "own.py:mine"}, "parts/numbers.py", key) for key in CODE_KEYS),
        ({"model.name": "own:mine"}, "own.py", "model.name"),
        (ON_A_RIG, "own.py", "rig.carriage.driver"),
        (ON_A_RIG, "own.py", "rig.radios.desk.source"),
        ({"calibration.file": "file.json"}, "file.json", "calibration.file"),
        ({"calibration.geometry": "rows.csv"}, "rows.csv", "calibration.geometry"),
        ({"rig.clients.1": {"name": "b", "curve": "rows.csv"}}, "rows.csv", "rig.clients.1.curve"),
        ({"data.path": "data.npz"}, "data.npz", "data.path"),
        ({"data.path": "idx"}, f"idx/{IDX[1]}", "data.path"),
        ({"data.path": f"idx/{IDX[0]}"}, f"idx/{IDX[1]}", "data.path"),
        (
            {"data.loader": "own.py:mine", "data.options.a": "rows.csv"},
            "rows.csv",
            "data.options.a",
        ),
    ],
)
def test_an_edit_to_any_named_file_is_seen_and_refused(lab, changes, edited, key):
    changes = {"metrics": {}} | changes
    [cell] = study_in(lab, **changes).unfinished()
    CellResult.of(cell.settings, outcome="completed").save(cell.folder)
    cell.fingerprint.save(cell.folder / FINGERPRINT)
    for unrelated in ("notes.py", "idx/notes.txt"):
        (lab / unrelated).write_text("x = 1")
    assert study_in(lab, **changes).unfinished() == []

    with (lab / edited).open("a") as file:
        file.write("\nEDITED = True\n")
    study = study_in(lab, seeds=2, **changes)
    assert key in cell.fingerprint.changed_inputs(study.cells[""][0].fingerprint)
    with pytest.raises(InputError, match="--rerun-changed"):
        study.unfinished()


def test_a_large_file_that_is_rewritten_gets_a_new_digest(lab):
    def digest(seed):
        (lab / "data.npz").write_bytes(np.random.default_rng(seed).bytes(2**21 + seed))
        return study_in(lab, **{"data.path": "data.npz"}).cells[""][0].fingerprint

    assert digest(0) == digest(0) != digest(1)


@pytest.mark.slow
def test_rerunning_changed_cells_keeps_the_old_ones_and_pools_only_the_new(lab, in_process):
    study = study_in(lab)
    run_study(study, cancel=Event())
    folder = study.cells[""][0].folder
    before = files_in(folder)
    (lab / "parts/numbers.py").write_text("VALUE = 20.0\n")
    with pytest.raises(InputError, match=r"metrics\.mine.*numbers\.py"):
        run_study(study_in(lab, seeds=2), cancel=Event())
    assert files_in(folder) == before

    assert run_study(study_in(lab, seeds=2, rerun_changed=True), cancel=Event()).replaced == 1
    assert [row["mine"] for row in rows_of(lab / "out/results.csv")] == ["20.0", "20.0"]
    assert files_in(lab / "out/replaced" / folder.parent.name / "seed-0.1") == before
    assert study_in(lab, seeds=2, rerun_changed=True).unfinished() == []


@pytest.mark.slow
def test_an_unfinished_cell_starts_again_once_its_code_is_edited(lab, in_process):
    [cell] = study_in(lab).unfinished()
    interrupt(cell)
    (lab / "parts/numbers.py").write_text("VALUE = 20.0\n")
    assert run_study(study_in(lab), cancel=Event()).replaced == 1
    assert {test["metrics"]["mine"] for test in load_run(cell.folder).table("evaluate")} == {20}


def test_a_cell_does_not_run_on_files_edited_since_the_study_started(lab):
    [cell] = study_in(lab).unfinished()
    (lab / "parts/numbers.py").write_text("VALUE = 20.0\n")
    result = run_here(cell)
    assert (result.outcome, "metrics.mine" in result.error) == ("failed", True)
    assert len(study_in(lab).unfinished()) == 1


@pytest.mark.slow
def test_a_moved_study_goes_on_with_the_files_in_its_new_place(lab, in_process):
    first, second = study_in(lab, seeds=2).unfinished()
    run_here(first)
    interrupt(second)
    moved = lab.rename(lab.with_name("moved"))
    (moved / "own.py").write_bytes(OWN.replace("\n", "\r\n").encode())
    study = study_in(moved, seeds=2)
    [cell] = study.unfinished()
    result = run_study(study, cancel=Event())
    assert (result.replaced, result.findings[""].outcomes) == (0, {"completed": 2})
    assert len(load_run(cell.folder).table("resume")) == 1


def run_as_on_a_cluster(cell):
    inputs = inputs_of(cell.settings)
    files = cluster._run_in_scratch(
        cell.settings.model_dump(mode="json"),
        cell.fingerprint.model_dump(mode="json"),
        cluster._scratch_paths(inputs),
        {each.key: cluster._read(each) for each in inputs},
    )
    return json.loads(files["cell.json"]), files


@pytest.mark.slow
def test_a_cluster_s_worker_gets_the_local_modules_and_must_have_the_same_pinchlab(
    lab, monkeypatch
):
    [cell] = study_in(lab).unfinished()
    result, files = run_as_on_a_cluster(cell)
    assert result["outcome"] == "completed"
    assert json.loads(files[FINGERPRINT]) == cell.fingerprint.model_dump()
    monkeypatch.setattr(fingerprint, "this_release", lambda: "0.2.0+another")
    result, _ = run_as_on_a_cluster(cell)
    assert (result["outcome"], "0.2.0+another" in result["error"]) == ("failed", True)


@pytest.mark.slow
def test_files_of_one_folder_share_their_modules_on_a_cluster_s_worker(lab):
    (lab / "own.py").write_text("import parts.numbers as n\nmine = lambda *_: n.VALUE")
    (lab / "net.py").write_text(
        "import parts.numbers\nfrom torch import nn\nparts.numbers.VALUE = 42\n"
        "build = lambda: nn.Sequential(nn.Flatten(), nn.Linear(784, 10))"
    )
    [cell] = study_in(lab, model={"name": "net.py:build"}).unfinished()
    events = map(json.loads, run_as_on_a_cluster(cell)[1]["events.jsonl"].splitlines())
    assert {e["metrics"]["mine"] for e in events if e["event"] == "evaluate"} == {42}


@pytest.mark.slow
def test_a_study_of_an_earlier_release_goes_on_and_its_cells_are_summarised_apart(
    tmp_path, in_process
):
    lab = shutil.copytree(ROOT / "tests/released/format-1", tmp_path / "lab")
    (lab / "typed-study.yaml").write_text("{experiment: typed-experiment.yaml, seeds: 3}")
    study = find_study(str(lab / "typed-study.yaml"), "quick", lab / "typed-study")
    old = study.cells[""][0].folder
    before = files_in(old)
    run_study(study, cancel=Event())
    assert files_in(old) == before

    def counts():
        rows = rows_of(study.folder / "summary.csv")
        return {row["pinchlab_release"]: row["n"] for row in rows if row["metric"] == "accuracy"}

    assert counts() == {this_release(): "2", "no fingerprint": "1"}
    assert all(row["accuracy"] for row in rows_of(study.folder / "results.csv"))
    run_study(replace(study, rerun_changed=True), cancel=Event())
    assert counts() == {this_release(): "3"}


@pytest.mark.slow
def test_an_unfinished_cell_counts_towards_the_time_to_target(lab):
    quick, slow = study_in(lab, seeds=2, target_accuracy=0.99).unfinished()
    run_here(quick)
    interrupt(slow)
    rows = {row.metric: row for row in Findings([quick, slow], 0.25).rows}
    assert (rows["time_to_target_s"].missed, rows["accuracy"].estimate.n) == (2, 1)
