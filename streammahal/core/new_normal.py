"""Accepting a lasting change."""

from streammahal.core.jit import routine, step
from streammahal.core.lanes import LANES, load, magnitude, store, where
from streammahal.core.linear import clear
from streammahal.core.moments import sample_size
from streammahal.core.state import ACTIVE, Model, Rules, Work

RELEARNING_ROWS = 50
MEAN_MEMORY = 100.0
"""Rows behind the mean of a run of strange rows."""
SHORT_RUN = 10


@routine
def note_strange_row(model: Model, work: Work) -> None:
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


@routine
def accept_if_lasting(model: Model, rules: Rules) -> bool:
    """Move the mean to where the stream now is, if it has been there for long enough or was there before.

    The covariance stays, unless rows go on being strange while the model is relearning.
    """
    # A young model does not hold out for more rows than it rests on.
    lasting = model.strange >= min(rules.relearn_after, model.rows - model.strange)
    if not (lasting or (model.strange >= SHORT_RUN and _is_back(model))):
        return False
    for j in range(model.size):
        if model.role[j]:
            current = model.origin[j] + model.mean[j]
            model.origin[j], model.mean[j] = model.strange_mean[j] if lasting else model.former_mean[j], 0.0
            model.former_mean[j] = current
    clear(model.average, model.width)
    clear(model.surprise, model.width)
    model.former_features = lasting * _warm_features(model)
    model.relearning = RELEARNING_ROWS
    model.strange, model.mean_rows = 0.0, MEAN_MEMORY
    return True


@step
def _warm_features(model: Model) -> float:
    count = 0.0
    for j in range(model.size):
        count += abs(model.role[j])
    return count


@step
def _is_back(model: Model) -> bool:
    """Whether the strange rows have come most of the way back to the mean before the last new normal."""
    if model.former_features != _warm_features(model):
        return False
    left = whole = 0.0
    for j in range(model.size):
        gap = model.strange_mean[j] - model.former_mean[j]
        way = model.origin[j] + model.mean[j] - model.former_mean[j]
        if model.role[j] == ACTIVE:
            left += (gap * model.per_sd[j]) ** 2
            whole += (way * model.per_sd[j]) ** 2
        elif way != 0 and model.role[j]:  # a flat feature that moved outweighs the rest
            left += 1e6 * (gap / way) ** 2
            whole += 1e6
    return 9.0 * left < whole


@step
def settle_mean(model: Model, work: Work, trust: float) -> None:
    """A mean that was moved rests on few rows, so new ones pull it harder than they pull the scatter."""
    model.mean_rows += 1
    gain = 1.0 / model.mean_rows - 1.0 / sample_size(model)
    if gain <= 0:
        model.mean_rows = 0.0
        return
    for j in range(0, model.width, LANES):
        pull = gain * trust * load(work.deviation, j) * magnitude(load(model.role, j))
        store(model.mean, j, load(model.mean, j) + pull)


@routine
def forget_faster(model: Model) -> None:
    """Give the next rows a quarter more weight, while the model rests on more than its warm-up."""
    k = int(model.heaviest)
    if model.weight[k] > 2.0 * model.warm_at * (1.0 + model.extra_weight[k]):
        for j in range(0, model.width, LANES):
            store(model.extra_weight, j, 1.25 * (1.0 + load(model.extra_weight, j)) - 1.0)
        model.rebuild_at = 0.0
