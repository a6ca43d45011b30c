"""What an operator tells the detector: settings, rows not to learn, reset and accept."""

import numpy as np
import pytest

from streammahal import Detector, KeyedDetector, SettingsError
from tests.oracle import normal


def test_rows_that_are_not_learned_never_become_normal():
    X, learn, detector, reference = normal(3000, 2), np.arange(3000) < 1000, Detector(), Detector()
    X[1000:, 0] += 10
    verdicts = detector.process(X, learn=learn)
    reference.process(X[:1000])
    assert verdicts.is_outlier[1000:].all()
    assert not verdicts.is_new_normal.any()
    assert detector.rows == 1000
    np.testing.assert_array_equal(detector.covariance, reference.covariance)


def test_rows_that_are_not_learned_are_still_the_recent_past():
    X, detector = normal(600, 2), Detector()
    X[500:, 0] = 0.1
    detector.process(X[:500])
    assert "stuck" not in detector.process(X[500:], learn=False).reason
    assert detector.process(X[500:], learn=np.zeros(100, bool)).reason[-1] == "stuck"


@pytest.mark.parametrize("build", [Detector, Detector.textbook])
@pytest.mark.parametrize("missing", [-999, [-999, 0], np.array([-999.0])])
def test_a_value_declared_missing_is_a_gap(build, missing):
    X, is_gap = normal(600, 3), np.random.default_rng(1).random((600, 3)) < 0.02
    is_gap[:60] = False
    declared = build(missing=missing).process(np.where(is_gap, -999, X))
    assert list(declared) == list(build().process(np.where(is_gap, np.nan, X)))


@pytest.mark.parametrize("least_change", [5, "5%", {"b": 5}, {"b": "5%"}])
def test_a_change_under_the_least_is_not_flagged(least_change):
    detector = Detector(least_change=least_change)
    detector.process(100 + 0.1 * normal(500, 2), features="ab")
    rows = [[100, 104], [100, 96], [100, 106], [100, 94], [104, 100]]
    verdicts = detector.process(rows, learn=False, features="ab")
    assert verdicts.is_outlier.tolist() == [False, False, True, True, isinstance(least_change, dict)]


def test_each_key_follows_the_last_pattern_that_it_matches():
    overrides = {"db-*": {"alpha": 0.1, "warmup": 80}, "db-2": {"alpha": 0.02}}
    X, fleet = normal(1500, 2), KeyedDetector(overrides=overrides)
    verdicts = fleet.process(X, ["web", "db-1", "db-2"] * 500)
    for first, settings in enumerate([{}, overrides["db-*"], {"alpha": 0.02, "warmup": 80}]):
        own, alone = verdicts.take(np.arange(first, 1500, 3)), Detector(**settings).process(X[first::3])
        assert list(own) == list(alone)
        np.testing.assert_array_equal(own.p_value, alone.p_value)
    assert fleet["db-2"].alpha == 0.02
    assert KeyedDetector.from_state(fleet.state()).settings["overrides"] == overrides


@pytest.mark.parametrize(
    ("overrides", "cause"),
    [
        ({"a": {"alpah": 0.1}}, "Did you mean 'alpha'"),
        ({"a": {"alpha": 5}}, "alpha"),
        ({"a": 5}, "overrides"),
    ],
)
def test_bad_overrides_are_refused_by_name(overrides, cause):
    with pytest.raises(SettingsError, match=cause):
        KeyedDetector(overrides=overrides)


@pytest.mark.parametrize(
    "build",
    [
        lambda: Detector(freeze_after=49),
        lambda: Detector(freeze_after=150, warmup=200),
        lambda: Detector().with_settings(freeze_after=10),
        lambda: KeyedDetector().with_settings(freeze_after=10),
        lambda: KeyedDetector(overrides={"*": {"freeze_after": 10}}),
    ],
)
def test_freezing_before_the_warm_up_ends_is_refused(build):
    with pytest.raises(SettingsError, match=r"freeze_after .* below the warm-up"):
        build()


def test_a_warm_up_that_turns_out_longer_than_freeze_after_still_ends():
    X = normal(300, 30)
    X[-1] += 10
    assert Detector(freeze_after=50).process(X).is_outlier[-1]


def daily(rows, seed):
    times = 1800.0 * np.arange(rows)
    return normal(rows, 2, seed) + 20 * (times[:, None] % 86_400 > 40_000), times


def test_a_reset_detector_is_as_a_new_one():
    detector, (X, times) = Detector(), daily(500, seed=1)
    detector.process(3 * daily(500, seed=0)[0], times=times)
    detector.reset()
    assert list(detector.process(X, times=times)) == list(Detector().process(X, times=times))


def test_a_reset_key_is_as_a_new_one_and_the_others_carry_on():
    fleet, kept, (X, times) = KeyedDetector(), Detector(), daily(1000, seed=0)
    for key in "ab":
        fleet.process(X[:500], [key] * 500, times=times[:500])
    kept.process(X[:500], times=times[:500])
    fleet.reset("a")
    for key, like in ("a", Detector()), ("b", kept):
        verdicts = fleet.process(X[500:], [key] * 500, times=times[500:])
        assert list(verdicts) == list(like.process(X[500:], times=times[500:]))


@pytest.mark.parametrize("flagged", [5, 100])
def test_accepting_ends_the_flags_and_keeps_the_old_normal(flagged):
    X, detector = normal(1600, 3), Detector()
    assert not detector.accept()
    X[1000:1400, 0] += 30
    detector.process(X[: 1000 + flagged])
    assert detector.accept()
    assert not detector.accept()
    assert detector.process(X[1000 + flagged :]).is_outlier.mean() < 0.05
    assert detector.process([[15, 0, 0]]).is_outlier[0]


def test_accepting_is_for_one_key():
    X, keys, fleet = normal(1400, 2), ["a", "b"] * 700, KeyedDetector()
    X[1000:] += 30
    fleet.process(X[:1200], keys[:1200])
    assert fleet.accept("a")
    flags = fleet.process(X[1200:], keys[1200:]).is_outlier
    assert flags[0::2].mean() < 0.05
    assert flags[1::2].all()


@pytest.mark.parametrize(("size", "dropped"), [(3, [1]), (20, [0, 5, 9]), (12, range(3, 9)), (2, [0, 1])])
def test_dropping_features_leaves_the_marginal_of_the_rest(size, dropped):
    X = normal(900, size) @ normal(size, size)
    kept = [j for j in range(size) if j not in dropped]
    detector, fleet = Detector.textbook(), KeyedDetector(Detector.textbook())
    detector.process(X[:800])
    fleet.process(X[:800], ["a"] * 800)
    detector.drop_features(dropped)
    fleet.drop_features(dropped)
    assert detector.features == fleet.features == tuple(kept)
    expected = Detector.textbook().process(X[:, kept]).distance_sq[800:]
    np.testing.assert_allclose(detector.process(X[800:, kept], features=kept).distance_sq, expected)
    np.testing.assert_allclose(fleet.process(X[800:, kept], ["a"] * 100, features=kept).distance_sq, expected)


def test_a_cycle_outlives_the_dropping_of_another_feature():
    times = 600.0 * np.arange(1500)
    X, detector = normal(1500, 2) + np.c_[0 * times, 20 * np.sin(times * 2 * np.pi / 86400)], Detector()
    detector.process(X[:1200], features=["a", "b"], times=times[:1200])
    detector.drop_features(["a"])
    X[-1, 1] += 10
    flagged = detector.process(X[1200:, 1:], features=["b"], times=times[1200:]).flagged
    assert flagged[-1] == 299
    assert len(flagged) < 6
