import json
import logging
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import numpy as np
import polars as pl
import pytest

from streammahal.records.decoder import Decoder
from streammahal.records.frames import FrameRows
from streammahal.records.settings import RecordSettings


def decode(records, decoder=None, **settings):
    messages = [each if isinstance(each, bytes) else json.dumps(each).encode() for each in records]
    decoder = decoder or Decoder(RecordSettings(**settings))
    return decoder.decode_messages(messages, np.arange(len(messages)))


def test_nested_fields_and_arrays_have_dotted_names():
    batch = decode([{"a": {"b": 1, "c": [2, {"d": 3}]}, "meta": {"build": 9}}], exclude=("meta",))
    assert batch.features == ("a.b", "a.c.0", "a.c.1.d")
    assert batch.values.tolist() == [[1, 2, 3]]


@pytest.mark.parametrize(
    ("record", "reason"),
    [
        (b'{"a": 1', "not JSON"),
        (b'{"a": 1}{"a": 2}', "not JSON"),
        (b"", "not JSON"),
        (b"[1, 2]", "not a JSON object"),
        (b'{"a": "oops", "new": 1}', "a: 'oops' is not a number"),
        (b'{"a": Infinity}', "beyond"),
        (b'{"a": 1e308}', "beyond"),
        (b'{"a": null}', "no feature has a value"),
        (b'{"a": 1, "\xff": 2}', "UTF-8"),
        pytest.param(b'{"a": 1, "b":' + b"[" * 32 + b"]" * 32 + b"}", "nested more than 32", id="deep"),
        pytest.param(b'{"a": 1, "' + b"b" * 300 + b'": [null]}', "longer than 300", id="name"),
        pytest.param(b'{"a": 1, "b":' + b"[" * 100_000, "nested more than 32", id="deeper"),
        pytest.param(b'{"a": 1, "b": "' + b"x" * 2**20 + b'"}', "longer than 1 MiB", id="long"),
    ],
)
def test_a_bad_record_is_set_aside_and_changes_nothing(record, reason):
    batch = decode([{"a": 1}, record, {"a": 3}])
    assert (batch.features, batch.values.tolist(), batch.positions.tolist()) == (("a",), [[1], [3]], [0, 2])
    [reject] = batch.rejects
    assert (reject.position, reject.raw) == (1, record[: 2**20])
    assert reason in reject.reason


def test_ids_counters_and_times_are_left_out_and_named(caplog):
    caplog.set_level(logging.INFO)
    record = {"row": 5, "n": 0, "userId": 7, "ts": 1.7e9, "created_at": 1.7e12, "host": "a"}
    record |= {"response_time": 12, "heat_index": 1, "NO": 14, "T": 20}
    batch = decode([record])
    assert batch.features == ("response_time", "heat_index", "NO", "T")
    assert batch.times.tolist() == [1.7e9]
    for words in ("time ts", "userId (an id or counter)", "created_at (a time)", "host (text)"):
        assert words in caplog.text


def test_keys_are_text():
    batch = decode([{"k": key, "a": 1} for key in ("007", 7, "7", "NA", "e\u0301", "é", None, "")], key="K")
    assert batch.keys.to_list() == ["007", "7", "7", "NA", "é", "é"]
    assert [reject.position for reject in batch.rejects] == [6, 7]


def test_message_keys_and_a_frames_types():
    row = {
        "a": Decimal("1.5"),
        "at": datetime(2024, 1, 1, tzinfo=UTC),
        "took": timedelta(seconds=2),
        "raw": b"1",
    }
    keys = pl.Series([None] + ["k"] * 59)
    batch = Decoder(RecordSettings()).read(FrameRows(pl.DataFrame([row] * 60)), np.arange(60) * 2, keys)
    assert (batch.values.tolist(), batch.keys.to_list()) == ([[1.5, 2]] * 59, ["k"] * 59)
    assert (set(batch.times), batch.positions[0], batch.rejects[0].position) == ({1704067200}, 2, 0)


def test_infinity_is_refused_anywhere_in_a_frame():
    rows = [{"a": 1.0, "in": {"x": 1.0, "list": [1.0, 2.0]}} for _ in range(60)]
    rows[5]["in"]["x"] = rows[50]["a"] = rows[55]["in"]["list"][1] = np.inf
    batch = Decoder(RecordSettings()).read(FrameRows(pl.DataFrame(rows)), np.arange(60))
    assert [(each.position, each.reason.split(":")[0]) for each in batch.rejects] == [
        (5, "in.x"),
        (50, "a"),
        (55, "in.list.1"),
    ]


def test_a_key_of_several_columns_joins_their_values():
    records = [
        {"service": "api", "zone": zone, "n": {"rack": 7}, "a": 1} for zone in ("eu", "us", None, "eu")
    ]
    batch = decode(records, key="service, zone,n.rack")
    assert (batch.keys.to_list(), batch.features) == (["api/eu/7", "api/us/7", "api/eu/7"], ("a",))
    assert [reject[:2] for reject in batch.rejects] == [(2, "no key 'zone'.")]


def test_a_name_in_the_place_of_the_last_records_is_not_taken_for_it():
    shapes = [{"a": {"x": 1}, "ab": 2}, {"b": {"x": 3}, "a": {"x": 1}}, {"ab": 2, "b": {"x": 3}}, {"ac": 4}]
    whole = {"a": {"x": 1}, "ab": 2, "b": {"x": 3}, "ac": 4}
    choices = np.random.default_rng(0).integers(len(shapes), size=200)
    batch = decode([whole] * 50 + [shapes[each] for each in choices])
    rows = np.array([[1, 2, 0, 0], [1, 0, 3, 0], [0, 2, 3, 0], [0, 0, 0, 4]])
    np.testing.assert_array_equal(np.nan_to_num(batch.values[50:]), rows[choices])
