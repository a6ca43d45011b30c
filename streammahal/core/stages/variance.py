"""The running variance of a signal whose mean is zero. Jumps and shifts are measured against one."""

from streammahal.compiling.jit import step
from streammahal.core.tuning import VARIANCE_CLIP

FEWEST = 10
"""Values that such a variance needs before it judges or clips."""


@step
def updated(variance: float, signal: float, count: float, least: float) -> float:
    """`count` includes this value. Bursts are clipped, not left out: a bursty signal gets a wide variance."""
    square = signal * signal
    if count > FEWEST:
        square = min(square, VARIANCE_CLIP**2 * max(variance, least))
    return variance + (square - variance) / count
