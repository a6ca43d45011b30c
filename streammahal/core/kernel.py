"""The compiled loop behind every interface: score a row, flag it, explain it, learn it."""

import math
from typing import Any

from numba import from_dtype, types

from streammahal.arrays import Floats, Ints
from streammahal.core.blocks import Vector
from streammahal.core.jit import step, unchecked
from streammahal.core.lanes import LANES, ahead, any_of, load, prefetch, repeat, start
from streammahal.core.measure import drop_harmless, explain, measure
from streammahal.core.moments import learn, rebuild, sample_size
from streammahal.core.state import VERDICT, Model, Rules, Work, model_at, rules_at, work_at
from streammahal.core.threshold import quantile

SCORE, LEARN, EXPLAIN, REBUILD = range(4)
AHEAD = 4


@step
def _has_values(work: Work) -> bool:
    present = repeat(0.0)
    for j in range(0, work.width, LANES):
        present += load(work.present, j) > 0.0
    result: bool = any_of(present)
    return result


@step
def _judge(model: Model, rules: Rules, work: Work, table: Vector, verdict: Any) -> None:
    verdict.is_new_normal = False
    verdict.is_warm = model.warm != 0
    if not model.warm:
        verdict.distance_sq = verdict.score = verdict.shift = 0.0
        verdict.threshold_sq, verdict.dof, verdict.sample = table[0], 1.0, math.inf
        verdict.is_outlier = False
        return
    sample = sample_size(model) if rules.calibrate else math.inf
    threshold_sq = work.law_shift + work.law_gain * quantile(table, work.law_dof, sample)
    distance_sq = drop_harmless(model, rules, work) if rules.one_sided else work.distance_sq
    verdict.distance_sq, verdict.threshold_sq = distance_sq, threshold_sq
    verdict.score = math.sqrt(distance_sq / threshold_sq)
    verdict.dof, verdict.sample, verdict.shift = work.law_dof, sample, work.law_shift / threshold_sq
    verdict.is_outlier = distance_sq > threshold_sq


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
            continue
        for j in range(size):
            work.row[j] = rows[i, columns[j]] if columns[j] >= 0 else math.nan
        measure(model, rules, work)
        verdict = verdicts[i]
        _judge(model, rules, work, table, verdict)
        if verdict.is_outlier or action == EXPLAIN:
            explain(model, rules, work, ahead(start(causes), explained * 4 * width))
            explained += 1
        if action == LEARN and model.rows < rules.freeze_after and _has_values(work):
            trust = 1.0
            if rules.robust and verdict.is_outlier:
                trust = math.sqrt(verdict.threshold_sq / work.distance_sq)
            learn(model, rules, work, trust)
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
