"""The compiled loop behind every interface: score a row, flag it, explain it, learn it."""

import math
from typing import Any

from numba import from_dtype, types

from streammahal.arrays import Floats, Ints
from streammahal.core.blocks import Vector
from streammahal.core.geometry import log_determinant, whiten
from streammahal.core.jit import step, unchecked
from streammahal.core.judge import judge
from streammahal.core.lanes import LANES, ahead, any_of, load, prefetch, repeat, start
from streammahal.core.measure import explain, measure
from streammahal.core.moments import learn, rebuild
from streammahal.core.new_normal import accept_if_lasting, settle_mean
from streammahal.core.review import review
from streammahal.core.robust import weigh
from streammahal.core.shift import keep_averages
from streammahal.core.state import VERDICT, Model, Rules, Work, model_at, rules_at, work_at
from streammahal.core.warmup import guard_cold_features, screen_first_values

SCORE, LEARN, EXPLAIN, COMPARE, WHITEN, REBUILD = range(6)
"""What to do with each row besides judging it. COMPARE puts the log-determinant where the score goes,
and WHITEN puts the whitened row where the causes go."""
AHEAD = 4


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
    if model.rows >= model.review_at and model.warm and rules.adaptive != 0:
        review(model, rules, work, table)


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
    size, width = len(columns), causes.shape[2]
    rules = rules_at(ahead(start(setup), 8), width, size)
    work = work_at(ahead(start(setup), int(setup[0])), width, size)
    table = ahead(start(setup), int(setup[1]))
    length, explained = models.shape[1], 0
    for j in range(size, width):
        work.row[j] = math.nan
    for i in range(len(rows)):
        slot = slots[i] if len(slots) else 0
        if i + AHEAD < len(slots):
            for j in range(0, min(length, 512), LANES):
                prefetch(ahead(start(models), slots[i + AHEAD] * length + j))
        if slot < 0:
            slot = ~slot
            for j in range(length):
                models[slot, j] = models[0, j]
        model = model_at(ahead(start(models), slot * length), width, size)
        if action == REBUILD:
            rebuild(model, rules, work)
            if model.warm:
                review(model, rules, work, table)
            continue
        for j in range(size):
            work.row[j] = rows[i, columns[j]] if columns[j] >= 0 else math.nan
        measure(model, rules, work)
        verdict = verdicts[i]
        shifted = judge(model, rules, work, table, verdict)
        if action == COMPARE:
            verdict.score = log_determinant(model, rules, work)
        elif action == WHITEN:
            whiten(model, work, ahead(start(causes), explained * 4 * width))
            explained += 1
        elif verdict.is_outlier or action == EXPLAIN:
            explain(model, rules, work, ahead(start(causes), explained * 4 * width), shifted)
            explained += 1
        if action == LEARN and _has_values(work):
            _absorb(model, rules, work, table, verdict)
        if explained == len(causes):
            return i + 1, explained
    return len(rows), explained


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
