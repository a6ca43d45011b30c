"""Which rows to learn."""

import math

from streammahal.core.jit import step
from streammahal.core.moments import sample_size
from streammahal.core.new_normal import SHORT_RUN, forget_faster, note_strange_row
from streammahal.core.review import trim_limit
from streammahal.core.shift import CALM, keep_averages
from streammahal.core.state import Model, Rules, Work
from streammahal.core.tail import observe
from streammahal.core.threshold import GUARD, MEDIAN

# Shares of strange rows at which they count as part of the stream.
TOO_MANY_LONE, TOO_MANY_IN_TAIL, TOO_MANY_IN_BURSTS = 0.12, 0.03, 0.06
TAIL_REACH = 2.5
LONG_RUN = 60
"""A run counts as a burst for this many rows, so that one fault alone is never too many."""
MOST_LEVERAGE = 3.0
"""No row may more than double a standard deviation."""


@step
def weigh(model: Model, rules: Rules, work: Work) -> float:
    """Take note of a judged row, and return the factor on its deviation; 0 leaves the row out."""
    strange = work.far != 0 or work.shift > 1
    chronic = _is_chronic(model, rules, work, strange)
    # Far rows are evidence of a heavy tail only once the other rows show one, and less so late in a run.
    weight = 1.0 if chronic or not work.far else min(model.heaviness, 1.0)
    if weight > 0:
        observe(model, work, weight / (1.0 + model.strange / SHORT_RUN) if model.strange else weight)
    if not work.far:
        keep_averages(model, work, work.shift <= CALM or chronic or model.relearning > 0)
    if not strange:
        _note_side(model, work)
    if not rules.robust:
        return 1.0
    if model.relearning:
        model.relearning -= 1
        if strange:
            forget_faster(model)
        return 1.0
    if strange:
        note_strange_row(model, work)
    else:
        model.strange = max(model.strange - 2.0, 0.0)
    # A little beyond the limit, so that cutting off the tail does not shrink the covariance.
    limit_sq = work.guard_sq * model.margin * (1.0 + 5.0 / work.limits[GUARD])
    if model.trim_at and not chronic:
        limit_sq = trim_limit(model, work)
    if work.distance_sq <= limit_sq and not work.gross and work.shift <= 1:
        return model.trim_gain
    room = min(math.inf if chronic else model.burst_room, MOST_LEVERAGE * sample_size(model))
    return min(math.sqrt(room / work.distance_sq), 1.0) if room else 0.0


@step
def _is_chronic(model: Model, rules: Rules, work: Work, strange: bool) -> bool:
    """Whether strange rows, on their own or in bursts, are so common that they are part of the stream."""
    counts = strange and model.strange < LONG_RUN
    lone = counts and model.strange < SHORT_RUN
    in_tail = model.heaviness > 0.1 and work.distance_sq < TAIL_REACH * work.guard_sq
    # The tiny term keeps the decay away from subnormal numbers, which are slow.
    model.lone_share += (lone + 1e-100 - model.lone_share) * (1 / 500)
    model.tail_share += ((lone and in_tail) + 1e-100 - model.tail_share) * (1 / 500)
    model.burst_share += ((counts and model.strange > 0) + 1e-100 - model.burst_share) * (1 / 2000)
    return rules.learn_chronic != 0 and (
        model.lone_share > TOO_MANY_LONE
        or model.burst_share > TOO_MANY_IN_BURSTS
        or (in_tail and model.tail_share > TOO_MANY_IN_TAIL)
    )


@step
def _note_side(model: Model, work: Work) -> None:
    """Follow whether successive rows fall on the same side of the median distance."""
    side = 1.0 if work.distance_sq > model.median * work.limits[MEDIAN] else -1.0
    gain = max(1 / 2000, 1.0 / (model.steady + 1))
    model.usual_side += gain * (side - model.usual_side)
    model.persistence += gain * ((side - model.usual_side) * model.side - model.persistence)
    model.side = side - model.usual_side
