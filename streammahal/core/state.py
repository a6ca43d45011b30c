"""What a model holds, the rules that it follows, and the scratch space of one row."""

from collections.abc import Mapping

import numpy as np

from streammahal.arrays import Floats
from streammahal.core.blocks import BY_FEATURE, Block, Eight, FirstRows, Matrix, Vector, viewer

MAHALANOBIS, STANDARDIZED, EUCLIDEAN = 0, 1, 2
COLD, FLAT, ACTIVE = 0.0, -1.0, 1.0
"""A feature is still warming up, has never varied, or is in the inverse."""


class Model(Block):
    """One model. All zeros is a model that has seen nothing. These names are the stored format."""

    rows: float
    """Rows offered for learning."""

    # Worked out by `rebuild`.
    rebuild_at: float
    warm_at: float
    """Values that a feature needs before it counts."""
    warm: float
    even: float
    """1 while every feature seen has the same weights."""
    has_flat: float
    rank: float
    deficiency: float
    """Active features that the others determine."""
    heaviest: float
    """The feature with the most weight; its sample size stands for the model's."""
    log_determinant: float
    prior_rows: float
    law_shift: float
    law_gain: float
    law_dof: float

    # Worked out by `review`.
    review_at: float
    heaviness: float
    """Log of the factor by which the stream's own tail raises the guard limit."""
    inflation: float
    alpha_inflation: float
    """That factor for the guard limit, and for the threshold."""
    median: float
    """The median distance, as a multiple of the Gaussian one."""
    dependence: float
    """From 0 for independent rows to 1 for a stream with a wandering feature."""
    waves: float
    """1 if successive distances depend on each other."""
    margin: float
    """Rows within this multiple of the guard limit are learned."""
    trim_at: float
    trim_gain: float
    """A young model learns rows up to this share of the way from shoulder to guard, scaled by this."""
    burst_room: float
    """Rows beyond it are learned as if at this squared distance."""
    shift_guard: float
    shift_threshold: float
    shift_doubt: float
    jump_sq: float
    limits_sample: float
    """The sample size that `limits` are for, at full rank; 0 while they change too quickly to keep."""

    # The recent past.
    judged: float
    """Weight of the rows in the tail's ladders."""
    steady: float
    """Rows in `average_variance`."""
    shifted_rows: float
    """Rows in a row with a moving average beyond its limit."""
    level: float
    """Moving average of the fourth root of distance_sq / threshold."""
    side: float
    usual_side: float
    persistence: float
    """The last row's side of the median, the mean side, and the covariance of successive sides."""
    strange: float
    """Up by one for each strange row, down by two for each other."""
    strange_rows: float
    strange_level: float
    """Number and typical squared distance of the strange rows since `strange` was last 0."""
    lone_share: float
    tail_share: float
    burst_share: float
    """Recent shares of strange rows: on their own, at the edge of a heavy tail, and in bursts."""
    relearning: float
    """Rows left in which all is learned, after a new normal."""
    mean_rows: float
    """After a new normal, the rows behind the mean; else 0."""
    former_features: float
    """How many features `former_mean` is of; 0 if there is none to go back to."""
    screened: float
    """1 once the first rows were searched for gross outliers."""
    left_out: float
    """Gross rows of the warm-up. They count towards it, but are not learned."""

    limits: Eight
    above_median: Eight
    above_shoulder: Eight
    """Shares of rows above each step of the tail's two ladders."""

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

    per_sd: Vector
    """1 / standard deviation, as of the last review."""
    average: Vector
    """Moving average of each feature, in standard deviations from the mean."""
    average_variance: Vector
    """Its variance beyond that which independent rows give."""
    per_surprise: Vector
    surprise: Vector
    surprise_variance: Vector
    """The same three for the deviation from what the other features predict."""

    scatter: Matrix
    inverse: Matrix
    """Of the scatter of the active features; zero elsewhere."""

    # Seldom touched, so last.
    strange_mean: Vector
    former_mean: Vector
    first_rows: FirstRows


class Rules(Block):
    """Settings as numbers."""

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
    has_prior: float
    """Young models lean on the variances in `prior`, so that they can answer from their first row."""

    drift: float

    adaptive: float
    """1 if any of robust, calibrate and smooth is."""
    # Each is 1 in normal use; benchmarks/quality.py turns them off to show what they are worth.
    fit_tail: float
    trim_when_young: float
    allow_for_youth: float
    allow_for_staleness: float
    learn_bursts: float
    learn_chronic: float
    find_shifts: float
    find_surprises: float
    smooth_score: float

    resolution: Vector
    direction: Vector
    prior: Vector


class Work(Block):
    """What is known of the row in hand."""

    distance_sq: float
    dof: float
    complete: float
    """1 if the row has every feature that the model has seen, and no other."""
    moved: float
    """Flat features that left their value."""
    eliminated: float
    waiting_rows: float
    law_shift: float
    law_gain: float
    law_dof: float

    guard_sq: float
    """The limit beyond which the row is strange: the threshold at alpha = 0.001."""
    far: float
    """1 if the row itself is beyond that."""
    shift: float
    """The largest moving average, as a share of its own guard limit."""
    gross: float
    """1 if a single feature jumped."""
    level: float

    limits: Eight
    """The Gaussian law's quantiles, in the order of `threshold.TAILS`."""

    places: Vector
    """Integers: the offset of each feature in a row of the input, in bytes."""
    lacking: Vector
    """NaN for the features that have no column in the input, else 0."""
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
    average: Vector
    surprise: Vector
    surprised: Vector
    """1 where `shifted` is the surprise's."""
    shifted: Vector
    """Each moving average's square over its variance, where the row bears it out."""
    order: Vector
    """Features eliminated, in turn, with the `residual` that each had."""
    residual: Vector
    update: Vector
    spare: Vector
    factor: Matrix
    """Row k: the Cholesky column of the inverse for the k-th feature eliminated."""
    waiting: FirstRows
    """Updates that only the diagonal tiles of the scatter have had so far."""


model_at, rules_at, work_at = viewer(Model), viewer(Rules), viewer(Work)

VERDICT = np.dtype(
    [
        ("distance_sq", "f8"),
        ("threshold_sq", "f8"),
        ("score_sq", "f8"),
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


def is_sound(models: Mapping[str, Floats], size: int) -> bool:
    """Whether all fields are there in their shapes, and those that the kernel indexes by are in range."""
    count = len(models["rows"])
    for name, shape in Model.shapes().items():
        rows = len(models[name]) if name == "first_rows" else count
        if models[name].shape != (rows, *(size if length == BY_FEATURE else length for length in shape)):
            return False
    limits = {"heaviest": max(size - 1, 0), "rank": size, "law_dof": max(size, 1), "rows": 2.0**53}
    limits |= {"count": 2.0**53, "deficiency": size}
    in_range = all(((models[name] >= 0) & (models[name] <= limit)).all() for name, limit in limits.items())
    return count > 0 and in_range and bool((models["rank"] <= (models["role"] == ACTIVE).sum(axis=1)).all())
