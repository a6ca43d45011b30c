"""How a stream's schema is found, and the steps by which it changes."""

import json
import logging

import msgspec
import numpy as np
import polars as pl
import pytest

import streammahal
from streammahal.core import state_arrays
from streammahal.records.batch import Batch
from streammahal.records.decoder import Decoder
from streammahal.records.frames import FrameRows
from streammahal.records.schema import MAX_NAMES, Schema
from streammahal.records.settings import RecordSettings
from streammahal.records.stored import store_batch, stored_batch
from streammahal.storage import State
from streammahal.stream.pipeline import Pipeline
from streammahal.stream.settings import ModelSettings
from tests.records.test_decoder import decode


def readings(count, names="abc"):
    return [
        dict(zip(names, row, strict=True))
        for row in np.random.default_rng(0).normal(size=(count, len(names))).tolist()
    ]


def first_rows(batch):
    """Where each feature has its first value."""
    return dict(
        zip(batch.features, batch.positions[np.isnan(batch.values).argmin(axis=0)].tolist(), strict=True)
    )


def debug(size):
    return {"debug": {f"x{index}": index + 0.5 for index in range(size)}}


@pytest.mark.parametrize("rows", [[0], [1], [300], range(200, 230), range(0, 3000, 100)], ids=str)
def test_a_stray_object_of_numbers_adds_no_feature(rows):
    records = readings(3000)
    for row in rows:
        records[row] |= debug(200)
    batch = decode(records)
    assert (batch.features, batch.rejects, np.isnan(batch.values).any()) == (("a", "b", "c"), [], False)


def test_a_large_array_joins_if_it_is_regular_or_all_there_is():
    assert len(decode([record | debug(70) for record in readings(80)]).features) == 73
    assert len(decode([debug(1500)]).features) == 1500
    assert "more than 2,048" in decode([debug(2049)]).rejects[0].reason


@pytest.mark.parametrize("value", [1.5, "text"])
def test_names_that_never_repeat_cost_no_record_and_bounded_memory(value):
    batch = decode([record | {f"m{row}x": value} for row, record in enumerate(readings(11_000))])
    assert len(batch) == 11_000 and set(batch.features) - {"m0x"} == {"a", "b", "c"}
    assert len(batch.schema.doubts | batch.schema.left_out) <= MAX_NAMES


def test_a_late_field_joins_at_its_tenth_number_even_if_it_is_rare(caplog):
    caplog.set_level(logging.INFO)
    records, decoder = readings(2000), Decoder(RecordSettings())
    for row in range(500, 2000, 100):
        records[row]["lab"] = row / 7
    decode(records[:100], decoder)
    assert first_rows(decode(records[100:], decoder))["lab"] == 1400 - 100
    assert "new features lab" in caplog.text


def test_a_field_that_the_first_record_has_as_null_joins_at_once():
    records = [record | {"lab": 2.5 if row == 70 else None} for row, record in enumerate(readings(80))]
    assert first_rows(decode(records))["lab"] == 70


@pytest.mark.parametrize(("texts", "joins_at"), [(1, 3), (25, 34), (500, 509)])
def test_a_column_that_starts_as_text_joins(texts, joins_at, caplog):
    caplog.set_level(logging.INFO)
    records = [each | {"b": "init"} if row < texts else each for row, each in enumerate(readings(600))]
    batch = decode(records)
    assert (first_rows(batch), batch.rejects) == ({"a": 0, "c": 0, "b": joins_at}, [])
    assert "features a, c; left out b (text)" in caplog.text
    assert f"from record {joins_at}: new features b" in caplog.text


def test_a_feature_that_turns_to_text_stops_costing_records_and_comes_back(caplog):
    records, decoder = readings(400), Decoder(RecordSettings())
    for record in records[100:300]:
        record["b"] = "offline"
    batch = Batch.join([decode(records[start : start + 50], decoder) for start in range(0, 400, 50)])
    assert len(batch.rejects) == 4 and "left out b (text)" in caplog.text
    assert np.isnan(batch.values[:, 1]).sum() == 196 + 9


def test_codes_that_are_sometimes_numbers_stay_text():
    random = np.random.default_rng(1)
    batch = decode(
        [
            each | {"code": "12" if row > 5 and random.random() < 0.25 else "A7"}
            for row, each in enumerate(readings(3000))
        ]
    )
    assert (batch.features, batch.rejects) == (("a", "b", "c"), [])
    assert batch.schema.left_out == {"code": "text mixed with numbers"}


