"""The report, in a browser."""

from itertools import chain

import numpy as np
import pytest
from playwright.sync_api import expect

from streammahal.links import incident_link
from tests.web.plots import READING, SCORES, lines, seconds, shaded, trace, x_range
from tests.web.runs import MARKUP, START, batches, feeding, fleet, readings, report, streammahal, write_csv

HOST = "ip-10-42-17-{}.eu-west-1.compute.internal"
LONG = tuple(f"node_filesystem_avail_bytes_device_nvme0n1p1_mountpoint_var_lib_{end}" for end in "abc")
PHONE = {"viewport": {"width": 375, "height": 700}, "is_mobile": True, "has_touch": True}


def cut_off(page):
    """The text of what does not fit its box or the screen."""
    return page.locator("html, .list, .list a, .list a *, figcaption, #subject, #subject-state").evaluate_all(
        """(all) => all
            .filter((each) => each.scrollWidth > each.clientWidth + 1 && each.clientWidth
                || each.getBoundingClientRect().right > document.documentElement.clientWidth)
            .map((each) => each.textContent)"""
    )


@pytest.fixture(scope="module")
def hosts(tmp_path_factory):
    """100 hosts of 5,000 rows. Host 7 has the strongest fault, host 3 the longest and host 50 the latest."""
    values, keys = fleet(100, 5000, HOST)
    for host, turns, size in (
        (7, slice(1000, 1003), 90),
        (3, slice(2000, 2040), 20),
        (50, slice(4000, 4002), 30),
    ):
        values[host::100][turns, 2] += size
    path = tmp_path_factory.mktemp("hosts") / "out.html"
    with feeding(report=path, textbook=False, warmup=None) as feed:
        feed.play(batches(values, keys, size=50_000, features=LONG, times=0.01))
    return path, feed.incidents


def test_an_incident_shows_its_readings_with_their_band_and_its_ellipse(visit, tmp_path):
    values, keys = fleet(2, 10_000)
    values[9001, 1] += 30
    values[15_000, 2] += 10
    write_csv(tmp_path / "in.csv", np.r_[values, values[:10]], keys + ["new"] * 10)
    arguments = "in.csv", "--key", "pump", "--textbook", "--warmup", 50, "--report", "out.html"
    assert streammahal("detect", *arguments, cwd=tmp_path).returncode == 0

    page = visit(tmp_path / "out.html")
    expect(page.locator("#totals")).to_contain_text("Records20,010")
    expect(page.locator("#key-list a", has_text="new")).to_contain_text("Warm-up 20%")
    expect(page.locator("#subject")).to_contain_text("pump-1: pressure was")
    expect(page.locator("#facts")).to_contain_text("Startrow 9,001Peakrow 9,001")
    expect(page.locator("#facts")).to_contain_text("Duration1 flagged record")
    expect(page.locator("#sentence")).to_contain_text("Outside the range expected")

    rows = np.arange(8401, 9602, 2)
    assert lines(page, READING, "Reading") == [rows.tolist()]
    np.testing.assert_allclose(x_range(page, READING), [8901, 9101], atol=3)
    np.testing.assert_allclose(trace(page, READING, "Reading")["y"][:-1], values[rows, 1], atol=1e-3)
    assert trace(page, READING, "Flagged")["x"] == [9001]
    # At the peak, the band is that of the regression on the other features, over the key's earlier rows.
    earlier = values[1:9001:2]
    precision, limit = np.linalg.inv(np.cov(earlier.T)), 16.266  # chi-square, 3 degrees, at 0.001
    centre = values[9001, 1] - precision[1] @ (values[9001] - earlier.mean(axis=0)) / precision[1, 1]
    band = trace(page, READING, "Band")
    edges = [y for x, y in zip(band["x"], band["y"], strict=True) if x == 9001]
    np.testing.assert_allclose(
        edges, centre + np.array([1, -1]) * (limit / precision[1, 1]) ** 0.5, atol=2e-3
    )

    ring = trace(page, "#pair .plot", "Threshold")
    offsets = np.column_stack([ring["x"], ring["y"]]) - earlier[:, 1::-1].mean(axis=0)
    distance_sq = (offsets @ np.linalg.inv(np.cov(earlier[:, 1::-1].T)) * offsets).sum(axis=1)
    np.testing.assert_allclose(distance_sq, limit, rtol=1e-4)

    page.click("#difference")
    assert max(trace(page, READING, "Reading")["y"][:-1]) == pytest.approx(values[9001, 1] - centre, abs=2e-3)


