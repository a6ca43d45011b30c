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
from streammahal.core.lanes import ahead
from streammahal.core.linear import add_multiple, clear, copy_multiple, sum_of
from streammahal.core.row import DEVIATION, Row
from streammahal.core.stages import profiles as profile
from streammahal.core.stages.profiles import (
    DAY,
    PERIOD,
    SLOTS,
    WEEK,
    Profiles,
    Slot,
    index_of,
    look_up,
    slot_of,
)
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


@step
def expect(profiles: Profiles, rules: Rules, row: Row) -> None:
    """A feature's season is NaN at a time for which its profile has nothing, so it is not judged."""
    _calendar(profiles, _slot(_local_time(profiles, row), DAY_SLOT), row, row.daily, row.season)
    clear(row.periodic, row.width)
    if _has_period(rules, row):
        look_up(profiles, PERIOD, index_of(PERIOD, _period_slot(profiles, rules, row)), row.periodic)
        add_multiple(row.season, 1.0, row.periodic, row.width)


@routine
def _calendar(profiles: Profiles, day_slot: float, row: Row, daily: Vector, calendar: Vector) -> None:
    day = index_of(DAY, day_slot)
    look_up(profiles, DAY, day, daily)
    copy_multiple(calendar, 1.0, daily, row.width)
    if profile.is_in_use(profiles, WEEK):
        weekly, total, known = (
            row.cycle_spare,
            ahead(row.cycle_spare, row.width),
            ahead(row.cycle_spare, 2 * row.width),
        )
        look_up(profiles, WEEK, index_of(WEEK, _slot(day_slot, DAY_SLOTS_IN_WEEK_SLOT)), weekly)
        clear(total, 2 * row.width)
        for offset in range(DAY_SLOTS_IN_WEEK_SLOT):
            _add_slot(slot_of(profiles, DAY, day - day % DAY_SLOTS_IN_WEEK_SLOT + offset), total, known)
        _add_detail(profiles, slot_of(profiles, DAY, day), weekly, total, known, calendar)


@by_feature
def _add_slot(slot: Slot, total: Vector, known: Vector) -> None:
    for j in range(slot.width):
        total[j], known[j] = total[j] + slot.value[j], known[j] + (slot.trust[j] > 0)


@by_feature
def _add_detail(
    profiles: Profiles, day: Slot, weekly: Vector, total: Vector, known: Vector, calendar: Vector
) -> None:
    for j in range(profiles.width):
        detail = day.value[j] - total[j] / known[j] if profiles.in_use[j] & (day.trust[j] > 0) else 0.0
        calendar[j] = weekly[j] + detail if profiles.in_use[WEEK * profiles.width + j] else calendar[j]


@routine
def shortest_upset(profiles: Profiles, rules: Rules, row: Row) -> float:
    """The rows in the shortest cycle of a feature whose level is odd; infinity if there is none."""
    shortest = math.inf
    for cycle, length in enumerate((DAY_SLOT * SLOTS[DAY], WEEK_SLOT * SLOTS[WEEK], rules.period)):
        for j in range(row.size):
            if (
                profiles.in_use[cycle * row.width + j]
                and abs(row.signal_sq[DEVIATION * row.width + j]) > ODD_SQ
            ):
                shortest = min(shortest, length)
    return shortest / row.pace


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


@step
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
        _anchor(profiles, cycle, row, moments)
    index = index_of(cycle, slot)
    profiles.rows[cycle] += profiles.compared[cycle] > 0 or not profiles.rows[cycle]
    _prepare_input(profiles, cycle, row, moments)
    profile.gather(profiles, cycle, index, row.cycle_input, row.cycle_rival)


@by_feature
def _anchor(profiles: Profiles, cycle: int, row: Row, moments: Moments) -> None:
    """A feature's profile begins with the first slot in which it is warm."""
    for j in range(row.width):
        at = cycle * row.width + j
        if (not profiles.has_anchor[at]) & (moments.role[j] != 0):
            profiles.anchor[at], profiles.has_anchor[at] = (
                row.offset[j] + row.unit[j] * moments.origin[j],
                True,
            )


@by_feature
def _prepare_input(profiles: Profiles, cycle: int, row: Row, moments: Moments) -> None:
    """The calendar and the period each learn what the other leaves, and the day what the week leaves.

    A cycle that is in use leaves a mode's level to the mode. One that is not may turn out to explain it.
    """
    for j in range(row.width):
        at, season, periodic, daily = cycle * row.width + j, row.season[j], row.periodic[j], row.daily[j]
        week = WEEK * row.width + j
        beside_day = season - daily + (profiles.anchor[week] - profiles.anchor[j])
        is_detail = (cycle == DAY) & profiles.in_use[week] & (not math.isnan(beside_day))
        others = season - periodic if cycle == PERIOD else beside_day if is_detail else periodic
        keeps_modes = profiles.in_use[at] & (not row.restarts[j])
        row.cycle_input[j] = row.value[j] - others - keeps_modes * _level_of_mode(row, moments, j)
        row.cycle_rival[j] = daily if (cycle == WEEK) & (not math.isnan(daily)) else 0.0


