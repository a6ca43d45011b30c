"""Sudden changes: each value against a forecast from the feature's recent past.

    innovation = value - forecast        z^2 = innovation^2 / (variance + doubt)
    forecast += slope + k * innovation,  k = gain + (1 - gain) * doubt / (variance + doubt)

This is Holt's smoothing with Kalman's treatment of gaps. The gain rises while successive innovations agree
in sign, so it goes to 0 for noise and to 1 for a random walk. A value beyond the limit is not followed: the
forecast runs on, and each row missed adds gain^2 * variance and a tenth to the doubt, so the flags end.
A forecast that has thus followed a fault far from the mean starts again when a value is back near it.
"""

import math

import numpy as np

from streammahal.compiling.jit import by_feature, step
from streammahal.core.blocks import Block, Singles, Vector
from streammahal.core.row import INNOVATION, JUMP, Row
from streammahal.core.stages.variance import FEWEST, one_over, updated
from streammahal.core.state import Moments, Work
from streammahal.core.tuning import VARIANCE_ROWS

DOUBT_GROWTH = 0.1
LEAST_GAIN = 0.02
USUAL = 2.5
"""Standard deviations from the mean. Far is twice as many."""
ADAPTATION_RATE = 0.003
"""Of the gain and the slope."""
YOUTH = 25.0
"""Student's t at these limits is about (1 + this / values) times the normal law, when squared."""


class Jump(Block):
    last: Vector
    """The last value that was followed. The forecast is last + lead, so a large offset costs no precision."""
    lead: Vector
    slope: Vector
    doubt: Vector
    variance: Vector
    count: Singles
    gain: Singles
    last_sign: Singles


@step
def _doubt(jump: Jump, row: Row, j: int) -> float:
    return jump.doubt[j] + row.gap * (jump.gain[j] ** 2 * jump.variance[j] + row.gap * jump.slope[j] ** 2)


@step
def _youth(jump: Jump, j: int) -> float:
    return 1.0 + YOUTH * one_over(max(jump.count[j], 1.0))


@step
def is_judged(jump: Jump, row: Row, j: int) -> bool:
    has_spread = max(jump.variance[j], row.floor[j]) > 0
    return row.is_judged[j] & (jump.count[j] > FEWEST) & has_spread & (not row.has_switched)


@by_feature
def measure(jump: Jump, row: Row, work: Work) -> None:
    for j in range(row.width):
        innovation = row.departure[JUMP * row.width + j] = work.row[j] - jump.last[j] - jump.lead[j]
        variance = max(jump.variance[j], row.floor[j] ** 2) * _youth(jump, j) + _doubt(jump, row, j)
        precision = row.jump_precision[j] = 1.0 / variance
        signed_sq = innovation * abs(innovation) * precision if is_judged(jump, row, j) else 0.0
        row.signal_sq[INNOVATION * row.width + j], row.z_sq[JUMP * row.width + j] = signed_sq, abs(signed_sq)


@by_feature
def follow(jump: Jump, row: Row, moments: Moments, work: Work, learns: bool) -> None:
    for j in range(row.width):
        innovation, doubt = row.departure[JUMP * row.width + j], _doubt(jump, row, j)
        value, last = work.row[j], jump.last[j]
        variance, gain, count = jump.variance[j], max(jump.gain[j], LEAST_GAIN), jump.count[j]
        is_near = row.z_sq[JUMP * row.width + j] <= row.guard_sq[JUMP]
        usual, deviation = USUAL * moments.sd[j], work.deviation[j]
        is_back = (not is_near) & (abs(deviation) <= usual) & (abs(deviation - innovation) > 2.0 * usual)
        starts = (work.present[j] > 0) & (row.has_switched | (count == 0) | is_back)
        goes_on = (work.present[j] > 0) & (not starts)
        is_followed, teaches = goes_on & is_near, goes_on & learns & ((doubt <= variance) | (count <= FEWEST))
        if is_followed & learns & (variance > 0) & (doubt <= variance):
            _adapt(jump, row, j, innovation, gain)
        jump.variance[j] = updated(variance, innovation, count, row.floor[j] ** 2) if teaches else variance
        jump.count[j] = max(min(count + teaches, VARIANCE_ROWS), 1.0 * starts)

        kept = (1.0 - gain) * (1.0 - doubt * row.jump_precision[j] if doubt else 1.0)
        lead = jump.slope[j] + (-kept * innovation if is_followed else jump.lead[j])
        doubt = 0.0 if is_followed else min(doubt * (1.0 + DOUBT_GROWTH) + gain * gain * variance, 1e300)
        jump.last[j] = value if starts | is_followed else last
        jump.lead[j], jump.doubt[j] = 0.0 if starts else lead, moments.sd[j] ** 2 if starts else doubt


@step
def _adapt(jump: Jump, row: Row, j: int, innovation: float, gain: float) -> None:
    size_sq = min(innovation * innovation * row.jump_precision[j] * _youth(jump, j), 1.5**2)
    sign = math.copysign(np.sqrt(np.float32(size_sq)), innovation)
    rate = max(2.0 * one_over(jump.count[j] + FEWEST), ADAPTATION_RATE)
    jump.gain[j] = max(min(gain + rate * sign * jump.last_sign[j], 1.0), LEAST_GAIN)
    jump.slope[j] += ADAPTATION_RATE * gain * gain * innovation
    jump.last_sign[j] = sign


@step
def settle(jump: Jump, moments: Moments, j: int) -> None:
    """After a new normal: expect the mean, with all its doubt."""
    jump.last[j], jump.lead[j] = moments.origin[j], moments.mean[j]
    jump.doubt[j] = moments.sd[j] ** 2


@step
def correlation_time(jump: Jump, variance: float, j: int) -> float:
    """The rows that it takes the feature to move through its range, less those that noise would show."""
    return max(variance / jump.variance[j] - 2.0, 0.0) if jump.variance[j] > 0 else 0.0
