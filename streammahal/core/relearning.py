"""Changes that several stages must make together: a new normal, a feature's restart, a rebuild."""

import math
from typing import Any

from streammahal.compiling.jit import routine
from streammahal.core.block_views import forget
from streammahal.core.model_state import ModelState
from streammahal.core.moments import rebuild
from streammahal.core.revise import forget_feature, restate
from streammahal.core.row import Row
from streammahal.core.stages import extremes, jump, new_normal, shift, steps
from streammahal.core.state import Rules, Work
from streammahal.core.tuning import WANDER_ALLOWANCE

MOST_WANDER = 100.0


@routine
def start_afresh(model: ModelState, rules: Rules, row: Row, work: Work, verdict: Any) -> None:
    """Accept a new normal that is due, and start again on features that have changed in meaning."""
    if rules.robust and new_normal.is_due(model.new_normal, row, model.moments):
        accept(model, rules, work)
        verdict.is_new_normal = True
    for j in range(row.size):
        if row.restarts[j]:
            if row.fresh_variance[j] > 0 and model.moments.role[j]:
                restate(model.moments, work, j, row.fresh_mean[j], row.fresh_variance[j])
                forget(model.modes, j)
                forget(model.new_normal, j)
                forget(model.rarity, j)
                jump.settle(model.jump, model.moments, j)
                extremes.restate(model.extremes, j, row.fresh_mean[j], math.sqrt(row.fresh_variance[j]))
                shift.rescale(model.shift, j, row.fresh_variance[j])
            else:
                restart_feature(model, work, j)
                forget(model.warmup, j)
            if model.comeback.evidence and model.comeback.feature == j:
                model.comeback.evidence, verdict.is_new_normal = 0.0, True


@routine
def accept(model: ModelState, rules: Rules, work: Work) -> None:
    """Take the flagged rows that were gathered as normal."""
    moments = model.moments
    for j in range(model.size):
        work.floor[j] = steps.floor(model.steps, j)
    is_wider = new_normal.accept(model.new_normal, model.modes, moments, work)
    rebuild_model(model, rules, work)
    for j in range(model.size):
        if is_wider:
            forget(model.jump, j)
            forget(model.shift, j)
        else:
            jump.settle(model.jump, moments, j)
            shift.settle(model.shift, j)
    model.learning.run, model.comeback.evidence = 0, 0.0


@routine
def restart_feature(model: ModelState, work: Work, j: int) -> None:
    """Forget what the stages from the modes on know of a feature."""
    forget_feature(model.moments, work, j)
    forget(model.steps, j)
    forget(model.stuck, j)
    forget(model.modes, j)
    forget(model.new_normal, j)
    forget_signals(model, j)


@routine
def forget_signals(model: ModelState, j: int) -> None:
    forget(model.jump, j)
    forget(model.shift, j)
    forget(model.rarity, j)


@routine
def rebuild_model(model: ModelState, rules: Rules, work: Work) -> None:
    """A feature that wanders has shown less of its range than as many independent rows would have."""
    moments = model.moments
    for j in range(model.size):
        work.floor[j], work.allowance[j] = steps.floor(model.steps, j), 0.0
        if rules.smooth and moments.weight[j] > 0:
            rows = moments.weight[j] ** 2 / moments.weight_sq[j]
            variance = moments.scatter[j * (model.width + 1)] / moments.weight[j]
            wander = WANDER_ALLOWANCE * jump.correlation_time(model.jump, variance, j) / rows
            work.allowance[j] = shift.drift_allowance(model.shift, rules, j)
            work.allowance[j] += min(wander, MOST_WANDER) ** 2 if rules.calibrate else 0.0
    rebuild(moments, rules, work)
