"""Inputs that break other detectors, against the default one."""

import numpy as np
import pytest

from streammahal import Detector, KeyedDetector
from streammahal.core.stages.new_normal import FALL
from tests.oracle import autocorrelated, correlated, distance_sq, normal, record


def trained(X, **settings):
    detector = Detector(**settings)
    detector.process(X, features="abcdefgh"[: X.shape[1]])
    return detector


def judged(detector, *values):
    return detector.process_one(record(values), learn=False)


@pytest.mark.parametrize("seed", range(5))
def test_an_exact_relation(seed):
    X = normal(500, 2, seed)
    detector = trained(np.c_[X, X.sum(axis=1)])
    assert not judged(detector, 1, 1, 2).is_outlier
    assert judged(detector, 1, 1, 5).is_outlier
    two_degrees = pytest.approx(judged(trained(X), 1, 1).threshold_sq, rel=0.01)
    assert judged(detector, 1, 1, 2).threshold_sq == two_degrees
    assert judged(detector, None, 1, 2).threshold_sq == two_degrees


@pytest.mark.parametrize("level", [0.0, 0.1, 1e9])
def test_a_constant_feature_that_moves(level):
    detector = trained(np.c_[normal(500, 1), np.full(500, level)])
    verdict = judged(detector, 0, level + 5)
    assert verdict.is_outlier
    assert np.isfinite(verdict.score)
    assert verdict.causes[0][:3] == ("b", level + 5, level)
    assert not judged(detector, 0, level).is_outlier


def test_one_row_repeated():
    verdicts = Detector().process(np.tile([0.1, 2.0, 3e9], (1024, 1)))
    assert verdicts.is_warm[-1]
    assert not verdicts.is_outlier.any()
    assert not verdicts.score.any()


def eventful():
    X = np.c_[correlated(4000, 2), autocorrelated(4000, 1, 0.9), np.zeros(4000)]
    X[[5, 700, 900]] += 40
    X[2000:] += 25
    X[1500:1600, 1] = np.nan
    return X


def test_units_do_not_matter():
    plain, scaled = (Detector().process(eventful() * scale) for scale in (1, [1e-9, 1, 1e9, 1e-9]))
    np.testing.assert_allclose(scaled.score, plain.score, rtol=1e-6)
    np.testing.assert_array_equal(scaled.is_outlier, plain.is_outlier)


@pytest.mark.parametrize("offset", [1e9, 1e12])
def test_a_large_offset_does_not_matter(offset):
    X = correlated(100_000, 3) + np.array([offset, 0, 0])
    far, near = Detector().process(X), Detector().process(X - [offset, 0, 0])
    np.testing.assert_allclose(far.score, near.score, rtol=10 * np.spacing(offset) / X[:, 0].std())
    assert np.mean(far.is_outlier != near.is_outlier) < 1e-4


@pytest.mark.parametrize("stuck_at", [0.0, 0.7])
@pytest.mark.parametrize("stuck_for", [3000, 15_000, 100_000])
def test_recovery_from_a_stuck_feature(stuck_at, stuck_for):
    X = normal(stuck_for + 4000, 3)
    X[1000 : 1000 + stuck_for, 1] = stuck_at
    detector = Detector(halflife=100)
    verdicts = detector.process(X)
    assert np.isfinite(verdicts.score).all()
    assert np.isfinite(detector.precision).all()
    assert verdicts.is_outlier[-2400:].mean() < 0.005
    assert detector.process([[0, 10, 0]]).is_outlier[0]


def test_near_perfect_correlation():
    X = normal(10_000_000, 2) @ np.linalg.cholesky([[1, 0.999999], [0.999999, 1]]).T
    detector = Detector()
    assert (detector.process(X).distance_sq >= 0).all()
    direct = distance_sq(X[0], detector.mean, detector.covariance)
    assert detector.process(X[:1]).distance_sq[0] == pytest.approx(direct, rel=1e-6)


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf, None, 1e308, 1e99, -1e30, 10**400])
@pytest.mark.parametrize("row", [0, 3, 30, 300])
def test_a_bad_cell_does_no_harm(bad, row):
    rows = [record(x) for x in normal(400, 3).tolist()]
    rows[row]["b"] = bad
    detector = Detector()
    assert all(np.isfinite(detector.process_one(x).score) for x in rows)
    np.testing.assert_allclose(detector.covariance, np.eye(3), atol=0.2)
    assert judged(detector, 0, 10, 0).is_outlier


