"""Which rows to learn, and when a lasting change becomes the new normal."""

import math

from streammahal.core.jit import routine, step
from streammahal.core.lanes import LANES, load, magnitude, store, where
from streammahal.core.linear import clear
from streammahal.core.moments import sample_size
from streammahal.core.shift import keep_averages
from streammahal.core.state import ACTIVE, Model, Rules, Work
from streammahal.core.tail import observe
from streammahal.core.threshold import GUARD

RELEARNING_ROWS = 50
MEAN_MEMORY = 100.0
"""Rows behind the mean of a run of strange rows."""
SHORT_RUN = 10


@step
def weigh(model: Model, rules: Rules, work: Work) -> float:
    """Take note of a judged row, and return the factor on its deviation; 0 leaves the row out."""
    strange = work.far != 0 or work.shift > 1
    # Far rows that keep coming are part of the stream. A light tail gives them longer to be outliers.
    chronic = model.chronic > (rules.chronic_share if model.heaviness > 0.1 else 0.12)
    model.chronic += 0.002 * ((work.far != 0 and model.strange < SHORT_RUN) - model.chronic)
    weight = 1.0 if chronic or not work.far else min(model.heaviness, 1.0)
    if weight > 0:
        observe(model, rules, work, weight / (1.0 + model.strange / rules.run_discount))
    if not work.far:
        keep_averages(
            model,
            rules,
            work,
            work.shift <= (rules.calm if model.steady > rules.calm_rows else 1.0) or model.relearning > 0,
        )
    if not strange:
        gain = max(0.0005, 1.0 / (model.steady + 1))
        model.usual_side += gain * (work.side - model.usual_side)
        model.persistence += gain * ((work.side - model.usual_side) * model.side - model.persistence)
        model.side = work.side - model.usual_side
    if not rules.robust:
        return 1.0
    if model.relearning:
        model.relearning -= 1
        if strange:
            _forget_faster(model)
        return 1.0
    if strange:
        _note_strange_row(model, work)
    else:
        model.strange = max(model.strange - rules.leak, 0.0)
    # A little beyond the limit, so that cutting off the tail does not shrink the covariance.
    limit_sq = work.guard_sq * model.margin * (1.0 + 5.0 / work.limits[GUARD])
    if work.distance_sq <= limit_sq and not work.gross and work.shift <= 1:
        return 1.0
    room = max(model.burst_room, work.guard_sq if chronic else 0.0)
    return min(math.sqrt(room / work.distance_sq), 1.0)


@step
def _note_strange_row(model: Model, work: Work) -> None:
    first = model.strange == 0
    model.strange_rows = 1.0 if first else model.strange_rows + 1
    model.strange += 1
    gain = 1.0 / min(model.strange_rows, MEAN_MEMORY)
    model.strange_level += gain * (min(work.distance_sq, 100.0 * work.guard_sq) - model.strange_level)
    for j in range(0, model.width, LANES):
        value, present = load(work.row, j), load(work.present, j) > 0.0
        mean = load(model.strange_mean, j)
        if first:
            mean = where(present, value, load(model.origin, j) + load(model.mean, j))
        store(model.strange_mean, j, where(present, mean + gain * (value - mean), mean))


@step
def is_new_normal(model: Model, rules: Rules) -> bool:
    if model.strange >= rules.relearn_after:
        return True
    return model.has_former != 0 and model.strange >= SHORT_RUN and _is_back(model)


@routine
def _is_back(model: Model) -> bool:
    """Whether the strange rows lie where the stream was before the last new normal."""
    left = whole = 0.0
    for j in range(model.size):
        gap, way = (
            model.strange_mean[j] - model.former_mean[j],
            model.origin[j] + model.mean[j] - model.former_mean[j],
        )
        if model.role[j] == ACTIVE:
            left += (gap * model.per_sd[j]) ** 2
            whole += (way * model.per_sd[j]) ** 2
        elif way != 0 and model.role[j]:  # a flat feature that moved outweighs the rest
            left += 1e6 * (gap / way) ** 2
            whole += 1e6
    return 9.0 * left < whole


@routine
def accept_new_normal(model: Model, rules: Rules) -> None:
    """Move the mean to where the stream now is. The covariance stays unless rows go on being strange."""
    back = model.strange < rules.relearn_after
    for j in range(model.size):
        if model.role[j]:
            current = model.origin[j] + model.mean[j]
            model.origin[j], model.mean[j] = model.former_mean[j] if back else model.strange_mean[j], 0.0
            model.former_mean[j] = current
    clear(model.average, model.width)
    model.has_former, model.relearning = not back, RELEARNING_ROWS
    model.strange, model.mean_rows = 0.0, MEAN_MEMORY


@step
def settle_mean(model: Model, work: Work, trust: float) -> None:
    """A mean that was moved rests on few rows, so new ones pull it harder than they pull the scatter."""
    model.mean_rows += 1
    gain = 1.0 / model.mean_rows - 1.0 / sample_size(model)
    if gain <= 0:
        model.mean_rows = 0.0
        return
    for j in range(0, model.width, LANES):
        pull = gain * trust * load(work.deviation, j) * (magnitude(load(model.role, j)))
        store(model.mean, j, load(model.mean, j) + pull)


@step
def _forget_faster(model: Model) -> None:
    k = int(model.heaviest)
    if model.weight[k] > 2.0 * model.warm_at * (1.0 + model.extra_weight[k]):
        for j in range(0, model.width, LANES):
            store(model.extra_weight, j, 1.25 * (1.0 + load(model.extra_weight, j)) - 1.0)
        model.rebuild_at = 0.0