def test_a_key_shows_its_cycle_and_its_modes(visit, tmp_path):
    times = START + 300.0 * np.arange(288 * 12)
    values = readings(len(times))
    values[:, 2] += 20 * np.cos(2 * np.pi * (times / 86_400 - 15 / 24))
    values[288 * 8 :, 0] += 100
    page = visit(report(tmp_path, batches(values, times=times), textbook=False), "#view=all")
    expect(page.locator("#learned-note")).to_contain_text("It follows a daily cycle. It knows 2 modes")
    expect(page.locator("#cycles figcaption")).to_have_text(["noisethrough the day, in UTC"])
    (cycle,) = page.locator("#cycles .plot").evaluate("(plot) => plot.data")
    np.testing.assert_allclose(
        cycle["y"], 20 * np.cos(2 * np.pi * (np.array(cycle["x"]) / 4 - 15 / 24)), atol=2
    )
    expect(page.locator("#modes th")).to_have_text(["Feature", "Mode 1", "Mode 2 (now)"])
    flows = page.locator("#modes tr", has_text="flow").locator(".number").all_inner_texts()
    np.testing.assert_allclose([float(each.split()[0]) for each in flows], [30, 130], atol=1)


def test_the_list_sorts_and_a_click_goes_to_the_key_and_time_with_long_names_whole(visit, hosts):
    page = visit(hosts[0], "#view=all")
    names = page.locator("#incident-list strong")
    for order, expected in (("Latest", [50, 3, 7]), ("Strongest", [7, 50, 3]), ("Longest", [3, 7, 50])):
        page.click(f"#order >> text={order}")
        expect(names).to_have_text([HOST.format(each) for each in expected])
    names.first.click()
    expect(page.locator("#subject")).to_contain_text(HOST.format(3))
    for chart in (READING, SCORES):
        np.testing.assert_allclose(seconds(x_range(page, chart)) - START, [1700, 2340], atol=30)
    longest = hosts[1][1]
    np.testing.assert_allclose(
        seconds(shaded(page, SCORES)[0]) - START, [longest.start / 100, longest.end / 100]
    )
    assert len(lines(page, SCORES, "Score")[0]) > 1100
    expect(page.locator("#readings strong").first).to_have_text(LONG[2])
    assert cut_off(page) == []


def test_the_address_holds_the_key_the_incident_and_the_zoom(visit, hosts):
    path, incidents = hosts
    page = visit(path)
    page.click(f"#incident-list >> text={HOST.format(50)}")
    assert page.url == incident_link(path.as_uri(), incidents[-1].key, incidents[-1].id)
    whole, box = x_range(page, READING), page.locator(f"{READING} .nsewdrag").first.bounding_box()
    page.mouse.move(box["x"] + 300, box["y"] + 50)
    page.mouse.down()
    page.mouse.move(box["x"] + 500, box["y"] + 50, steps=3)
    page.mouse.up()
    expect(page.locator("#zoom-reset")).to_be_visible()
    zoomed = x_range(page, READING)
    assert whole[0] < zoomed[0] < zoomed[1] < whole[1]

    page.reload()
    expect(page.locator("#subject")).to_contain_text(HOST.format(50))
    assert x_range(page, READING) == x_range(page, SCORES) == zoomed
    page.go_back()
    expect(page.locator("#subject")).to_contain_text(HOST.format(7))
    page.goto(incident_link(path.as_uri(), HOST.format(1), "absent"))
    expect(page.locator("#sentence")).to_have_text("That incident is not in this report.")


