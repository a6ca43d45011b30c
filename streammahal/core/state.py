"""What a model holds, the rules that it follows, and the scratch space of one row."""

from collections.abc import Mapping

import numpy as np

from streammahal.arrays import Floats
from streammahal.core.blocks import Block, Matrix, Vector, viewer

LARGEST = 1e100
"""Cells beyond this count as missing: their squares would overflow."""
FIRST_ROWS = 24
"""Rows kept whole at the start, to be screened for gross outliers."""
MAHALANOBIS, STANDARDIZED, EUCLIDEAN = 0, 1, 2


class Model(Block):
    """One model. All zeros is a model that has seen nothing."""

    rows: float
    """Rows learned."""
    # Worked out by `rebuild`.
    rebuild_at: float
    warm_at: float
    """Values that a feature needs before it counts."""
    warm: float
    even: float
    """1 while every feature seen has the same weights."""
    rank: float
    deficiency: float
    """Active features that the others determine."""
    heaviest: float
    """The feature with the most weight; its sample size stands for the model's."""
    log_determinant: float
    law_shift: float
    law_gain: float
    law_dof: float

    # Welford's moments. Weights are by feature, since features come and go.
    origin: Vector
    """The mean is `origin + mean`, so that a large offset costs no precision."""
    mean: Vector
    count: Vector
    weight: Vector
    weight_sq: Vector
    extra_weight: Vector
    """The next row weighs 1 + this. Newer rows weigh more, so that nothing has to decay."""
    absence: Vector
    """Recent share of rows without the feature."""
    role: Vector
    """COLD, FLAT or ACTIVE."""
    scatter: Matrix
    inverse: Matrix
    """Of the scatter of the active features; zero elsewhere."""


COLD, FLAT, ACTIVE = 0.0, -1.0, 1.0


class Rules(Block):
    """Settings as numbers. The table of thresholds follows them in memory."""

    metric: float
    growth: float
    """Ratio of a row's weight to that of the row before."""
    warmup: float
    """Negative: set by the number of features."""
    freeze_after: float
    robust: float
    calibrate: float
    relearn_after: float
    one_sided: float
    prior_rows: float
    """Imagined rows with variances `prior`, for models that must answer from their first row."""

    resolution: Vector
    direction: Vector
    prior: Vector


class Work(Block):
    """What `measure` found out about the row in hand."""

    distance_sq: float
    dof: float
    complete: float
    """1 if the row has every feature that the model has seen, and no other."""
    moved: float
    """Flat features that left their value."""
    eliminated: float
    law_shift: float
    law_gain: float
    law_dof: float

    row: Vector
    present: Vector
    deviation: Vector
    spread: Vector
    """sqrt of each feature's divisor: covariance = scatter / (spread spread')."""
    scaled: Vector
    """deviation * spread."""
    solved: Vector
    """inverse @ scaled, for the marginal of the features that count."""
    counted: Vector
    """1 for the features in the distance."""
    order: Vector
    """Features eliminated, in turn, with the `residual` that each had."""
    residual: Vector
    update: Vector
    spare: Vector
    factor: Matrix
    """Row k: the Cholesky column of the inverse for the k-th feature eliminated."""


model_at, rules_at, work_at = viewer(Model), viewer(Rules), viewer(Work)

VERDICT = np.dtype(
    [
        ("distance_sq", "f8"),
        ("threshold_sq", "f8"),
        ("score", "f8"),
        # The law behind the threshold, from which the p-value is worked out when it is read.
        ("dof", "f4"),
        ("sample", "f4"),
        ("shift", "f4"),
        ("is_outlier", "?"),
        ("is_warm", "?"),
        ("is_new_normal", "?"),
    ],
    align=True,
)


def is_sound(models: Mapping[str, Floats]) -> bool:
    """Whether the fields that the kernel uses as indices are in range."""
    size = models["mean"].shape[1]
    limits = {"heaviest": max(size - 1, 0), "rank": size, "law_dof": max(size, 1), "rows": np.inf}
    return all(((models[name] >= 0) & (models[name] <= limit)).all() for name, limit in limits.items())
