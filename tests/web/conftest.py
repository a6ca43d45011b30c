import math
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from streammahal.web import monitor

expect.set_options(timeout=30_000)

OFFLINE = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if not program:
        pytest.skip("needs chromium on PATH")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=OFFLINE)
        yield browser
        browser.close()


@pytest.fixture
def visit(browser):
    """Opens a file or a URL. A script error, or a request to anywhere else, fails the test."""
    faults, pages = [], []

    def open_page(place, address="", *, ready=".main-svg", **device):
        url = place if isinstance(place, str) else place.as_uri()
        page = browser.new_page(**{"viewport": {"width": 1280, "height": 900}} | device)
        pages.append(page)
        page.on("pageerror", faults.append)
        page.on("console", lambda message: "Content Security" in message.text and faults.append(message.text))
        page.on(
            "request", lambda request: request.url.startswith((url, "data:")) or faults.append(request.url)
        )
        page.goto(url + address)
        page.wait_for_selector(ready)
        return page

    yield open_page
    for page in pages:
        page.close()
    assert faults == []


@pytest.fixture(autouse=True)
def survey_at_every_poll(monkeypatch):
    monkeypatch.setattr(monitor, "_SURVEY_SECONDS", 0)
    monkeypatch.setattr(monitor, "_SURVEY_SHARE", math.inf)