def test_on_a_phone_incidents_come_first_and_a_swipe_on_a_chart_scrolls(visit, hosts):
    page = visit(hosts[0], **PHONE)
    assert cut_off(page) == []
    expect(page.locator("#incident-list a").first).to_be_in_viewport(ratio=1)
    page.locator("#incident-list a").first.tap()
    expect(page.locator("#subject")).to_be_in_viewport()
    page.locator(READING).first.scroll_into_view_if_needed()
    before, shown, box = (
        page.evaluate("scrollY"),
        x_range(page, READING),
        page.locator(READING).first.bounding_box(),
    )
    touch = page.context.new_cdp_session(page)
    for step, kind in enumerate(["touchStart", *["touchMove"] * 8]):
        point = {"x": box["x"] + 150 + 3 * step, "y": box["y"] + 150 - 15 * step}
        touch.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": [point]})
    touch.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
    page.wait_for_function(f"scrollY > {before + 50}")
    assert x_range(page, READING) == shown


def test_a_file_that_ends_in_a_fault_says_so_at_the_top(visit, tmp_path):
    values, keys = fleet(2, 200)
    values[-1] += 1000
    write_csv(tmp_path / "in.csv", values, keys)
    with (tmp_path / "in.csv").open("a") as file:
        file.write("1,2\n" + "1,2,3,4,5\n" * 2 + "1,broken,3,pump-0\n")
    arguments = "in.csv", "--key", "pump", "--textbook", "--warmup", 50, "--report", "out.html"
    assert streammahal("detect", *arguments, cwd=tmp_path).returncode == 0

    page = visit(tmp_path / "out.html")
    expect(page.locator("#notices")).to_have_text("The run ended with 1 incident still open")
    expect(page.locator("#key-list .badge")).to_have_text(["Open at the end", "Ready"])
    expect(page).to_have_title("1 open · in.csv · streammahal")
    expect(page.locator("#reasons strong")).to_have_text(["3", "1"])
    expect(page.locator("#reasons p").last).to_contain_text("broken")
    expect(page.locator("#reasons p").last).to_contain_text("row 403")


def test_a_file_too_short_to_warm_up_says_so_at_the_top(visit, tmp_path):
    page = visit(report(tmp_path, batches(readings(25))))
    expect(page.locator("#notices")).to_have_text(
        "Nothing was judged: the run ended in warm-up, which was 50% done"
    )


def test_a_wild_or_unknown_time_leaves_the_run_readable(visit, tmp_path):
    values, times = readings(1000), START + 60.0 * np.arange(1000)
    times[[0, 400, 600]] = 946_684_800, 946_684_800, np.nan
    values[[400, 600], 2] += 50, 30
    page = visit(report(tmp_path, batches(values, times=times)), "#view=all")
    np.testing.assert_allclose(seconds(x_range(page, SCORES)), times[[50, -1]], atol=1000)
    assert seconds(trace(page, SCORES, "Flagged")["x"]).tolist() == [START + 60 * 400, START + 60 * 600]
    assert sorted(seconds(shaded(page, SCORES))[:, 0]) == [START + 60 * 400, START + 60 * 600]
    expect(page.locator("#view-note")).to_contain_text("far from the rest: 2 points")

    times[500:] = np.nan  # too many to place
    page = visit(report(tmp_path, batches(values, times=times)), "#view=all")
    assert trace(page, SCORES, "Flagged")["x"] == [400, 600]
    expect(page.locator("#view-note")).to_contain_text("The axis counts rows, since some times are unknown")


def test_an_incident_from_an_earlier_file_shades_this_files_rows_only(visit, tmp_path):
    values = readings(900)
    values[495:505, 2] += np.geomspace(1e6, 1e9, 10)
    for name, part in (("first", values[:500]), ("second", values[500:])):
        write_csv(tmp_path / f"{name}.csv", part)
        arguments = f"{name}.csv", "--model", "m", "--report", "out.html"
        assert streammahal("detect", *arguments, cwd=tmp_path).returncode == 0
    page = visit(tmp_path / "out.html")
    expect(page.locator("#facts")).to_contain_text("Startin an earlier run")
    assert shaded(page, READING) == [(0, trace(page, READING, "Flagged")["x"][-1])]


