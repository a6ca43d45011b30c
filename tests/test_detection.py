"""`streammahal.detect`, held to the command."""

import json
import subprocess
import sys
import threading
from datetime import timedelta, timezone
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from streammahal import InputError, KeyedDetector, SettingsError, detect
from tests.web.conftest import browser  # noqa: F401

ROWS = 1800
RANDOM = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {
        "time": pd.date_range("2025-03-29 12:00", periods=ROWS, freq="1min", tz="Europe/Berlin"),
        "host": np.array(["db", "web-1", "web-2"])[np.arange(ROWS) % 3],
        "cpu": RANDOM.normal(40, 2, ROWS) + 30 * (np.arange(ROWS) // 30 == 50),
        "load": RANDOM.normal(3, 0.1, ROWS),
    }
)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    FRAME.to_csv("in.csv", index=False)


def as_output(frame):
    """The records of a polars frame, with times as the command writes them."""
    times = (
        pl.selectors.datetime().as_expr().dt.convert_time_zone("UTC").dt.to_string("%Y-%m-%dT%H:%M:%S%.fZ")
    )
    return [json.loads(line) for line in frame.with_columns(times).write_ndjson().splitlines()]


def test_every_field_is_the_commands():
    Path("c.toml").write_text("""
        alpha = 0.01
        overrides = { db = { least_change = 100 } }
        mute = [{ keys = "web-2", from = 2025-03-30T11:00:00Z }]
    """)
    result = detect(
        pl.from_pandas(FRAME),
        key="host",
        alpha=np.float64(0.01),
        explain=[700, "900..903"],
        overrides={"db": {"least_change": 100}},
        mute=[{"keys": "web-2", "from": pd.Timestamp("2025-03-30T11:00Z")}],
    )
    command = [sys.executable, "-m", "streammahal", "detect", "in.csv", "--key", "host", "--config", "c.toml"]
    for frame, emit in (result.verdicts, "all"), (result.incidents, "incidents"):
        lines = subprocess.check_output([*command, "--explain", "700,900..903", "--emit", emit]).splitlines()
        assert as_output(frame) == [json.loads(line) for line in lines]
    assert set(result.incidents["key"]) == {"web-1"}
    from_file = detect(Path("in.csv"), key="host", config=Path("c.toml"))
    assert as_output(from_file.incidents) == as_output(result.incidents)


@pytest.mark.parametrize(
    ("source", "library"),
    [
        (FRAME, pd.DataFrame),
        (FRAME.set_index("time"), pd.DataFrame),
        (FRAME.set_index("time").rename_axis(None), pd.DataFrame),
        (FRAME.set_index("time", drop=False), pd.DataFrame),
        (FRAME.set_index(["host", "time"]), pd.DataFrame),
        (FRAME.convert_dtypes().astype({"host": "category"}), pd.DataFrame),
        (FRAME.astype(object), pd.DataFrame),
        (FRAME.set_axis(range(5 * ROWS, 0, -5)), pd.DataFrame),
        (pl.from_pandas(FRAME), pl.DataFrame),
        (pl.from_pandas(FRAME).lazy(), pl.DataFrame),
        (pa.Table.from_pandas(FRAME), pa.Table),
    ],
    ids=lambda each: type(each).__name__,
)
def test_any_frame_gives_the_files_results_in_its_own_library(source, library):
    expected, result = detect("in.csv", key="host"), detect(source, key="host")
    assert all(isinstance(each, library) for each in (result.verdicts, result.incidents, result.rejects))
    assert np.array_equal(result.verdicts["score"], expected.verdicts["score"])
    assert list(np.asarray(result.incidents["message"])) == expected.incidents["message"].to_list() != []
    if library is pd.DataFrame:
        assert result.verdicts.index.equals(source.index)
        assert result.verdicts.sort_values("time")["time"].tolist() == FRAME["time"].tolist()


@pytest.mark.parametrize("zone", [None, "UTC", timezone(timedelta(hours=5, minutes=30))])
def test_a_series_with_a_datetime_index(zone):
    series = pd.Series(FRAME["cpu"].to_numpy(), FRAME["time"].dt.tz_convert(zone))
    result = detect(series)
    assert (result.verdicts["time"] == series.index).all()
    assert result.incidents["start_time"][0] == series.index[1500]
    assert series[result.verdicts["is_outlier"]].median() > 60
    windows = detect(series, window=timedelta(minutes=10)).verdicts
    assert (windows["window_start"] == series.index[::10]).all()


def test_columns_of_any_type_and_name():
    days = pd.period_range("2020-01-01", periods=ROWS, freq="D")
    frame = pd.DataFrame(
        {"date": days, 0: FRAME["cpu"], "band": pd.cut(FRAME["cpu"], 3), "phase": 1j, "note": None}
    )
    result = detect(frame, direction={0: "up"})
    assert result.model.features == ("0",)
    assert result.model.settings["direction"] == {"0": "up"}
    assert (result.verdicts["time"] == days.to_timestamp()).all()


def test_pandas_needs_no_pyarrow():
    program = """if True:
        import sys; sys.modules["pyarrow"] = None
        import pandas as pd, streammahal
        frame = pd.read_csv("in.csv").assign(time=lambda frame: pd.to_datetime(frame["time"], utc=True))
        print(streammahal.detect(frame, key="host").incidents["key"].nunique())
    """
    assert subprocess.check_output([sys.executable, "-c", program]) == b"3\n"


