"""The compiled scanners against the standard library: they may decline a record, but never differ."""

import csv
import io
import json
import math
import struct
from datetime import UTC, datetime, timedelta, timezone
from decimal import Decimal

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streammahal.records.batch import Raw
from streammahal.records.decoder import Decoder
from streammahal.records.frames import FrameRows
from streammahal.records.rows import Messages
from streammahal.records.scanners.table import find_records
from streammahal.records.schema import OPENING_RECORDS, Schema
from streammahal.records.settings import RecordSettings
from streammahal.records.tables import Layout, TableRows
from streammahal.records.times import format_time, read_times


def messages(records):
    return Messages(Raw.of_messages(records))


def table(delimiter, names, mark):
    return lambda records: TableRows(Raw.of_messages(records), Layout(delimiter, names, 0, mark))


def frame(records):
    return FrameRows(pl.DataFrame(records, infer_schema_length=None))


def opened(make, first, **settings):
    """A decoder that is past the opening, in which nothing is scanned."""
    decoder = Decoder(RecordSettings(**settings))
    decoder.read(make([first] * OPENING_RECORDS), np.arange(OPENING_RECORDS))
    return decoder


def contents(decoder, rows):
    batch = decoder.read(rows, np.arange(len(rows)))
    times = None if batch.times is None else np.nan_to_num(batch.times, nan=-1).tolist()
    keys = None if batch.keys is None else batch.keys.to_list()
    values = np.nan_to_num(batch.values, nan=-12345).tolist()
    return batch.features, values, batch.positions.tolist(), keys, times, batch.rejects, batch.schema


def assert_agrees(make, first, records, **settings):
    unscanned = make(records)
    unscanned.scan = lambda row, *_: row
    expected = contents(opened(make, first, **settings), unscanned)
    assert contents(opened(make, first, **settings), make(records)) == expected


def scanned(make, first, records, **settings):
    rows = make(records)
    rows.fields = lambda row: pytest.fail(f"the scanner declined {records[row]!r}")
    return opened(make, first, **settings).read(rows, np.arange(len(rows)))


def test_numbers_are_rounded_as_python_rounds_them():
    random = np.random.default_rng(0)
    doubles = (random.standard_normal(20_000) * 10.0 ** random.integers(-250, 60, 20_000)).tolist()
    texts = [spelling.format(each) for each in doubles for spelling in ("{!r}", "{:.18e}", "{:+.5E}")]
    texts += [f"{each:.{digits}f}" for each in random.normal(0, 50, 2000) for digits in (0, 3, 9, 16)]
    # Halfway between two doubles, and either side of it.
    texts += [
        str(2**53 * 2**shift + odd * 2**shift + side)
        for shift in range(9)
        for odd in (1, 3)
        for side in (-1, 0, 1)
    ]
    texts += [str(Decimal(2**52 + whole) + Decimal("0.5")) for whole in range(50)]
    texts += ["0", "-0.0", "0.000000000000000000000000123", "0.5000000000000000000", "9999999999999999999"]
    values = scanned(table(",", ["x"], "."), b"1.5", [text.encode() for text in texts]).values
    assert values.tobytes() == struct.pack(f"{len(texts)}d", *map(float, texts))


def test_everyday_records_stay_on_the_fast_path():
    first = {
        "k": "a",
        "°C": 1.5,
        "in": {"x": [1] * 12},
        "ts": 1,
        "note": "a\nb",
        "ip": "10.0.0.1",
        "on": True,
        "late": None,
    }
    records = [first | {"°C": value} for value in (None, math.nan, "2.5", "NA", -1e-7)]
    spelt = [
        json.dumps(each, indent=gap, ensure_ascii=not gap).encode() for each in records for gap in (None, 1)
    ]
    assert len(scanned(messages, json.dumps(first).encode(), spelt, key="k")) == 10
    assert len(scanned(frame, first, [first | {"°C": None}, first], key="k")) == 2

    lines = [b'"a;b";"1,25";', b"a; n/a ; +3", b"a;1;TRUE;;"]
    batch = scanned(table(";", ["k", "x", "y"], ","), b"a;1,5;2", lines, key="k")
    np.testing.assert_array_equal(batch.values, [[1.25, np.nan], [np.nan, 3], [1, 1]])