def test_windows_are_called_windows(visit, tmp_path):
    values = readings(6000)
    values[4000:4030, 0] += 50
    write_csv(
        tmp_path / "in.csv", np.c_[START + 40 + 6 * np.arange(6000), values[:, 0]], features=("time", "flow")
    )
    arguments = (
        "in.csv",
        "--time",
        "time",
        "--window",
        "1m",
        "--aggregate",
        "mean(flow)",
        "--report",
        "out.html",
    )
    assert streammahal("detect", *arguments, cwd=tmp_path).returncode == 0
    page = visit(tmp_path / "out.html")
    expect(page.locator("#totals")).to_contain_text("Records6,000in allWindows600of 60 s")
    expect(page.locator("#facts")).to_contain_text("Duration3 min3 flagged windows")
    page.click("#subject-state >> text=The stream")
    expect(page.locator("#view-note")).to_contain_text("its latest 300 windows")
    assert "record" not in page.inner_text("#details") + page.inner_text("#side")


def test_a_running_total_is_drawn_as_a_difference_and_a_silence_lasts_to_the_end(visit, tmp_path):
    values, keys = fleet(3, 600)
    values[:, 2] += 10 + 20 * (np.arange(1800) == 900)
    values[:, 2] = values[:, 2].reshape(-1, 3).cumsum(axis=0).ravel()
    kept = [row for row in range(1800) if row < 1200 or row % 3 != 2]
    times = START + 10.0 * (np.array(kept) // 3)
    page = visit(
        report(tmp_path, batches(values[kept], [keys[row] for row in kept], times=times), textbook=False)
    )
    expect(page.locator("#subject")).to_have_text("pump-2: Stopped reporting")
    expect(page.locator("#facts")).to_contain_text("Durationat least 33 min")
    page.click("#incident-list >> text=pump-0")
    expect(page.locator("#readings strong").first).to_have_text("noise, less what was expected")
    assert max(trace(page, READING, "Flagged")["y"]) == pytest.approx(20, abs=2)


def test_names_stay_text(visit, tmp_path):
    values = readings(300)
    values[200, 0] += 100
    page = visit(
        report(tmp_path, batches(values, [MARKUP] * 300, features=(MARKUP, "<!--<script>", "c")), MARKUP)
    )
    for place in ("h1", "#key-list", "#incident-list", "#subject", "#readings", "#pair figcaption"):
        expect(page.locator(place)).to_contain_text(MARKUP)
    page.click("#subject a")
    expect(page.locator("#modes")).to_contain_text(MARKUP)
    assert page.locator("img, b").count() == 0
    assert page.evaluate("window.ran") is None


@pytest.mark.parametrize("features", [("alone",), ("stuck", "other")])
def test_one_feature_and_a_constant_one_can_be_drawn(visit, tmp_path, features):
    values = readings(300)[:, : len(features)]
    values[:, : len(features) - 1] = 5
    values[200, 0] = 1e90
    page = visit(report(tmp_path, batches(values, features=features)))
    expect(page.locator("#readings strong").first).to_have_text(features[0])
    assert trace(page, READING, "Flagged")["y"] == [1e90]
    before, after = (trace(page, READING, "Expected")["y"][index] for index in (149, 150))
    assert (before, after) == (pytest.approx(values[:199, 0].mean(), abs=0.01), None)
    assert len(list(chain(*lines(page, READING, "Reading")))) == 300
    assert "NaN" not in page.inner_text("main")


def test_mutes_and_keys_that_are_left_out_are_shown(visit, tmp_path):
    write_csv(tmp_path / "in.csv", *fleet(3, 300, "k{}"))
    (tmp_path / "c.toml").write_text(f"[[mute]]\nkeys = 'k1'\nnote = '{MARKUP}'")
    arguments = "in.csv", "--key", "pump", "--max-keys", 2, "--config", "c.toml", "--report", "out.html"
    assert streammahal("detect", *arguments, cwd=tmp_path).returncode == 0

    page = visit(tmp_path / "out.html")
    expect(page.locator("#totals")).to_contain_text("Left out300")
    expect(page.locator("#totals")).to_contain_text("Muted300")
    expect(page.locator("#mutes")).to_have_text(f"Muted: k1 at all times ({MARKUP})")
    expect(page.locator("#key-list .badge")).to_have_text(["Ready", "Muted", "No model"])
