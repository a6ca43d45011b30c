"""The pages that `evaluate` counts, its incident settings and its curve."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pytest

from streammahal import InputError, SettingsError, Stream, evaluate
from streammahal.experiments import fleet
from streammahal.experiments.pump_demo import PumpDemo
from streammahal.experiments.simulated import simulate

ROWS = 20_000
START = datetime(2025, 3, 3, 8, tzinfo=UTC)


def faulty(name="faulty", rows=None, **columns):
    """Gross faults at rows 11,500 and 15,500, of which one is labelled, and a label on normal rows."""
    values, labels = np.random.default_rng(0).uniform(size=(ROWS, 2)), np.zeros(ROWS, int)
    values[11_500:11_505, 0] = values[15_500:15_505, 1] = 1000
    labels[11_497:11_505] = labels[19_500:19_505] = 1
    return Stream.of(name, values, labels, **columns).head(rows)


def figures(table):
    return table.select("pages", "false_pages", "page_events_missed", "page_f1", "page_delay").rows()


def test_a_catch_a_false_page_and_a_miss():
    results = evaluate(faulty(), "streammahal")
    assert figures(results.runs) == [(2, 1, 1, 0.5, (3 + 15) / 2)]
    assert results.runs.select("page_events", "page_recall", "false_pages_per_10k").row(0) == (2, 0.5, 0.5)
    assert " ".join(str(results).split()).endswith("streammahal 0.500 2 1 50% 2 1 0.5 9.0 0")


def test_streams_are_pooled_and_not_averaged():
    pages = evaluate([faulty(), faulty("short", rows=12_000)], "streammahal").pages
    assert pages["stream"].to_list() == ["faulty", "short", None]
    assert pages["page_f1"].to_list() == [1 / 2, 1, 2 / 3]
    assert pages["false_pages_per_10k"][2] == 10_000 / 32_000


def test_incident_settings_hold_for_all_unless_a_detector_has_its_own():
    runs = evaluate(faulty(), ["streammahal", {"name": "own", "rarer-than": "1000"}], rarer_than="inf").runs
    assert runs["pages"].to_list() == [0, 2]
    assert runs["f1"][0] == runs["f1"][1]


@pytest.mark.parametrize(
    ("settings", "message"),
    [({"rarer_than": "soon"}, "such as 90s"), ({"rarer_then": 5}, "Did you mean 'rarer_than'")],
)
def test_a_wrong_incident_setting_is_named_before_any_run(settings, message):
    with pytest.raises(SettingsError, match=message):
        evaluate(faulty(), progress=pytest.fail, **settings)


def test_a_peer_has_no_pages(caplog):
    peer = {"model": "HalfSpaceTrees", "n_trees": 1}
    results = evaluate(faulty(rows=300), peer, curve=True, rarer_than=50, jobs=1)
    assert results.runs["pages"].to_list() == [None]
    assert results.pages.is_empty() and results.curve.is_empty()
    assert "no curve of pages" in caplog.text


def test_silence_is_counted_apart():
    rows = np.arange(ROWS)
    keys = np.where(rows < 2000, rows % 4, rows % 3)
    runs = evaluate(faulty(keys=keys, times=rows), {"silence": [True, False]}).runs
    assert runs["silences"].to_list() == [1, 0]
    assert figures(runs)[0] == figures(runs)[1]


def test_each_point_of_the_curve_is_what_that_setting_gives():
    results = evaluate(["level-shift", "spikes"], "streammahal", seeds=[0, 1], rarer_than=500, curve=True)
    values = results.curve["rarer_than"].to_list()
    assert values[2:5] == ["300", "500", "1000"]
    assert "\n500 (in use) " in str(results)
    singly = evaluate(["level-shift", "spikes"], {"rarer_than": values}, seeds=[0, 1]).pages
    assert figures(results.curve) == figures(singly.filter(pl.col("stream").is_null()))
    assert results.curve["pages"][0] > results.curve["pages"][-1]


def test_a_duration_goes_by_the_streams_times():
    spikes = evaluate("spikes", {"rarer_than": [1000, 86_400]}).runs
    assert spikes["pages"][0] > spikes["pages"][1]
    timed = replace(simulate("spikes", 0), times=START.timestamp() + np.arange(4000))
    curve = evaluate(timed, "streammahal", rarer_than="24h", curve=True).curve
    assert curve["rarer_than"].to_list()[:4] == ["1h", "6h", "24h", "3d"]
    assert figures(curve)[2] == figures(spikes)[1]


MOMENTS = [START + timedelta(minutes=minutes) for minutes in range(3)]
NAIVE = [moment.replace(tzinfo=None) for moment in MOMENTS]


@pytest.mark.parametrize(
    ("times", "offset"),
    [
        ([int(moment.timestamp()) for moment in MOMENTS], None),
        (MOMENTS, None),
        (NAIVE, None),
        (np.array(NAIVE, "datetime64[s]"), None),
        (np.array(NAIVE, "datetime64[ns]"), None),
        (pd.Series(NAIVE), None),
        (pd.DatetimeIndex(MOMENTS).tz_convert("Asia/Tokyo"), 9 * 3600),
        (pl.Series(MOMENTS).dt.convert_time_zone("Europe/Berlin"), 3600),
    ],
)
def test_times_of_any_kind_reach_the_pipeline_as_seconds(times, offset):
    batch = Stream.of("s", np.eye(3), [0, 0, 1], times=times).head(2).as_batch()
    assert batch.times.tolist() == [moment.timestamp() for moment in MOMENTS[:2]]
    assert batch.utc_offsets is None if offset is None else batch.utc_offsets.tolist() == [offset] * 2


@pytest.mark.parametrize(
    ("times", "message"), [(["a", "b", "c"], "epoch seconds or datetimes"), ([1, 2], "one time each")]
)
def test_wrong_times_are_refused(times, message):
    with pytest.raises(InputError, match=message):
        Stream.of("s", np.eye(3), [0, 0, 1], times=times)


def test_each_pump_of_the_demo_reports_once_a_second():
    (batch,) = PumpDemo(fleet.simulate(), paced=False).poll()
    for pump in batch.keys.unique():
        times = batch.times[(batch.keys == pump).to_numpy()]
        assert np.array_equal(times, START.timestamp() + np.arange(fleet.SECONDS))
