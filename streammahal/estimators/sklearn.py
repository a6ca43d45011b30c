"""The detector behind scikit-learn's interface for outlier estimators."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, OutlierMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from streammahal import defaults
from streammahal.arrays import Floats, Ints
from streammahal.defaults import Metric
from streammahal.estimators.detector import Detector


class MahalanobisOutliers(OutlierMixin, BaseEstimator):  # type: ignore[misc]
    """A `Detector` for tables whose rows have no order. NaN is a missing value.

    The parameters are the Detector's. `alpha` defaults to 0.1, as `contamination` does in scikit-learn's
    EllipticEnvelope. `score_samples` is minus the distance as a multiple of the threshold.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(500, 2))
    >>> MahalanobisOutliers().fit(X).predict([[0, 0], [8, 8]])
    array([ 1, -1])
    """

    def __init__(
        self,
        alpha: float = 0.1,
        metric: Metric = defaults.METRIC,
        halflife: float | None = None,
        robust: bool = True,
        calibrate: bool = True,
    ) -> None:
        self.alpha = alpha
        self.metric = metric
        self.halflife = halflife
        self.robust = robust
        self.calibrate = calibrate

    def fit(self, X: Any, y: Any = None) -> Self:
        return self._learn(X, first=True)

    def partial_fit(self, X: Any, y: Any = None) -> Self:
        return self._learn(X, first=not hasattr(self, "detector_"))

    def _learn(self, X: Any, *, first: bool) -> Self:
        values = validate_data(self, X, dtype=float, ensure_all_finite="allow-nan", reset=first)
        if first:
            settings = self.get_params() | {"smooth": False, "warmup": 0}
            self.detector_, self.offset_ = Detector(**settings), -1.0
        self.detector_.process(values)
        return self

    def score_samples(self, X: Any) -> Floats:
        check_is_fitted(self)
        values = validate_data(self, X, dtype=float, ensure_all_finite="allow-nan", reset=False)
        verdicts = self.detector_.process(values, learn=False)
        return -np.sqrt(verdicts.distance_sq / verdicts.threshold_sq)

    def decision_function(self, X: Any) -> Floats:
        """Negative for outliers."""
        return self.score_samples(X) - self.offset_

    def predict(self, X: Any) -> Ints:
        """-1 for outliers, 1 for the rest."""
        return np.where(self.decision_function(X) < 0, -1, 1)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags
