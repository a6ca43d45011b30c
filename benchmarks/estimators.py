"""The Python interfaces beside their peers. Ours are checked against a direct solve as they are timed."""

import pickle
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
from river import anomaly, naive_bayes, preprocessing
from sklearn.covariance import EmpiricalCovariance

from streammahal import Detector, KeyedDetector, NearestCentreClassifier, Whitener
from tests import oracle

Row = tuple[str, str, float, float]
NAMES = [f"x{index}" for index in range(8)]


def stream(count: int, features: int = 8, outliers: float = 0.005) -> np.ndarray:
    random = np.random.default_rng(features)
    values = random.standard_normal((count, features))
    values[random.random(count) < outliers] *= 6
    return values @ (np.eye(features) + random.standard_normal((features, features)) / np.sqrt(4 * features))


def rate(work: Callable[[], object], count: int, repeats: int = 3) -> float:
    """Rows a second in the best of a few runs."""
    seconds = []
    for _ in range(repeats):
        started = time.perf_counter()
        work()
        seconds.append(time.perf_counter() - started)
    return count / min(seconds)


def process_rate(X: np.ndarray, build: Callable[[], Detector] = Detector, piece: int = 0) -> float:
    def work() -> Detector:
        detector = build()
        for start in range(0, len(X), piece or len(X)):
            verdicts = detector.process(X[start : start + (piece or len(X))])
            _ = verdicts.score, verdicts.is_outlier
        return detector

    detector, probe = work(), stream(1, X.shape[1], 0)
    direct = oracle.distance_sq(probe[0], detector.mean, detector.covariance)
    np.testing.assert_allclose(detector.process(probe).distance_sq, direct, rtol=1e-6)
    if build != Detector:
        np.testing.assert_allclose(detector.covariance, np.cov(np.r_[X, probe].T), rtol=1e-6, atol=1e-9)
    return rate(work, len(X))


def timed_rate(X: np.ndarray) -> float:
    """A row a minute, with a daily cycle."""
    times = 1.7e9 + 60.0 * np.arange(len(X))
    cyclic = X + 5 * np.sin(times * 2 * np.pi / 86400)[:, None]
    return rate(lambda: Detector().process(cyclic, times=times).is_outlier, len(X))


def one_by_one(build: Callable[[], object], first: str, records: list[dict], *labels: list) -> float:
    def work() -> None:
        model = build()
        answer, learn = getattr(model, first), model.learn_one
        for x, *label in zip(records, *labels, strict=True):
            answer(x)
            learn(x, *label)

    return rate(work, len(records))


def keyed_rate(X: np.ndarray, keys: object) -> float:
    """For a fleet that has warmed up."""
    fleet = KeyedDetector()
    while not len(fleet) or fleet.warm_count < len(fleet):
        fleet.process(X, keys)
    return rate(lambda: fleet.process(X, keys).is_outlier, len(X))


