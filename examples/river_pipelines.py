"""The detector, the classifier and the whitener as parts of river."""

from river import datasets, evaluate, linear_model, metrics

from streammahal import Detector, NearestCentreClassifier, Whitener

for rows, model, metric in [
    (datasets.Shuttle().take(10_000), Detector(), metrics.ROCAUC()),
    (datasets.ImageSegments(), NearestCentreClassifier(), metrics.Accuracy()),
    (datasets.Phishing(), Whitener() | linear_model.LogisticRegression(), metrics.Accuracy()),
]:
    print(model, evaluate.progressive_val_score(rows, model, metric))
