"""The volume of a model's ellipsoid, and the map that makes it a sphere."""

import math

from streammahal.core.blocks import Vector
from streammahal.core.inverse import eliminate
from streammahal.core.jit import routine
from streammahal.core.measure import own_precision
from streammahal.core.state import MAHALANOBIS, Model, Rules, Work


@routine
def log_determinant(model: Model, rules: Rules, work: Work) -> float:
    """Of the metric's covariance over the features in the measured row's distance."""
    if not model.warm:
        return 0.0
    result = 0.0
    if rules.metric == MAHALANOBIS:
        # det C_oo = det C * det P_mm, and the eliminated features' pivots give the second factor.
        result = model.log_determinant
        for turn in range(int(work.eliminated)):
            result += 2.0 * math.log(work.factor[turn * model.width + int(work.order[turn])])
    for j in range(model.size):
        if work.counted[j]:
            precision = 1.0 if rules.metric == MAHALANOBIS else own_precision(model, rules, work, j)
            result -= math.log(precision * work.spread[j] ** 2)
    return result


@routine
def whiten(model: Model, work: Work, whitened: Vector) -> None:
    """Eliminate every feature in turn. Each one's residual is its part of the distance, of variance 1."""
    for j in range(model.size):
        whitened[j] = 0.0 if work.present[j] > 0 else math.nan
        if model.warm and work.counted[j]:
            eliminate(model, work, j)
            whitened[j] = work.residual[int(work.eliminated) - 1]
