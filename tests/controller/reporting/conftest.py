import os
import shutil
from contextlib import ExitStack
from threading import Thread

import pytest

from pinchlab.controller.reporting import page
from pinchlab.controller.reporting.live.server import LiveServer

FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
PATIENCE_MS = 120_000


@pytest.fixture
def no_drawing(monkeypatch):
    """Drawing takes most of a report's time, and these tests only read its words."""
    monkeypatch.setattr(page, "_drawn", lambda plot: page.DrawnPlot("", plot.caption))


@pytest.fixture(scope="module")
def browser():
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    if not path:
        if os.environ.get("PINCHLAB_REQUIRE_SYSTEM"):
            pytest.fail("chromium is not on PATH, and PINCHLAB_REQUIRE_SYSTEM is set")
        pytest.skip("chromium is not on PATH")
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=FLAGS)


@pytest.fixture
def tab(browser):
    """A tab that notes every request and every complaint, of a script or of the page's policy."""
    page = browser.new_page(viewport={"width": 1400, "height": 1000})
    page.set_default_timeout(PATIENCE_MS)
    page.requested, page.complaints = [], []
    page.on("request", lambda request: page.requested.append(request.url))
    page.on("pageerror", lambda error: page.complaints.append(str(error)))
    page.on("console", lambda message: page.complaints.append(message.text))
    yield page
    page.close()


@pytest.fixture
def serve():
    with ExitStack() as stack:

        def start(folder):
            server = stack.enter_context(LiveServer(folder))
            Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
            stack.callback(server.shutdown)
            return server

        yield start
