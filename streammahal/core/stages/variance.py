"""The running variance of a signal whose mean is zero. Jumps and shifts are measured against one."""

import numpy as np

from streammahal.compiling.jit import step
from streammahal.core.tuning import VARIANCE_CLIP

FEWEST = 10
"""Values that such a variance needs before it judges or clips."""


@step
def one_over(count: float) -> float:
    """In single precision, where dividing is several times quicker."""
    return float(np.float32(1.0) / np.float32(count))


@step
def updated(variance: float, signal: float, count: float, least: float) -> float:
    """`count` includes this value. Bursts are clipped, not left out: a bursty signal gets a wide variance."""
    square = signal * signal
    if count > FEWEST:
        square = min(square, VARIANCE_CLIP**2 * max(variance, least))
    return variance + (square - variance) * one_over(count)
