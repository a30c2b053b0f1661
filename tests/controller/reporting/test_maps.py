"""A continuous sweep in the terminal, on the live page and in the report."""

import json
import shutil
from threading import Event

import numpy as np
import pytest

from pinchlab._errors import Interrupted
from pinchlab.calibration.files.saved_sweep import write_sweep
from pinchlab.calibration.sweep import Reading, Sweep
from pinchlab.controller.cli.output import stderr
from pinchlab.controller.cli.progress import RunProgress
from pinchlab.controller.records.run import load_run
from pinchlab.controller.reporting.live.state import FolderWatcher
from pinchlab.controller.reporting.report import write_report
from pinchlab.controller.reporting.run_data import RunData
from pinchlab.controller.settings.starter import write_starter
from tests.controller.experiment.support import run_quick
from tests.controller.reporting.runs import Script, words

SHORT = {"rig.physics.length_m": 2, "rig.physics.clients": 4}


@pytest.fixture(scope="module")
def mapped(tmp_path_factory):
    return run_quick(write_starter(tmp_path_factory.mktemp("mapped"))[0], changes=SHORT)


@pytest.fixture
def lone_map(tmp_path):
    """A metre's map. `a` rises by 10 dB a metre under quick fades, and `b` is heard only late."""
    x_m = np.arange(1000) / 1000
    a_db = 10 * x_m + np.where(np.arange(1000) % 2, 3, -3)
    readings = [Reading(x, "a", level) for x, level in zip(x_m, a_db, strict=True)]
    readings += [Reading(x, "b", 7, status="ok" if x >= 0.5 else "no_signal") for x in x_m]
    write_sweep(tmp_path / "sweep.csv", Sweep.of(readings))
    return tmp_path


def test_a_lone_map_is_sent_to_the_page_as_a_hundred_means(lone_map):
    sweep = FolderWatcher(lone_map).poll()["sweep"]
    middles_m = 0.0045 + np.arange(100) / 100
    assert sweep["positions"] == 1000
    assert [dot["x_m"] for dot in sweep["stops"]] == pytest.approx(middles_m)
    a_db, b_db = zip(*(dot["snr_db"] for dot in sweep["stops"]), strict=True)
    assert a_db == pytest.approx(10 * middles_m, abs=0.006)
    assert b_db == (None,) * 50 + (7,) * 50


def test_the_page_does_not_call_a_map_s_positions_stops(lone_map, tab, serve):
    tab.goto(serve(lone_map).url)
    tab.locator("#sweep-plot .readings").first.wait_for(state="attached")
    assert tab.locator("#sweep-note").inner_text().startswith("1,000 positions, averaged into 100")
    assert tab.complaints == []


def test_the_page_s_total_grows_when_a_stretch_is_read_again(tmp_path):
    script = Script(tmp_path).emit("stage", name="sweep", total=2)
    counts = []
    for _ in range(3):
        script.emit("reading", x_m=1.0, snr_db={}, purpose="sweep")
        run = FolderWatcher(tmp_path).poll()["run"]
        counts.append((run["stage_done"], run["stage_total"]))
    assert counts == [(1, 2), (2, 2), (3, 3)]


def test_the_terminal_s_total_grows_too(tmp_path):
    progress = RunProgress(tmp_path)
    progress({"event": "stage", "name": "sweep", "total": 2})
    for _ in range(3):
        progress({"event": "reading"})
    with stderr.capture() as shown:
        stderr.print(progress._bars)
    assert "3/3" in shown.get()


@pytest.mark.slow
def test_a_mapped_run_is_small_on_the_page_and_whole_in_its_report(mapped):
    state = FolderWatcher(mapped.folder).poll()
    assert state["problem"] is None and len(json.dumps(state)) < 100_000
    assert len(mapped.sweep) == 4 * 2001 and state["run"]["mapped"]
    # Points picked from among the fades would jump by many dB.
    curves_db = [client["snr_db"] for client in state["run"]["fit"]["clients"]]
    assert np.abs(np.diff(curves_db)).mean() < 0.5
    page = write_report(mapped.folder)
    assert page.stat().st_size < 1_000_000
    assert "cut short" not in words(page)


@pytest.mark.slow
def test_a_map_that_lost_its_end_is_named(mapped, tmp_path):
    path = shutil.copytree(mapped.folder, tmp_path / "run") / "sweep.csv"
    path.write_text("".join(path.read_text().splitlines(keepends=True)[: 1 + 4 * 1001]))
    [damage] = RunData.of(load_run(path.parent)).damage
    assert "sweep.csv is cut short: it ends at 1.000 m" in damage


@pytest.mark.slow
def test_the_report_of_an_interrupted_map_counts_its_positions(tmp_path, no_drawing):
    cancel = Event()

    def stop_halfway(event):
        if event["event"] == "reading" and event["x_m"] > 1:
            cancel.set()

    with pytest.raises(Interrupted):
        run_quick(write_starter(tmp_path)[0], changes=SHORT, cancel=cancel, observer=stop_halfway)
    positions = len(set(load_run(tmp_path / "run").sweep.x_m))
    text = words(write_report(tmp_path / "run"))
    assert 1000 < positions < 2001
    assert f"The sweep has read {positions:,} positions." in text and "cut short" not in text
