"""Reports that share one folder of figures keep their own files."""

import csv
import re
import shutil
from urllib.parse import unquote

import pytest

from pinchlab.controller.reporting import page
from pinchlab.controller.reporting.comparison import write_comparison
from pinchlab.controller.reporting.report import write_report
from tests.controller.reporting.runs import Script


@pytest.fixture(autouse=True)
def no_pictures(monkeypatch):
    """Rendering takes most of the time, and these tests read only the data."""
    monkeypatch.setattr(page, "inline_svg", lambda *_: "")
    monkeypatch.setattr(page, "save_pdf_and_png", lambda *_: None)


def run(folder, accuracy, **manifest):
    script = Script(folder, 4, **manifest)
    script.steps, script.train_s = 1, 1.0
    return script.test(accuracy).end()


def linked_accuracies(report):
    [address] = re.findall(r'href="([^"]*learning\.csv)"', report.read_text())
    with (report.parent / unquote(address)).open() as file:
        return [float(row["accuracy"]) for row in csv.DictReader(file)]


@pytest.mark.slow
def test_every_report_links_to_its_own_data_though_the_folders_have_one_name(tmp_path):
    figures, accuracies = tmp_path / "figures", [0.1, 0.2, 0.3]
    runs = [run(tmp_path / str(each) / "seed-0", each) for each in accuracies]

    def write_all():
        reports = [write_report(folder, figures=figures) for folder in runs]
        return reports + [write_comparison(pair, None, figures) for pair in (runs[:2], runs[1:])]

    pages = write_all()
    assert list(map(linked_accuracies, pages)) == [[0.1], [0.2], [0.3], [0.1, 0.2], [0.2, 0.3]]
    names = {path.name for path in figures.iterdir()}
    assert {"learning.csv", "seed-0-learning.csv", "seed-0-2-learning.csv"} < names
    assert write_all() == pages
    assert {path.name for path in figures.iterdir()} == names


def test_a_new_run_in_an_old_run_s_place_does_not_take_its_files(tmp_path):
    figures, folder = tmp_path / "figures", tmp_path / "run"
    first = write_report(run(folder, 0.1), tmp_path / "first.html", figures)
    shutil.rmtree(folder)
    second = write_report(run(folder, 0.2, created="2026-01-02T00:00:00+00:00"), figures=figures)
    assert (linked_accuracies(first), linked_accuracies(second)) == ([0.1], [0.2])


def test_a_file_of_unknown_origin_is_not_overwritten(tmp_path):
    (tmp_path / "learning.pdf").write_text("saved by an earlier release")
    report = write_report(run(tmp_path / "run", 0.4), figures=tmp_path)
    assert linked_accuracies(report) == [0.4]
    assert (tmp_path / "run-learning.csv").exists() and not (tmp_path / "learning.csv").exists()
