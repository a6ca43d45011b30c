"""Small lasting shifts: two moving averages for each feature, each against its own running variance.

    average += RATE * (clipped input - average)        z^2 = average^2 / variance

One input is the deviation from the mean as it was at the last rebuild, so that a creep cannot carry its
reference along. The other is the residual from what the other features predict. An average counts only
while the row bears it out, and a large one starts again when the value is back, so flags end with the fault.
"""

import math
from typing import Annotated

from streammahal.compiling.jit import by_feature, step
from streammahal.core.blocks import Block, Singles, Vector
from streammahal.core.row import AVERAGE, DEVIATION, RESIDUAL_AVERAGE, SHIFT, Row
from streammahal.core.stages.variance import FEWEST, one_over, updated
from streammahal.core.state import Moments, Rules, Work
from streammahal.core.tuning import AVERAGE_CLIP, VARIANCE_ROWS, YOUNG_AVERAGE

RATE = 0.1
INDEPENDENT = RATE / (2.0 - RATE)
"""The variance of such an average of independent values, over theirs."""
CLIP = 4.0
"""Standard deviations: one spike then moves an average by less than half its limit."""
LARGE, BACK = 2.0, 3.0
"""An average this many deviations out starts again at a value that has come back by so many."""


class Shift(Block):
    count: Singles
    spread: Vector
    """The variance of the deviation."""
    average: Annotated[Vector, 2]
    variance: Annotated[Vector, 2]
    """Row 0 is for the deviation, and row 1 for the residual."""


@by_feature
def measure(shift: Shift, rules: Rules, row: Row, moments: Moments, work: Work) -> None:
    width, drift = row.width, rules.drift
    for j in range(row.width):
        spread, count = max(shift.spread[j], row.floor[j] ** 2), shift.count[j]
        deviation, residual, per_spread = work.deviation[j] + moments.mean[j], row.residual[j], 1.0 / spread
        own = row.average[j] = _averaged(shift.average[j], deviation, math.sqrt(spread))
        given = row.average[width + j] = _averaged(shift.average[width + j], residual, 1.0)
        # As shares of the inputs' variances.
        slow_share = shift.variance[j] * per_spread
        own_share = max(slow_share, INDEPENDENT) + _allowance(drift, slow_share)
        given_share = max(shift.variance[width + j], INDEPENDENT)

        is_judged = row.is_judged[j] & (count > FEWEST) & (spread > 0) & (not row.has_switched)
        maturity = count * one_over(count + YOUNG_AVERAGE)
        own_sq = own * abs(own) * per_spread * (maturity * one_over(own_share)) if is_judged else 0.0
        given_sq = given * abs(given) * (maturity * one_over(given_share)) if is_judged else 0.0
        row.signal_sq[DEVIATION * width + j] = deviation * abs(deviation) * per_spread if is_judged else 0.0
        row.signal_sq[AVERAGE * width + j], row.signal_sq[RESIDUAL_AVERAGE * width + j] = own_sq, given_sq

        own_sq = abs(own_sq) if _bears_out(deviation, own) else 0.0
        given_sq = abs(given_sq) if _bears_out(residual, given) else 0.0
        row.z_sq[SHIFT * width + j] = max(own_sq, given_sq)
        row.departure[SHIFT * width + j] = residual * row.residual_sd[j] if given_sq > own_sq else deviation


@step
def _averaged(average: float, value: float, sd: float) -> float:
    is_over = (abs(average) > LARGE * sd) & (math.copysign(1.0, average) * (average - value) > BACK * sd)
    average = 0.0 if is_over else average
    return average + RATE * (max(min(value, CLIP * sd), -CLIP * sd) - average)


@step
def _bears_out(value: float, average: float) -> bool:
    return value * average >= 0.5 * average * average


@by_feature
def follow(shift: Shift, row: Row, moments: Moments, work: Work, learns: bool) -> None:
    for j in range(row.width):
        if row.has_switched:
            settle(shift, j)
        elif work.present[j] > 0 and moments.weight[j] > 0:
            shift.average[j], shift.average[row.width + j] = row.average[j], row.average[row.width + j]
            if learns:
                _learn(shift, row, moments, work, j)


@step
def _learn(shift: Shift, row: Row, moments: Moments, work: Work, j: int) -> None:
    count = shift.count[j] = min(shift.count[j] + 1.0, VARIANCE_ROWS)
    least = max(row.floor[j], moments.sd[j] if shift.spread[j] == 0 else 0.0) ** 2
    deviation = work.deviation[j] + (moments.mean[j] if moments.role[j] else 0.0)
    shift.spread[j] = updated(shift.spread[j], deviation, count, least)
    clip_sq = AVERAGE_CLIP**2 * (1.0 + YOUNG_AVERAGE * one_over(count))
    _learn_variance(shift, j, shift.spread[j], clip_sq, count)
    _learn_variance(shift, row.width + j, 1.0, clip_sq, count)


@step
def _learn_variance(shift: Shift, at: int, spread: float, clip_sq: float, count: float) -> None:
    most = clip_sq * max(shift.variance[at], INDEPENDENT * spread)
    shift.variance[at] += (min(shift.average[at] ** 2, most) - shift.variance[at]) * one_over(count)


@step
def settle(shift: Shift, j: int) -> None:
    """After a change of normal, the averages start again."""
    shift.average[j] = shift.average[shift.width + j] = 0.0


@step
def rescale(shift: Shift, j: int, spread: float) -> None:
    """For a feature whose variance was restated. Its average is taken to vary as much, at most."""
    settle(shift, j)
    shift.spread[j], shift.variance[j] = spread, min(shift.variance[j], spread)


@step
def drift_allowance(shift: Shift, rules: Rules, j: int) -> float:
    """The variance that `drift` adds to a feature, over its own: none for noise, drift^2 for a wanderer."""
    return _allowance(rules.drift, shift.variance[j] / shift.spread[j]) if shift.spread[j] > 0 else 0.0


@step
def _allowance(drift: float, slow_share: float) -> float:
    return (drift * max(min(slow_share - INDEPENDENT, 1.0), 0.0) ** 2) ** 2