@pytest.mark.parametrize("rows", [[0], [3], [19, 20], [1, 8, 30, 49], [50]])
def test_a_few_gaps_in_the_warm_up_do_not_blur_a_relation(rows):
    X = normal(300, 2)
    X = np.c_[X, X.sum(axis=1)]
    X[rows, 2] = np.nan
    detector = trained(X)
    assert not judged(detector, 1, 1, 2).is_outlier
    assert judged(detector, 1, 1, 2.01).is_outlier


@pytest.mark.parametrize("share", [0.1, 0.3])
def test_rows_with_gaps_are_learned_without_bias(share):
    covariance = np.array([[1, 0.95, 0.5], [0.95, 1, 0.5], [0.5, 0.5, 1]])
    X = normal(100_000, 3) @ np.linalg.cholesky(covariance).T
    X[np.random.default_rng(1).random(X.shape) < share] = np.nan
    detector = Detector()
    assert detector.process(X).is_outlier.mean() == pytest.approx(0.001, rel=0.35)
    np.testing.assert_allclose(detector.covariance, covariance, atol=0.03)
    assert detector.process([[1.5, -1.5, np.nan]]).is_outlier[0]


@pytest.mark.parametrize(
    "present", [np.arange(20_000) >= 500, np.arange(20_000) % 100 == 7], ids=["late", "rare"]
)
def test_a_new_feature_warms_up_alone(present):
    X = normal(20_000, 4) + np.array([0, 0, 0, 1000])
    X[~present, 3] = np.nan
    X[520, 0] = 10
    detector = Detector()
    verdicts = detector.process(X)
    assert verdicts.is_warm[50:].all()
    assert verdicts.is_outlier[520]
    assert verdicts.is_outlier[present][:200].sum() <= 3
    assert verdicts.is_outlier.mean() < 0.002
    assert detector.process([[0, 0, 0, 1010]]).causes(0)[0].feature == 3


@pytest.mark.parametrize("place", [0, 2, 10, 40])
def test_a_gross_value_in_a_late_features_warm_up(place):
    X = normal(1000, 3)
    X[:500, 2] = np.nan
    X[500 + place, 2] = 1e6
    assert judged(trained(X), 0, 0, 10).is_outlier


@pytest.mark.parametrize("features", [1, 2, 8, 30])
def test_fresh_models_flag_alpha_of_their_first_rows(features):
    keys = np.tile(np.arange(2000), 2 * features + 100)
    verdicts = KeyedDetector(Detector(alpha=0.01)).process(normal(len(keys), features), keys)
    first = verdicts.is_warm & (verdicts.is_warm.reshape(-1, 2000).cumsum(axis=0).ravel() <= 20)
    assert verdicts.is_outlier[first].mean() == pytest.approx(0.01, rel=0.25)


def test_resolution_absorbs_a_step():
    X = np.c_[normal(2000, 1), np.repeat([100.0, 100.001], 1000)]
    assert Detector().process(X).is_outlier[1000]
    detector = Detector(resolution={1: 0.001})
    assert detector.process(X).is_outlier.sum() <= 6
    assert detector.process([[0, 100.01]]).is_outlier[0]


@pytest.mark.parametrize("memory", [0, 0.9])
@pytest.mark.parametrize("features", [1, 3, 8])
def test_a_lasting_shift_becomes_the_new_normal_and_its_end_is_no_fault(memory, features):
    X = autocorrelated(5000, features, memory)
    X[1000:3500, 0] += 10
    X[1800, 0] += 10
    verdicts = Detector().process(X)
    (accepted,) = np.flatnonzero(verdicts.is_new_normal)
    assert 1490 <= accepted < 1510
    assert verdicts.is_outlier[1000:accepted].all()
    assert verdicts.is_outlier[1800]
    assert verdicts.is_outlier[3500:3520].sum() <= 2
    assert verdicts.is_outlier[accepted + 1 :].mean() < 0.005


def after_a_change_of_shape(scales):
    X = normal(30_000, 2) @ np.linalg.cholesky([[1, 0.99], [0.99, 1]]).T
    X[20_000:] *= scales
    return Detector().process(X)


