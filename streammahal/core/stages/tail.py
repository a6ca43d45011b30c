"""Raising a test's limit where the stream's tail is heavier than the Gaussian one.

    excess += weight * ((1 if the row is just beyond the limit) - RATE)
    factor = exp(TAIL_STEP * width * (excess - CHANCE)),  from an excess of CHANCE

A heavy tail puts many rows just beyond any limit. Outliers lie well beyond it, so however many there are,
they raise nothing. Gaussian rows get there at half of RATE, and seldom build up CHANCE.

The distances of many features lie close together, so their band and step start at a width of 1 / sqrt(dof),
and open to 1 as the excess grows. A shift's weight starts small and grows likewise: the limit must not
keep ahead of a steady stream's first creep.
"""

import math
from typing import Annotated

from streammahal.compiling.jit import step
from streammahal.core.blocks import Block, Series
from streammahal.core.row import LEVEL, SHIFT, STUCK, TESTS, Row
from streammahal.core.threshold import GUARD_ALPHA
from streammahal.core.tuning import JUST_BEYOND, SHIFT_TAIL_WEIGHT, TAIL_STEP

RATE = 2 * GUARD_ALPHA
CHANCE = 3.0
OPENING = 5.0
"""Each such excess beyond chance adds the first width again."""
MOST_EXCESS = 100.0
TRIMMING_WEIGHT = 0.1


class Tail(Block):
    excess: Annotated[Series, TESTS - LEVEL]


@step
def _width(tail: Tail, test: int, dof: float) -> float:
    return min((1.0 + max(tail.excess[test - LEVEL] - CHANCE, 0.0) / OPENING) / math.sqrt(max(dof, 1.0)), 1.0)


@step
def factor(tail: Tail, test: int, dof: float) -> float:
    excess = tail.excess[test - LEVEL] - CHANCE
    return math.exp(TAIL_STEP * _width(tail, test, dof) * excess) if excess > 0 else 1.0


@step
def learn(tail: Tail, row: Row, level_dof: float, is_trimming: bool) -> None:
    """While a young model is trimmed, the outliers that it had hidden come out through the level's limit."""
    for test in range(LEVEL, STUCK):
        ratio, dof = row.ratio[test], level_dof if test == LEVEL else 1.0
        is_just_beyond = ratio > 1 and ratio <= 1.0 + JUST_BEYOND * _width(tail, test, dof)
        weight = TRIMMING_WEIGHT if is_trimming and test == LEVEL else 1.0
        weight = min(SHIFT_TAIL_WEIGHT * (1.0 + tail.excess[test - LEVEL]), 1.0) if test == SHIFT else weight
        tail.excess[test - LEVEL] = max(
            min(tail.excess[test - LEVEL] + weight * (is_just_beyond - RATE), MOST_EXCESS), 0.0
        )
