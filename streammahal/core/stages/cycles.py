"""What the time of day, the day of the week and `period` add to each feature.

    season = calendar + period's profile
    calendar = the week's profile + the day's detail within that half hour, or else the day's profile

Each part counts only for features that use it (see `profiles`). Profiles learn from every row, flagged or
not, since a new habit is flagged at first. A row that comes late is judged, but teaches no profile.

With no time zone, clocks are taken to have changed once odd readings have fitted the profile of an hour
earlier or later for more than an hour in all: a CUSUM of z^2 as it is, less z^2 when shifted.
"""

import math

import numpy as np

from streammahal.compiling.jit import by_feature, routine, step
from streammahal.core.block_views import forget
from streammahal.core.blocks import Vector
from streammahal.core.linear import add_multiple, clear, copy_multiple
from streammahal.core.row import Row
from streammahal.core.stages import profiles as profile
from streammahal.core.stages.profiles import DAY, PERIOD, SLOTS, WEEK, Profiles, index_of, look_up, slot_of
from streammahal.core.state import Moments, Rules

HOUR = 3600.0
DAY_SLOT, WEEK_SLOT = 300.0, 1800.0
DAY_SLOTS_IN_WEEK_SLOT = 6
MOST_LATE = 10
"""After this many late rows in a row, it is the clock that went back."""
CHANGE_MEMORY_HOURS = 1000.0
USELESS = 100.0
"""A profile with this many times the error of none has made the variance useless too."""
ODD_SQ, FARTHEST_SQ = 6.0, 25.0
CLOCK_EVIDENCE = 1.2 * FARTHEST_SQ


@step
def _local_time(profiles: Profiles, row: Row) -> float:
    """Counted from the first offset, so that a profile stays in place when a time zone is added."""
    is_zoned = profiles.has_first_offset and abs(row.utc_offset) < math.inf
    return row.now + (row.utc_offset - profiles.first_offset if is_zoned else profiles.clock_change)


@step
def _slot(time: float, length: float) -> float:
    return float(np.floor(time / length))


@step
def _has_period(rules: Rules, row: Row) -> bool:
    return rules.period > 0 and (row.is_dated or not rules.period_needs_times)


@step
def _period_slot(profiles: Profiles, rules: Rules, row: Row) -> float:
    return _slot(_local_time(profiles, row) * SLOTS[PERIOD], rules.period)


@routine
def expect(profiles: Profiles, rules: Rules, row: Row) -> None:
    """A feature's season is NaN at a time for which its profile has nothing, so it is not judged."""
    day_slot = _slot(_local_time(profiles, row), DAY_SLOT)
    day, week = index_of(DAY, day_slot), index_of(WEEK, _slot(day_slot, DAY_SLOTS_IN_WEEK_SLOT))
    _look_up_row(profiles, DAY, day, row.daily)
    clear(row.periodic, row.width)
    if _has_period(rules, row):
        _look_up_row(profiles, PERIOD, index_of(PERIOD, _period_slot(profiles, rules, row)), row.periodic)
    copy_multiple(row.season, 1.0, row.daily, row.width)
    add_multiple(row.season, 1.0, row.periodic, row.width)
    for j in range(row.size):
        if profiles.in_use[WEEK * row.width + j]:
            row.season[j] = _weekly(profiles, day, week, j) + row.periodic[j]


@step
def _look_up_row(profiles: Profiles, cycle: int, index: int, values: Vector) -> None:
    if not profile.look_up_all(profiles, cycle, index, values):
        for j in range(profiles.size):
            if profiles.in_use[cycle * profiles.width + j]:
                values[j] = look_up(profiles, cycle, index, j)


@routine
def _weekly(profiles: Profiles, day: int, week: int, j: int) -> float:
    level = look_up(profiles, WEEK, week, j)
    if not (profiles.in_use[j] and slot_of(profiles, DAY, day).trust[j]):
        return level
    first, total, known = day - day % DAY_SLOTS_IN_WEEK_SLOT, 0.0, 0
    for index in range(first, first + DAY_SLOTS_IN_WEEK_SLOT):
        slot = slot_of(profiles, DAY, index)
        total, known = total + slot.value[j], known + (slot.trust[j] > 0)
    return level + slot_of(profiles, DAY, day).value[j] - total / known


@routine
def learn(profiles: Profiles, rules: Rules, row: Row, moments: Moments) -> bool:
    """Marks the features whose cycles changed in `row.restarts`. Returns whether the clocks changed."""
    if abs(row.utc_offset) < math.inf:
        if not profiles.has_first_offset:
            profiles.first_offset, profiles.has_first_offset = row.utc_offset - profiles.clock_change, True
        profiles.clock_change = row.utc_offset - profiles.first_offset
    change, time = profiles.clock_change, _local_time(profiles, row)
    if row.is_dated:
        _learn_cycle(profiles, DAY, _slot(time, DAY_SLOT), DAY_SLOT, row, moments)
        _learn_cycle(profiles, WEEK, _slot(time, WEEK_SLOT), WEEK_SLOT, row, moments)
    if _has_period(rules, row):
        slot = _period_slot(profiles, rules, row)
        _learn_cycle(profiles, PERIOD, slot, rules.period / SLOTS[PERIOD], row, moments)
    return profiles.clock_change != change


