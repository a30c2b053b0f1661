"""An antenna that travelled: its figure, and the words that no longer hold."""

import numpy as np
import pytest

from pinchlab.controller.records.run import load_run
from pinchlab.controller.reporting.comparison import write_comparison
from pinchlab.controller.reporting.figures.track import MOST_UPLOADS, draw_track
from pinchlab.controller.reporting.live.state import FolderWatcher
from pinchlab.controller.reporting.report import write_report
from pinchlab.controller.reporting.run_data import RunData
from tests.controller.reporting.runs import Script, channel, words


def panels(script):
    return draw_track(RunData.of(load_run(script.folder))).axes


def there_and_back(script):
    """At 0.1 m/s and 0.5 m/s², a leg takes 10 s a metre, and 0.2 s more."""
    script.emit("travel", began_s=1, ended_s=31.2, from_m=4, to_m=1)
    return script.emit("travel", began_s=40, ended_s=120.2, from_m=1, to_m=9)


@pytest.mark.slow
def test_a_run_that_travelled_is_not_said_to_have_parked(tmp_path):
    script = there_and_back(Script(tmp_path / "a", settings={"placement": 4.0}).ready())
    script.train_s = 120
    text = words(write_report(script.test(0.5).end()))
    assert "It travelled 11 m during training, in 2 moves, between 1.000 m and 9.000 m" in text
    assert "The antenna travelled 11 m, or 330 m for each hour of training." in text
    assert not any(claim in text for claim in ("It parked", "pinned it", "Predicted time"))
    folders = [script.folder, Script(tmp_path / "b").ready().end()]
    assert "completed travelled 11 m" in words(write_comparison(folders, tmp_path / "both.html"))
    assert "track" not in words(write_report(folders[1]))


def test_each_upload_is_a_bar_at_its_client_s_place_under_the_track(tmp_path):
    script = there_and_back(Script(tmp_path).ready())
    near, far = script.names[2], script.names[-1]
    script.emit("arrival", client=near, air_s=25, upload_s=29, ended_s=30)
    script.emit("arrival", client=far, air_s=100, upload_s=129, ended_s=130)
    (axes,) = panels(script)
    near_m, far_m = (channel(10)[2].clients[name].u_m for name in (near, far))
    bars = [[(5, near_m), (30, near_m)], [(30, far_m), (130, far_m)]]
    assert np.array(axes.collections[0].get_segments()) == pytest.approx(np.array(bars))
    x_m = np.interp([1, 16.1, 35, 60.1, 130], *axes.lines[0].get_data())
    assert x_m == pytest.approx([4, 2.5, 1, 3, 9], abs=1e-3)


def test_no_line_is_drawn_where_no_leg_was_recorded(tmp_path):
    script = there_and_back(Script(tmp_path))
    script.emit("travel", began_s=200, ended_s=210.2, from_m=2, to_m=3)
    times_s, x_m = panels(script)[0].lines[0].get_data()
    (gap,) = np.flatnonzero(np.isnan(x_m))
    assert (times_s[gap - 1], times_s[gap + 1]) == pytest.approx((120.2, 200))


@pytest.mark.slow
@pytest.mark.parametrize("uploads", [200, 5000])
def test_a_long_run_shows_its_whole_and_its_end_in_a_small_page(tmp_path, uploads):
    script = Script(tmp_path).ready()
    for index in range(uploads):
        script.visit(script.names[-(index % 2)], air_s=100)
    whole, close = panels(script)
    assert whole.get_xlim() == (0, 100 * uploads)
    assert close.get_xlim() == (100 * (uploads - MOST_UPLOADS), 100 * uploads)
    assert len(close.collections[0].get_segments()) == MOST_UPLOADS
    page = write_report(script.end())
    assert "The antenna's track" in words(page)
    assert page.stat().st_size < 400_000


def test_the_live_page_has_the_newest_place_in_whatever_order_it_was_logged(tmp_path):
    script, follower = Script(tmp_path).ready(), FolderWatcher(tmp_path)

    def place():
        return follower.poll()["run"]["x_m"]

    script.emit("arrival", client="=1+1", ended_s=50, x_m=2.0)
    assert place() == 2
    script.emit("travel", began_s=1, ended_s=31.2, from_m=4, to_m=1)
    assert place() == 2
    script.emit("travel", began_s=40, ended_s=120.2, from_m=1, to_m=9)
    run = follower.poll()["run"]
    assert (run["x_m"], run["travelled"], run["planned_x_m"]) == (9, "11 m", None)
    script.emit("resume", from_seq=0).emit("arrival", client="=1+1", ended_s=5, x_m=3.0)
    assert place() == 3
