"""The shapes that common tools export."""

import json
import logging
from datetime import datetime, timedelta

import numpy as np
import pandas as pd
import pytest

import streammahal
from streammahal.records.files import read_table
from streammahal.records.numbers import parse_number

START = 1_746_050_400  # 2025-04-30 22:00, so the month turns
MOMENTS = [datetime(2025, 4, 30, 22) + timedelta(hours=3 * row) for row in range(120)]
SECONDS = [START + 10_800 * row for row in range(120)]
LEVELS = np.random.default_rng(0).normal(50, 1, 120).round(2).tolist()
LEVELS[100] = 70.0


@pytest.fixture
def saved(tmp_path):
    def save(header, lines):
        (tmp_path / "export").write_text("\n".join([header, *lines]))
        return tmp_path / "export"

    return save


@pytest.mark.parametrize(
    ("header", "spelling"),
    [
        ("time", "%Y%m%d%H"),
        ("timestamp", "%Y%m%d%H%M"),
        ("date", "%Y%m%d%H%M%S"),
        ("recorded", "%Y%m%dT%H%M%SZ"),
        ("Date,Time", "%d.%m.%Y,%H:%M"),
        ("Clock,Day", "%I:%M %p,%m/%d/%Y"),
        ("date,hour", "%Y%m%d,%H"),
        ("Year,Month,Day,Hour,Minute", "%Y,%m,%d,%H,%M"),
        ("time", "%d/%m/%Y %H:%M"),
        ("@timestamp", '"%b %d, %Y @ %H:%M:%S.000"'),
        ("when", "%d/%b/%Y:%H:%M:%S +0000"),
        ("exported_at,_start,_time", "2025-06-01,2025-01-01T00:00:00Z,%Y-%m-%dT%H:%M:%SZ"),
    ],
)
def test_times(header, spelling, saved, caplog):
    batch = read_table(
        saved(
            f"{header},level",
            (f"{each:{spelling}},{level}" for each, level in zip(MOMENTS, LEVELS, strict=True)),
        )
    )
    assert (batch.features, batch.times.tolist(), caplog.text) == (("level",), SECONDS, "")


def test_a_row_of_totals_has_no_time_even_if_that_is_in_parts(saved):
    lines = [f"{each:%F,%T},1" for each in MOMENTS]
    for place in (5, 120):
        batch = read_table(saved("Date,Time,a", [*lines[:place], "Total,,120"]))
        assert [each[:2] for each in batch.rejects] == [(place, "the time is a word")]


def test_a_file_is_searched_for_the_order_of_day_and_month(saved, caplog, monkeypatch):
    monkeypatch.setattr("streammahal.records.formats.BATCH_ROWS", 16)
    lines = [f"{each:%d/%m/%Y %H:%M},1" for each in MOMENTS[1:]]
    assert (read_table(saved("time,a", lines)).times.tolist(), caplog.text) == (SECONDS[1:], "")
    assert np.isnan(read_table(saved("time,a", lines[:20])).times).all() and "--time-format" in caplog.text


def test_excels_days_are_dates_and_other_numbers_are_not(saved, caplog):
    lines = [f"{25569 + each / 86400:.9f},1" for each in SECONDS]
    assert read_table(saved("Date,a", lines)).times.tolist() == SECONDS and "Excel" in caplog.text
    assert read_table(saved("time,a", ["45000.1234567,1"])).times.tolist() == [45000.1234567]
    assert read_table(saved("time_s,a", ["45000,1"])).times.tolist() == [45000]


@pytest.mark.parametrize("clock", ["{0:%H:%M:%S}", "{0:%I:%M:%S %p}", "{1:.9f}", "{1:.9E}"])
@pytest.mark.parametrize("header", ["Date,Time,a", "Time,Date,a"])
def test_excels_days_keep_a_clock_from_another_column(saved, clock, header):
    cells = (
        {
            "Date": str(25569 + int(second) // 86400),
            "Time": clock.format(moment, second % 86400 / 86400),
            "a": "1",
        }
        for moment, second in zip(MOMENTS, SECONDS, strict=True)
    )
    batch = read_table(saved(header, [",".join(map(each.get, header.split(","))) for each in cells]))
    assert (batch.times.tolist(), batch.features) == (SECONDS, ("a",))


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["293 K", "293.15 K", "77 K"], [293, 293.15, 77]),
        (["", "293 K", "294"], [293, 294]),
        (["604", "1.20 K", "293 K"], [604, 1200, 293_000]),
        (["1.20 K", "998"], [1200, 998]),
        (["998 K", "1.02 Mil"], [998, 1020]),
    ],
)
def test_a_columns_first_number_tells_kelvin_from_thousands(saved, cells, numbers):
    batch = read_table(saved("a,b", [f"1,{cell}" for cell in cells]))
    assert batch.values[-len(numbers) :, 1].tolist() == numbers


def test_a_time_that_stands_still_gives_way_to_one_that_moves(saved):
    batch = read_table(saved("run_ts,seen_at,a", (f"1700000000,{each},1" for each in SECONDS)))
    assert batch.times[1:].tolist() == SECONDS[1:]


def test_large_measurements_are_no_times(saved):
    lines = [f"{each},1204000000,1500000000,{each + 2}" for each in SECONDS]
    assert read_table(saved("ts,received,cpu_time,updated", lines)).features == ("received", "cpu_time")


