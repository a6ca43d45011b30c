"""The detector's defaults, for its classes and for `--help`, which must not wait for numba."""

from typing import Final, Literal

Metric = Literal["mahalanobis", "standardized", "euclidean"]

ALPHA = 0.001
METRIC: Final = "mahalanobis"
HALFLIFE = 50_000
LEAST_WARMUP = 50
RELEARN_AFTER = 500
DRIFT = 0.0
MAX_KEYS = 100_000
