"""The limits that change slowly, worked out every few rows from what the stream has been like."""

import math

from streammahal.core.blocks import Vector
from streammahal.core.jit import routine, step
from streammahal.core.lanes import load, store
from streammahal.core.moments import sample_size
from streammahal.core.shift import INDEPENDENT_VARIANCE
from streammahal.core.state import ACTIVE, MAHALANOBIS, Model, Rules, Work
from streammahal.core.tail import heaviness, median_multiple
from streammahal.core.threshold import ALPHA, GUARD, MEDIAN, SHOULDER, set_limits

# Dependent rows tell less than their number. Over the model's age, these are logs of allowances for that.
YOUNG_THRESHOLD, YOUNG_MARGIN = 60.0, 100.0
TRIM_FROM, TRIM_FOR = 0.15, 10.0
JUMP_SQ = 30.0
"""A feature this far from its moving average, in variances, keeps its row from being learned."""
BURSTY_FROM = 0.15
"""The heaviness from which bursts of far rows count as a stream's habit."""


@step
def age(model: Model) -> float:
    return model.judged + 50.0


@routine
def review(model: Model, rules: Rules, work: Work, table: Vector) -> None:
    model.review_at = model.rows + (min(max(model.rows // 32, 32.0), 128.0) if rules.adaptive else math.inf)
    _measure_dependence(model, rules)
    youth = rules.allow_for_youth * model.dependence / age(model)
    model.heaviness = heaviness(model) if rules.calibrate and rules.fit_tail else 0.0
    log_inflation = model.heaviness + rules.calibrate * YOUNG_THRESHOLD * youth
    model.inflation = model.alpha_inflation = math.exp(log_inflation)
    model.jump_sq = JUMP_SQ * math.exp(model.heaviness)
    model.margin = math.exp(YOUNG_MARGIN * youth)

    work.law_shift, work.law_gain, work.law_dof = 0.0, 1.0, model.rank
    set_limits(work, table, math.inf)
    alpha, guard, median = work.limits[ALPHA], work.limits[GUARD], work.limits[MEDIAN]
    if alpha != guard:
        reach = math.log(alpha / median) / math.log(guard / median)
        model.alpha_inflation = math.exp(log_inflation * max(reach, 0.0))

    _set_trimming(model, rules, work)
    burstiness = min(max(model.heaviness - BURSTY_FROM - 100.0 / age(model), 0.0), 3.0)
    model.burst_room = guard * math.expm1(16.0 * burstiness) * model.waves * rules.learn_bursts

    # One feature's quantile, moved out until all features together take about a tenth of alpha.
    share = 1.9 * math.log(16.0 * max(model.rank + model.deficiency, 1.0))
    doubt = 1.1 * (1.0 + 200.0 / age(model)) * math.exp(0.6 * log_inflation)
    model.shift_guard, model.shift_threshold = doubt * (table[GUARD] + share), doubt * (table[ALPHA] + share)
    model.shift_doubt = 1200.0 / age(model)

    _keep_limits(model, rules, work, table)


@step
def _keep_limits(model: Model, rules: Rules, work: Work, table: Vector) -> None:
    """Spare complete rows the look-up, once a few more rows no longer move their limits."""
    sample = sample_size(model) if rules.calibrate else math.inf
    model.limits_sample = sample if sample > 1000 + 50 * model.rank else 0.0
    set_limits(work, table, sample)
    store(model.limits, 0, load(work.limits, 0))


@step
def trim_limit(model: Model, work: Work) -> float:
    return work.limits[SHOULDER] + model.trim_at * (work.limits[GUARD] - work.limits[SHOULDER])


@step
def _set_trimming(model: Model, rules: Rules, work: Work) -> None:
    """Outliers that got through the warm-up hide their like, which then lie just inside the limit.

    So a young model learns only its inner rows, which dilutes them. The gain makes up for the Gaussian
    variance that goes with the outer rows.
    """
    model.trim_at, model.trim_gain = TRIM_FROM + model.judged / (TRIM_FOR * model.warm_at), 1.0
    if model.trim_at >= 1 or model.dependence > 0.5 or model.heaviness > 0.3 or not rules.trim_when_young:
        model.trim_at = 0.0
        return
    cut = trim_limit(model, work)
    left_out, dof = 0.12 * 0.01**model.trim_at, max(model.rank, 1.0)
    model.trim_gain = math.sqrt(1.0 + left_out * (cut + 2.0 + 0.5 * math.sqrt(dof - 1.0) - dof) / dof)


@step
def _measure_dependence(model: Model, rules: Rules) -> None:
    """Each feature's scale, how far the loosest one wanders, and whether distances come in waves."""
    wander = 0.0
    for j in range(model.size):
        model.per_sd[j] = model.per_surprise[j] = 0.0
        if model.role[j] == ACTIVE:
            divisor = abs(model.weight[j] - model.weight_sq[j] / model.weight[j]) + model.prior_rows
            scatter = model.scatter[j * model.width + j] + model.prior_rows * rules.prior[j]
            model.per_sd[j] = 1.0 / math.sqrt(scatter / divisor + rules.resolution[j] ** 2)
            if rules.metric == MAHALANOBIS:
                model.per_surprise[j] = 1.0 / math.sqrt(model.inverse[j * model.width + j])
            wander = max(wander, INDEPENDENT_VARIANCE + model.average_variance[j])
    model.dependence = min(max((wander - 0.1) / 0.3, 0.0), 1.0)
    model.median = median_multiple(model)
    model.waves = model.persistence > 0.1 + 2.0 / math.sqrt(model.steady + 1.0)
