"""The live page as Chromium shows it."""

import os
import time

import pytest

from tests.reporting.runs import AWKWARD, Script

expect = pytest.importorskip("playwright.sync_api").expect

SIZES = [(10, "fedavg"), (100, "fedraw")]
SPILLS_SIDEWAYS = "document.documentElement.scrollWidth > innerWidth"


@pytest.mark.parametrize(("count", "strategy"), SIZES)
def test_the_live_page_follows_a_run_from_before_its_start(tmp_path, tab, serve, count, strategy):
    server = serve(tmp_path / "<i>run")
    tab.goto(server.url)
    expect(tab.locator("#waiting")).to_be_visible()

    script = Script(tmp_path / "<i>run", count, strategy).sweep()
    expect(tab.locator("#stages .now")).to_have_text("sweep 12 of 22")
    expect(tab.locator("#guide text.strong")).to_have_text("10.00 m")
    assert tab.locator(".client b").all_inner_texts() == list(script.names)
    assert tab.locator("#fit .readings").count() == count
    assert tab.locator("#guide circle").count() == 0

    script.fit().plan().park().train(20).emit("leave", client="<script>", reason="<b>silent")
    script.end()
    expect(tab.locator("#badges .completed")).to_be_visible()
    expect(tab.locator("#warnings")).to_have_text("<script> left: <b>silent")
    expect(tab.locator("#guide circle")).to_have_count(count)
    expect(tab.locator("#guide text.strong")).to_have_text(f"{script.planned.x_m:.2f} m")
    marks = "#timeline .straggler" if strategy == "fedavg" else "#timeline circle"
    assert tab.locator(marks).count() == 20
    assert "75.0%" in tab.locator("#tiles").inner_text()
    assert "the last" in tab.locator("#age").inner_text()

    for name in AWKWARD[:3]:
        tab.get_by_title(name, exact=True).and_(tab.locator("button")).click()
        assert tab.locator("#guide .chosen text").text_content() == name
        assert tab.locator("#fit .dim").count() == count - 1
    assert tab.locator("body script, img, i, li b").count() == 0
    assert not tab.evaluate(SPILLS_SIDEWAYS)
    assert all(url.startswith(server.url) for url in tab.requested)
    assert tab.complaints == []


def test_the_live_page_follows_the_antenna_and_names_the_policy(tmp_path, tab, serve):
    script = Script(tmp_path, settings={"policy": {"name": "<i>.py:Ends"}}).ready(measured_s=100)
    tab.goto(serve(tmp_path).url)
    for name in (script.names[0], script.names[-1]):
        script.visit(name, air_s=200)
        expect(tab.locator("#guide text.strong")).to_have_text(f"{script.x_m:.2f} m")
    script.replayed(centre_s=600, predicted_s=400, duration_s=400).end()
    expect(tab.locator("#gains b")).to_have_text(["1.50\N{MULTIPLICATION SIGN}", "after 1 round"])
    assert "m travelled" in tab.locator("#tiles").inner_text()
    assert "policy <i>.py:Ends" in tab.locator("#badges").inner_text()
    assert "q 0." not in tab.locator("#clients").inner_text()
    assert tab.locator("i, #guide .target").count() == 0
    assert tab.complaints == []


def test_the_live_page_shows_silence_a_failure_and_a_lost_server(tmp_path, tab, serve):
    script = Script(tmp_path).sweep()
    os.utime(tmp_path / "events.jsonl", (time.time() - 3 * 3600,) * 2)
    server = serve(tmp_path)
    tab.goto(server.url)
    expect(tab.locator("#age")).to_contain_text("3 h ago. The run may have been killed.")
    script.end("failed", "the carriage stalled")
    expect(tab.locator("#problem")).to_have_text("the carriage stalled")
    server.shutdown()
    server.server_close()
    expect(tab.locator("#problem")).to_contain_text("this page is out of date")


def test_the_live_page_draws_an_error_in_its_own_units(tmp_path, tab, serve):
    target = {"metric": "rmse", "at_least": None, "at_most": 300}
    script = Script(tmp_path, settings={"target": target}).ready()
    for rmse in (900.0, None, 250.0):
        script.round(script.names[:5]).test(None, rmse=rmse)
    tab.goto(serve(tmp_path).url)
    expect(tab.locator("#learning-title")).to_have_text("Test rmse")
    expect(tab.locator("#tiles")).to_contain_text("250.0")
    assert "800" in tab.locator("#accuracy text").all_text_contents()
    last, level = (
        tab.locator(f"#accuracy .{part}").bounding_box() for part in ("arrived", "target")
    )
    assert last["y"] > level["y"] and tab.complaints == []