@step
def _level_of_mode(row: Row, moments: Moments, j: int) -> float:
    """How far the row's mode lies from the first."""
    return row.offset[j] + (row.unit[j] - 1.0) * (moments.origin[j] + moments.mean[j])


@routine
def _move_on(
    profiles: Profiles, cycle: int, elapsed: float, length: float, row: Row, moments: Moments
) -> None:
    if cycle == DAY and math.isnan(row.utc_offset):
        _watch_clocks(profiles, row, min(elapsed / HOUR, 1.0))
    profile.close_slot(profiles, cycle, elapsed / (length * SLOTS[cycle]), row.is_in_fault)
    if profile.is_review_due(profiles, cycle):
        profiles.progress[cycle] = profiles.compared[cycle] = profiles.rows[cycle] = 0.0
        for j in range(row.size):
            only_detail = cycle == DAY and profiles.in_use[WEEK * row.width + j]
            at = cycle * row.width + j
            error_share = profiles.error_with[at] / profiles.error_without[at]
            if profile.review(profiles, cycle, j) and not only_detail:
                _start_afresh(profiles, at, error_share, row, moments, j)


@step
def _start_afresh(
    profiles: Profiles, at: int, error_share: float, row: Row, moments: Moments, j: int
) -> None:
    """Say what the moments are to expect of a feature that has begun or ceased to use a cycle."""
    variance = (row.unit[j] * moments.sd[j]) ** 2
    row.restarts[j], row.is_revised, row.fresh_mean[j] = True, True, profiles.anchor[at]
    if profiles.in_use[at]:
        row.fresh_variance[j] = max(profiles.variance[at], variance * min(error_share, 1.0))
    else:
        row.fresh_mean[j] += profiles.slow_without[at] + _level_of_mode(row, moments, j)
        row.fresh_variance[j] = variance if error_share < USELESS else 0.0


@step
def _watch_clocks(profiles: Profiles, row: Row, hours: float) -> None:
    as_it_is = _misfit(profiles, row, 0.0)
    for way in range(2):
        change, evidence = HOUR if way else -HOUR, profiles.clock_evidence[way]
        if (as_it_is > ODD_SQ or evidence > 0) and abs(profiles.clock_change + change) <= HOUR:
            shifted = _misfit(profiles, row, change)
            gain = -shifted if shifted > ODD_SQ else as_it_is - shifted if as_it_is > ODD_SQ else 0.0
            profiles.clock_evidence[way] = max(evidence + hours * (gain - 0.5), 0.0)
        if profiles.clock_evidence[way] > CLOCK_EVIDENCE * (1.0 + profiles.clock_changes):
            profiles.clock_change += change
            profiles.clock_changes += 1
            profiles.clock_evidence[0] = profiles.clock_evidence[1] = 0.0
    profiles.clock_changes *= 1.0 - hours / CHANGE_MEMORY_HOURS


@routine
def _misfit(profiles: Profiles, row: Row, change: float) -> float:
    """The mean z^2 of the day's closing slot, against the calendar of `change` seconds later."""
    day_slot, z_sq, calendar = profiles.slot[DAY] + change / DAY_SLOT, row.cycle_input, row.cycle_rival
    # The slot holds what the week leaves, so it is expected to be the day's value plus the calendar's change.
    _calendar(profiles, profiles.slot[DAY], row, z_sq, calendar)
    if change:
        add_multiple(z_sq, -1.0, calendar, row.width)
        _calendar(profiles, day_slot, row, calendar, calendar)
        add_multiple(z_sq, 1.0, calendar, row.width)
    features = _measure_slot(profiles, slot_of(profiles, DAY, index_of(DAY, day_slot)), change != 0, z_sq)
    return sum_of(z_sq, row.width) / max(features, 1)


@by_feature
def _measure_slot(profiles: Profiles, day: Slot, is_shifted: bool, values: Vector) -> int:
    """Turn the expected `values` into z^2. Returns how many features have one."""
    features = 0
    for j in range(profiles.width):
        week = WEEK * profiles.width + j
        is_weekly = profiles.in_use[week]
        usual_error = max(is_weekly * profiles.usual_error[week], (not is_weekly) * profiles.usual_error[j])
        error = profiles.total[j] / profiles.count[j] - values[j]
        z_sq = (error / (1.25 * usual_error)) ** 2 if error else 0.0
        is_new = is_shifted & (day.trust[j] == 1)  # so perhaps today's own
        counts = (is_weekly | profiles.in_use[j]) & (profiles.count[j] > 0)
        values[j] = counts * (z_sq if (z_sq < FARTHEST_SQ) & (not is_new) else FARTHEST_SQ)
        features += counts
    return features


@step
def forget_feature(profiles: Profiles, rules: Rules, j: int) -> None:
    forget(profiles, j)
    profile.forget_slots(profiles, PERIOD + (rules.period > 0), j)