@pytest.mark.parametrize(
    ("times", "words"),
    [
        ([START] * 30, "the time stays at"),
        (SECONDS[:30] + [SECONDS[30]] * 150, "the time stays at"),
        (SECONDS[60:] + SECONDS[:60], "the time goes back to 2025-04-30T22"),
        ([*SECONDS[:60], "2025-02-30", *SECONDS[60:]], "'2025-02-30' has no single reading"),
        ([*SECONDS[:60], "", *SECONDS[60:]], "60 has no time"),
    ],
)
def test_a_wrong_time_is_reported(times, words, saved, caplog):
    read_table(saved("time,a", (f"{each},1" for each in times)))
    assert words in caplog.text


def test_keys_have_their_own_order_and_counters(saved, caplog):
    lines = [
        f"{each - 9 * key},{key},{row * (7 + key) + row % 3},{row % 5}"
        for row, each in enumerate(SECONDS)
        for key in range(3)
    ]
    streammahal.detect(saved("time,host,requests_total,load", lines), key="host")
    assert "like a counter: requests_total." in caplog.text and "the time" not in caplog.text


def flags(source, **settings):
    verdicts = streammahal.detect(source, emit="outliers", warmup=30, **settings).verdicts
    return [(each["time"].timestamp(), each["causes"][0]["feature"]) for each in verdicts.to_dicts()]


def test_newest_first_gives_the_same_flags(saved):
    lines = [f"{each},{level}" for each, level in zip(SECONDS, LEVELS, strict=True)]
    assert flags(saved("time,a", lines[::-1])) == flags(saved("time,a", lines)) == [(SECONDS[100], "a")]
    frame = pd.DataFrame({"a": LEVELS}, pd.DatetimeIndex(MOMENTS))[::-1]
    verdicts = streammahal.detect(frame, warmup=30).verdicts
    assert verdicts.index.equals(frame.index) and frame[verdicts.is_outlier].a.tolist() == [70]


def series():
    steady = np.random.default_rng(1).normal(5, 1, 120).round(2).tolist()
    return [
        ("fan", list(zip(MOMENTS, steady, strict=True))),
        ("level", list(zip(MOMENTS, LEVELS, strict=True))),
    ]


def test_influxdbs_csv(saved):
    lines = []
    for table, (field, points) in enumerate(series()):
        lines += ["#default,_result,,,,,,", ",result,table,_start,_time,_value,_field,host"]
        lines += [
            f",,{table},2025-01-01T00:00:00Z,{moment:%FT%TZ},{value},{field},h1" for moment, value in points
        ] + [""]
    assert flags(
        saved("#datatype,string,long,dateTime,dateTime,double,string,string", lines), key="host"
    ) == [(SECONDS[100], "level")]


def test_prometheus(saved):
    result = [
        {
            "metric": {"__name__": "up", "job": job},
            "values": [[time, str(value)] for time, (_, value) in zip(SECONDS, points, strict=True)],
        }
        for job, points in series()
    ]
    path = saved(json.dumps({"status": "success", "data": {"resultType": "matrix", "result": result}}), [""])
    assert flags(path) == [(SECONDS[100], "up{job=level}")]


def test_one_sensor_after_another_names_its_option_which_then_works(saved, caplog):
    lines = [f"{name},{value},{moment.isoformat()}" for name, points in series() for moment, value in points]
    lines[7] = f"fan,unavailable,{MOMENTS[7].isoformat()}"
    assert not read_table(path := saved("entity_id,state,last_changed", lines)).rejects
    assert "--names-from entity_id --values-from state" in caplog.text
    assert flags(path, names_from="entity_id", values_from="state") == [(SECONDS[100], "level")]


def test_a_second_header_names_the_rows_below_it(saved, caplog):
    caplog.set_level(logging.INFO)
    lines = [f"{each};1" for each in SECONDS[:60]] + ["# ts;rx;tx"] + [f"{each};2;3" for each in SECONDS[60:]]
    batch = read_table(saved("# ts;tps", lines))
    assert batch.features == ("tps", "rx", "tx")
    np.testing.assert_array_equal(batch.values[[0, -1]], [[1, np.nan, np.nan], [np.nan, 2, 3]])


@pytest.mark.parametrize(
    ("header", "line", "values"),
    [
        ("101 202 303", "4 5 6", [[101, 202, 303], [4, 5, 6]]),
        ("count", "1 200", [[1200]]),
        ("  a   b", " 1.5  2 ", [[1.5, 2]]),
    ],
)
def test_spaces_part_columns_unless_the_header_has_one(header, line, values, saved):
    assert read_table(saved(header, [line])).values.tolist() == values


@pytest.mark.parametrize(
    ("text", "number"),
    [
        *[
            ("20.5 %", 20.5),
            ("-3°C", -3),
            ("$1,200.50", 1200.5),
            ("1.5 KiB", 1536),
            ("2 MB/s", 2e6),
            ("0 B", 0),
        ],
        *[
            ("1.20 K", 1200),
            ("2.5 Mil", 2.5e6),
            ("250ms", 0.25),
            ("250 µs", 25e-5),
            ("1.5 min", 90),
            ("True", 1),
        ],
        *[
            ("12A", None),
            ("200 OK", None),
            ("5 m", None),
            ("1.2.3", None),
            ("2024-01", None),
            ("1/s/s", None),
        ],
    ],
)
def test_units(text, number):
    assert parse_number(text) == pytest.approx(number)
