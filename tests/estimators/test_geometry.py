"""The distances, the whitener and the classifier."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import stats

from streammahal import InputError, NearestCentreClassifier, Whitener, distance
from tests import oracle

METRICS = ["mahalanobis", "standardized", "euclidean"]
TILTED = [[1, 0.89], [0.89, 1]]


def test_worked_distances():
    assert distance([-1, 7], [0, 5], np.eye(2)) == pytest.approx(5**0.5)
    np.testing.assert_allclose(distance([[-1, 7], [1, 7]], [0, 5], TILTED), [6.4167, 2.6318], atol=1e-4)
    assert distance([2, 3], [0, 0], [[4, 1], [1, 9]], metric="standardized") == pytest.approx(2**0.5)
    assert distance([3, 4], [0, 0], TILTED, metric="euclidean") == 5
    assert distance([1e-9, 1e9], [0, 0], np.diag([1e-18, 1e18])) == pytest.approx(2**0.5)


@pytest.mark.parametrize(
    ("x", "covariance", "cause"),
    [
        ([1, 2, 3], TILTED, "one size"),
        ([1, 2], np.eye(3), "shape"),
        ([1, 2], [[1, 0.5], [0, 1]], "not symmetric"),
        ([1, 2], [[1, 2], [2, 1]], "not positive"),
        ([1, 2], [[-1, 0], [0, 1]], "negative"),
        ([1, 2], [[1, 1], [1, 1]], "singular"),
        ([1, 2], [[1, 0], [0, np.nan]], "NaN"),
        ([1, 2], None, "needs a covariance"),
    ],
)
def test_bad_geometry_is_refused(x, covariance, cause):
    with pytest.raises(InputError, match=cause):
        distance(x, [0, 0], covariance)


def test_whitening_turns_mahalanobis_into_euclidean():
    X, names, whitener = oracle.correlated(500, 10), list("jihgfedcba"), Whitener()
    whitener.learn_many(pl.DataFrame(X, names))
    mean, covariance = oracle.moments(X)
    np.testing.assert_allclose(whitener.matrix.T @ whitener.matrix, np.linalg.inv(covariance), atol=1e-10)
    rows = X[:3].copy()
    rows[2, 4] = np.nan
    table = whitener.transform_many(pd.DataFrame(rows, columns=names, index=[7, 8, 9]))
    np.testing.assert_allclose(table.loc[7], whitener.matrix @ (rows[0] - mean))
    for x, (_, many) in zip(rows, table.iterrows(), strict=True):
        one = whitener.transform_one(oracle.record(x, names))
        assert one == pytest.approx(many.to_dict())
        assert sum(value**2 for value in one.values()) == pytest.approx(
            oracle.distance_sq(x, mean, covariance)
        )


@pytest.mark.parametrize("size", [1, 3, 11])
def test_whitening_a_table_with_gaps_is_whitening_each_row(size):
    X, names, whitener = oracle.correlated(300, size), list(range(size)), Whitener()
    whitener.learn_many(X)
    rows = np.where(np.random.default_rng(0).random((60, size)) < 0.2, np.nan, X[:60])
    for x, many in zip(rows, whitener.transform_many(rows), strict=True):
        assert whitener.transform_one(dict(zip(names, x, strict=True))) == dict(enumerate(many))
        has = ~np.isnan(x)
        factor = np.linalg.cholesky(np.linalg.inv(np.atleast_2d(np.cov(X.T))[np.ix_(has, has)])).T
        np.testing.assert_allclose(many[has], factor @ (x - X.mean(axis=0))[has], atol=1e-8)


def test_a_cold_whitener_gives_zeros():
    whitener = Whitener()
    whitener.learn_one({"a": 1, "b": 2})
    assert whitener.transform_one({"a": 5, "c": 1}) == {"a": 0, "c": 0}
    assert not whitener.transform_many([{"a": 5, "b": 1}]).any()


def classes(rows=3000):
    y = np.random.default_rng(0).choice(3, rows, p=[0.2, 0.3, 0.5])
    return np.choose(y[:, None], [oracle.correlated(rows, 3, seed) for seed in range(3)]), y


@pytest.mark.parametrize("metric", METRICS)
def test_the_class_at_the_least_distance_is_picked(metric):
    (X, y), classifier = classes(), NearestCentreClassifier(metric)
    classifier.learn_many(X, y)
    distances = np.array([distance(X, *oracle.moments(X[y == label]), metric) for label in range(3)])
    assert (classifier.predict_many(X) == distances.argmin(axis=0)).mean() > 0.999
    x = dict(enumerate(X[0]))
    assert classifier.distances_one(x) == pytest.approx(dict(enumerate(distances[:, 0])), rel=1e-4)
    assert classifier.predict_one(x) == distances[:, 0].argmin()


@pytest.mark.parametrize("features", [[0, 1, 2], [0, 2]])
def test_the_quadratic_rule_is_the_gaussian_posterior(features):
    (X, y), classifier = classes(), NearestCentreClassifier(quadratic=True)
    classifier.learn_many(X, y)
    part = X[:, features]
    joint = np.array(
        [
            stats.multivariate_normal(*oracle.moments(part[y == c])).pdf(part[0]) * np.mean(y == c)
            for c in range(3)
        ]
    )
    probabilities = classifier.predict_proba_one({j: X[0, j] for j in features})
    assert probabilities == pytest.approx(dict(enumerate(joint / joint.sum())), abs=1e-4)


def test_batches_rows_and_pickles_agree():
    (X, y), one, many = classes(300), NearestCentreClassifier(), NearestCentreClassifier()
    for x, label in zip(X, y.tolist(), strict=True):
        one.learn_one(dict(enumerate(x)), label)
    many.learn_many(X[:77], y[:77])
    many = pickle.loads(pickle.dumps(many))
    many.learn_many(X[77:], y[77:])
    np.testing.assert_array_equal(many.predict_proba_many(X), one.predict_proba_many(X))


@pytest.mark.parametrize("rows", [1, 2, 5])
def test_a_few_rows_a_class_are_enough(rows):
    centres, classifier = oracle.normal(3, 10, seed=1) * 4, NearestCentreClassifier()
    y = np.arange(300) % 3
    X = (centres[y] + oracle.normal(300, 10)) * np.logspace(-3, 3, 10)
    classifier.learn_many(X[: 3 * rows], y[: 3 * rows])
    assert (classifier.predict_many(X) == y).mean() > 0.9


def test_none_of_these():
    (X, y), classifier = classes(), NearestCentreClassifier(reject=True)
    assert classifier.predict_one({0: 1.0}) is None
    classifier.learn_many(X, y)
    assert classifier.predict_one({0: 500, 1: 0, 2: 0}) is None
    answers = classifier.predict_many(np.r_[X, [[500, 0, 0]]]).tolist()
    assert answers[-1] is None
    assert answers.count(None) < 10
