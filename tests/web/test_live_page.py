"""The live page, in a browser."""

import time
from types import SimpleNamespace

import numpy as np
import pytest
from playwright.sync_api import expect

from streammahal.links import incident_link
from streammahal.stream.pipeline import Pipeline
from streammahal.web import arrivals
from tests.web.plots import READING, SCORES, lines, trace
from tests.web.runs import START, batches, feeding, fleet, readings
from tests.web.test_server import scrape

FOCUSED = "document.activeElement.id || document.activeElement.getAttribute('href')"


def test_it_follows_an_incident_and_is_dated_when_the_run_is_gone(visit):
    values = readings(400)
    values[299] += 1000
    parts = list(batches(values, ["pump"] * 400, size=10))
    with feeding(serve=0) as feed:
        feed.play(parts[:2])
        page = visit(feed.url, ready="#key-list a", viewport={"width": 1280, "height": 500})
        expect(page.locator("#status")).to_have_text("Live")
        expect(page.locator("#notices")).to_have_text("Nothing is judged yet: warm-up is 40% done")
        feed.play(parts[2:30])
        expect(page.locator("#subject-state")).to_contain_text("Open")
        expect(page).to_have_title("1 open · test · streammahal")
        assert len(lines(page, READING, "Reading")[0]) == 300
        feed.play(parts[30:])
        expect(page.locator("#subject-state")).to_contain_text("Recovered")
        expect(page).to_have_title("test · streammahal")
        assert len(lines(page, READING, "Reading")[0]) == 400

        feed.play(batches(values[299:300] * 100, ["pump"], first=400))
        expect(page.locator("#notices")).to_have_text("1 incident is open")
        page.mouse.wheel(0, 5000)
        feed.watcher.finish = lambda: None  # as when the process is killed
    expect(page.locator("#status")).to_contain_text(
        f"Not connected. All figures are as of {time.gmtime().tm_year}"
    )
    expect(page.locator("#status")).to_be_in_viewport(ratio=1)
    assert page.evaluate("scrollY") > 0
    expect(page.locator("#notices")).to_contain_text("1 incident was open at")
    expect(page).to_have_title("Not connected · test · streammahal")
    assert "a second" not in page.inner_text("#totals")


def test_all_works_by_keyboard_and_focus_stays_on_its_item(visit):
    values, keys = fleet(3, 101)
    values[[-5, -1]] += 1000
    before, after = batches(values, keys, size=300)
    with feeding(serve=0) as feed:
        feed.play([before])
        page = visit(feed.url)
        page.focus("#find")
        visited = []
        for _ in range(7):
            page.keyboard.press("Tab")
            visited.append(page.evaluate(FOCUSED))
        first = f"#key=pump-1&incident={feed.incidents[0].id}"
        assert visited == [first, "#view=all", *(f"#key=pump-{key}" for key in (1, 0, 2, 1)), "difference"]

        page.focus("#key-list [href='#key=pump-0']")
        feed.play([after])
        expect(page.locator("#key-list a").last).to_contain_text("pump-0")
        assert page.evaluate(FOCUSED) == "#key=pump-0"
        page.keyboard.press("Enter")
        expect(page.locator("#subject")).to_have_text("pump-0")
        page.evaluate(
            "cancelled = []; addEventListener('keydown', (key) => cancelled.push(key.defaultPrevented))"
        )
        page.keyboard.press("F5")
        page.keyboard.press("Control+f")
        assert page.evaluate("cancelled") == [False] * 3
        page.press("#zoom-in", "Enter")
        expect(page.locator("#view-note")).to_contain_text("While zoomed, the charts do not follow")


@pytest.mark.parametrize("is_timed", [True, False])
def test_a_quiet_pipe_says_so_and_leaves_a_gap(visit, monkeypatch, is_timed):
    skipped = [0]
    monkeypatch.setattr(arrivals, "time", SimpleNamespace(monotonic=lambda: skipped[0]))
    times = START + np.arange(200.0) + 540 * (np.arange(200) >= 150)
    before, after = batches(readings(200), ["pump"] * 200, size=150, times=times if is_timed else None)
    with feeding(serve=0) as feed:
        feed.play([before])
        skipped[0] = 540
        page = visit(feed.url, "#key=pump")
        expect(page.locator("#status")).to_have_text("No records for 9 min")
        expect(page.locator(".good")).to_have_count(0)
        feed.play([after])
        expect(page.locator("#status")).to_have_text("Live")
        expect(page.locator("#scores .annotation")).to_have_text("No records for 9 min")
        assert list(map(len, lines(page, SCORES, "Score"))) == [100, 50]
        assert list(map(len, lines(page, READING, "Reading"))) == [150, 50]


def test_in_a_large_fleet_every_key_and_open_incident_is_found(visit):
    values, keys = fleet(3000, 80)
    values[-200:, 2] += np.linspace(1000, 100, 200)
    with feeding(serve=0) as feed:
        feed.play(batches(values, keys, size=30_000))
        weakest = feed.incidents[-1]
        assert (len(feed.incidents), weakest.key) == (200, "pump-2999")
        page = visit(feed.url, incident_link("", weakest.key, weakest.id))
        expect(page.locator("#notices")).to_have_text("200 incidents are open")
        assert trace(page, READING, "Flagged")["y"] == [pytest.approx(values[-1, 2], abs=0.01)]
        page.click("#more-incidents")
        expect(page.locator("#incident-list a")).to_have_count(200)

        page.fill("#find", "PUMP-2999")
        expect(page.locator("#key-list a")).to_have_text(["pump-29991 flagIncident"])
        expect(page.locator("#incident-list a")).to_have_count(1)

        page.fill("#find", "latecomer")
        expect(page.locator("#key-note")).to_have_text("No such key.")
        feed.play(batches(readings(10), ["latecomer"] * 10, first=len(values)))
        expect(page.locator("#key-list a")).to_contain_text("Warm-up 20%")

        feed.watcher.finish()
        for key in (2500, 0):  # the first key has lost nothing to the search
            page.fill("#find", f"pump-{key}")
            page.click(f"#key-list [href='#key=pump-{key}']")
            expect(page.locator("#subject")).to_have_text(f"pump-{key}")
            np.testing.assert_allclose(
                trace(page, READING, "Reading")["y"][:-1], values[key::3000, 0], atol=0.01
            )
            assert len(lines(page, SCORES, "Score")[0]) == 30


def test_rows_that_share_a_time_are_drawn_by_row(visit):
    with feeding(serve=0) as feed:
        feed.play(batches(readings(200), times=START + 1.0 * (np.arange(200) // 50)))
        page = visit(feed.url)
        assert lines(page, READING, "Reading") == [list(range(200))]
        expect(page.locator("#view-note")).to_contain_text("since many share one time")


def test_a_stored_incident_is_shown_before_any_record(visit):
    values = readings(300)
    values[-1] += 1000
    with feeding() as earlier:
        earlier.play(batches(values, ["pump"] * 300))
    with feeding(serve=0, pipelines={None: Pipeline.from_state(earlier.pipelines[None].state())}) as feed:
        metrics, page = scrape(feed.url), visit(feed.url, ready="#facts dd")
        assert (metrics["open_incidents",], metrics["keys",]) == (1, 1)
        expect(page.locator("#notices")).to_have_text("1 incident is open")
        expect(page.locator("#key-list .badge")).to_have_text("Incident")
        expect(page.locator("#totals")).to_contain_text("Incidents11 open")
        expect(page.locator("#view-note")).to_have_text("Its readings came before this run.")
