"""Series, date columns and date indexes, and a keyed detector among river's parts."""

import pickle
from datetime import date, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from river import anomaly, compose, evaluate, metrics, preprocessing

from streammahal import Detector, InputError, KeyedDetector, Stream, Whitener

ROWS = 1200
TIMES = pd.date_range("2025-03-10", periods=ROWS, freq="30min", tz="Europe/Berlin")
LOAD = 10 * np.sin(2 * np.pi * TIMES.hour.to_numpy() / 24) + np.random.default_rng(0).normal(size=ROWS)
FRAME = pd.DataFrame({"when": TIMES, "load": LOAD})
HOSTS = np.array(["a", "b"])[np.arange(ROWS) % 2]


@pytest.mark.parametrize(
    "table",
    [
        FRAME,
        FRAME.set_index("when"),
        FRAME.set_index("when")["load"],
        FRAME.astype({"when": object}),
        FRAME.to_dict("records"),
        pl.from_pandas(FRAME),
        pa.Table.from_pandas(FRAME),
    ],
    ids=["column", "index", "series", "objects", "dicts", "polars", "arrow"],
)
def test_a_tables_own_dates_are_its_times(table):
    expected = Detector().process(LOAD[:, None], features=["load"], times=TIMES)
    assert list(expected) != list(Detector().process(FRAME[["load"]]))
    assert list(Detector().process(table)) == list(expected)
    assert list(KeyedDetector().process(table, ["a"] * ROWS)) == list(expected)
    assert Stream.of("s", table, LOAD > 11).times[0] == TIMES[0].timestamp()


def test_a_records_own_date_is_its_time():
    detector = Detector()
    assert [detector.process_one(x) for x in FRAME.to_dict("records")] == list(Detector().process(FRAME))


def test_days_and_periods_are_dates_too():
    days = [date(2020, 1, 1) + timedelta(day) for day in range(ROWS)]
    values = LOAD + 9 * (np.arange(ROWS) % 7 == 0)
    expected = list(Detector().process(pl.Series("x", values), times=days))
    periods = pd.period_range("2020-01-01", periods=ROWS, freq="D")
    for table in (
        pl.DataFrame({"day": days, "x": values}),
        pd.Series(values, days, name="x"),
        pd.Series(values, periods, name="x"),
    ):
        assert list(Detector().process(table)) == expected


def test_one_date_among_numbers_is_an_error():
    with pytest.raises(InputError, match="'x' is datetime"):
        Detector().process([{"x": 1.5, "y": 1}, {"x": date(2025, 5, 1), "y": 2}])


def test_two_date_columns_need_a_choice():
    frame, detector = FRAME.assign(stored=TIMES[::-1]), Detector()
    for call in lambda: detector.process(frame), lambda: detector.learn_one(frame.iloc[0].to_dict()):
        with pytest.raises(InputError, match="'when' and 'stored' hold dates"):
            call()
    assert detector.features == ()
    assert list(detector.process(frame, times=frame["when"])) == list(Detector().process(FRAME))


@pytest.mark.parametrize(
    ("series", "library"),
    [(pd.Series, pd.DataFrame), (pl.Series, pl.DataFrame), (lambda x: pa.chunked_array([x]), pa.Table)],
)
def test_a_series_is_one_feature_and_gives_a_frame_of_its_library(series, library):
    verdicts = Detector().process(series(LOAD))
    assert verdicts.features == ("value",)
    assert isinstance(verdicts.to_frame(), library)
    assert np.array_equal(verdicts.to_frame()["score"], Detector().process(LOAD[:, None]).score)


def test_frames_keep_the_index_of_a_series():
    series, whitener = FRAME.set_index("when")["load"], Whitener()
    verdicts = Detector().process(series)
    assert verdicts.to_frame().index.equals(series.index)
    assert verdicts.take([5, 9]).to_frame().index.equals(series.index[[5, 9]])
    whitener.learn_many(series)
    assert whitener.transform_many(series).index.equals(series.index)


def test_a_mistyped_option_is_named():
    with pytest.raises(TypeError, match="Did you mean 'times'"):
        KeyedDetector().process(FRAME, HOSTS, time=TIMES)


def fleet_records():
    values = np.random.default_rng(0).normal(size=ROWS) + 50 * (HOSTS == "b")
    is_swapped = (np.arange(ROWS) > 300) & (np.arange(ROWS) % 101 == 0)
    values[is_swapped] = 50 - values[is_swapped]  # usual for the other host
    return [
        {"host": host, "x": x} for host, x in zip(HOSTS.tolist(), values.tolist(), strict=True)
    ], is_swapped


def test_a_keyed_detector_ends_a_river_pipeline():
    records, labels = fleet_records()
    scale = compose.Select("host") + (
        compose.Discard("host") | compose.FuncTransformer(lambda x: {"x": x["x"] / 2})
    )
    model = scale | KeyedDetector(key="host")
    area = evaluate.progressive_val_score(zip(records, labels, strict=True), model, metrics.ROCAUC())
    assert area.get() > 0.95
    assert model[-1].keys == ["a", "b"]


def test_a_threshold_filter_keeps_outliers_from_a_keyed_detector():
    (records, labels), model = fleet_records(), anomaly.ThresholdFilter(KeyedDetector(key="host"), 5)
    flags = []
    for x in records:
        flags.append(model.classify(model.score_one(x)))
        model.learn_one(x)
    assert np.array(flags)[labels].all()
    assert model.anomaly_detector.rows == ROWS - sum(flags) > 0.98 * ROWS


def test_a_pipeline_passes_the_key_on():
    model, scaler, fleet = (
        preprocessing.MaxAbsScaler() | KeyedDetector(),
        preprocessing.MaxAbsScaler(),
        KeyedDetector(),
    )
    for record in fleet_records()[0][:300]:
        x, key = {"x": record["x"]}, record["host"]
        assert (
            model.score_one(x, key=key) == fleet.process_one(scaler.transform_one(x), key, learn=False).score
        )
        model.learn_one(x, key=key)
        scaler.learn_one(x)
        fleet.process_one(scaler.transform_one(x), key)
    assert model[-1].rows_by_key.tolist() == [150, 150]


def test_the_key_field_serves_every_call_and_every_copy(tmp_path):
    records, _ = fleet_records()
    fleet = KeyedDetector(Detector(alpha=0.01), 7, {"b": {"alpha": 0.1}}, key="host")
    scores = []
    for x in records:
        scores.append(fleet.score_one(x))
        fleet.learn_one(x)
    for table in records, pd.DataFrame(records), pl.DataFrame(records):
        assert fleet.clone().process(table).score.tolist() == scores
    assert KeyedDetector(fleet.detector, 7, fleet.overrides).process(table, "host").score.tolist() == scores
    fleet.save(tmp_path / "m")
    for copy in KeyedDetector.load(tmp_path / "m"), pickle.loads(pickle.dumps(fleet)), fleet.subset("a"):
        assert copy.score_one(records[0]) == fleet.score_one(records[0])
    with pytest.raises(InputError, match="no column 'host'"):
        fleet.learn_one({"x": 1.0})
    with pytest.raises(InputError, match="name the field"):
        KeyedDetector().learn_one({"x": 1.0})
