"""From a distance to a verdict."""

import math
from typing import Any

import numpy as np

from streammahal.core.blocks import Vector
from streammahal.core.jit import step
from streammahal.core.lanes import load, store
from streammahal.core.measure import drop_harmless
from streammahal.core.moments import sample_size
from streammahal.core.review import age
from streammahal.core.shift import measure_shift
from streammahal.core.state import Model, Rules, Work
from streammahal.core.threshold import ALPHA, GUARD, set_limits

STALENESS = 40.0
SCORE_RATE = 0.06
_BITS_OF_ONE = 1023 << 52


@step
def judge(model: Model, rules: Rules, work: Work, table: Vector, verdict: Any) -> bool:
    """Fill in the verdict. Returns whether it is a moving average, not the row, that is flagged."""
    verdict.is_new_normal = False
    verdict.is_warm = model.warm != 0
    if not model.warm:
        verdict.distance_sq = verdict.score_sq = verdict.shift = 0.0
        verdict.threshold_sq, verdict.dof, verdict.sample = table[ALPHA], 1.0, math.inf
        verdict.is_outlier = False
        return False
    if model.limits_sample and work.law_dof == model.rank and work.law_gain == 1 and work.law_shift == 0:
        sample = model.limits_sample
        store(work.limits, 0, load(model.limits, 0))
    else:
        sample = sample_size(model) if rules.calibrate else math.inf
        set_limits(work, table, sample)
    gaussian_sq = threshold_sq = work.limits[ALPHA]
    shift, shifted = 0.0, False
    if rules.adaptive:
        raised = _staleness(model, rules, work.limits[GUARD] * model.inflation)
        threshold_sq *= model.alpha_inflation * raised
        work.guard_sq = work.limits[GUARD] * model.inflation * raised
        work.far = work.distance_sq > work.guard_sq
        shift = measure_shift(model, rules, work, raised)
    distance_sq = drop_harmless(model, rules, work) if rules.one_sided else work.distance_sq
    # The reciprocal does not wait for the distance, and the root is left to whoever reads the score.
    per_gaussian_sq = 1.0 / gaussian_sq
    score_sq = distance_sq * per_gaussian_sq
    if rules.adaptive:
        score_sq = _smoothed(model, rules, work, score_sq)
        shifted = shift > 1 and distance_sq <= threshold_sq
        if shifted:
            distance_sq = threshold_sq * shift
        if shifted or (work.shift > 1 and not rules.one_sided):
            score_sq = max(score_sq, shift if shifted else work.shift)
    verdict.distance_sq, verdict.threshold_sq, verdict.score_sq = distance_sq, threshold_sq, score_sq
    verdict.dof, verdict.sample, verdict.shift = work.law_dof, sample, work.law_shift * per_gaussian_sq
    verdict.is_outlier = distance_sq > threshold_sq
    return shifted


@step
def _staleness(model: Model, rules: Rules, guard_sq: float) -> float:
    """How far to raise the limits because the stream wandered on while strange rows were not learned.

    They stay well under the strange rows themselves, so a fault is flagged for as long as it lasts.
    """
    if model.strange == 0 or not rules.allow_for_staleness:
        return 1.0
    wandered = 1.0 + STALENESS * model.dependence * model.strange / age(model)
    return max(1.0, min(wandered, 0.25 * model.strange_level / guard_sq))


@step
def _smoothed(model: Model, rules: Rules, work: Work, score_sq: float) -> float:
    """Where distances come in waves, rank by their recent level; but a flagged spike keeps a score over 1."""
    # A root and a cap, so that one wild row does not lift the level for long.
    root = _rough_fourth_root(min(score_sq, 81.0 * model.alpha_inflation))
    work.level = model.level + SCORE_RATE * (root - model.level) if model.level else root
    if not (model.waves and rules.smooth_score):
        return score_sq
    level_sq = work.level * work.level
    return max(level_sq * level_sq, score_sq * (1.0 / model.alpha_inflation))


@step
def _rough_fourth_root(number: float) -> float:
    """Quarter the exponent: rising, continuous, within 7%, and far quicker than two square roots."""
    bits = (np.float64(number).view(np.int64) >> 2) + 3 * (_BITS_OF_ONE >> 2)
    return float(np.int64(bits).view(np.float64))
