"""Keeping gross outliers out of features that cannot judge values yet."""

import math
from collections.abc import Mapping

from streammahal.arrays import Bools, Floats
from streammahal.core.blocks import FIRST_ROWS, Vector
from streammahal.core.jit import routine, step
from streammahal.core.lanes import ahead
from streammahal.core.linear import clear
from streammahal.core.moments import add_row, centre, complete_scatter, noise_sq, rebuild
from streammahal.core.state import COLD, Model, Rules, Work

GROSS = 6.0
"""Standard deviations."""
FIRST_VALUES = 10
"""Values that are kept of a feature that comes late."""
MOST_GAPPY = 10
"""A gap cannot be filled yet, and would blur tight relations for long, so a few such rows are left out."""
KEPT_ZERO = 1e-300
"""In `first_rows` 0 is a missing value, so that a feature added later has none there."""


def needs_first_rows(models: Mapping[str, Floats]) -> Bools:
    """Which models have any kept values."""
    late = ((models["count"] > 0) & (models["count"] < FIRST_VALUES)).any(axis=1)
    needed: Bools = late | ((models["screened"] == 0) & (models["rows"] > 0))
    return needed


@routine
def guard_cold_features(model: Model, work: Work) -> bool:
    """Whether to learn the row. A late feature's gross value is pulled in instead, to spare the others."""
    gross = False
    for j in range(model.size):
        if model.role[j] == COLD and model.count[j] >= FIRST_VALUES and model.screened:
            sd = math.sqrt(model.scatter[j * model.width + j]) / work.spread[j]
            limit = GROSS * (1.0 + 5.0 / model.count[j]) * sd
            if abs(work.deviation[j]) > limit and sd * sd > noise_sq(model.origin[j]):
                gross = True
                if model.warm:
                    work.deviation[j] = math.copysign(3.0 * sd, work.deviation[j])
    if model.warm:
        return True
    if model.screened and model.left_out < MOST_GAPPY and _lacks_a_usual_feature(model, work):
        _leave_out(model, work)
        return False
    # So many gross rows are the stream itself: the rows before them were the odd ones.
    if not gross or model.left_out >= FIRST_ROWS + 0.1 * model.rows:
        return True
    _leave_out(model, work)
    return False


@step
def _lacks_a_usual_feature(model: Model, work: Work) -> bool:
    lacks = False
    for j in range(model.size):
        lacks |= not work.present[j] and 2 * model.count[j] > model.rows
    return lacks


@step
def _gappy_rows(model: Model, kept: int) -> int:
    """A bit for each of the first rows that lacks a usual feature, unless there are too many of them."""
    gappy = 0
    for j in range(model.size):
        for i in range(kept if 2 * model.count[j] > kept else 0):
            gappy |= (model.first_rows[i * model.width + j] == 0) << i
    count = 0
    for i in range(kept):
        count += gappy >> i & 1
    return gappy if count <= min(MOST_GAPPY, kept // 3) else 0


@step
def _leave_out(model: Model, work: Work) -> None:
    model.left_out += 1
    for j in range(model.size):
        model.count[j] += work.present[j]


@routine
def screen_first_values(model: Model, rules: Rules, work: Work) -> None:
    """Keep the values that were learned with no variance to judge them by, and judge them together."""
    width = model.width
    for j in range(model.size):
        place = int(model.count[j] if model.screened else model.rows) - 1
        kept = FIRST_VALUES if model.screened else FIRST_ROWS
        if work.present[j] > 0 and 0 <= place < kept and not (model.screened and model.role[j]):
            model.first_rows[place * width + j] = work.row[j] if work.row[j] else KEPT_ZERO
            if model.screened and place == kept - 1:
                _screen_late_feature(model, work, j)
    if not model.screened and (model.rows >= FIRST_ROWS or model.warm):
        _screen_first_rows(model, rules, work)
    if model.rows >= model.rebuild_at and not (model.warm and model.rebuild_at):
        rebuild(model, rules, work)


@step
def _screen_first_rows(model: Model, rules: Rules, work: Work) -> None:
    """Learn the first rows again without the gross and the gappy ones."""
    width, kept = model.width, int(min(model.rows, FIRST_ROWS))
    gross = _gappy_rows(model, kept)
    for j in range(model.size):
        gross |= _gross_rows(ahead(model.first_rows, j), width)
    if gross:
        for j in range(model.size):
            _forget(model, work, j)
        for i in range(kept):
            for j in range(model.size):
                work.row[j] = _kept(model.first_rows[i * width + j])
            centre(model, work)
            if gross >> i & 1:
                _leave_out(model, work)
            else:
                add_row(model, rules, work, 1.0)
        model.rebuild_at = 0.0
    clear(model.first_rows, FIRST_ROWS * width)
    model.screened = 1.0


@step
def _screen_late_feature(model: Model, work: Work, j: int) -> None:
    """Its rows are gone, so if one of its values was gross it starts again."""
    width = model.width
    if _gross_rows(ahead(model.first_rows, j), width):
        _forget(model, work, j)
        model.rebuild_at = 0.0
    for i in range(FIRST_VALUES):
        model.first_rows[i * width + j] = 0.0


@routine
def _forget(model: Model, work: Work, j: int) -> None:
    complete_scatter(model, work)
    for moment in (model.origin, model.mean, model.count, model.weight, model.weight_sq, model.extra_weight):
        moment[j] = 0.0
    for i in range(model.size):
        model.scatter[i * model.width + j] = model.scatter[j * model.width + i] = 0.0


@routine
def _gross_rows(column: Vector, width: int) -> int:
    """A bit for each value that is far from the median, in units of the 0.7 quantile of such gaps."""
    middle = _quantile(column, width, 0.5, math.nan)
    # For Gaussian data that quantile is about one standard deviation.
    sd, gross = _quantile(column, width, 0.7, middle), 0
    for i in range(FIRST_ROWS):
        if sd * sd > noise_sq(middle) and _gap(column[i * width], middle) > GROSS * sd:
            gross |= 1 << i
    return gross


@step
def _quantile(column: Vector, width: int, share: float, middle: float) -> float:
    """Of the values, or of their gaps from `middle` unless that is NaN. NaN with under five values."""
    best = math.nan
    for i in range(FIRST_ROWS):
        value, count, lower = _gap(column[i * width], middle), 0, 0
        for other in range(FIRST_ROWS):
            count += column[other * width] != 0
            lower += _gap(column[other * width], middle) <= value
        if count >= 5 and lower >= share * count and not value >= best:
            best = value
    return best


@step
def _gap(kept: float, middle: float) -> float:
    return _kept(kept) if math.isnan(middle) else abs(_kept(kept) - middle)


@step
def _kept(kept: float) -> float:
    return math.nan if kept == 0 else 0.0 if kept == KEPT_ZERO else kept
