"""Whole runs on the examples, judged by metrics other than accuracy."""

import csv
import json
import math

import pytest
import torch
from safetensors.torch import load_file

import pinchlab
from pinchlab.controller.cli.summary import print_summary
from pinchlab.controller.experiment.running import resume_experiment, run_experiment
from pinchlab.controller.reporting.comparison import write_comparison
from pinchlab.controller.reporting.live.state import FolderWatcher
from pinchlab.controller.settings.experiment import load_experiment
from pinchlab.controller.studies.catalogue import find_study
from tests.controller.experiment.support import run_quick
from tests.support import ROOT, run_cli

EXAMPLES = ROOT / "examples"
REGRESSION = EXAMPLES / "regression" / "experiment.yaml"
# Typed clients need no sweep.
RIG = {
    "waveguide": {"length_m": 10},
    "link": {"bandwidth_hz": 1e6},
    "clients": [{"name": f"c{u}", "u_m": u, "r_m": 1, "snr_at_1m_db": 20} for u in (1, 4, 6, 9)],
}


def misses(run):
    return [test["metrics"]["miss_m"] for test in run.table("evaluate")]


@pytest.mark.slow
def test_the_regression_example_stops_at_its_target_and_is_reported(tmp_path, capsys):
    run = pinchlab.train(REGRESSION, tmp_path / "run")
    summary, (*before, last) = run.summary, misses(run)
    assert last <= 0.35 < min(before) and 1 < summary["steps"] < 40
    assert (summary["accuracy"], summary["warnings"]) == (None, [])
    assert summary["time_to_target_s"] == summary["train_s"]

    print_summary(run)
    assert f"miss_m   {last:.4g} (" in capsys.readouterr().out
    page = (run.folder / "report.html").read_text()
    assert f"test miss_m was {last:.4g}" in page and "target of 0.35 was first met" in page
    live = FolderWatcher(run.folder).poll()["run"]
    assert [value for _, value in live["tests"]] == misses(run) and not live["goal"]["is_share"]

    # A target that is already met trains no more, whichever metric it names.
    met = {"target": {"metric": "r2", "at_least": 0.9}}
    assert resume_experiment(run.folder, met, report=False).summary["steps"] == summary["steps"]
    further = {"target": {"metric": "miss_m", "at_most": 0.01}, "rounds": summary["steps"] + 1}
    longer = resume_experiment(run.folder, further, report=False).summary
    assert (longer["steps"], longer["time_to_target_s"]) == (summary["steps"] + 1, None)


@pytest.mark.slow
def test_the_fine_tuning_example_uploads_only_its_head_in_8_bits(tmp_path):
    folder = EXAMPLES / "fine_tuning"
    run = pinchlab.train(folder / "experiment.yaml", tmp_path, changes={"rounds": 6})
    assert run.table("evaluate")[0]["accuracy"] < 0.5 and run.summary["accuracy"] > 0.9
    head = 4 * (48 + 1)
    assert all(head <= arrival["bytes"] < 1.25 * head for arrival in run.table("arrival"))
    model = load_file(tmp_path / "model.safetensors")
    for name, frozen in load_file(folder / "backbone.safetensors").items():
        assert torch.equal(model[f"0.{name}"], frozen)


@pytest.mark.slow
def test_fedprox_without_its_pull_is_fedavg(tmp_path):
    def loss(name, changes):
        changes = {"rig": RIG, "rounds": 2, "local.steps": 5} | changes
        settings = load_experiment(EXAMPLES / "fedprox" / "experiment.yaml", changes)
        return run_experiment(settings, tmp_path / name, report=False).summary["metrics"]["loss"]

    plain = loss("plain", {"local.train": None, "local.options": {}})
    assert loss("none", {"local.options.mu": 0}) == pytest.approx(plain, rel=1e-6)
    assert loss("given", {}) > plain + 1e-4


@pytest.mark.slow
def test_a_study_and_a_comparison_take_the_lower_error_for_the_better(tmp_path):
    study = {
        "experiment": str(REGRESSION),
        "set": {"rig": RIG, "rounds": 3, "target.at_most": 1.0, "stop_at_target": False},
        "variants": {"slow": {"local.learning_rate": 1e-5}, "quick": {}},
        "seeds": 2,
        "score_window": 0,
    }
    (tmp_path / "study.yaml").write_text(json.dumps(study))
    shown = run_cli("study", tmp_path / "study.yaml", "--out", tmp_path, "--workers", 1).stdout
    assert "miss_m" in shown and "0 of 2 reached" in shown and "accuracy" not in shown
    with (tmp_path / "summary.csv").open() as file:
        rows = {(row["variant"], row["metric"]): row for row in csv.DictReader(file)}
    assert [rows[name, "time_to_target_s"]["missed_target"] for name in study["variants"]] == [
        *"20"
    ]
    slow, quick = (sorted(tmp_path.glob(f"cells/{name}-*/*")) for name in study["variants"])
    ends = [misses(pinchlab.load_run(folder))[-1] for folder in quick]
    assert float(rows["quick", "miss_m"]["mean"]) == pytest.approx(sum(ends) / 2)

    resume_experiment(slow[0], {"target.at_most": 0.5}, report=False)
    level = pinchlab.load_run(quick[0]).summary["mean_metrics"]["miss_m"]
    page = write_comparison([slow[0], quick[0]], tmp_path / "both.html").read_text()
    assert f"The level is {level:.4g} miss_m: the worst late mean" in page


