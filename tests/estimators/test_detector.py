import contextlib
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streammahal import Detector, InputError, SettingsError
from tests.oracle import autocorrelated, normal, record

NAMES = [f"f{j}" for j in range(10)]


def stream():
    """Gaps, a late feature that takes the model past eight, spikes, and a new normal."""
    X = autocorrelated(1200, 10, 0.6)
    X[np.random.default_rng(0).random(X.shape) < 0.02] = np.nan
    X[:200, [1, 8]] = np.nan
    X[[4, 150, 400]] += 30
    X[500:, 3] += 12
    return X


WHOLE = list(Detector().process(stream(), features=NAMES))


@given(st.lists(st.integers(0, 1200), max_size=6))
def test_cuts_and_restarts_change_nothing(cuts):
    detector, verdicts = Detector(), []
    for part in np.split(stream(), sorted(cuts)):
        verdicts += detector.process(part, features=NAMES)
        detector = Detector.from_state(detector.state())
    assert verdicts == WHOLE


def test_dicts_in_any_order_give_the_batch_verdicts():
    rng, one, pair = np.random.default_rng(0), Detector(), Detector()
    assert any(verdict.is_new_normal for verdict in WHOLE)
    for row, verdict in zip(stream(), WHOLE, strict=True):
        x = {NAMES[j]: row[j] for j in rng.permutation(10) if not np.isnan(row[j])}
        assert one.process_one(x) == verdict
        assert pair.score_one(x) == verdict.score
        pair.learn_one(x)


@pytest.mark.parametrize(
    "frame",
    [
        pd.DataFrame,
        lambda columns: pd.DataFrame(columns).astype("Float64"),
        lambda columns: pd.DataFrame(columns).astype(object),
        lambda columns: pl.DataFrame(columns).fill_nan(None),
        pa.table,
        lambda columns: pl.DataFrame(columns).to_dicts(),
    ],
)
def test_frames_give_the_array_verdicts(frame):
    assert list(Detector().process(frame(dict(zip(NAMES, stream().T, strict=True))))) == WHOLE


def test_integer_boolean_and_null_columns():
    columns = {"n": [1, None, 4], "on": [True, False, None], "x": [0.5, 1.5, 2.5]}
    for frame in pl.DataFrame(columns), pa.table(columns), pd.DataFrame(columns).convert_dtypes():
        detector = Detector.textbook()
        detector.process(frame)
        assert detector.mean.tolist() == [2.5, 0.5, 1.5]


def test_scoring_changes_nothing():
    detector = Detector()
    assert detector.score_one({"a": 1}) == 0.0
    assert detector.explain_one({"a": 1}) == []
    detector.process(autocorrelated(300, 2, 0.9), features="ab")
    before, x = detector.state().to_bytes(), {"a": 9.0, "b": 1.0, "unknown": 5}
    assert len({detector.score_one(x) for _ in range(100)}) == 1
    assert detector.process([x, x], learn=False).score.tolist() == [detector.score_one(x)] * 2
    assert detector.explain_one(x)[0].feature == "a"
    assert detector.state().to_bytes() == before


def test_warm_up_rows_score_zero():
    verdicts = Detector(warmup=80).process(normal(100, 2) ** 5)
    first = verdicts.is_warm.argmax()
    assert first >= 80
    assert not verdicts.score[:first].any()
    assert not verdicts.is_outlier[:first].any()
    assert (verdicts.p_value[:first] == 1).all()


def test_arrays_follow_the_given_order_and_are_read_only():
    detector = Detector()
    detector.process(normal(100, 2) * [1, 100] + [5, 0], features=["z", "a"])
    assert detector.features == ("z", "a")
    assert detector.mean[0] == pytest.approx(5, abs=0.5)
    assert detector.covariance[1, 1] > 1000
    with pytest.raises(ValueError, match="read-only"):
        detector.precision[0, 0] = 1


def test_merge_aligns_features_by_name():
    X, a, b = normal(400, 3) + np.array([1, 2, 3]), Detector.textbook(), Detector.textbook()
    a.process(X[:200, :2], features="ab")
    b.process(X[200:, ::-1], features="cba")
    np.testing.assert_allclose(a.merge(b).mean, [*X[:, :2].mean(axis=0), X[200:, 2].mean()])


def test_changed_settings_keep_what_was_learned():
    detector = Detector()
    detector.process(normal(500, 2))
    changed = detector.with_settings(alpha=0.1)
    np.testing.assert_allclose(changed.covariance, detector.covariance)
    assert changed.threshold_sq < detector.threshold_sq / 2


def test_a_pickle_carries_on():
    detector = Detector()
    detector.process(stream()[:600], features=NAMES)
    assert list(pickle.loads(pickle.dumps(detector)).process(stream()[600:], features=NAMES)) == WHOLE[600:]


def test_threads_may_share_a_detector():
    detector = Detector()
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(detector.process, [stream()] * 20))
    assert detector.rows == 20 * 1200


@given(
    st.lists(
        st.lists(st.floats() | st.sampled_from([0.0, 1.0, 1e100, 1e-200]), min_size=3, max_size=3),
        max_size=40,
    )
)
def test_any_floats_leave_finite_scores(rows):
    for build in Detector, Detector.textbook:
        X = np.r_[np.reshape(rows, (-1, 3)), normal(60, 3), np.reshape(rows, (-1, 3))]
        verdicts = build(warmup=5).process(X)
        assert np.isfinite(verdicts.score).all()
        assert np.isfinite(verdicts.threshold_sq).all()
        assert ((verdicts.p_value >= 0) & (verdicts.p_value <= 1)).all()


@pytest.mark.parametrize(
    "setting",
    [
        {"alpha": 0},
        {"alpha": 5},
        {"halflife": -1},
        {"metric": "cosine"},
        {"warmup": 1.5},
        {"resolution": {"a": -1}},
        {"direction": {"a": "sideways"}},
    ],
)
def test_bad_settings_are_refused_by_name(setting):
    with pytest.raises(SettingsError, match=next(iter(setting))):
        Detector(**setting)


def test_a_misspelt_setting_is_named():
    with pytest.raises(TypeError, match="halflive"):
        Detector(halflive=3)
    with pytest.raises(SettingsError, match="Did you mean 'halflife'"):
        Detector().with_settings(halflive=3)


@pytest.mark.parametrize(
    ("X", "cause"),
    [
        ([1.0, 2.0], "reshape"),
        ([[1, 2], [3]], "equal length"),
        (np.ones((2, 2), complex), "real numbers"),
        (pd.DataFrame({"a": [1.0], "host": ["web-1"]}), "'host'"),
        (pd.DataFrame({"when": pd.to_datetime(["2024-01-01"])}), "only dates"),
        (np.ones((2, 2)), "by name"),
        (pd.DataFrame(np.ones((1, 3000))), "limit of 2,048"),
    ],
)
def test_bad_input_names_its_cause_and_does_no_harm(X, cause):
    detector = Detector()
    detector.learn_one(record([1, 2]))
    before = detector.state().to_bytes()
    with pytest.raises(InputError, match=cause):
        detector.process(X)
    with contextlib.suppress(InputError):
        detector.learn_one({"a": 1, "c": "text"})
    assert detector.state().to_bytes() == before
