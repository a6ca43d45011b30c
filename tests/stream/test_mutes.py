"""Which rows a mute or `--explain` covers."""

from datetime import datetime
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl
import pytest

from streammahal import Detector
from streammahal.errors import SettingsError
from streammahal.records.batch import Batch
from streammahal.stream.explain import Selection
from streammahal.stream.mutes import is_muted, muted_rows, status
from streammahal.stream.pipeline import Pipeline
from streammahal.stream.settings import Mute


def at(text):
    return datetime.fromisoformat(text + "Z").timestamp()


def batch(times, keys=None, offsets=None):
    times = np.array([at(each) if isinstance(each, str) else each for each in times], float)
    keys = None if keys is None else pl.Series(keys)
    offsets = None if offsets is None else np.array(offsets, float)
    return Batch(("x",), np.ones((len(times), 1)), np.arange(len(times)), keys, times, utc_offsets=offsets)


def covered(mute, rows, clock=np.nan, timezone=None):
    muted = muted_rows([mute], rows, clock, timezone)
    return [] if muted is None else np.flatnonzero(muted).tolist()


@pytest.mark.parametrize(
    ("pattern", "rows"),
    [("web-*", [0, 1]), ("web-?", [0]), ("web", []), ("*", [0, 1, 2, 3]), ("a.b", [3]), ("a[.]b", [3])],
)
def test_a_pattern_fits_whole_keys(pattern, rows):
    keys = ["web-1", "web-10", "WEB-1", "a.b"]
    assert covered(Mute(keys=pattern), batch([0] * 4, keys)) == rows
    assert [row for row, key in enumerate(keys) if is_muted([Mute(keys=pattern)], key, 0, None)] == rows


def test_a_span_has_its_start_and_not_its_end_and_is_in_the_streams_zone():
    rows = batch(["2025-07-01T09:59:59", "2025-07-01T10:00", "2025-07-01T11:00", "2025-07-01T12:00"])
    span = {"keys": "*", "start": "2025-07-01T12:00", "until": "2025-07-01T13:00"}
    assert covered(Mute(**span), rows) == [3]
    assert covered(Mute(**span), rows, timezone="Europe/Berlin") == [1]
    assert covered(Mute(**span, timezone="Europe/London"), rows, timezone="Europe/Berlin") == [2]


def test_only_a_record_with_no_date_goes_by_the_clock():
    mute, rows = Mute(keys="*", start="2025-07-01"), batch(["2025-01-01T00:00", np.nan, 12.5])
    assert covered(mute, rows, clock=at("2025-08-01T00:00")) == [1, 2]
    assert covered(mute, rows, clock=at("2025-06-01T00:00")) == []


@pytest.mark.parametrize(
    ("weekly", "holds"),
    [
        ("Sat,Sun", lambda day, hour: day >= 5),
        ("02:00-3:00", lambda day, hour: hour == 2),
        ("fri-monday 20:00 - 24:00", lambda day, hour: day in (4, 5, 6, 0) and hour >= 20),
        ("Sun 22:00-06:00", lambda day, hour: (day, hour) >= (6, 22) or (day, hour) < (0, 6)),
    ],
)
@pytest.mark.parametrize("timezone", [None, "Europe/Berlin", "Asia/Kolkata"])
def test_weekly_hours_follow_local_clocks_through_a_change(weekly, holds, timezone):
    times = at("2025-03-20T00:00") + 900 * np.arange(4 * 24 * 21)
    local = [datetime.fromtimestamp(each, ZoneInfo(timezone or "UTC")) for each in times]
    expected = [row for row, each in enumerate(local) if holds(each.weekday(), each.hour)]
    assert covered(Mute(keys="*", weekly=weekly), batch(times), timezone=timezone) == expected


def test_without_a_zone_weekly_hours_go_by_the_records_offsets():
    mute = Mute(keys="*", weekly="02:00-03:00")
    rows = batch(["2025-07-01T00:30", "2025-07-01T02:30", "2025-07-01T02:30"], offsets=[7200, 7200, np.nan])
    assert covered(mute, rows) == [0, 2]
    assert covered(mute, rows, timezone="UTC") == [1, 2]


def test_a_mute_is_scheduled_active_and_then_over():
    mute = Mute(keys="*", start="2025-07-01", until="2025-07-03")
    days = [at(f"2025-{day}T00:00") for day in ("06-30", "07-02", "07-03")]
    assert [status(mute, day, None) for day in days] == ["scheduled", "active", "over"]


def test_a_past_mute_that_the_records_have_not_reached_is_scheduled():
    pipeline, mute = Pipeline(Detector()), Mute(keys="*", start="2025-07-01", until="2025-07-03")
    for day, expected in ("06-30", "scheduled"), ("07-04", "over"):
        pipeline.step(
            Batch(("x",), np.ones((1, 1)), np.zeros(1, int), times=np.array([at(f"2025-{day}T00:00")]))
        )
        assert pipeline.mute_status(mute) == expected


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"until": "tomorrow"}, "no time"),
        ({"start": "2025-07-02", "until": "2025-07-01"}, "not after its start"),
        ({"weekly": "Sundae"}, "no day"),
        ({"weekly": "Sun 2-3"}, "no schedule"),
        ({"weekly": ""}, "no schedule"),
        ({"weekly": "22:00-25:00"}, "to 24:00"),
        ({"timezone": "Berlin"}, "no time zone"),
    ],
)
def test_a_wrong_mute_is_refused(fields, message):
    with pytest.raises(ValueError, match=message):
        Mute(keys="*", **fields)


@pytest.mark.parametrize(
    ("texts", "rows"),
    [
        (["ALL"], [0, 1, 2, 3]),
        (["0", "2..3"], [0, 2, 3]),
        (["1-2"], [1, 2]),
        (["3.."], [3]),
        (["2025-07-01T13:00..2025-07-01 14:00"], [1, 2]),
        (["..2025-07-01T10:00Z", "2025-07-01T14:00"], [0, 2]),
    ],
)
def test_rows_to_explain(texts, rows):
    records = batch(["2025-07-01T10:00", "2025-07-01T11:00", "2025-07-01T12:00", np.nan])
    assert np.flatnonzero(Selection(texts).rows(records, "Europe/Berlin")).tolist() == rows


@pytest.mark.parametrize("text", ["5..3", "noon", "2025-07-02..2025-07-01", "3..2025-07-01"])
def test_wrong_rows_to_explain_are_refused(text):
    with pytest.raises(SettingsError, match="--explain"):
        Selection([text])