@pytest.mark.slow
def test_a_study_warns_when_it_times_unlike_losses(tmp_path):
    study = {
        "experiment": str(REGRESSION),
        "set": {"rig": RIG, "rounds": 1, "target": {"metric": "loss", "at_most": 0.1}},
        "variants": {"squared": {}, "absolute": {"local.loss": "torch.nn:L1Loss"}},
        "seeds": 1,
    }
    (tmp_path / "study.yaml").write_text(json.dumps(study))
    said = run_cli("study", tmp_path / "study.yaml", "--out", tmp_path, "--workers", 1).stderr
    assert "local.loss differs" in said


@pytest.mark.slow
def test_fedraw_takes_bands_of_the_target_for_labels(tmp_path):
    changes = {"rig": RIG, "strategy": {"name": "fedraw", "sample_size": 3}, "arrivals": 50}
    changes |= {"data.partition": "rare", "data.rare_labels": [9], "data.rare_holders": 1}
    changes |= {"target": None, "stop_at_target": False, "local.steps": 5}
    run = pinchlab.train(REGRESSION, tmp_path, changes=changes)
    [rare] = [join["client"] for join in run.table("join") if join["label_counts"][9]]
    held = next(event for event in run.table("aggregate") if rare in event["buffer"])
    assert held["weights"][held["buffer"].index(rare)] == max(held["weights"])
    assert math.isfinite(run.summary["metrics"]["rmse"])
    assert "test rmse was" in (tmp_path / "report.html").read_text()


@pytest.mark.slow
def test_a_metric_that_is_no_number_meets_no_target_and_is_warned_of(tmp_path):
    (tmp_path / "my.py").write_text("def void(outputs, targets): return float('-inf')")
    changes = {"rig": RIG, "rounds": 2, "metrics.miss_m": f"{tmp_path}/my.py:void"}
    summary = pinchlab.train(REGRESSION, tmp_path / "run", changes=changes).summary
    assert (summary["steps"], summary["time_to_target_s"]) == (2, None)
    assert [each.split(".")[0] for each in summary["warnings"]] == [
        "miss_m was not a finite number at the last test"
    ]


def test_a_fault_that_shows_only_in_training_stops_a_dry_run_and_a_run(experiment):
    (experiment.parent / "net.py").write_text("""
from torch import nn
class Net(nn.Linear):
    def __init__(self, bias):
        assert bias is False
        super().__init__(784, 10, bias)
    def forward(self, x):
        logits = super().forward(x.flatten(1))
        return (logits, x) if self.training else logits
""")
    model = "--set=model.name=net.py:Net", "--set=model.options.bias=no"
    assert "in training mode" in run_cli("run", experiment, "--dry-run", *model, status=2).stderr
    with pytest.raises(pinchlab.InputError, match="in training mode"):
        run_quick(experiment, changes={"model": {"name": "net.py:Net", "options": {"bias": False}}})
    assert not (experiment.parent / "run").exists()


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"target_accuracy": 0.7}, "target or target_accuracy, not both"),
        ({"target_accuracy": 0.7, "target": None}, "a regression has no accuracy"),
        ({"target": None}, "stop_at_target needs"),
        ({"target.at_least": 1}, "at_least or at_most, and not both"),
        ({"target": {"metric": "loss", "at_least": 1}}, "a lower loss is better"),
        ({"target": {"metric": "macro_f1", "at_least": 80}}, "runs from 0 to 1"),
        ({"target.metric": "miss"}, "this run has no miss; it has rmse, mae, r2, loss, miss_m"),
        ({"target": {"metric": "accuracy", "at_least": 0.5}, "metrics": {}}, "has no accuracy"),
        ({"metrics.loss": "locating.py:miss_m"}, "reports a loss of its own"),
    ],
)
def test_a_target_that_cannot_be_judged_is_refused(tmp_path, changes, cause):
    with pytest.raises(pinchlab.InputError, match=cause):
        pinchlab.train(REGRESSION, tmp_path, changes={"rig": RIG} | changes)


@pytest.mark.slow
def test_a_papers_study_refuses_a_regression(tmp_path):
    with pytest.raises(pinchlab.InputError, match="give a regression a study file"):
        find_study("fedraw", "quick", tmp_path, ["data.task=regression"])
