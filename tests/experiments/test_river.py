"""The estimators as members of river and of scikit-learn."""

import pickle

import numpy as np
import pytest
from river import anomaly, checks, datasets, evaluate, linear_model, metrics, preprocessing
from sklearn.utils.estimator_checks import check_estimator

from streammahal import Detector, NearestCentreClassifier, Whitener
from streammahal.estimators.sklearn import MahalanobisOutliers

MODELS = {
    "detector": Detector(),
    "textbook": Detector.textbook(),
    "classifier": NearestCentreClassifier(),
    "standardized": NearestCentreClassifier(metric="standardized"),
    "euclidean": NearestCentreClassifier(metric="euclidean"),
    "quadratic": NearestCentreClassifier(quadratic=True),
    "whitener": Whitener(),
}
SHUTTLE = list(datasets.Shuttle().take(3000))
PHISHING = list(datasets.Phishing())


def every_check():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(datasets, "CreditCard", datasets.Shuttle)  # river would download CreditCard
        return [
            pytest.param(model, check, id=f"{name}-{check.__name__}")
            for name, model in MODELS.items()
            for check in checks.yield_checks(model)
        ]


def readings(rows=1500, spikes=(800, 1200)):
    values = np.random.default_rng(0).normal(size=(rows, 3))
    values[list(spikes), 1] = 30
    return [dict(zip("abc", row, strict=True)) for row in values.tolist()]


def flagged_by(model, records):
    flagged = []
    for row, x in enumerate(records):
        if model.classify(model.score_one(x)):
            flagged.append(row)
        model.learn_one(x)
    return flagged


@pytest.mark.parametrize(("model", "check"), every_check())
def test_rivers_check(model, check):
    assert not model._unit_test_skips()
    check(model.clone())


def test_scikit_learns_checks():
    results = check_estimator(MahalanobisOutliers(), on_skip=None)
    skipped = {result["check_name"] for result in results if result["status"] != "passed"}
    # That one runs only where SciPy was started in its array API mode.
    assert skipped <= {"check_array_api_input"}
    assert "check_outliers_train" in {result["check_name"] for result in results}


@pytest.mark.parametrize("model", [Detector(), preprocessing.StandardScaler() | Detector()], ids=str)
def test_progressive_validation_of_the_detector(model):
    assert evaluate.progressive_val_score(SHUTTLE, model, metrics.ROCAUC()).get() > 0.9


@pytest.mark.parametrize(
    "model",
    [
        NearestCentreClassifier(),
        preprocessing.StandardScaler() | NearestCentreClassifier(),
        Whitener() | linear_model.LogisticRegression(),
    ],
    ids=str,
)
def test_progressive_validation_of_classifiers(model):
    assert evaluate.progressive_val_score(PHISHING, model, metrics.Accuracy()).get() > 0.8


def test_a_threshold_filter_keeps_spikes_from_the_detector():
    records, trained = readings(), Detector()
    trained.process(records[:700])
    limit = trained.score_one({"a": 0, "b": 10, "c": 0})
    model = anomaly.ThresholdFilter(Detector(), threshold=limit)
    assert flagged_by(model, records) == [800, 1200]
    assert model.anomaly_detector.rows == len(records) - 2


def test_a_quantile_filter_flags_spikes_and_little_else():
    flagged = flagged_by(anomaly.QuantileFilter(Detector(), q=0.99), readings())
    assert {800, 1200} <= set(flagged)
    assert len(flagged) < 0.05 * 1500


@pytest.mark.parametrize(
    ("model", "verb"),
    [
        (Detector(alpha=0.01, halflife=300), "score_one"),
        (NearestCentreClassifier(metric="standardized"), "predict_proba_one"),
        (Whitener(halflife=300), "transform_one"),
    ],
    ids=["detector", "classifier", "whitener"],
)
def test_a_pickle_carries_on_and_a_clone_starts_afresh(model, verb):
    def run(model, records):
        answers = []
        for x in records:
            answers.append(getattr(model, verb)(x))
            model.learn_one(*((x, x["a"] > 0) if model._supervised else (x,)))
        return answers

    records = readings()
    first = run(model, records[:700])
    copy, clone = pickle.loads(pickle.dumps(model)), model.clone()
    assert run(copy, records[700:]) == run(model, records[700:])
    assert run(clone, records[:700]) == first
