"""The compiled loop behind every interface: judge a row, explain it, learn it."""

import math
from collections.abc import Callable
from functools import cache
from typing import Any

from numba import from_dtype, types

from streammahal.arrays import Floats, Ints
from streammahal.compiling.jit import in_place, step, unchecked
from streammahal.core.bands import BAND_ROWS, leave_out_gross, write_bands
from streammahal.core.causes import explain, splits_level
from streammahal.core.judge import judge, set_level_limits
from streammahal.core.lanes import LANES, ahead, prefetch, start
from streammahal.core.learning import absorb
from streammahal.core.model_state import ModelState, model_in
from streammahal.core.moments import complete_scatter
from streammahal.core.relearning import accept, rebuild_model
from streammahal.core.row import CAUSE_ROWS, CONTEXT, LEVEL, SCORE, VERDICT
from streammahal.core.setup import open_setup, prepare_input, read_row
from streammahal.core.stages.profiles import Profiles, profiles_at

AHEAD = 3
NARROW_LINES = ModelState.length(LANES) // LANES
PROFILE_LINES = Profiles.length(LANES) // LANES


@step
def _number(context: Any) -> int:
    number: int = max(context.model, ~context.model)
    return number


@step
def _run_rows(states: Any, batch: Any, width: int) -> tuple[int, int]:
    """Take `rows` through the models; stop early when `causes` is full.

    There is a context for each row, or one for all. `columns` gives each feature's column in `rows`, or -1.
    `bands` is empty unless they are wanted. Returns the rows done and the causes written.
    """
    (models, profiles, setups), (rows, columns, contexts, verdicts, causes, bands) = states, batch
    size, explained, stride = len(columns), 0, int(len(contexts) > 1)
    _, row, work, _ = open_setup(setups, 0, width, size)
    prepare_input(rows, columns, work)
    for i in range(len(rows)):
        context, verdict = contexts[i * stride], verdicts[i]
        number = _number(context)
        rules, _, _, table = open_setup(setups, context.rule_set, width, size)
        model = model_in(models, number, width, size)
        has_room = number < len(profiles)
        own = profiles_at(ahead(start(profiles), has_room * number * profiles.shape[1]), width, size)
        if context.model < 0:
            _start_from_template(models, profiles, number, width, size)
            if context.rule_set and model.moments.rows:
                rebuild_model(model, rules, work)
        if stride and i + AHEAD < len(rows) and contexts[i + AHEAD].model != contexts[i + AHEAD - 1].model:
            _send_for(models, profiles, _number(contexts[i + AHEAD]))
        read_row(rows, i, work, row.reading)
        is_timed = not math.isnan(context.time) or model.clock.is_dated or rules.period > 0
        row.has_profiles = has_room and rules.smooth and is_timed
        judge(model, own, rules, row, work, table, context, verdict)
        band = ahead(start(bands), i * BAND_ROWS * width)
        if len(bands):
            write_bands(model, rules, row, work, band)
        verdict.is_explained = verdict.is_outlier or context.explain
        if verdict.is_explained:
            own_causes = ahead(start(causes), explained * CAUSE_ROWS * width)
            explain(model, rules, row, work, int(verdict.reason), own_causes)
            if len(bands) and splits_level(row):
                leave_out_gross(model, rules, row, work, band)
            explained += 1
        if context.action != SCORE:
            absorb(model, own, rules, row, work, context.action, verdict)
        is_full = explained == len(causes)
        if width > LANES and (is_full or i + 1 == len(rows) or contexts[(i + 1) * stride].model != number):
            complete_scatter(model.moments, work)
        if is_full:
            return i + 1, explained
    return len(rows), explained


@step
def _start_from_template(models: Floats, profiles: Floats, number: int, width: int, size: int) -> None:
    model = model_in(models, number, width, size)
    template = model_in(models, 0, width, size)
    # Profiles that were never begun are left untouched, and so take no memory.
    if number < len(profiles) and (model.learning.has_profiles or template.learning.has_profiles):
        for k in range(profiles.shape[1]):
            profiles[number, k] = profiles[0, k]
    for k in range(models.shape[1]):
        models[number, k] = models[0, k]


@step
def _send_for(models: Floats, profiles: Floats, number: int) -> None:
    """Bring a later row's model into the cache. The processor follows the rest of a wide one by itself."""
    for line in range(NARROW_LINES):
        prefetch(ahead(start(models), number * models.shape[1] + line * LANES))
    for line in range(PROFILE_LINES if number < len(profiles) else 0):
        prefetch(ahead(start(profiles), number * profiles.shape[1] + line * LANES))


def _run_narrow(states: Any, batch: Any) -> tuple[int, int]:
    """With the width known, the loops over it disappear."""
    return _run_rows(states, batch, LANES)


def _run_wide(states: Any, batch: Any) -> tuple[int, int]:
    causes = batch[4]
    return _run_rows(states, batch, causes.shape[2])


_BANK = types.UniTuple(types.float64[:, ::1], 3)
_BATCH = types.Tuple(
    [
        types.Array(types.float64, 2, "A", readonly=True),
        types.int64[::1],
        from_dtype(CONTEXT)[::1],
        from_dtype(VERDICT)[::1],
        types.float64[:, :, ::1],
        types.float32[:, :, ::1],
    ]
)
_narrow, _wide = unchecked(_run_narrow, _BANK, _BATCH), unchecked(_run_wide, _BANK, _BATCH)


@cache
def compiled_run(width: int) -> Callable[[Any, Any], tuple[int, int]]:
    """`_run_rows` for this width. It is compiled when first needed."""
    return _wide() if width > LANES else _narrow()


@in_place
def revise_models(
    models: Floats, setups: Floats, numbers: Ints, rule_sets: Ints, width: int, size: int, accepts: bool
) -> None:
    """Rebuild these models, after their moments or their rules were changed from outside; or accept."""
    _, _, work, _ = open_setup(setups, 0, width, size)
    for k in range(len(numbers)):
        rules, _, _, _ = open_setup(setups, rule_sets[k], width, size)
        model = model_in(models, numbers[k], width, size)
        if accepts:
            accept(model, rules, work)
        elif model.moments.rows:
            rebuild_model(model, rules, work)


@in_place
def level_threshold(models: Floats, setups: Floats, width: int, size: int) -> float:
    """The limit for the first model's distance, on a row that has every feature."""
    rules, row, work, table = open_setup(setups, 0, width, size)
    model = model_in(models, 0, width, size)
    moments = model.moments
    work.law_shift, work.law_gain, work.law_dof = 0.0, 1.0, moments.rank
    if moments.law_gain and rules.metric:
        work.law_shift, work.law_gain, work.law_dof = moments.law_shift, moments.law_gain, moments.law_dof
    set_level_limits(model, rules, row, work, table)
    return row.threshold_sq[LEVEL]
