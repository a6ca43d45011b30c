"""How a judged row changes the model.

The moments learn the rows that `stages.trust` allows. The stream's habits (the signals' variances, the steps,
the peaks) learn from flagged rows too, but only from the first rows of a run.
"""

import math
from typing import Any

from streammahal.compiling.jit import by_feature, routine, step
from streammahal.core.lanes import LANES, any_of, load, repeat
from streammahal.core.model_state import ModelState
from streammahal.core.moments import learn
from streammahal.core.relearning import forget_signals, rebuild_model, restart_feature, start_afresh
from streammahal.core.row import LEARN, LEVEL, Row
from streammahal.core.stages import (
    clock,
    comeback,
    cycles,
    extremes,
    jump,
    modes,
    new_normal,
    rarity,
    score,
    shift,
    stand_ins,
    steps,
    stuck,
    tail,
    totals,
    warmup,
)
from streammahal.core.stages import trust as trusted
from streammahal.core.stages.profiles import Profiles
from streammahal.core.state import Rules, Work
from streammahal.core.tuning import HABIT_ROWS

EARLY_ROWS = 20
"""Until then, all features start again together, which keeps their relations exact."""
MOST_CYCLES = 2.5
"""A lasting change is accepted within these, before a profile would take it over unannounced."""
LONGEST_RUN = 12
"""Runs are counted no further, so that habits are learned again soon after a fault."""


@step
def absorb(
    model: ModelState, profiles: Profiles, rules: Rules, row: Row, work: Work, action: int, verdict: Any
) -> None:
    moments = model.moments
    learns = action == LEARN and not (moments.warm and moments.rows >= rules.freeze_after)
    if rules.is_textbook:
        trust = 1.0 if learns and (_has_values(work) or (work.complete and moments.warm)) else 0.0
        moments.rows += trust
    else:
        trust = _follow(model, profiles, rules, row, work, learns, action == LEARN, verdict)
    if trust > 0:
        learn(moments, rules, work, trust)
    if learns and not rules.is_textbook and row.is_revised:
        start_afresh(model, rules, row, work, verdict)
    if learns and moments.rows >= moments.rebuild_at and moments.rows > 0:
        rebuild_model(model, rules, work)


@step
def _has_values(work: Work) -> bool:
    present = repeat(0.0)
    for j in range(0, work.width, LANES):
        present += load(work.present, j) > 0.0
    result: bool = any_of(present)
    return result


@routine
def _follow(
    model: ModelState,
    profiles: Profiles,
    rules: Rules,
    row: Row,
    work: Work,
    learns: bool,
    counts: bool,
    verdict: Any,
) -> float:
    """Take the row through every stage but the moments. Returns the factor on its deviation there, or 0.

    A frozen model's row still `counts`, towards rarity and for `accept`. A muted one does not.
    """
    moments, learning = model.moments, model.learning
    clock.follow(model.clock, row)
    if rules.robust and moments.warm and learns:
        feature = stand_ins.learn(model.stand_ins, row, moments, work)
        if feature >= 0:
            forget_signals(model, feature)  # they have learned the stand-in as a burst
            verdict.is_new_normal = True
    if not _begin(model, row):
        return 0.0
    moments.rows += learns
    learning.run = max(min(learning.run + (1 if row.worst_ratio > 1 else -1), LONGEST_RUN), 0)
    row.is_in_fault = learning.run > HABIT_ROWS
    trust = _trust(model, rules, row, work) if learns else 0.0
    if row.turns_chronic or (trust > 0 and row.is_far and model.comeback.evidence):
        model.comeback.evidence, verdict.is_new_normal = 0.0, True
    if counts:
        extremes.follow(model.extremes, row, moments, work)
    modes.follow(model.modes, row, moments.rows, trust > 0)
    if rules.calibrate and learns and moments.warm:
        tail.learn(model.tail, row, work.law_dof, row.is_trimming)
    row.relearn_after = rules.relearn_after
    if rules.robust and moments.warm and counts:
        if row.has_profiles and row.worst_ratio > 1:
            latest = MOST_CYCLES * cycles.shortest_upset(profiles, rules, row)
            row.relearn_after = min(row.relearn_after, max(latest, moments.warm_at))
        new_normal.follow(model.new_normal, row, moments)
        row.is_revised |= learns and new_normal.is_due(model.new_normal, row, moments)
    if rules.smooth:
        _follow_signals(model, row, work, learns and not row.is_in_fault, counts, verdict)
        stuck.follow(model.stuck, row, learns)
        _follow_meanings(model, profiles, rules, row, learns, verdict)
    return trust


