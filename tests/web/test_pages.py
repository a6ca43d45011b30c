"""The report, the live page and the page of figures, in a browser."""

import numpy as np
import pytest
from playwright.sync_api import expect

from streammahal.stream.sinks import Tally
from streammahal.web.following import MOST_KEYS
from streammahal.web.watch import watching
from tests.web.runs import MARKUP, Feed, batches, readings, streammahal

expect.set_options(timeout=30_000)


def plotted(page, chart):
    return page.evaluate(f"document.querySelector('{chart}').data")


def report(path, values, keys=None, title="test", **options):
    with watching(title, {}, Tally(), report=path) as watcher:
        Feed(watcher).play(batches(values, keys, **options))
        watcher.finish()
    return path


def test_a_report_from_detect_shows_each_incident_with_its_causes_and_ellipse(visit, tmp_path):
    values, keys = readings(20_000), ["pump-1", "pump-2"] * 10_000
    values[9001, 1] += 30
    values[15_000, 2] += 10
    rows = (f"{key},{a},{b},{c}\n" for key, (a, b, c) in zip(keys, values, strict=True))
    (tmp_path / "in.csv").write_text("pump,flow,pressure,noise\n" + "".join(rows) + "new,1,2,3\n" * 10)
    arguments = "in.csv", "--key", "pump", "--textbook", "--warmup", 50, "--report", "out.html"
    assert streammahal("detect", *arguments, cwd=tmp_path).returncode == 0

    page = visit(tmp_path / "out.html")
    expect(page.locator("#totals")).to_contain_text("Records20,010")
    expect(page.locator("#key-list tr", has_text="new")).to_contain_text("Warm-up 20%")
    expect(page.locator("#message")).to_contain_text("pump-2")
    expect(page.locator("#causes td").first).to_have_text("pressure")
    assert plotted(page, "#timeline")[2]["x"] == [9001, 15_000]

    ring, *_, peak = plotted(page, "#plane")
    earlier = values[1:9001:2, 1::-1]
    offsets = np.column_stack([ring["x"], ring["y"]]) - earlier.mean(axis=0)
    distance_sq = (offsets @ np.linalg.inv(np.cov(earlier.T)) * offsets).sum(axis=1)
    np.testing.assert_allclose(distance_sq, 16.266, rtol=1e-4)  # chi-square, 3 degrees, at 0.001
    assert peak["x"] == [values[9001, 1]]

    page.click("#key-list >> text=pump-1")
    expect(page.locator("#incident-list tbody tr")).to_have_count(1)
    expect(page.locator("#causes td").first).to_have_text("noise")
    assert plotted(page, "#timeline")[2]["x"] == [15_000]

    page.set_viewport_size({"width": 375, "height": 700})
    page.wait_for_function("document.documentElement.scrollWidth <= 375")


def test_names_stay_text(visit, tmp_path):
    values = readings(300)
    values[200, 0] += 100
    features = MARKUP, "<!--<script>", "c"
    page = visit(report(tmp_path / "out.html", values, [MARKUP] * 300, MARKUP, features=features))
    for place in ("h1", "#key-list", "#incident-list", "#message", "#causes", "#plane .xtitle"):
        expect(page.locator(place)).to_contain_text(MARKUP)
    assert page.locator("img, b").count() == 0
    assert page.evaluate("window.ran") is None


@pytest.mark.parametrize("features", [("alone",), ("stuck", "other")])
def test_one_feature_and_a_constant_one_can_be_drawn(visit, tmp_path, features):
    values = readings(300)[:, : len(features)]
    values[:, : len(features) - 1] = 5
    values[200, 0] = 1e90
    page = visit(report(tmp_path / "out.html", values, features=features))
    expect(page.locator("#plane .xtitle")).to_have_text(features[0])
    assert np.isfinite(np.array(plotted(page, "#plane")[0]["y"], float)).all()
    assert "NaN" not in page.inner_text("main")


def test_a_run_that_never_warms_up_says_so(visit, tmp_path):
    page = visit(report(tmp_path / "out.html", readings(25)))
    expect(page.locator("#timeline-note")).to_contain_text("Warm-up is 50% done")


def test_the_live_page_follows_the_run_and_finds_any_key(visit):
    values = readings(400)
    values[299] += 1000
    warming, failing, recovering = (
        list(batches(values, ["pump"] * 400, size=10))[part]
        for part in (slice(2), slice(2, 30), slice(30, 40))
    )
    with watching("test", {}, Tally(), serve=0) as watcher:
        feed, page = Feed(watcher), visit(watcher.url)
        expect(page.locator("#status")).to_have_text("Live")
        feed.play(warming)
        feed.idle_until(lambda: "Warm-up 40%" in page.inner_text("#key-list"))
        feed.play(failing)
        expect(page.locator("#incident-list")).to_contain_text("Open")
        expect(page.locator("#plane .main-svg").first).to_be_visible()
        feed.play(recovering)
        expect(page.locator("#incident-list")).to_contain_text("Recovered")

        page.click("text=Last 5 minutes")
        expect(page.locator("#timeline-note")).to_contain_text("the highest of about")
        assert max(plotted(page, "#timeline")[0]["y"]) > 1000

        feed.play(batches(readings(2 * MOST_KEYS), [f"key-{index}" for index in range(2 * MOST_KEYS)]))
        page.fill("#find", "KEY-2000")
        feed.idle_until(lambda: "key-2000" in page.inner_text("#key-list"))
    expect(page.locator("#status")).to_contain_text("Not connected")


def test_mutes_and_keys_that_are_left_out_are_shown(visit, tmp_path):
    rows = (f"k{row % 3},{a},{b},{c}\n" for row, (a, b, c) in enumerate(readings(900)))
    (tmp_path / "in.csv").write_text("pump,flow,pressure,noise\n" + "".join(rows))
    (tmp_path / "c.toml").write_text(f"[[mute]]\nkeys = 'k1'\nnote = '{MARKUP}'")
    arguments = "in.csv", "--key", "pump", "--max-keys", 2, "--config", "c.toml", "--report", "out.html"
    assert streammahal("detect", *arguments, cwd=tmp_path).returncode == 0

    page = visit(tmp_path / "out.html")
    expect(page.locator("#totals")).to_contain_text("Left out300")
    expect(page.locator("#totals")).to_contain_text("Muted300")
    expect(page.locator("#mutes")).to_have_text(f"Muted: k1 at all times ({MARKUP})")
    expect(page.locator("#key-list td:last-child")).to_have_text(["", "Ready", "Muted", "No model"])