PIECES = [
    *'{}[]",:;\\ \t.-+eE0019',
    "\x00",
    "é",
    "null",
    "NaN",
    "true",
    "\\u00e9",
    "\\ud800",
    "12345678",
    '""',
    "\udcff",
]


@st.composite
def damaged(draw, texts):
    text = draw(texts)
    for _ in range(draw(st.integers(0, 2))):
        start = draw(st.integers(0, len(text)))
        text = text[:start] + draw(st.sampled_from(["", *PIECES])) + text[start + draw(st.integers(0, 2)) :]
    return text.encode(errors="surrogateescape")


CELLS = st.one_of(
    st.floats(),
    st.integers(-(10**21), 10**21),
    st.sampled_from(
        [None, True, "", "NA", "-", "7", " 007 ", "1,5", "1,234.5", "a b", "é", "2024-01-02 03:04", "5 %"]
    ),
)
OBJECTS = st.fixed_dictionaries(
    {"k": CELLS, "a": st.floats(-9, 9)},
    optional={
        "b": CELLS,
        "note": CELLS,
        "ts": CELLS,
        "é": CELLS,
        "n": st.recursive(
            CELLS,
            lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from("xy"), inner),
            max_leaves=3,
        ),
    },
)


@settings(max_examples=150, deadline=None)
@given(st.lists(damaged(OBJECTS.map(json.dumps)), max_size=12), st.sampled_from([None, "k"]))
def test_json_scanner_agrees_with_json(records, key):
    assert_agrees(messages, b'{"k":"a","a":1,"b":2,"ts":3,"note":"x"}', records, key=key)


NUMBERS = st.none() | st.floats()
TEXTS = st.sampled_from([None, "", "NA", "7", " 007 ", "1,5", "a b", "e\u0301", "True", "inf", "5 %", "1e5"])
ROWS = st.fixed_dictionaries(
    {
        "k": TEXTS,
        "a": NUMBERS,
        "b": TEXTS,
        "ts": st.none() | st.integers(0, 2**62),
        "note": TEXTS,
        "flag": st.none() | st.booleans(),
        "n": st.none() | st.fixed_dictionaries({"x": NUMBERS, "y": st.lists(NUMBERS, max_size=3)}),
    }
)


@settings(max_examples=50, deadline=None)
@given(st.lists(ROWS, min_size=1, max_size=25), st.sampled_from([None, "k"]))
def test_a_frames_columns_agree_with_its_rows(records, key):
    first = {"k": "a", "a": 1.0, "b": "2", "ts": 3, "note": "x", "flag": True, "n": {"x": 1.0, "y": [2.0]}}
    assert_agrees(frame, first, records, key=key)


def as_line(cells, quoting, delimiter):
    line = io.StringIO()
    csv.writer(line, delimiter=delimiter, quoting=quoting, lineterminator="").writerow(cells)
    return line.getvalue()


@settings(max_examples=150, deadline=None)
@given(st.data(), st.sampled_from(",;\t "), st.sampled_from([".", ",", None]), st.sampled_from([None, "k"]))
def test_table_scanner_agrees_with_csv(data, delimiter, mark, key):
    quoting = st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
    lines = st.builds(
        as_line, st.tuples(CELLS, st.integers(0, 99), CELLS, CELLS), quoting, st.just(delimiter)
    )
    records, make = (
        data.draw(st.lists(damaged(lines), max_size=12)),
        table(delimiter, ["k", "a", "ts", "b"], mark),
    )
    assert_agrees(make, delimiter.join("a123").encode(), records, key=key)