def test_a_word_among_numbers_sets_its_record_aside():
    frame = FRAME.astype({"cpu": object}).set_index("time")
    frame.iloc[700, 1] = "broken"
    result = detect(frame, key="host", rejects="bad.jsonl")
    assert result.rejects.index.tolist() == [frame.index[700]]
    assert result.rejects["reason"].iloc[0] == json.loads(Path("bad.jsonl").read_text())["reason"]
    assert result.verdicts.index.equals(frame.index.delete(700))


def test_frames_with_no_rows_keep_their_columns():
    whole = detect("in.csv", key="host")
    quiet = detect(
        pl.from_pandas(FRAME[:30]).with_columns(pl.col("time").dt.convert_time_zone("UTC")),
        key="host",
        emit="outliers",
    )
    for name in "verdicts", "incidents":
        assert getattr(quiet, name).is_empty()
        assert getattr(quiet, name).schema == getattr(whole, name).schema
    flagged = detect("in.csv", key="host", emit="outliers").verdicts
    assert flagged.equals(whole.verdicts.filter("is_outlier"))


def test_a_model_carries_on_and_a_back_test_leaves_it_alone():
    first = detect(FRAME[:1000], key="host", model=Path("m"), report="out.html")
    stored = Path("m").read_bytes()
    trial = detect(FRAME[1000:], model="m", save=False)
    assert Path("m").read_bytes() == stored
    scores = [*first.verdicts["score"], *trial.verdicts["score"]]
    assert scores == detect(FRAME, key="host").verdicts["score"].tolist()
    assert KeyedDetector.load("m").rows == first.model.rows == 1000
    assert "<h1>the dataframe</h1>" in Path("out.html").read_text()


def test_only_receivers_that_the_call_names_are_notified(monkeypatch):
    received = []

    class Hook(BaseHTTPRequestHandler):
        def do_POST(self):
            received.append(self.rfile.read(int(self.headers["Content-Length"])))
            self.send_response(200)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Hook) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setenv("STREAMMAHAL_WEBHOOK", url)
        detect(FRAME, key="host")
        assert not received
        result = detect(FRAME, key="host", webhook=url, notify_max_age=1e12)
        server.shutdown()
    assert all(each.encode() in b"".join(received) for each in result.incidents["id"])
    assert received


@pytest.mark.parametrize(
    ("source", "settings", "error", "message"),
    [
        (FRAME, {"windows": "1m"}, SettingsError, "Did you mean 'window'"),
        (FRAME, {"alpha": 2}, SettingsError, "alpha = 2"),
        (FRAME, {"key": "hots"}, InputError, "Did you mean 'host'"),
        ("in.csv", {"report": "in.csv"}, SettingsError, "would overwrite"),
        (FRAME[:0], {}, InputError, "the dataframe holds no records"),
        (FRAME[["cpu", "cpu"]], {}, InputError, "cpu"),
        (np.zeros((9, 2)), {}, InputError, "not ndarray"),
    ],
    ids=range(7),
)
def test_mistakes_are_named(source, settings, error, message):
    with pytest.raises(error, match=message):
        detect(source, **settings)


def test_a_notebook_shows_the_report_in_a_sandbox(browser):  # noqa: F811
    nbclient, nbformat = pytest.importorskip("nbclient"), pytest.importorskip("nbformat")
    name = '"></iframe><b>web'
    FRAME.replace({"host": {"web-1": name}}).to_csv("in.csv", index=False)
    cells = [
        "import pandas as pd, streammahal; streammahal.detect(pd.read_csv('in.csv'), key='host')",
        "streammahal.evaluate('spikes', ['streammahal', 'textbook'], rows=1500)",
    ]
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)))
    nbclient.execute(notebook, kernel_name="python3", timeout=300)
    (detection,), (comparison,) = (cell.outputs for cell in notebook.cells)
    assert "ROC AUC" in comparison.data["text/plain"]

    page, faults = browser.new_page(), []
    page.on("pageerror", faults.append)
    page.set_content(detection.data["text/html"] + comparison.data["text/html"])
    for frame, text in zip(page.locator("iframe").all(), (name, "Ranks anomalies best"), strict=True):
        frame.scroll_into_view_if_needed()
        frame.content_frame.locator(".main-svg").first.wait_for()
        assert text in frame.content_frame.locator("body").inner_text()
        assert frame.evaluate("frame => frame.contentDocument") is None
    report = page.locator("iframe").first.content_frame
    report.get_by_role("link", name="web-2").last.click()  # a link must not lead out of the frame's page
    report.get_by_role("heading", name="web-2", exact=True).wait_for()
    assert page.inner_text("body").startswith("1,800 records of 3 keys")
    assert (page.locator("b").count(), faults) == (0, [])


def test_a_table_sorted_by_key_gives_the_same_windows():
    by_time, by_key = (
        detect(each, key="host", window="10m") for each in (FRAME, FRAME.sort_values(["host", "time"]))
    )
    assert len(by_key.rejects) == 0
    pd.testing.assert_frame_equal(by_key.verdicts, by_time.verdicts)
