import shutil

import pytest
from playwright.sync_api import sync_playwright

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
        yield playwright.chromium.launch(executable_path=program, args=OFFLINE)


@pytest.fixture
def visit(browser):
    """Opens a file or a URL. A script error, or a request to anywhere else, fails the test."""
    faults = []
    page = browser.new_page(viewport={"width": 1280, "height": 900})
    page.on("pageerror", faults.append)
    page.on("console", lambda message: "Content Security" in message.text and faults.append(message.text))

    def open_page(place):
        url = place if isinstance(place, str) else place.as_uri()
        page.on("request", lambda request: request.url.startswith(url) or faults.append(request.url))
        page.goto(url)
        page.wait_for_selector(".main-svg")
        return page

    yield open_page
    page.close()
    assert faults == []