def eventful(seed):
    random, records = np.random.default_rng(seed), readings(400)
    for row, record in enumerate(records):
        record |= {
            "n": row,
            "day": f"{11 + row // 100}/03/2025 08:00",
            "note": "12" if row % 9 == 5 else "ok",
        }
        record["b"] = "init" if row < 25 or 200 < row < 220 else str(record["b"])
        record["late"] = (
            None if row < 150 or random.random() < 0.3 else "ERR" if row % 31 == 0 else str(row / 7)
        )
        record["debug"] = debug(12)["debug"] if random.random() < 0.2 * (row > 0) else None
    return records


def contents(batch):
    arrays = (np.nan_to_num(each, nan=-1).tolist() for each in (batch.values, batch.times))
    return batch.features, *arrays, [each[:2] for each in batch.rejects], batch.schema


@pytest.mark.parametrize("seed", range(4))
def test_cuts_restarts_and_the_format_change_nothing(seed):
    records, random = eventful(seed), np.random.default_rng(seed)
    schema, parts = None, []
    for rows in np.split(np.arange(400), np.sort(random.choice(400, 40, replace=False))):
        decoder, some = Decoder(RecordSettings(), schema=schema), [records[row] for row in rows]
        if random.random() < 0.5:
            parts.append(decoder.read(FrameRows(pl.DataFrame(some, infer_schema_length=None)), rows))
        else:
            parts.append(decoder.decode_messages([json.dumps(each).encode() for each in some], rows))
        schema = msgspec.json.decode(msgspec.json.encode(parts[-1].schema), type=Schema)
    whole = decode(records)
    assert {"b", "late", "debug.x3"} <= set(whole.features)
    assert contents(Batch.join(parts)) == contents(whole)


def test_a_journal_gives_back_the_schema_and_the_model():
    pipeline, decoder = Pipeline.start(ModelSettings(), keyed=False), Decoder(RecordSettings())
    replayed, records = Pipeline.from_state(pipeline.state()), eventful(0)
    for start in range(0, 400, 23):
        pipeline.step(batch := decode(records[start : start + 23], decoder))
        store_batch(entry := State(), batch)
        replayed.step(stored_batch(State.from_bytes(entry.to_bytes())))
        assert replayed.schema == decoder.schema
    assert replayed.state().to_bytes() == pipeline.state().to_bytes()


@pytest.mark.parametrize("size", [7, 1000])
def test_a_late_feature_never_takes_the_models_past_the_memory_limit(size, monkeypatch, caplog):
    monkeypatch.setattr(state_arrays, "MAX_BYTES", 2_000_000)
    records = [
        each | {"k": row % 50} | (debug(40) if row > 100 else {}) | ({"d": row % 5} if row > 300 else {})
        for row, each in enumerate(readings(400))
    ]
    pipeline, settings = Pipeline.start(ModelSettings(), keyed=True), RecordSettings(key="k")
    for start in range(0, 400, size):
        decoder = Decoder(settings, **pipeline.decoder_options(settings))
        pipeline.step(decode(records[start : start + size], decoder))
        pipeline = Pipeline.from_state(State.from_bytes(pipeline.state().to_bytes()))
    assert pipeline.model.features == ("a", "b", "c", "d")
    assert caplog.text.count("no room for them: debug.x0") == 1


@pytest.mark.parametrize(("settings", "name"), [({}, "{}"), ({"window": "2s"}, "mean({})")])
def test_exclude_drops_features_from_a_stored_model_for_good(settings, name, tmp_path):
    frame = pl.DataFrame(
        [{"debug": {"x": each.pop("c")}, "ts": 1.7e9 + row} | each for row, each in enumerate(readings(300))]
    )
    options = {"model": str(tmp_path / "model"), **settings}
    assert name.format("debug.x") in streammahal.detect(frame[:100], **options).model.features
    streammahal.detect(frame[100:200], exclude="debug", **options)
    later = streammahal.detect(frame[200:], **options).model
    never = streammahal.detect(frame, exclude="debug", **settings, model=str(tmp_path / "other")).model
    assert later.features == never.features
    np.testing.assert_allclose(later.mean, never.mean, atol=0.1)


def test_the_roles_of_format_1_are_kept():
    state = Pipeline.start(ModelSettings(), keyed=False).state()
    del state.meta["schema"]
    state.meta["reading"] = {"key": None, "set_apart": {"seen": -2, "build": -4, "note": 3}}
    options = Pipeline.from_state(state).decoder_options(RecordSettings()) | {"known": ["a"]}
    records = [{"a": 1, "build": 7, "note": "x", "seen": 1.7e9, "ts": 5}] * 20
    batch = decode(records, Decoder(RecordSettings(), **options))
    assert (batch.features, set(batch.times), batch.rejects) == (("a",), {1.7e9}, [])
