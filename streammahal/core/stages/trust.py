"""Which rows the moments learn, and how far.

A row is learned unless it is far: more than just beyond a limit. So outliers cannot hide each other. There
are two exceptions.

Where far rows are scattered all through the stream, they are the stream. That is announced, and they
are learned too, though no row may more than double a variance.

Outliers that got through the warm-up hide their like, which then lie just inside the limit. So a young
model of independent rows learns only its inner ones, which dilutes them.
"""

import math

from streammahal.compiling.jit import routine, step
from streammahal.core.blocks import Block
from streammahal.core.row import LEVEL, Row
from streammahal.core.state import Moments, Work
from streammahal.core.threshold import GUARD, Q90
from streammahal.core.tuning import JUST_BEYOND

TOO_SCATTERED = 0.11
"""The share of rows that are far, after one that was not."""
MEMORY, FIRST_MEMORY = 500.0, 50.0
YOUTH = 10.0
"""Warm-ups. Each feature adds a tenth, since an outlier stands out less among many."""


class Trust(Block):
    scattered: float
    was_far: bool
    is_chronic: bool


@step
def of_row(trust: Trust, row: Row, moments: Moments, work: Work) -> float:
    """The factor on the row's deviation. 0 leaves it out."""
    is_far = row.worst_ratio > 1 and (
        row.ratio[LEVEL] > 1.0 + JUST_BEYOND / math.sqrt(max(work.dof, 1))
        or row.worst_ratio > 1.0 + JUST_BEYOND
    )
    rows = min(max(moments.rows - moments.warm_at, 0.0) + FIRST_MEMORY, MEMORY)
    trust.scattered += ((is_far and not trust.was_far) + 1e-100 - trust.scattered) / rows
    was_chronic, trust.was_far = trust.is_chronic, is_far
    trust.is_chronic = trust.scattered > (0.75 if was_chronic else 1.0) * TOO_SCATTERED
    row.is_far, row.turns_chronic = is_far, trust.is_chronic and not was_chronic
    if not is_far:
        return 1.0
    if not trust.is_chronic:
        return 0.0
    return min(math.sqrt(moments.weight[moments.heaviest] / work.distance_sq), 1.0)


@step
def _youth(moments: Moments) -> float:
    return YOUTH * (1.0 + 0.1 * moments.rank) * moments.warm_at


@step
def is_young(moments: Moments) -> bool:
    return moments.warm and moments.rows < _youth(moments)


@routine
def trimmed(moments: Moments, work: Work) -> float:
    """The cut moves from about the 0.95 quantile out to the limit as the model ages.

    The factor makes up for the Gaussian variance that goes with the outer rows.
    """
    reach = 0.05 + moments.rows / _youth(moments)
    cut = work.limits[Q90] + reach * (work.limits[GUARD] - work.limits[Q90])
    if work.distance_sq > cut:
        return 0.0
    left_out, dof = 0.12 * 0.01**reach, max(work.dof, 1)
    return math.sqrt(1.0 + left_out * (cut + 2.0 + 0.5 * math.sqrt(dof - 1.0) - dof) / dof)
