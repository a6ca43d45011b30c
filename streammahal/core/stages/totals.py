"""Running totals, judged by their rate.

    rate = (reading - last reading) / (now - last time)

A feature is a total once it has risen RISES times and never fallen. A fall to near zero is a restart,
and gives no rate. Any other fall costs FALL_COST rises; with none left, the feature is a gauge for good.
"""

import math

from streammahal.compiling.jit import by_feature, step
from streammahal.core.blocks import Block, Flags, Singles, Vector
from streammahal.core.row import Row

RISES = 8.0
FALL_COST = 50
MOST_RISES = 4 * FALL_COST
RESTART_SHARE = 0.1


class Totals(Block):
    last: Vector
    last_time: Vector
    rises: Singles
    has_last: Flags
    is_total: Flags
    is_gauge: Flags


@step
def to_rates(totals: Totals, row: Row) -> None:
    if _as_gauges(totals, row):
        _as_rates(totals, row)


@by_feature
def _as_gauges(totals: Totals, row: Row) -> bool:
    """Returns whether any feature is a total after all."""
    count = 0
    for j in range(row.width):
        row.before[j], row.span[j] = 0.0, 1.0
        count += totals.is_total[j]
    return count > 0


@by_feature
def _as_rates(totals: Totals, row: Row) -> None:
    now = row.now
    for j in range(row.width):
        last, span = totals.last[j], now - totals.last_time[j]
        has_rate = totals.has_last[j] & (span > 0) & (not _restarts(totals, j, row.value[j]))
        if totals.is_total[j]:
            row.before[j], row.span[j] = last, span
            row.value[j] = (row.value[j] - last) / span if has_rate else math.nan


@step
def _restarts(totals: Totals, j: int, reading: float) -> bool:
    return totals.is_total[j] & (reading < RESTART_SHARE * totals.last[j]) & (totals.last[j] > 0)


@step
def follow(totals: Totals, row: Row, j: int, learns: bool) -> bool:
    """Returns whether the feature has just become a total, or ceased to be one."""
    reading, was_total = row.reading[j], totals.is_total[j]
    if totals.is_gauge[j] or not row.has_reading[j]:
        return False
    if totals.has_last[j] and was_total and row.now == totals.last_time[j]:
        return False  # its rise goes to the next row that has a later time
    if totals.has_last[j] and _restarts(totals, j, reading):
        totals.has_last[j] = False  # the fall may be a failed read, so the next rise is not trusted either
        return False
    if totals.has_last[j] and learns and row.now >= totals.last_time[j]:
        change = 1 if reading > totals.last[j] else -FALL_COST if reading < totals.last[j] else 0
        totals.rises[j] = min(totals.rises[j] + change, MOST_RISES)
        totals.is_gauge[j] = change < 0 and totals.rises[j] < 0
        totals.is_total[j] = not totals.is_gauge[j] and (was_total or totals.rises[j] >= RISES)
    totals.last[j], totals.last_time[j], totals.has_last[j] = reading, row.now, True
    return totals.is_total[j] != was_total