@given(st.lists(st.lists(st.text('a1,"\n ', max_size=5), min_size=1, max_size=3), max_size=6))
def test_records_end_where_csv_ends_them(rows):
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows := [[*row, "1"] for row in rows])
    data, bounds = text.getvalue().encode(), np.empty((2, 10), np.int64)
    count, used = find_records(np.frombuffer(data, np.uint8), 0, ord(","), False, bounds)
    assert [next(csv.reader([data[start:end].decode()])) for start, end in bounds.T[:count]] == rows
    assert used == len(data)


def read_time_and_offset(text, spelling=None):
    return tuple(read_times(pl.Series([text]), Schema(), spelling)[:, 0])


def read_time(text, spelling=None):
    return read_time_and_offset(text, spelling)[0]


@given(
    st.datetimes(datetime(1974, 1, 1), datetime(2200, 1, 1)), st.integers(-1439, 1439), st.sampled_from("T ")
)
def test_iso_times_agree_with_datetime(moment, minutes, separator):
    moment = moment.replace(tzinfo=timezone(timedelta(minutes=minutes)))
    seconds, offset = read_time_and_offset(moment.isoformat(separator))
    assert offset == 60 * minutes
    assert seconds == pytest.approx(moment.timestamp(), abs=1e-6)
    assert abs(datetime.fromisoformat(format_time(seconds)) - moment) <= timedelta(microseconds=1)


@pytest.mark.parametrize(
    "text",
    [
        *("2024-03-15 14:05:00", "2024/3/15 14:05", "2024-03-15T19:35:00+0530", "2024-03-15 14:05:00 UTC"),
        *(
            "15.03.2024 14:05",
            "15/03/2024 14:05:00",
            "15-03-2024 14:05",
            "15-Mar-24 14:05",
            "3/15/2024 2:05 PM",
            "15 Mar 2024 14:05",
            "Mar 15, 2024 14:05",
        ),
        *(
            "20240315T140500Z",
            "20240315T1405Z",
            "20240315_140500",
            "2024-03-15t14:05:00z",
            "15/Mar/2024:15:05:00 +0100",
        ),
        *(
            "Mar 15, 2024 @ 14:05:00.000",
            "March 15th 2024, 14:05:00",
            "Fri Mar 15 14:05:00 2024",
            "15/03/2024 14.05.00",
        ),
        *("1710511500", "1710511500,0", "1710511500000", "1710511500000000", "1710511500000000000"),
    ],
)
def test_spellings_of_one_time(text):
    assert read_time(text) == datetime(2024, 3, 15, 14, 5, tzinfo=UTC).timestamp()


@pytest.mark.parametrize("text", ["01/02/2024 10:00", "2023-02-29", "2024-01-01 25:00"])
def test_a_time_with_no_single_reading_is_unknown(text):
    assert math.isnan(read_time(text))


@pytest.mark.parametrize(
    ("text", "spelling", "hours"),
    [
        ("2024-03-15T19:35:00+0530", None, 5.5),
        ("Fri, 15 Mar 2024 07:05:00 -0700", None, -7),
        ("2024-03-15T14:05:00+00:00", None, 0),
        ("16/Mar/2024:03:05:00 +1300", "%d/%b/%Y:%H:%M:%S %z", 13),
        ("20240315T103500.000-03:30", "%Y%m%dT%H%M%S.%f%:z", -3.5),
        ("2024-03-15T14:05:00Z", None, math.nan),
        ("2024-03-15 14:05", None, math.nan),
        ("1710511500", None, math.nan),
        ("15-03-2024 14:05", "%d-%m-%Y %H:%M", math.nan),
    ],
)
def test_the_offset_is_kept_beside_the_time(text, spelling, hours):
    np.testing.assert_array_equal(read_time_and_offset(text, spelling), [1710511500, 3600 * hours])


def test_time_format_settles_day_and_month():
    assert format_time(read_time("01/02/2024 10:00", "%d/%m/%Y %H:%M")) == "2024-02-01T10:00:00Z"
    assert format_time(read_time("01/02/24 10", "%d/%m/%y %H")) == "2024-02-01T10:00:00Z"
