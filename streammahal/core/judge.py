"""From a reading to a verdict, through the stages. Nothing here changes the model.

clock -> stand-ins -> totals -> cycles -> modes -> distance -> jump, shift, stuck -> limits -> score, rarity
"""

import math
from typing import Any

from streammahal.compiling.jit import by_feature, routine, step
from streammahal.core.blocks import Vector
from streammahal.core.harmless import drop_harmless
from streammahal.core.lanes import ahead
from streammahal.core.linear import clear, copy_multiple, largest_of
from streammahal.core.measure import measure, own_precisions
from streammahal.core.model_state import ModelState
from streammahal.core.moments import sample_size
from streammahal.core.row import JUMP, LEVEL, NO_TEST, SHIFT, TESTS, Row
from streammahal.core.stages import (
    clock,
    cycles,
    extremes,
    jump,
    modes,
    rarity,
    score,
    shift,
    stand_ins,
    steps,
    stuck,
    tail,
    totals,
)
from streammahal.core.stages.profiles import Profiles
from streammahal.core.state import Moments, Rules, Work
from streammahal.core.threshold import ALPHA, GUARD, MINOR_TESTS, set_limits, single_limit


@step
def judge(
    model: ModelState,
    profiles: Profiles,
    rules: Rules,
    row: Row,
    work: Work,
    table: Vector,
    context: Any,
    verdict: Any,
) -> None:
    moments = model.moments
    if rules.is_textbook:
        copy_multiple(work.row, 1.0, row.reading, work.width)
    else:
        _prepare(model, profiles, rules, row, context)
    while True:
        if not rules.is_textbook:
            modes.to_common_scale(model.modes, moments, row, work)
        measure(moments, rules, work)
        set_level_limits(model, rules, row, work, table)
        if rules.is_textbook or not _test(model, rules, row, work, table):
            break
    if rules.has_harmless and moments.warm:
        drop_harmless(moments, rules, row, work)
    report_level(moments, row, work, verdict)
    if rules.smooth and moments.warm:
        _report_worst(model, row, work, verdict)


@step
def _prepare(model: ModelState, profiles: Profiles, rules: Rules, row: Row, context: Any) -> None:
    clock.tell(model.clock, row, context.time)
    row.utc_offset, row.mode = context.utc_offset, model.modes.current
    stand_ins.blank(model.stand_ins, rules, row)
    totals.to_rates(model.totals, row)
    if row.has_profiles:
        cycles.expect(profiles, rules, row)
    else:
        clear(row.season, row.width)


@step
def set_level_limits(model: ModelState, rules: Rules, row: Row, work: Work, table: Vector) -> None:
    row.sample = sample_size(model.moments) if rules.calibrate and model.moments.warm else math.inf
    set_limits(work, table, row.sample)
    row.distance_sq[LEVEL] = work.distance_sq
    factor = tail.factor(model.tail, LEVEL, work.law_dof)
    row.gaussian_sq[LEVEL], row.guard_sq[LEVEL] = work.limits[GUARD], work.limits[GUARD] * factor
    row.threshold_sq[LEVEL] = work.limits[ALPHA] * (
        factor**rules.tail_reach if rules.tail_reach < 1 < factor else factor
    )


