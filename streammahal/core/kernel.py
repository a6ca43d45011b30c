"""The compiled loop behind every interface: score a row, flag it, explain it, learn it."""

import math
from typing import Any

from numba import from_dtype, types

from streammahal.arrays import Floats, Ints
from streammahal.core.blocks import Vector
from streammahal.core.geometry import log_determinant, whiten
from streammahal.core.jit import step, unchecked
from streammahal.core.judge import judge
from streammahal.core.lanes import (
    LANES,
    ahead,
    any_of,
    gather,
    integers,
    load,
    prefetch,
    repeat,
    start,
    store,
)
from streammahal.core.linear import copy_multiple
from streammahal.core.measure import explain, measure
from streammahal.core.moments import complete_scatter, learn, rebuild
from streammahal.core.new_normal import accept_if_lasting, settle_mean
from streammahal.core.review import review
from streammahal.core.robust import weigh
from streammahal.core.shift import keep_averages
from streammahal.core.state import VERDICT, Model, Rules, Work, model_at, rules_at, work_at
from streammahal.core.warmup import guard_cold_features, screen_first_values

SCORE, LEARN, EXPLAIN, COMPARE, WHITEN, REBUILD = range(6)
"""What to do with each row besides judging it. COMPARE puts the log-determinant where the score goes,
and WHITEN puts the whitened row where the causes go."""
AHEAD = 3
BUSY_LINES = Model.dtype(LANES).fields["strange_mean"][1] // 64  # type: ignore[index]
"""The part of a narrow model that every row touches; the processor follows a wide one by itself."""


@step
def _has_values(work: Work) -> bool:
    present = repeat(0.0)
    for j in range(0, work.width, LANES):
        present += load(work.present, j) > 0.0
    result: bool = any_of(present)
    return result


@step
def _absorb(model: Model, rules: Rules, work: Work, table: Vector, verdict: Any) -> None:
    """Let a judged row change the model."""
    judged = model.warm != 0 and rules.adaptive != 0
    if judged:
        model.level = work.level
    if model.rows >= rules.freeze_after:
        if judged and not work.far:
            keep_averages(model, work, False)
        return
    model.rows += 1
    trust = weigh(model, rules, work) if judged else 1.0
    guarded = rules.robust != 0 and not (model.warm and model.even and model.screened and work.complete)
    if guarded and not guard_cold_features(model, work):
        trust = 0.0
    if trust > 0:
        learn(model, rules, work, trust)
        if model.mean_rows:
            settle_mean(model, work, trust)
    if guarded:
        screen_first_values(model, rules, work)
    if model.strange:
        verdict.is_new_normal = accept_if_lasting(model, rules)
    if model.rows >= model.review_at and model.warm:
        review(model, rules, work, table)


@step
def _run_rows(
    models: Floats,
    setup: Floats,
    rows: Floats,
    columns: Ints,
    slots: Ints,
    verdicts: Any,
    causes: Floats,
    action: int,
    width: int,
    slot_count: int,
) -> tuple[int, int]:
    size, length, explained = len(columns), models.shape[1], 0
    rules = rules_at(ahead(start(setup), 8), width, size)
    work = work_at(ahead(start(setup), int(setup[0])), width, size)
    table, offsets = ahead(start(setup), int(setup[1])), integers(work.places)
    for j in range(width):
        is_given = j < size and columns[j] >= 0
        offsets[j], work.lacking[j] = (columns[j] * rows.strides[1], 0.0) if is_given else (0, math.nan)
    for i in range(len(rows)):
        model = model_at(_fetch(models, slots[i], length) if slot_count else start(models), width, size)
        if action == REBUILD:
            rebuild(model, rules, work)
            if model.warm:
                review(model, rules, work, table)
            continue
        row = ahead(start(rows), i * (rows.strides[0] >> 3))
        for j in range(0, width, LANES):
            store(work.row, j, gather(row, ahead(offsets, j)) + load(work.lacking, j))
        _send_for(models, slots, slot_count, i, 0)
        measure(model, rules, work)
        _send_for(models, slots, slot_count, i, 1)
        verdict = verdicts[i]
        shifted = judge(model, rules, work, table, verdict)
        _send_for(models, slots, slot_count, i, 2)
        if action == COMPARE:
            verdict.score_sq = log_determinant(model, rules, work)
        elif action == WHITEN:
            whiten(model, work, ahead(start(causes), explained * 4 * width))
            explained += 1
        elif verdict.is_outlier or action == EXPLAIN:
            explain(model, rules, work, ahead(start(causes), explained * 4 * width), shifted)
            explained += 1
        if action == LEARN and ((work.complete and model.warm) or _has_values(work)):
            _absorb(model, rules, work, table, verdict)
        _send_for(models, slots, slot_count, i, 3)
        is_full = explained == len(causes)
        if width > LANES and (
            is_full or i + 1 == len(rows) or (slot_count and not 0 <= slots[i] == slots[i + 1])
        ):
            complete_scatter(model, work)
        if is_full:
            return i + 1, explained
    return len(rows), explained


@step
def _fetch(models: Floats, slot: int, length: int) -> Vector:
    model: Vector = ahead(start(models), max(slot, ~slot) * length)
    if slot < 0:
        copy_multiple(model, 1.0, start(models), length)
    return model


@step
def _send_for(models: Floats, slots: Ints, slot_count: int, i: int, quarter: int) -> None:
    """Bring a quarter of a later row's model into the cache. All of it at once would stall this row."""
    if slot_count and i + AHEAD < slot_count:
        later = ahead(start(models), max(slots[i + AHEAD], ~slots[i + AHEAD]) * models.shape[1])
        for j in range(quarter * BUSY_LINES // 4, (quarter + 1) * BUSY_LINES // 4):
            prefetch(ahead(later, j * LANES))


def _run(
    models: Floats,
    setup: Floats,
    rows: Floats,
    columns: Ints,
    slots: Ints,
    verdicts: Any,
    causes: Floats,
    action: int,
) -> tuple[int, int]:
    """Take `rows` through the models at `slots`; stop early when `causes` is full.

    A negative slot ~s first makes model s a copy of model 0. With no slots, every row goes to model 0.
    `columns` gives each feature's column in `rows`, or -1. Returns the rows done and the causes written.
    """
    width, arguments = causes.shape[2], (models, setup, rows, columns, slots, verdicts, causes, action)
    # The same code three times over: with its last arguments known, loops and branches disappear.
    if width > LANES:
        return _run_rows(*arguments, width, len(slots))
    return _run_rows(*arguments, LANES, len(slots)) if len(slots) else _run_rows(*arguments, LANES, 0)


_MATRIX, _INDICES = types.float64[:, ::1], types.int64[::1]
compiled_run = unchecked(
    _run,
    _MATRIX,
    types.float64[::1],
    types.Array(types.float64, 2, "A", readonly=True),
    _INDICES,
    _INDICES,
    from_dtype(VERDICT)[::1],
    types.float64[:, :, ::1],
    types.int64,
)
