"""The stream's time, which says what windows are still open.

It is the latest time among the records, as long as that moves in usual steps. A record that leaps further
is believed only if most of those after it agree, so one wrong clock closes no one's windows.
All times are in microseconds, and window n starts at n times its width.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streammahal.arrays import Ints
from streammahal.compiling.jit import in_place, step

NEVER, FOREVER = -(2**62), 2**62
MOST_VOTES = 1000
"""A leap in time is believed once later records confirm it by a margin of one window's count, up to this.

After this many consecutive records from before the horizon, the stream's time goes back to theirs.
"""
MOST_UNDECIDED = 100_000

# What becomes of a record.
KEPT, LATE, WILD = range(3)

CLOCK = np.dtype(
    [
        ("time", "i8"),
        ("first_open", "i8"),  # all windows before this one are closed
        ("step", "i8"),  # the time's last advance
        ("step_before", "i8"),
        ("count", "i8"),  # of the votes since the time entered its present window
        ("count_before", "i8"),
        ("behind", "i8"),  # records in a row from beyond the horizon in the past
        ("last_position", "i8"),
        ("last_time", "i8"),
    ]
)
Clocks = NDArray[np.void]


class Limits(NamedTuple):
    width: int
    lateness: int
    horizon: int
    """A record this far ahead is wild, unless those after it agree."""


def new_clock() -> Clocks:
    clocks = np.zeros(1, CLOCK)
    clocks["time"] = clocks["first_open"] = clocks["last_time"] = clocks["last_position"] = NEVER
    return clocks


@in_place
def follow(
    clocks: Clocks, limits: Limits, times: Ints, positions: Ints, quiet: int, fates: Ints
) -> tuple[int, bool]:
    """Mark records KEPT, LATE or WILD. Returns how many, and whether the time went back at the next.

    `quiet` is how long the stream has been quiet by the wall clock, or FOREVER if it has ended.
    """
    clock, row = clocks[0], 0
    if clock.time == NEVER and not _start(clock, limits, times, positions, quiet > 0):
        return row, False
    expected = clock.time + (quiet if quiet < FOREVER else 0)
    while row < len(times):
        time = times[row]
        usual_step = max(limits.lateness, limits.width // 10, 2 * min(clock.step, clock.step_before))
        usual = max(clock.time + min(usual_step, limits.horizon), expected + limits.lateness)
        if time <= usual:
            _advance(clock, limits, time)
            clock.count += positions[row] != clock.last_position or time != clock.last_time
        else:
            needed = min(max(clock.count, clock.count_before, 2), MOST_VOTES)
            lead, earliest = _vote(times, positions, row, usual, needed)
            if lead == needed or (quiet == FOREVER and lead > 1):
                _advance(clock, limits, earliest)
                continue
            if lead and quiet < FOREVER:
                return row, False
        if positions[row] != clock.last_position:
            clock.behind = clock.behind + 1 if time < clock.time - limits.horizon else 0
            if clock.behind > MOST_VOTES:
                return row, True
        is_wild = time > clock.time + limits.horizon
        fates[row] = LATE if time // limits.width < clock.first_open else WILD if is_wild else KEPT
        clock.last_position, clock.last_time = positions[row], time
        row += 1
    return row, False


@step
def _has_vote(times: Ints, positions: Ints, row: int) -> bool:
    """The readings that one message has for one time have one vote."""
    return bool(positions[row] != positions[row - 1] or times[row] != times[row - 1])


@step
def _start(clock: Any, limits: Limits, times: Ints, positions: Ints, cannot_wait: bool) -> bool:
    """Start at the earliest of the first three times, unless it lies far before the other two."""
    least = middle = greatest = FOREVER
    for row in range(len(times)):
        if row == 0 or _has_vote(times, positions, row):
            greatest = max(middle, times[row])
            least, middle = min(least, times[row]), min(middle, max(least, times[row]))
        if greatest < FOREVER:
            least = middle if greatest - middle <= limits.horizon < middle - least else least
        if greatest < FOREVER or (cannot_wait and row == len(times) - 1):
            _advance(clock, limits, least)
            clock.step = clock.step_before = 0
            return True
    return False


@step
def _vote(times: Ints, positions: Ints, first: int, usual: int, needed: int) -> tuple[int, int]:
    """Count times after `usual` as +1 and others as -1, until the sum is 0 or `needed`.

    Returns that sum, and the earliest of the times after `usual`.
    """
    lead, earliest = 1, times[first]
    for row in range(first + 1, len(times)):
        agrees = times[row] > usual
        earliest = min(earliest, times[row]) if agrees else earliest
        if _has_vote(times, positions, row):
            lead += 1 if agrees else -1
        if row - first == MOST_UNDECIDED:
            lead = needed
        if lead in (0, needed):
            break
    return lead, earliest


@step
def _advance(clock: Any, limits: Limits, time: int) -> None:
    if time > clock.time:
        period = max(limits.width, limits.lateness)
        if time // period > clock.time // period:
            clock.count_before, clock.count = clock.count, 0
        clock.step_before, clock.step = clock.step or time - clock.time, time - clock.time
        clock.time, clock.first_open = time, max(clock.first_open, (time - limits.lateness) // limits.width)
