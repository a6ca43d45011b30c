"""The main jobs, in a second browser."""

import shutil

import pytest
from selenium import webdriver
from selenium.common.exceptions import StaleElementReferenceException
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.common.by import By
from selenium.webdriver.support.wait import WebDriverWait

from streammahal.links import incident_link
from tests.web.runs import batches, feeding, fleet

OFFLINE = {
    "network.dns.disabled": True,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
}
RANGE = "return document.querySelector('#readings .plot').layout.xaxis.range"


@pytest.fixture
def firefox():
    program, driver = shutil.which("firefox-esr") or shutil.which("firefox"), shutil.which("geckodriver")
    if not (program and driver):
        pytest.skip("needs firefox and geckodriver on PATH")
    options = webdriver.FirefoxOptions()
    options.binary_location = program
    options.add_argument("--headless")
    for name, value in OFFLINE.items():
        options.set_preference(name, value)
    with webdriver.Firefox(options, webdriver.FirefoxService(driver)) as browser:
        browser.set_window_size(1280, 1000)
        yield browser


def find(browser, selector, text=""):
    """The first element that comes to have this text."""

    def search(_):
        found = browser.find_elements(By.CSS_SELECTOR, selector)
        return next((each for each in found if each.is_displayed() and text in each.text), None)

    wait = WebDriverWait(browser, 30, 0.05, ignored_exceptions=[StaleElementReferenceException])
    return wait.until(search, f"no {selector} has {text!r}")


def test_the_live_page_and_the_report(firefox, tmp_path):
    values, keys = fleet(20, 300)
    values[[4003, -1], 2] += 100
    with feeding(serve=0, report=tmp_path / "out.html") as feed:
        feed.play(batches(values, keys))
        ended, still_open = feed.incidents
        firefox.get(incident_link(feed.url, ended.key, ended.id))
        find(firefox, "#subject", "pump-3: noise was")
        assert find(firefox, "#readings .js-fill").size["width"] > 500
        assert firefox.title == "1 open · test · streammahal"

        find(firefox, "#find").send_keys("pump-19")
        find(firefox, "#incident-list:not(:has(a + a))", "pump-19")
        ActionChains(firefox).send_keys(Keys.TAB, Keys.ENTER).perform()
        find(firefox, "#subject", "pump-19")
        assert firefox.current_url == incident_link(feed.url, still_open.key, still_open.id)
    find(firefox, "#status", "Not connected")

    firefox.get((tmp_path / "out.html").as_uri())
    find(firefox, "#notices", "The run ended with 1 incident still open")
    find(firefox, "#incident-list a", "pump-3").click()
    find(firefox, "#subject", "pump-3")
    whole, chart = firefox.execute_script(RANGE), find(firefox, "#readings .plot")
    ActionChains(firefox).click_and_hold(chart).move_by_offset(100, 0).move_by_offset(
        100, 0
    ).release().perform()
    find(firefox, "#zoom-reset")
    zoomed = firefox.execute_script(RANGE)
    firefox.refresh()
    find(firefox, "#subject", "pump-3")
    assert firefox.execute_script(RANGE) == zoomed != whole
    find(firefox, "#subject a").click()
    find(firefox, "#learned", "It knows one mode")
