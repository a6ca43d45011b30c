"""Whether the readings came back when the flags ended, or the detector only got used to them.

The first cause of a rare flag is watched: its value, or its residual if it broke a relation. Over the next
CALM_ROWS unflagged rows, that must lie near what was expected then. On average it must have come half of
the way back, or within 3 deviations of the test that fired; and it must be within 3 of its old standard
deviations. If not, or if the level's limit has meanwhile been trebled, that is announced as a new normal.
"""

import math

from streammahal.compiling.jit import routine, step
from streammahal.core.blocks import Block
from streammahal.core.row import JUMP, LEVEL, STUCK, Row
from streammahal.core.state import Moments, Work

CALM_ROWS = 20
WATCH_FROM = 100.0
"""The rarity, in rows, of a flag that is worth watching."""


class Comeback(Block):
    evidence: float
    """Of the flag being watched; 0 for none."""
    feature: int
    is_residual: bool
    expected: float
    mean_limit: float
    spread_limit: float
    tail_factor: float
    calm: int
    total: float
    total_sq: float


@step
def _tail_factor(row: Row) -> float:
    return row.guard_sq[LEVEL] / row.gaussian_sq[LEVEL]


@routine
def watch(comeback: Comeback, row: Row, moments: Moments, work: Work, test: int) -> None:
    """A flag with another cause takes over if it has much more evidence."""
    j = row.cause
    departure, z_sq = row.departure[test * row.width + j], row.z_sq[test * row.width + j]
    if comeback.evidence and j == comeback.feature:
        comeback.mean_limit = max(comeback.mean_limit, 0.5 * abs(departure))
    elif test != STUCK and row.evidence > 1.5 * comeback.evidence:
        comeback.feature, comeback.expected = j, work.row[j] - departure
        comeback.is_residual = test != JUMP and abs(work.deviation[j] - departure) > 0.5 * abs(departure)
        comeback.tail_factor = _tail_factor(row)
        comeback.mean_limit = abs(departure) * max(0.5, 3.0 / math.sqrt(z_sq))
        comeback.spread_limit = 3.0 * moments.sd[j] + abs(work.deviation[j] - departure)
    else:
        return
    comeback.evidence = max(comeback.evidence, row.evidence)


@step
def has_stayed_away(comeback: Comeback, row: Row, work: Work, is_flagged: bool) -> bool:
    if comeback.evidence and _tail_factor(row) > 3.0 * comeback.tail_factor:
        comeback.evidence = 0.0
        return True
    if is_flagged:
        comeback.calm, comeback.total, comeback.total_sq = 0, 0.0, 0.0
    if is_flagged or not comeback.evidence:
        return False
    j = comeback.feature
    gap = row.residual[j] * row.residual_sd[j] if comeback.is_residual else work.row[j] - comeback.expected
    if work.present[j] > 0:
        comeback.total, comeback.total_sq = comeback.total + gap, comeback.total_sq + gap * gap
    comeback.calm += 1
    if comeback.calm < CALM_ROWS:
        return False
    comeback.evidence = 0.0
    is_off = abs(comeback.total) / CALM_ROWS > comeback.mean_limit
    return is_off or comeback.total_sq / CALM_ROWS > comeback.spread_limit**2 > 0
