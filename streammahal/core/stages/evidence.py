"""One number for how odd a row is, over all its signals: the sum of log(1 + (z / scale)^4).

Ordinary values add almost nothing, and large ones add slowly. So two odd features count for more than one
that is twice as far out. The sum is kept as a product, which takes one logarithm a row.
"""

from streammahal.compiling.jit import step
from streammahal.core.row import LEVEL, STUCK, Row

FARTHEST = 100.0
STUCK_SCALE = 3.0


@step
def term(multiple_sq: float) -> float:
    """The factor for a signal at this squared multiple of its scale."""
    capped = min(multiple_sq, FARTHEST**2)
    return 1.0 + capped * capped


@step
def whole_row_term(row: Row, level_scale_sq: float) -> float:
    """What no single signal shows: a broken relation, and a stuck reading."""
    stuck = term(row.distance_sq[STUCK] * (1.0 / STUCK_SCALE**2))
    return term(row.distance_sq[LEVEL] / (row.threshold_sq[LEVEL] * level_scale_sq)) * stuck
