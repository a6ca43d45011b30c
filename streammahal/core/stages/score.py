"""The score that ranks rows.

    score = (distance_sq / threshold_sq)^(1/4) + SCORE_EVIDENCE * (w * recent evidence + (1 - w) * evidence)

w grows with the stream's own correlation between a row's evidence and the recent evidence before it. So
the rows of a fault lift each other, and rows that come in no order are scored alone.
"""

import math

from streammahal.compiling.jit import by_feature, step
from streammahal.core.blocks import Block
from streammahal.core.lanes import LANES, load, product
from streammahal.core.row import AVERAGE, DEVIATION, INNOVATION, RESIDUAL_AVERAGE, Row
from streammahal.core.stages.evidence import term, whole_row_term
from streammahal.core.tuning import SCORE_EVIDENCE, SCORE_RATE, SCORE_SMOOTHING, VARIANCE_ROWS

SCALE = 4.0
"""Standard deviations from which a signal starts to count."""
_PER_SCALE_SQ = SCALE**-2
LARGE_Z = 3.0
LEVEL_SCALE_SQ = 0.35
"""The whole row's squared distance starts to count at this share of its threshold."""


class Score(Block):
    recent: float
    rows: float
    mean: float
    covariance: float
    variance: float


@by_feature
def _weigh_features(row: Row) -> None:
    width, large = row.width, 0
    for j in range(width):
        deviation = abs(row.signal_sq[DEVIATION * width + j])
        innovation, average = (
            abs(row.signal_sq[INNOVATION * width + j]),
            abs(row.signal_sq[AVERAGE * width + j]),
        )
        row.factor[j] = (
            term(deviation * _PER_SCALE_SQ) * term(innovation * _PER_SCALE_SQ) * term(average * _PER_SCALE_SQ)
        )
        residual = abs(row.signal_sq[RESIDUAL_AVERAGE * width + j])
        large += max(max(deviation, innovation), max(average, residual)) > LARGE_Z**2
    row.has_large_z = large > 0


@step
def of_row(score: Score, row: Row, ratio: float) -> float:
    _weigh_features(row)
    evidence, factors = 0.0, whole_row_term(row, LEVEL_SCALE_SQ)
    for j in range(0, row.width, LANES):
        if factors > 1e100:  # eight more come to at most 1e192
            evidence, factors = evidence + math.log(factors), 1.0
        factors *= product(load(row.factor, j))
    row.plain_evidence = evidence + math.log(factors)
    correlation = score.covariance / score.variance if score.variance > 0 else 0.0
    weight = max(min(SCORE_SMOOTHING * correlation, 1.0), 0.0)
    smoothed = row.plain_evidence + weight * (1.0 - SCORE_RATE) * (score.recent - row.plain_evidence)
    return math.sqrt(math.sqrt(ratio)) + SCORE_EVIDENCE * smoothed


@step
def follow(score: Score, row: Row, learns: bool) -> None:
    if learns:
        # Of x / (1 + x), so that a few gross rows do not decide it.
        now, before = row.plain_evidence / (1.0 + row.plain_evidence), score.recent / (1.0 + score.recent)
        score.rows = min(score.rows + 1.0, VARIANCE_ROWS)
        gain = 1.0 / score.rows
        score.mean += gain * (now - score.mean)
        score.covariance += gain * ((now - score.mean) * (before - score.mean) + 1e-100 - score.covariance)
        score.variance += gain * ((now - score.mean) ** 2 + 1e-50 - score.variance)
    recent = score.recent + SCORE_RATE * (row.plain_evidence - score.recent)
    score.recent = recent if recent > 1e-30 else 0.0  # subnormal numbers are slow
