"""What a verdict says, and that its numbers are what their names say."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import stats

from streammahal import Detector
from streammahal.core.threshold import MINOR_TESTS
from tests.oracle import autocorrelated, distance_sq, normal

FAULTS = {"level": (1000, "a"), "jump": (2011, "d"), "shift": (3060, "b"), "stuck": (4060, "c")}


def stream():
    X = np.c_[normal(4100, 3), np.sin(np.arange(4100) / 16) + 0.01 * normal(4100, 1, seed=1)[:, 0]]
    X[:, 0] = X[:, 1] + 0.1 * X[:, 0]
    X[1000, :2] = 2, 0
    X[2011, 3] += 1
    X[3000:3100, :2] += 2.5
    X[3060, :2] = 2.5, 2.55
    X[4000:, 2] = 0.1
    return X


def judged():
    return Detector().process(stream(), features="abcd")


@pytest.mark.parametrize("reason", FAULTS)
def test_the_reason_names_the_test_that_fired(reason):
    (row, feature), verdicts = FAULTS[reason], judged()
    assert verdicts.reason[row] == verdicts[row].reason == reason
    assert feature in [cause.feature for cause in verdicts.causes(row) if cause.share > 0.3]


def test_only_flagged_rows_have_a_reason_and_a_rarity():
    for verdicts in judged(), Detector.textbook().process(stream()):
        np.testing.assert_array_equal(verdicts.reason != "", verdicts.is_outlier)
        np.testing.assert_array_equal(verdicts.rarity > 0, verdicts.is_outlier)
        assert [verdict.rarity for verdict in verdicts] == pytest.approx(verdicts.rarity)


def test_a_fault_is_rare_and_flagged_noise_is_not():
    X = normal(30_000, 4)
    X[-1, 0] = 30
    rarity = Detector().process(X).rarity
    assert rarity[-1] > 50_000
    assert rarity[:-1].max() < 5000


def test_distances_thresholds_and_p_values_agree_with_the_flags():
    verdicts = judged()
    np.testing.assert_array_equal(verdicts.distance_sq > verdicts.threshold_sq, verdicts.is_outlier)
    np.testing.assert_array_equal(verdicts.p_value < 0.001, verdicts.is_outlier)


def test_the_distance_of_the_level_is_that_of_a_direct_solve():
    X, detector = autocorrelated(600, 4, 0.3), Detector()
    X[500:, 1] += 2.5
    X[400::20, 2] += 8
    detector.process(X[:300])
    for x in X[300:]:
        direct = distance_sq(x, detector.mean, detector.covariance)
        verdict = detector.process([x])[0]
        if verdict.reason in ("", "level"):
            assert verdict.distance_sq == pytest.approx(direct, rel=1e-6)


@pytest.mark.parametrize(("reason", "tries"), [("shift", 8), ("stuck", 4)])
def test_the_p_value_of_a_single_feature_allows_for_all_that_were_tried(reason, tries):
    verdict, tries = judged()[FAULTS[reason][0]], MINOR_TESTS * tries
    stretch = verdict.threshold_sq / stats.chi2.isf(0.001 / tries, 1)
    assert 1 - 1e-9 < stretch < 1.5
    assert verdict.p_value == pytest.approx(tries * stats.chi2.sf(verdict.distance_sq / stretch, 1), 1e-6, 0)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table])
def test_a_frame_of_verdicts_is_in_the_library_of_the_input(frame):
    X = frame(dict(zip("abcd", stream().T, strict=True)))
    table, verdicts = Detector().process(X).to_frame(), judged()
    assert type(table) is type(X)
    for name in "score", "is_outlier", "reason", "rarity", "distance_sq", "p_value", "is_new_normal":
        np.testing.assert_array_equal(np.asarray(table[name]), getattr(verdicts, name))
    causes = [np.asarray(table[name]) for name in ("cause", "observed", "expected")]
    assert tuple(column[2011] for column in causes) == verdicts.causes(2011)[0][:3]
    np.testing.assert_array_equal(causes[0] != "", verdicts.is_outlier)


def test_a_frame_keeps_the_index_and_is_polars_for_an_array():
    verdicts = Detector().process(pd.DataFrame(stream(), index=np.arange(4100) + 7))
    assert verdicts.take([1000, 3]).to_frame().index.tolist() == [1007, 10]
    assert isinstance(judged().to_frame(), pl.DataFrame)
    assert len(Detector().process(np.zeros((0, 2))).to_frame()) == 0


@pytest.mark.parametrize("explain", [True, np.arange(4100) % 7 == 0])
def test_rows_are_explained_on_request_and_nothing_else_changes(explain):
    plain, verdicts = judged(), Detector().process(stream(), features="abcd", explain=explain)
    np.testing.assert_array_equal(verdicts.explained, np.flatnonzero(plain.is_outlier | explain))
    np.testing.assert_array_equal(verdicts.score, plain.score)
    row = next(row for row in range(700, 1000, 7) if not plain.is_outlier[row])
    before = Detector()
    before.process(stream()[:row], features="abcd")
    assert verdicts.causes(row) == before.explain_one(dict(zip("abcd", stream()[row], strict=True)))
    assert sum(cause.share for cause in verdicts.causes(row)) == pytest.approx(1)
    assert plain.causes(row) == verdicts.causes(0) == []


@pytest.mark.parametrize("build", [Detector, Detector.textbook])
def test_bands_give_the_expected_readings_and_change_no_verdict(build):
    X = 50 + normal(3000, 10) @ normal(10, 10, seed=1)
    X[2500, 3], X[2600, 1] = 1e4, np.nan
    plain, banded = build().process(X, explain=True), build().process(X, bands=True)
    assert plain.bands is None
    np.testing.assert_array_equal(banded.score, build().process(X).score)
    by_level = plain.is_warm & np.isin(plain.reason, ["", "level"])
    departure, reach = banded.bands[by_level, 0], banded.bands[by_level, 1]
    agrees = np.isclose(departure, (X - plain.expected)[by_level], 1e-3, 1e-3, equal_nan=True)
    assert agrees.mean() > 0.995  # expected readings are also kept within the range seen
    assert np.isnan(banded.bands[~plain.is_warm]).all()
    assert np.isnan(banded.bands[2600, :, 1]).all()
    leaves_band = (abs(departure) > reach).any(axis=1)
    assert leaves_band.any()
    assert plain.is_outlier[by_level][leaves_band].all()


def test_a_gross_value_leaves_the_other_bands_alone_and_a_jump_leaves_its_own():
    X = np.c_[normal(3000, 2) @ [[1, 0.9], [0, 0.4]], normal(3000, 1, seed=2).cumsum()]
    X[2000, 0] += 1000
    X[2500, 2] += 12
    verdicts = Detector().process(X, bands=True)
    outside = abs(verdicts.bands[:, ::2]) > verdicts.bands[:, 1::2]
    assert outside[2000, 0].tolist() == [True, False, False]
    assert verdicts.reason[2500] == "jump"
    assert outside[2500, 1].tolist() == [False, False, True]