def rows(scale: float = 1.0) -> Iterator[Row]:
    count = int(2_000_000 * scale)
    X = stream(count)
    records = [dict(zip(NAMES, x, strict=True)) for x in X[: count // 40].tolist()]
    limits = dict.fromkeys(NAMES, (-6.0, 6.0))
    trees = one_by_one(lambda: anomaly.HalfSpaceTrees(limits=limits, seed=0), "score_one", records)
    single = process_rate(X)
    yield "process, 8 features", "HalfSpaceTrees", single, trees
    yield "process, 8 features, with times", "HalfSpaceTrees", timed_rate(X), trees
    yield "process, 8 features, textbook", "HalfSpaceTrees", process_rate(X, Detector.textbook), trees
    yield "score_one + learn_one", "HalfSpaceTrees", one_by_one(Detector, "score_one", records), trees
    for piece in (1, 10, 1000):
        ours = process_rate(X[: min(count, 50_000 * piece)], piece=piece)
        yield f"process, batches of {piece:,}", "HalfSpaceTrees", ours, trees

    for features, divisor in (2, 1), (8, 1), (32, 5), (128, 40), (512, 400):
        wide = stream(max(count // divisor, 5 * features), features)
        peer = rate(lambda: EmpiricalCovariance().fit(wide).mahalanobis(wide), len(wide))  # noqa: B023
        yield f"process, {features} features", "EmpiricalCovariance", process_rate(wide), peer
        ours = process_rate(wide, Detector.textbook)
        yield f"process, {features} features, textbook", "EmpiricalCovariance", ours, peer

    yield from _variants(X, single)
    yield from _other_estimators(X, records)


def _variants(X: np.ndarray, single: float) -> Iterator[Row]:
    count, random, peer = len(X), np.random.default_rng(1), "our process, 8 features"
    for fleet in (1000, 100_000):
        keys = random.permutation(count) % fleet
        yield f"{fleet:,} integer keys", peer, keyed_rate(X, keys), single
        names = "pump-" + pl.Series(keys).cast(pl.String)
        yield f"{fleet:,} text keys, polars", peer, keyed_rate(X, names), single
        yield f"{fleet:,} text keys, pandas", peer, keyed_rate(X, pd.Series(names.to_list())), single
        yield f"{fleet:,} text keys, a list", peer, keyed_rate(X, names.to_list()), single
    gappy = np.where(random.random(X.shape) < 0.1, np.nan, X)
    yield "10% of cells missing", peer, process_rate(gappy), single
    yield "20% outliers", peer, process_rate(stream(count, outliers=0.2)), single
    # The default learns outliers that are so common, so this row is the one that times their causes.
    yield "20% flagged", peer, rate(lambda: Detector(alpha=0.2).process(X).is_outlier, count), single
    yield "ten times the rows", peer, process_rate(np.tile(X, (10, 1))), single
    for library, frame in ("pandas", pd.DataFrame(X, columns=NAMES)), ("polars", pl.DataFrame(X, NAMES)):
        ours = rate(lambda: Detector().process(frame).is_outlier, count)  # noqa: B023
        yield f"a {library} frame", peer, ours, single
    for metric in ("standardized", "euclidean"):
        ours = rate(lambda: Detector(metric=metric).process(X).is_outlier, count)  # noqa: B023
        yield f"the {metric} metric", peer, ours, single
    yield "process, and all p-values", peer, rate(lambda: Detector().process(X).p_value, count), single


def _other_estimators(X: np.ndarray, records: list[dict]) -> Iterator[Row]:
    labels = np.arange(len(X)) % 3
    some = labels[: len(records)].tolist()
    peer = one_by_one(naive_bayes.GaussianNB, "predict_one", records, some)
    ours = one_by_one(NearestCentreClassifier, "predict_one", records, some)
    yield "classifier, 3 classes, one by one", "GaussianNB", ours, peer

    def classify() -> None:
        classifier = NearestCentreClassifier()
        classifier.learn_many(X, labels)
        classifier.predict_many(X)

    yield "classifier, 3 classes, in a batch", "GaussianNB", rate(classify, len(X)), peer
    peer = one_by_one(preprocessing.StandardScaler, "transform_one", records)
    yield "whitener, one by one", "StandardScaler", one_by_one(Whitener, "transform_one", records), peer

    def whiten() -> None:
        whitener = Whitener()
        whitener.learn_many(X)
        whitener.transform_many(X)

    yield "whitener, in a batch", "StandardScaler", rate(whiten, len(X)), peer

    fleet = KeyedDetector()
    fleet.process(X, np.arange(len(X)) % (len(X) // 20))
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model")
        ours = rate(lambda: (fleet.save(path), KeyedDetector.load(path)), len(fleet))
        peer = rate(
            lambda: (path.write_bytes(pickle.dumps(fleet)), pickle.loads(path.read_bytes())), len(fleet)
        )
    yield f"save and load, {len(fleet):,} keys", "pickle, no sync or checksum", ours, peer
