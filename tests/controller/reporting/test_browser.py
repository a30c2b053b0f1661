"""The report as Chromium shows it."""

import pytest

from pinchlab.controller.reporting.report import write_report
from tests.controller.reporting.runs import Script

pytest.importorskip("playwright.sync_api")

SIZES = [(10, "fedavg"), (100, "fedraw")]
SPILLS_SIDEWAYS = "document.documentElement.scrollWidth > innerWidth"


@pytest.mark.parametrize(("count", "strategy"), SIZES)
def test_the_report_needs_no_other_file_and_names_stay_text(tmp_path, tab, count, strategy):
    script = Script(tmp_path / "<i>run", count, strategy).ready().train()
    page = write_report(script.emit("warning", message="<b>" + "w" * 300).end())
    tab.goto(page.as_uri())
    tab.get_by_text("Each client under this plan").click()

    assert tab.locator("h1").inner_text() == "<i>run"
    assert tab.locator("details[open] td:first-child").all_inner_texts() == list(script.names)
    assert "<script>" in tab.locator("svg text").all_text_contents()
    assert tab.locator("script, img, i, li b").count() == 0
    heights = [figure.bounding_box()["height"] for figure in tab.locator("figure svg").all()]
    assert len(heights) == tab.locator("figure").count() >= 4
    assert min(heights) > 150
    assert not tab.evaluate(SPILLS_SIDEWAYS)
    tab.set_viewport_size({"width": 400, "height": 800})
    assert not tab.evaluate(SPILLS_SIDEWAYS)
    assert (tab.requested, tab.complaints) == ([page.as_uri()], [])
