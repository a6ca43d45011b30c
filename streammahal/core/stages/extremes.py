"""The range of each feature's recent values, flagged or not, with its cycles taken out.

    highest = max(value, highest + (value - highest) / MEMORY)        and likewise for the lowest

A value beyond it makes a flag rarer, and one well inside it less so. What is expected stays within it,
and is never negative for a feature that has never been.
"""

from streammahal.compiling.jit import by_feature, step
from streammahal.core.blocks import Block, Flags, Vector
from streammahal.core.row import Row
from streammahal.core.state import Moments, Work

MEMORY = 20_000.0
FULL_NOVELTY = 0.2
"""The share of the range by which a value must pass it to be wholly new."""


class Extremes(Block):
    lowest: Vector
    highest: Vector
    was_negative: Flags


@step
def novelty(extremes: Extremes, row: Row, j: int) -> float:
    """From -1, well inside the range, to 1, well beyond it."""
    value = row.value[j] - row.season[j]
    beyond = max(value - extremes.highest[j], extremes.lowest[j] - value)
    full = FULL_NOVELTY * (extremes.highest[j] - extremes.lowest[j])
    return beyond / max(full, abs(beyond)) if abs(beyond) > 0 else 0.0


@step
def plausible(extremes: Extremes, row: Row, j: int, expected: float, mean: float) -> float:
    """Both are without the season. The mean counts as in the range, which a long fault may have left."""
    lowest, highest = min(extremes.lowest[j], mean), max(extremes.highest[j], mean)
    value = row.season[j] + max(min(expected, highest), lowest)
    return value if extremes.was_negative[j] else max(value, 0.0)


@step
def restate(extremes: Extremes, j: int, mean: float, sd: float) -> None:
    extremes.lowest[j], extremes.highest[j] = mean - 3.0 * sd, mean + 3.0 * sd


@by_feature
def follow(extremes: Extremes, row: Row, moments: Moments, work: Work) -> None:
    for j in range(row.width):
        value, is_first = row.value[j] - row.season[j], moments.weight[j] == 0
        lowest, highest = extremes.lowest[j], extremes.highest[j]
        lowest, highest = lowest + (value - lowest) * (1 / MEMORY), highest + (value - highest) * (1 / MEMORY)
        extremes.was_negative[j] |= row.value[j] < 0
        if work.present[j] > 0:
            extremes.lowest[j] = value if is_first else min(lowest, value)
            extremes.highest[j] = value if is_first else max(highest, value)