@step
def _follow_signals(
    model: ModelState, row: Row, work: Work, is_habit: bool, counts: bool, verdict: Any
) -> None:
    moments = model.moments
    jump.follow(model.jump, row, moments, work, is_habit)
    shift.follow(model.shift, row, moments, work, is_habit)
    if is_habit and steps.learn(model.steps, row):
        moments.rebuild_at = 0.0
        verdict.is_new_normal |= model.new_normal.lasted > 0  # such steps were flagged until now
    if not moments.warm:
        return
    score.follow(model.score, row, is_habit)
    if counts:
        rarity.learn(model.rarity, row, verdict.is_outlier, not row.is_in_fault)
    if verdict.rarity >= comeback.WATCH_FROM:
        comeback.watch(model.comeback, row, moments, work, row.explaining_test)
    verdict.is_new_normal |= comeback.has_stayed_away(model.comeback, row, work, verdict.is_outlier)


@step
def _follow_meanings(
    model: ModelState, profiles: Profiles, rules: Rules, row: Row, learns: bool, verdict: Any
) -> None:
    """The stages that can change what a feature's numbers mean."""
    if learns and row.has_profiles and (model.moments.warm or model.learning.has_profiles):
        model.learning.has_profiles = True
        verdict.is_new_normal |= cycles.learn(profiles, rules, row, model.moments)
    for j in range(row.size if row.may_have_totals else 0):
        if totals.follow(model.totals, row, j, learns):
            row.restarts[j], row.fresh_variance[j], row.is_revised = True, 0.0, True
            if row.has_profiles:
                cycles.forget_feature(profiles, rules, j)


@step
def _trust(model: ModelState, rules: Rules, row: Row, work: Work) -> float:
    moments, trust = model.moments, 1.0
    if rules.robust:
        if not (moments.warm and row.features == row.size) and not _screen(model, row, work):
            return 0.0
        trust = trusted.of_row(model.trust, row, moments, work)
        row.is_trimming = trusted.is_young(moments) and _is_plain_noise(model, row, work)
        if row.is_trimming:
            trust *= trusted.trimmed(moments, work)
    return trust if trust and _has_values(work) else 0.0


@by_feature
def _begin(model: ModelState, row: Row) -> bool:
    """Returns whether the row has any reading."""
    readings = undecided = 0
    for j in range(row.width):
        readings += row.has_reading[j]
        undecided += row.has_reading[j] & (not model.totals.is_gauge[j])
        row.restarts[j] = False
    row.is_revised = row.is_far = row.turns_chronic = row.is_trimming = False
    row.may_have_totals = undecided > 0
    return readings > 0


@routine
def _screen(model: ModelState, row: Row, work: Work) -> bool:
    """Keep gross values out of the cold features. Returns whether the row is still to be learned."""
    moments, starts_again = model.moments, False
    is_early = not moments.warm and moments.rows <= EARLY_ROWS
    for j in range(row.size):
        if work.present[j] > 0 and not moments.role[j]:
            starts_again |= is_early and moments.count[j] == 0 and moments.rows > 1
            if warmup.screen(model.warmup, moments, work, j):
                starts_again |= is_early
                if not is_early:
                    restart_feature(model, work, j)
                work.present[j], work.deviation[j], work.complete = 0.0, 0.0, False
            if not work.present[j]:
                row.value[j] = row.move[j] = math.nan
    if moments.warm or not (starts_again or warmup.has_usual_gap(moments, work)):
        return True
    moments.left_out = moments.rows if starts_again else moments.left_out + 1
    for j in range(row.size):
        count = moments.count[j] + row.has_reading[j]
        if starts_again:
            restart_feature(model, work, j)
        moments.count[j], work.present[j], row.value[j], row.move[j] = count, 0.0, math.nan, math.nan
    return False


@routine
def _is_plain_noise(model: ModelState, row: Row, work: Work) -> bool:
    """Whether rows seem independent and Gaussian, as trimming assumes."""
    is_plain = row.guard_sq[LEVEL] == row.gaussian_sq[LEVEL] and not model.trust.is_chronic
    for j in range(row.size):
        is_plain &= jump.correlation_time(model.jump, model.moments.sd[j] ** 2, j) == 0
        is_plain &= row.is_judged[j] or work.present[j] <= 0  # a factor on some values would blur relations
    return is_plain
