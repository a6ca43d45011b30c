"""From a distance to a verdict."""

import math
from typing import Any

from streammahal.core.blocks import Vector
from streammahal.core.jit import routine, step
from streammahal.core.measure import drop_harmless
from streammahal.core.moments import sample_size
from streammahal.core.shift import independent_variance, measure_shift
from streammahal.core.state import ACTIVE, Model, Rules, Work
from streammahal.core.tail import heaviness
from streammahal.core.threshold import ALPHA, GUARD, MEDIAN, set_limits

REVIEW_EVERY = 32


@step
def is_adaptive(rules: Rules) -> bool:
    return rules.robust + rules.calibrate + rules.smooth > 0


@step
def judge(model: Model, rules: Rules, work: Work, table: Vector, verdict: Any) -> bool:
    """Fill in the verdict. Returns whether it is a moving average, not the row, that is flagged."""
    verdict.is_new_normal = False
    verdict.is_warm = model.warm != 0
    if not model.warm:
        verdict.distance_sq = verdict.score = verdict.shift = 0.0
        verdict.threshold_sq, verdict.dof, verdict.sample = table[ALPHA], 1.0, math.inf
        verdict.is_outlier = False
        return False
    sample = sample_size(model) if rules.calibrate else math.inf
    set_limits(work, table, sample)
    gaussian_sq = threshold_sq = work.limits[ALPHA]
    distance_sq = drop_harmless(model, rules, work) if rules.one_sided else work.distance_sq
    score, shifted = math.sqrt(distance_sq / gaussian_sq), False
    if is_adaptive(rules):
        raised = _staleness(model, rules, work.limits[GUARD] * model.inflation)
        threshold_sq *= model.alpha_inflation * raised
        work.guard_sq = work.limits[GUARD] * model.inflation * raised
        work.far = work.distance_sq > work.guard_sq
        gross_sq = rules.feature_guard * model.inflation * raised * model.margin
        shift = measure_shift(model, rules, work, gross_sq) / (model.shift_threshold * raised)
        work.shift = work.shift / (model.shift_guard * raised) if rules.smooth and not work.far else 0.0
        smoothed = _smoothed(model, rules, work, score)
        if rules.smooth:
            score = smoothed
            shifted = shift > 1 and distance_sq <= threshold_sq and not work.far
            if shifted:
                distance_sq = threshold_sq * shift
            if work.shift > 1 or shifted:
                score = max(score, math.sqrt(max(shift, 0.0 if rules.one_sided else work.shift)))
    verdict.distance_sq, verdict.threshold_sq, verdict.score = distance_sq, threshold_sq, score
    verdict.dof, verdict.sample, verdict.shift = work.law_dof, sample, work.law_shift / gaussian_sq
    verdict.is_outlier = distance_sq > threshold_sq
    return shifted


@step
def _staleness(model: Model, rules: Rules, guard_sq: float) -> float:
    """How far to raise the limits because the stream wandered on while strange rows were not learned.

    They stay well under the strange rows themselves, so a fault is flagged for as long as it lasts.
    """
    if model.strange == 0:
        return 1.0
    wandered = 1.0 + rules.staleness * model.dependence * model.strange / (model.judged + 50.0)
    return max(1.0, min(wandered, 0.25 * model.strange_level / guard_sq))


@step
def _smoothed(model: Model, rules: Rules, work: Work, score: float) -> float:
    """Rank by the recent level as far as rows depend on each other, but never lower a flagged spike."""
    root = math.sqrt(score)
    capped = min(root, 3.0 * math.sqrt(math.sqrt(model.alpha_inflation)))
    work.level = model.level + rules.score_rate * (capped - model.level) if model.level else capped
    work.side = 1.0 if root > model.level else -1.0
    if model.clustering == 0:
        return score
    blend = root + model.clustering * (work.level - root)
    return max(blend * blend, score / math.sqrt(model.alpha_inflation))


@routine
def review(model: Model, rules: Rules, work: Work, table: Vector) -> None:
    """Work out the limits that change slowly."""
    model.review_at = model.rows + REVIEW_EVERY
    wander = 0.0
    for j in range(model.size):
        model.per_sd[j] = 0.0
        if model.role[j] == ACTIVE:
            divisor = abs(model.weight[j] - model.weight_sq[j] / model.weight[j]) + model.prior_rows
            variance = model.scatter[j * model.width + j] / divisor + rules.resolution[j] ** 2
            model.per_sd[j] = 1.0 / math.sqrt(variance + model.prior_rows * rules.prior[j] / divisor)
            wander = max(wander, independent_variance(rules) + model.average_variance[j])
    model.dependence = min(max((wander - 0.1) / 0.3, 0.0), 1.0)
    age = model.judged + 50.0
    noise = 3.0 / math.sqrt(min(model.steady + 1.0, 4000.0))
    model.clustering = min(max((model.persistence - noise) / rules.clus, 0.0), 1.0)
    model.heaviness = (
        heaviness(model, rules) + rules.youth * model.dependence / age if rules.calibrate else 0.0
    )
    model.inflation = model.alpha_inflation = math.exp(model.heaviness)
    work.law_shift, work.law_gain, work.law_dof = 0.0, 1.0, model.rank
    set_limits(work, table, math.inf)
    if work.limits[ALPHA] != work.limits[GUARD]:
        reach = math.log(work.limits[ALPHA] / work.limits[MEDIAN]) / math.log(
            work.limits[GUARD] / work.limits[MEDIAN]
        )
        model.alpha_inflation = math.exp(model.heaviness * max(reach, 0.0))
    model.margin = math.exp(rules.young_margin * model.dependence / age)
    bursts = math.expm1(min(rules.burst_power * max(model.heaviness - rules.burst_from, 0.0), 50.0))
    model.burst_room = min(
        work.limits[GUARD] * model.clustering * bursts, rules.burst_cap * sample_size(model)
    )
    # One feature's quantile, moved out until all features together take an eighth of alpha.
    share = 1.9 * math.log(8.0 * max(model.rank + model.deficiency, 1.0))
    doubt = rules.shift_base * (1.0 + rules.shift_youth / age) * math.exp(rules.shift_power * model.heaviness)
    model.shift_guard, model.shift_threshold = doubt * (table[GUARD] + share), doubt * (table[ALPHA] + share)
