"""The manual's examples run as written, and its links lead somewhere."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import pinchlab
from tests.support import ROOT, blocks

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def follow_page(page, folder):
    script = [
        f"cat > {file} <<'END'\n{body}END" if file else body for _, file, body in blocks(page)
    ]
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    command = ["bash", "-ec", "\n".join(script)]
    subprocess.run(command, cwd=folder, env=os.environ | {"PATH": path}, check=True)


def test_a_policy_of_one_s_own(experiment):
    follow_page("policies.md", lab := experiment.parent)
    run = pinchlab.load_run(lab / "runs/mine")
    assert len({name for each in run.table("round")[:4] for name in each["draws"]}) == 12
    assert run.summary["travel_m"] > 0
    assert len(list((lab / "studies/mine").rglob("cell.json"))) == 4


def test_the_tutorial(tmp_path):
    follow_page("tutorial.md", tmp_path)
    lab = tmp_path / "lab"
    for name in ("runs/first/report.html", "plan.png", "both.html", "studies/placement/scores.pdf"):
        assert (lab / name).stat().st_size > 1000
    assert pinchlab.load_run(lab / "runs/mine").summary["accuracy"] > 0.6
    fitted = pinchlab.calibrate(lab / "bench.csv").clients
    assert [fit.u_m for fit in fitted.values()] == pytest.approx([0.95, 2.2, 3.4], abs=0.15)


def test_the_api_example(experiment):
    [(_, _, code)] = blocks("api.md")
    subprocess.run([sys.executable, "-c", code], cwd=experiment.parent, check=True)
    run = pinchlab.load_run(experiment.parent / "runs/notebook")
    assert (run.summary["outcome"], len(run.table("round"))) == ("completed", 3)
    assert "spot_check" in [stage["name"] for stage in run.table("stage")]


def test_every_public_name_exists_and_is_documented():
    page = (ROOT / "docs" / "api.md").read_text()
    for name in pinchlab.__all__:
        assert getattr(pinchlab, name).__name__ == name
        assert name in page


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    targets = re.findall(r"\]\((?!https?:)([^)#\s]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