def test_a_flipped_correlation_is_flagged_and_its_acceptance_is_announced():
    verdicts = after_a_change_of_shape([1, -1])
    assert verdicts.is_outlier[20_000:20_050].mean() > 0.5
    assert verdicts.is_new_normal[20_000:22_000].any()
    assert verdicts.is_outlier[22_000:].mean() < 0.01


def test_a_wider_spread_becomes_the_new_normal():
    verdicts = after_a_change_of_shape([30, 1])
    assert verdicts.is_outlier[20_000:20_400].mean() > 0.5
    assert verdicts.is_new_normal[20_000:22_000].sum() == 1
    assert verdicts.is_outlier[22_000:].mean() < 0.005


def test_a_fault_that_recurs_is_flagged_each_time():
    X, fault = normal(20_000, 4), np.arange(20_000) % 2000 >= 1800
    X[fault, 0] += 10
    verdicts = Detector().process(X)
    assert verdicts.is_outlier[fault].all()
    assert not verdicts.is_new_normal.any()


@pytest.mark.parametrize(
    "habit", [np.arange(20_000) % 288 > 240, np.arange(20_000) % 6 == 5], ids=["bursts", "lone"]
)
@pytest.mark.parametrize("noise", [0, 1])
def test_what_happens_all_the_time_is_learned(habit, noise):
    X = normal(20_000, 3) * [1, 1, noise]
    X[habit & (np.arange(20_000) > 1000), 2] += 20
    # It is flagged until its rows, less an eighth of the others, add up to `relearn_after`.
    due = 1000 + Detector().relearn_after / (habit.mean() - FALL * (1 - habit.mean()))
    verdicts = Detector().process(X)
    assert verdicts.is_new_normal[: int(due)].any()
    assert verdicts.is_outlier[int(due) :].mean() < 0.01


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("features", "memory"), [(1, 0), (3, 0), (8, 0), (8, 0.9), (30, 0)])
def test_outliers_do_not_hide_each_other(features, memory, seed):
    X, shifted = (
        autocorrelated(20_000, features, memory, seed),
        np.random.default_rng(seed).random(20_000) < 0.03,
    )
    X[shifted, 0] += 10
    verdicts = Detector().process(X)
    assert verdicts.is_outlier[shifted & verdicts.is_warm].mean() >= 0.99
    assert verdicts.is_outlier[~shifted].mean() < 0.003


@pytest.mark.parametrize("seed", range(10))
def test_outliers_that_no_single_feature_shows_do_not_hide_from_the_first_row(seed):
    X, shifted = normal(20_000, 8, seed), np.random.default_rng(seed).random(20_000) < 0.03
    X[shifted] += 10 / np.sqrt(8)
    verdicts = Detector().process(X)
    assert verdicts.is_outlier[shifted & verdicts.is_warm].mean() >= 0.99


@pytest.mark.parametrize("rows", [[0], [0, 1, 2], [5, 17, 33, 48], range(25, 35), range(0, 50, 5)])
@pytest.mark.parametrize("size", [15, 1e3, 1e12])
def test_gross_outliers_in_the_warm_up(rows, size):
    X = normal(100, 3) @ np.linalg.cholesky([[1, 0.99, 0], [0.99, 1, 0], [0, 0, 1]]).T
    X[list(rows), 0] += size
    detector = trained(X)
    assert judged(detector, 10, 10, 0).is_outlier
    assert judged(detector, 0.7, -0.7, 0).is_outlier


@pytest.mark.parametrize("features", [2, 8, 50])
def test_a_clean_stream_is_unbiased_and_does_not_creep(features):
    detector = Detector()
    verdicts = detector.process(normal(1_000_000 if features < 50 else 400_000, features))
    for half in np.split(verdicts.is_outlier, 2):
        assert half.mean() == pytest.approx(0.001, rel=0.25)
    assert detector.covariance.diagonal().mean() == pytest.approx(1, abs=0.008)
    assert not verdicts.is_new_normal.any()


def test_causes_of_a_broken_correlation():
    X = normal(5000, 3) @ np.linalg.cholesky([[1, 0.95, 0], [0.95, 1, 0], [0, 0, 1]]).T
    causes = {cause.feature: cause for cause in judged(trained(X), 2, -2, 0).causes}
    assert list(causes)[2] == "c"
    assert (causes["a"].expected, causes["b"].expected) == pytest.approx((-1.9, 1.9), abs=0.05)
    assert causes["a"].share + causes["b"].share > 0.98
    assert sum(cause.share for cause in causes.values()) == pytest.approx(1)