@routine
def _test(model: ModelState, rules: Rules, row: Row, work: Work, table: Vector) -> bool:
    """Put the measured row to every test. Returns whether to measure it again, in another mode."""
    moments = model.moments
    describe_features(model, rules, row, work)
    row.worst_ratio = row.ratio[LEVEL] = work.distance_sq / row.guard_sq[LEVEL]
    if rules.smooth:
        jump.measure(model.jump, row, work)
        shift.measure(model.shift, rules, row, moments, work)
        stuck.measure(model.stuck, row)
    for test in range(JUMP, TESTS):
        largest = largest_of(ahead(row.z_sq, test * row.width), row.width) if rules.smooth else 0.0
        tries = _tries(row, test)
        row.gaussian_sq[test] = single_limit(table, row.width, tries, GUARD)
        factor = tail.factor(model.tail, test, 1.0)
        row.guard_sq[test] = factor * row.gaussian_sq[test]
        row.threshold_sq[test] = factor * single_limit(table, row.width, tries, ALPHA)
        row.distance_sq[test] = largest = min(largest, 1e300)
        row.ratio[test] = largest / row.guard_sq[test]
        row.worst_ratio = max(row.worst_ratio, row.ratio[test])
    if row.has_switched or not (model.modes.others and (row.worst_ratio > 1 or row.has_left_rest)):
        return False
    limit_sq = row.guard_sq[LEVEL] + 2.0 * (row.readings - work.dof)
    row.mode = modes.best_fit(model.modes, moments, row, limit_sq)
    return row.mode != model.modes.current


@step
def _tries(row: Row, test: int) -> int:
    return max(row.features, 1) * (2 if test == SHIFT else 1)


@step
def describe_features(model: ModelState, rules: Rules, row: Row, work: Work) -> None:
    own_precisions(model.moments, rules, work, row.precision)
    _describe_each(model, rules, row, work)


@by_feature
def _describe_each(model: ModelState, rules: Rules, row: Row, work: Work) -> None:
    moments, features, readings = model.moments, 0, 0
    for j in range(row.width):
        row.floor[j] = max(steps.floor(model.steps, j), rules.resolution[j] * row.per_unit[j])
        is_judged = row.is_judged[j] = (work.present[j] > 0) & (moments.role[j] != 0)
        features += is_judged
        readings += (is_judged & (moments.role[j] > 0)) | row.is_resting[j]
        has_residual, sd = (
            is_judged & (work.counted[j] != 0),
            1.0 / (math.sqrt(row.precision[j]) * work.spread[j]),
        )
        row.residual[j] = work.solved[j] * work.spread[j] * sd if has_residual else 0.0
        row.residual_sd[j] = sd if has_residual else 0.0
    row.features, row.readings = features, readings


@step
def report_level(moments: Moments, row: Row, work: Work, verdict: Any) -> None:
    distance_sq, threshold_sq = row.distance_sq[LEVEL], row.threshold_sq[LEVEL]
    verdict.distance_sq, verdict.threshold_sq = distance_sq, threshold_sq
    verdict.score = math.sqrt(distance_sq / work.limits[ALPHA])
    verdict.dof, verdict.sample, verdict.tries = work.law_dof, row.sample, 1
    verdict.shift = work.law_shift / work.limits[ALPHA] if work.law_shift else 0.0
    verdict.is_outlier, verdict.is_warm = distance_sq > threshold_sq, moments.warm
    verdict.reason = LEVEL if verdict.is_outlier else NO_TEST
    verdict.rarity, verdict.is_new_normal = 0.0, False


@routine
def _report_worst(model: ModelState, row: Row, work: Work, verdict: Any) -> None:
    """A flagged row reports the test that is furthest beyond its threshold; any other, the level."""
    worst = row.distance_sq[LEVEL] / row.threshold_sq[LEVEL]
    for test in range(JUMP, TESTS):
        if row.distance_sq[test] > max(worst, 1.0) * row.threshold_sq[test]:
            worst = row.distance_sq[test] / row.threshold_sq[test]
            verdict.distance_sq, verdict.threshold_sq = row.distance_sq[test], row.threshold_sq[test]
            verdict.dof, verdict.sample, verdict.shift = 1.0, math.inf, 0.0
            verdict.tries = MINOR_TESTS * _tries(row, test)
            verdict.is_outlier, verdict.reason = True, test
    verdict.score = score.of_row(model.score, row, worst)
    if verdict.is_outlier:
        rarity.weigh(model.rarity, row)
        novelty = extremes.novelty(model.extremes, row, row.leader)
        verdict.rarity = rarity.of_row(model.rarity, row, work, novelty, int(verdict.reason), verdict.dof)
