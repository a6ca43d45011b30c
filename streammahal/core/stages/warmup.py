"""Keeping gross values out of a feature that has no variance to judge them by.

A feature's first KEPT different values give a median, and a standard deviation without those far from it.
If one of them is GROSS such deviations out, the warm-up starts again. Until it ends, values that far out
are left out, unless they become the most common: then it is the first values that were odd.
"""

import math
from typing import Annotated

from streammahal.compiling.jit import routine, step
from streammahal.core.blocks import Block, Tallies, Vector
from streammahal.core.moments import noise_sq
from streammahal.core.state import Moments, Work

KEPT, FEWEST = 12, 5
GROSS = 6.0
MOST_LEFT_OUT = 20


class Warmup(Block):
    values: Annotated[Vector, KEPT]
    kept: Tallies
    middle: Vector
    reach: Vector
    """0 until the values are screened."""
    misses: Tallies
    """Up by one for a value beyond the reach, down by one for any other."""


@routine
def screen(warmup: Warmup, moments: Moments, work: Work, j: int) -> bool:
    """Take a cold feature's value out of the row if it is gross. Returns whether an earlier one was."""
    value = work.row[j]
    if warmup.reach[j]:
        is_gross = abs(value - warmup.middle[j]) > warmup.reach[j]
        warmup.misses[j] = max(warmup.misses[j] + (1 if is_gross else -1), 0)
        if warmup.misses[j] >= MOST_LEFT_OUT:
            warmup.reach[j] = math.inf
        if is_gross:
            work.present[j], work.deviation[j], work.complete = 0.0, 0.0, False
        return False
    kept, is_new = min(int(warmup.kept[j]), KEPT - 1), True
    for i in range(kept):
        is_new &= warmup.values[i * warmup.width + j] != value
    if is_new:
        warmup.values[kept * warmup.width + j], warmup.kept[j] = value, kept + 1
        kept += 1
    if kept < (FEWEST if moments.count[j] + 1 >= moments.warm_at else KEPT):
        return False
    return _set_reach(warmup, j, kept)


@step
def _set_reach(warmup: Warmup, j: int, kept: int) -> bool:
    middle = _median(warmup, j, kept)
    for i in range(kept):
        warmup.values[i * warmup.width + j] = abs(warmup.values[i * warmup.width + j] - middle)
    rough_sd, total_sq, inner = 1.48 * _median(warmup, j, kept), 0.0, 0
    for i in range(kept):
        if warmup.values[i * warmup.width + j] <= 3.5 * rough_sd:
            total_sq, inner = total_sq + warmup.values[i * warmup.width + j] ** 2, inner + 1
    sd = math.sqrt(total_sq / (inner - 1))
    warmup.middle[j], warmup.reach[j] = middle, GROSS * sd if sd * sd > noise_sq(middle) else math.inf
    return warmup.values[(kept - 1) * warmup.width + j] > warmup.reach[j]


@routine
def _median(warmup: Warmup, j: int, kept: int) -> float:
    """Sorts the feature's values."""
    values, width = warmup.values, warmup.width
    for i in range(1, kept):
        at = i * width + j
        while at >= width and values[at - width] > values[at]:
            values[at - width], values[at] = values[at], values[at - width]
            at -= width
    return values[kept // 2 * width + j]


@routine
def has_usual_gap(moments: Moments, work: Work) -> bool:
    """Before there is an inverse a gap cannot be filled, and would blur tight relations for long."""
    lacks = False
    for j in range(moments.size):
        lacks |= not work.present[j] and 2 * moments.count[j] >= moments.rows
    return lacks and moments.left_out < 2 * MOST_LEFT_OUT
