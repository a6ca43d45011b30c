"""The detector and the classifier beside river's own, on the data sets that river bundles.

python benchmarks/river_datasets.py
"""

from river import datasets, metrics, naive_bayes, tree
from river.evaluate import progressive_val_score

from streammahal import NearestCentreClassifier, evaluate

SEEDS = range(5)
DETECTORS = [
    {"name": "`Detector()`"},
    {"name": "`Detector.textbook()`", "textbook": True},
    {"name": "HalfSpaceTrees after MinMaxScaler", "model": "HalfSpaceTrees"},
    {"name": "LODA after StandardScaler", "model": "LODA"},
    {"name": "LODA after StandardScaler, `warmup = 0`", "model": "LODA", "warmup": 0},
    {"name": "LODA after MinMaxScaler", "model": "LODA", "scaler": "MinMaxScaler"},
]
CLASSIFIERS = {
    "`NearestCentreClassifier()`": NearestCentreClassifier(),
    "`quadratic=True`": NearestCentreClassifier(quadratic=True),
    '`metric="standardized"`': NearestCentreClassifier(metric="standardized"),
    '`metric="euclidean"`': NearestCentreClassifier(metric="euclidean"),
    "GaussianNB": naive_bayes.GaussianNB(),
    "HoeffdingTreeClassifier": tree.HoeffdingTreeClassifier(),
}


def main() -> None:
    print("| Shuttle, first 10,000 rows | ROC AUC | Average precision |\n|---|---|---|")
    for row in evaluate("shuttle", DETECTORS, seeds=SEEDS, rows=10_000).summary.iter_rows(named=True):
        spread = "" if row["roc_auc_deviation"] is None else f" ± {row['roc_auc_deviation']:.3f}"
        print(f"| {row['detector']} | {row['roc_auc']:.3f}{spread} | {row['average_precision']:.3f} |")

    print("\n| Accuracy | ImageSegments | Phishing |\n|---|---|---|")
    for name, classifier in CLASSIFIERS.items():
        segments, phishing = (
            progressive_val_score(rows, classifier.clone(), metrics.Accuracy()).get()
            for rows in (datasets.ImageSegments(), datasets.Phishing())
        )
        print(f"| {name} | {segments:.1%} | {phishing:.1%} |")


if __name__ == "__main__":
    main()