@routine
def _learn_cycle(
    profiles: Profiles, cycle: int, slot: float, length: float, row: Row, moments: Moments
) -> None:
    if slot < profiles.slot[cycle] and profiles.late_rows[cycle] < MOST_LATE:
        profiles.late_rows[cycle] += 1
        return
    profiles.late_rows[cycle] = 0.0
    if slot != profiles.slot[cycle]:
        # A gap in the stream brings the next review no nearer.
        elapsed = min(abs(slot - profiles.slot[cycle]) * length, length + 3.0 * row.pace)
        _move_on(profiles, cycle, elapsed, length, row, moments)
        profiles.slot[cycle] = slot
    index = index_of(cycle, slot)
    profiles.rows[cycle] += profiles.compared[cycle] > 0 or not profiles.rows[cycle]
    _prepare_input(profiles, cycle, row, moments)
    profile.gather(profiles, cycle, index, row.cycle_input, row.daily)


@by_feature
def _prepare_input(profiles: Profiles, cycle: int, row: Row, moments: Moments) -> None:
    """The calendar and the period each learn what the other leaves. Only warm features have a profile."""
    for j in range(row.width):
        at = cycle * row.width + j
        if (not profiles.has_anchor[at]) & (moments.role[j] != 0):
            profiles.anchor[at] = row.offset[j] + row.unit[j] * moments.origin[j]
            profiles.has_anchor[at] = True
        others = row.season[j] - row.periodic[j] if cycle == PERIOD else row.periodic[j]
        row.cycle_input[j] = row.value[j] - others


@routine
def _move_on(
    profiles: Profiles, cycle: int, elapsed: float, length: float, row: Row, moments: Moments
) -> None:
    if cycle == DAY and math.isnan(row.utc_offset):
        _watch_clocks(profiles, min(elapsed / HOUR, 1.0))
    profile.close_slot(profiles, cycle, elapsed / (length * SLOTS[cycle]))
    if profile.is_review_due(profiles, cycle):
        profiles.progress[cycle] = profiles.compared[cycle] = profiles.rows[cycle] = 0.0
        for j in range(row.size):
            only_detail = cycle == DAY and profiles.in_use[WEEK * row.width + j]
            at = cycle * row.width + j
            error_share = profiles.error_with[at] / profiles.error_without[at]
            if profile.review(profiles, cycle, j) and not only_detail:
                _start_afresh(profiles, at, error_share, row, j, (row.unit[j] * moments.sd[j]) ** 2)


@step
def _start_afresh(profiles: Profiles, at: int, error_share: float, row: Row, j: int, variance: float) -> None:
    """Say what the moments are to expect of a feature that has begun or ceased to use a cycle."""
    row.restarts[j], row.is_revised, row.fresh_mean[j] = True, True, profiles.anchor[at]
    if profiles.in_use[at]:
        row.fresh_variance[j] = max(profiles.variance[at], variance * min(error_share, 1.0))
    else:
        row.fresh_mean[j] += profiles.slow_without[at]
        row.fresh_variance[j] = variance if error_share < USELESS else 0.0


@step
def _watch_clocks(profiles: Profiles, hours: float) -> None:
    as_it_is = _misfit(profiles, 0.0)
    for way in range(2):
        change, evidence = HOUR if way else -HOUR, profiles.clock_evidence[way]
        if (as_it_is > ODD_SQ or evidence > 0) and abs(profiles.clock_change + change) <= HOUR:
            shifted = _misfit(profiles, change)
            gain = -shifted if shifted > ODD_SQ else as_it_is - shifted if as_it_is > ODD_SQ else 0.0
            profiles.clock_evidence[way] = max(evidence + hours * (gain - 0.5), 0.0)
        if profiles.clock_evidence[way] > CLOCK_EVIDENCE * (1.0 + profiles.clock_changes):
            profiles.clock_change += change
            profiles.clock_changes += 1
            profiles.clock_evidence[0] = profiles.clock_evidence[1] = 0.0
    profiles.clock_changes *= 1.0 - hours / CHANGE_MEMORY_HOURS


@routine
def _misfit(profiles: Profiles, change: float) -> float:
    """The mean z^2 of the day's closing slot, against the calendar of `change` seconds later."""
    day_slot, total, features = profiles.slot[DAY] + change / DAY_SLOT, 0.0, 0
    day, week = index_of(DAY, day_slot), index_of(WEEK, _slot(day_slot, DAY_SLOTS_IN_WEEK_SLOT))
    for j in range(profiles.size):
        at = WEEK * profiles.width + j if profiles.in_use[WEEK * profiles.width + j] else j
        if profiles.in_use[at] and profiles.count[j]:
            season = look_up(profiles, DAY, day, j) if at == j else _weekly(profiles, day, week, j)
            error = (
                profiles.total[j] / profiles.count[j] - (profiles.anchor[at] - profiles.anchor[j]) - season
            )
            is_new = change != 0 and slot_of(profiles, DAY, day).trust[j] == 1  # so perhaps today's own
            z_sq = math.inf if is_new else (error / (1.25 * profiles.usual_error[at])) ** 2 if error else 0.0
            total, features = total + (z_sq if z_sq < FARTHEST_SQ else FARTHEST_SQ), features + 1
    return total / max(features, 1)


@step
def forget_feature(profiles: Profiles, rules: Rules, j: int) -> None:
    forget(profiles, j)
    profile.forget_slots(profiles, PERIOD + (rules.period > 0), j)
