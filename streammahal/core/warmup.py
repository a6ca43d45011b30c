"""Keeping gross outliers out of a model that cannot judge rows yet."""

import math

from streammahal.core.blocks import FIRST_ROWS, Vector
from streammahal.core.jit import routine, step
from streammahal.core.lanes import ahead
from streammahal.core.linear import clear, copy_multiple
from streammahal.core.moments import add_row, centre, noise_sq
from streammahal.core.state import COLD, LARGEST, Model, Rules, Work

GROSS = 6.0
"""Standard deviations."""


@routine
def guard_cold_features(model: Model, work: Work) -> bool:
    """Whether to learn the row. A late feature's gross value is pulled in instead, to spare the others."""
    gross = False
    for j in range(model.size):
        if model.role[j] == COLD and model.count[j] >= 5 and model.screened:
            sd = math.sqrt(model.scatter[j * model.width + j]) / work.spread[j]
            limit = GROSS * (1.0 + 5.0 / model.count[j]) * sd
            if abs(work.deviation[j]) > limit and sd * sd > noise_sq(model.origin[j]):
                gross = True
                if model.warm:
                    work.deviation[j] = math.copysign(3.0 * sd, work.deviation[j])
    if model.warm:
        return True
    # A run of gross rows is the stream itself: the rows before it were the odd ones.
    model.strange = min(model.strange + 1, 2 * FIRST_ROWS) if gross else max(model.strange - 1, 0.0)
    return not gross or model.strange > FIRST_ROWS


@routine
def keep_first_row(model: Model, rules: Rules, work: Work) -> None:
    """Keep a row that was just learned. With enough of them, learn them again without the gross ones."""
    width, kept = model.width, min(int(model.rows), FIRST_ROWS)
    copy_multiple(ahead(model.first_rows, (kept - 1) * width), 1.0, work.row, width)
    if kept < FIRST_ROWS and not model.warm:
        return
    mask = 0
    for j in range(model.size):
        mask |= _gross_rows(ahead(model.first_rows, j), kept, width)
    if mask:
        rows = model.rows
        for moment in (
            model.origin,
            model.mean,
            model.count,
            model.weight,
            model.weight_sq,
            model.extra_weight,
        ):
            clear(moment, width)
        clear(model.scatter, width * width)
        for i in range(kept):
            if not mask >> i & 1:
                copy_multiple(work.row, 1.0, ahead(model.first_rows, i * width), width)
                centre(model, work)
                add_row(model, rules, work, 1.0)
        model.rows, model.rebuild_at = rows, 0.0
    clear(model.first_rows, FIRST_ROWS * width)
    model.screened = 1.0


@step
def _gross_rows(column: Vector, kept: int, width: int) -> int:
    """A bit for each value that is far from the median, in units of the 0.7 quantile of such gaps."""
    middle = _quantile(column, kept, width, 0.5, math.nan)
    # For Gaussian data that quantile is about one standard deviation.
    sd, mask = _quantile(column, kept, width, 0.7, middle), 0
    for i in range(kept):
        if sd * sd > noise_sq(middle) and GROSS * sd < abs(column[i * width] - middle) <= LARGEST:
            mask |= 1 << i
    return mask


@routine
def _quantile(column: Vector, kept: int, width: int, share: float, middle: float) -> float:
    """Of the values, or of their gaps from `middle` unless that is NaN. NaN with under five values."""
    best = math.nan
    for i in range(kept):
        value, count, lower = _gap(column[i * width], middle), 0, 0
        for other in range(kept):
            count += abs(column[other * width]) <= LARGEST
            lower += _gap(column[other * width], middle) <= value
        if count >= 5 and lower >= share * count and not value >= best:
            best = value
    return best


@step
def _gap(value: float, middle: float) -> float:
    if not abs(value) <= LARGEST:
        return math.nan
    return value if math.isnan(middle) else abs(value - middle)
