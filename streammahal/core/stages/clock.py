"""When a row is, and how long after the one before.

    pace += (min(|step|, 3 pace) - pace) / min(steps, 50)        gap = max(|step| / pace - 1, 0)

A row with no time is taken to come one pace after the last, so a stream with no times counts in rows.
Only the step from the last row is used, so a late or wrong time affects two rows and no more.
"""

from streammahal.compiling.jit import step
from streammahal.core.blocks import Block
from streammahal.core.row import Row

PACE_STEPS = 50.0
LATEST = 1e15
"""A larger number is no time."""


class Clock(Block):
    last: float
    pace: float
    steps: float
    is_dated: bool


@step
def tell(clock: Clock, row: Row, time: float) -> None:
    has_time = abs(time) < LATEST
    row.pace = clock.pace if clock.steps > 0 else 1.0
    row.now = time if has_time else clock.last + row.pace
    row.is_dated = has_time or clock.is_dated
    row.gap = max(abs(row.now - clock.last) / row.pace - 1.0, 0.0) if clock.steps > 0 else 0.0


@step
def follow(clock: Clock, row: Row) -> None:
    elapsed = abs(row.now - clock.last)
    if clock.is_dated and elapsed > 0:
        elapsed = min(elapsed, 3.0 * clock.pace) if clock.steps > 0 else elapsed
        clock.steps = min(clock.steps + 1.0, PACE_STEPS)
        clock.pace += (elapsed - clock.pace) / clock.steps
    clock.last, clock.is_dated = row.now, row.is_dated
