import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streammahal import Detector, InputError, KeyedDetector
from tests.oracle import normal

KEYS = np.random.default_rng(0).integers(0, 5, 3000)
X = normal(3000, 3) + 100 * KEYS[:, None]
X[::97] += 9


@pytest.mark.parametrize("column", [np.array, list, pl.Series, pd.Series, pa.array])
@pytest.mark.parametrize("kind", [int, str])
def test_each_key_has_its_own_detector(column, kind):
    verdicts = KeyedDetector().process(X, column([kind(key) for key in KEYS]))
    for key in range(5):
        assert list(verdicts.take(np.flatnonzero(key == KEYS))) == list(Detector().process(X[key == KEYS]))


@given(st.lists(st.integers(0, 3000), max_size=5))
def test_cuts_and_restarts_change_neither_verdicts_nor_evictions(cuts):
    keys = np.where(np.arange(3000) % 3, KEYS, np.arange(3000) // 7)
    whole, fleet, scores = KeyedDetector(max_keys=8), KeyedDetector(max_keys=8), []
    expected = whole.process(X, keys).score
    for rows in np.split(np.arange(3000), sorted(cuts)):
        scores += fleet.process(X[rows], keys[rows]).score.tolist()
        fleet = KeyedDetector.from_state(fleet.state())
    assert scores == expected.tolist()
    assert (fleet.keys, fleet.evictions) == (whole.keys, whole.evictions)


def test_one_row_at_a_time_gives_the_batch_verdicts():
    fleet = KeyedDetector(max_keys=4)
    one_by_one = [
        fleet.process_one(dict(enumerate(x)), key) for x, key in zip(X.tolist(), KEYS.tolist(), strict=True)
    ]
    assert one_by_one == list(KeyedDetector(max_keys=4).process(X, KEYS))


@pytest.mark.parametrize("gap", [2, 50])
def test_a_busy_key_survives_one_off_keys(gap):
    keys = [f"once-{row}" if row % gap else "busy" for row in range(20_000)]
    fleet = KeyedDetector(max_keys=100)
    verdicts = fleet.process(normal(20_000, 2), keys)
    assert len(fleet) == 100
    assert fleet["busy"].rows == 20_000 // gap
    left_out = np.count_nonzero(verdicts.slots < 0)
    assert left_out > 0
    assert fleet.evictions + left_out == len(verdicts.evicted) == len(set(keys)) - 100


def test_a_new_fleet_replaces_one_that_fell_silent():
    fleet = KeyedDetector(max_keys=10)
    for first in (0, 100):
        fleet.process(normal(3000, 2), np.arange(3000) % 10 + first)
    assert sorted(fleet.keys) == list(range(100, 110))
    assert fleet.warm_count == fleet.evictions == 10


def test_unique_keys_are_pointed_out(caplog):
    KeyedDetector().process(X, KEYS)
    assert not caplog.text
    KeyedDetector().process(X, np.arange(3000))
    assert "no model will ever warm up" in caplog.text


def test_missing_keys_share_one_model():
    fleet = KeyedDetector()
    fleet.process(X[:100], np.where(KEYS[:100] == 0, np.nan, 1.0))
    assert sorted(fleet.keys, key=str) == [1.0, None]


def test_new_keys_start_from_a_trained_detector():
    baseline = Detector()
    baseline.process(normal(500, 2))
    fleet = KeyedDetector(baseline)
    assert fleet.process([[10, 0]], ["unknown"], learn=False).is_outlier[0]
    assert len(fleet) == 0
    assert fleet.process([[10, 0], [0, 0]], ["a", "b"]).is_outlier.tolist() == [True, False]
    assert baseline.rows == 500


def test_merge_and_subset():
    a, b = KeyedDetector(Detector.textbook()), KeyedDetector(Detector.textbook())
    a.process(X[:1500], KEYS[:1500])
    b.process(X[1500:], KEYS[1500:])
    merged = a.subset([0, 1]).merge(b.subset([1, 2]))
    assert merged.keys == [0, 1, 2]
    np.testing.assert_allclose(merged[1].covariance, np.cov(X[KEYS == 1].T))
    np.testing.assert_allclose(merged[2].mean, b[2].mean)


def test_too_many_wide_models_are_refused_before_any_change():
    fleet = KeyedDetector()
    with pytest.raises(InputError, match="Lower max_keys"):
        fleet.process(np.zeros((5000, 500)), np.arange(5000))
    assert len(fleet) == 0


def test_one_key_too_many_costs_the_others_nothing(caplog):
    fleet = KeyedDetector(max_keys=100)
    for rows in np.split(np.arange(101 * 80), 8):
        fleet.process(normal(len(rows), 2, seed=rows[0]), rows % 101)
    assert fleet.keys == list(range(100))
    assert fleet.rows_by_key.tolist() == [80] * 100
    assert fleet.evictions == 0
    assert fleet.warm_count >= 99  # a gross-looking first value starts a warm-up again
    assert caplog.text.count("Keys left out, which have no model: 1.") == 1


@pytest.mark.parametrize(("times", "most"), [(None, 6 * 1024), (np.zeros(1000), 32 * 1024)])
def test_memory_a_key_at_eight_features(times, most):
    def held(count):
        rows, fleet = normal(1000, 8), KeyedDetector(max_keys=count)
        tracemalloc.start()
        fleet.process(rows, np.arange(1000) % count, times=times)
        size, _ = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return size

    held(1)
    assert 8 * 8 * 8 < (held(1000) - held(500)) / 500 <= most
