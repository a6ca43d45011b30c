"""The stream's own clock, and how often each key reports by it.

The clock is not the records' time, which may be wild, late, or set apart on each device. It is made of
the steps that keys take in their own times: a key last heard at c, whose time has moved on by d, sets the
clock to at least c + d. A step far longer than the key's usual ones counts for nothing, so neither one wild
time nor a pause of the whole stream moves the clock. Without times, each step is 1.
"""

import math
from typing import Any

import numpy as np

from streammahal.alerts.episodes import NONE, Table
from streammahal.arrays import Floats, Ints
from streammahal.compiling.jit import in_place, routine, step

LATE_GAPS = 8
"""A key is late after this many of its longest recent gaps."""
REGULAR_TURNS = 30
"""To be regular, a key must have reported this many times with other keys in between."""
REGULAR_GAPS = 20
"""To be regular, a key's longest recent gap must be at most this multiple of its mean gap."""
USUAL_STEPS = 4
"""A step counts if it is at most this multiple of the key's longest recent step, or of its last one."""
_GAP_DECAY, _STEP_DECAY = 0.999, 0.98
_SPACING_RECORDS = 256
_ROWS_TO_CHANGE_CLOCKS = 100
_KEYS_SWEPT_A_ROW = 16

# UNHEARD is a slot with no record yet. A GONE key stopped without a page, and a SILENT one with.
UNHEARD, REPORTING, LATE, SILENT, GONE, RETIRED = range(6)

CLOCK = np.dtype(
    [
        ("rows", "i8"),
        ("keys", "i8"),
        ("now", "f8"),
        ("gap", "f8"),  # the longest recent advance
        ("due", "f8"),  # no key is due before this
        ("next_sweep", "i8"),
        ("resumed_row", "i8"),  # the first after the whole stream last paused
        ("position", "i8"),  # of the last record
        ("time", "f8"),
        ("other_rows", "i8"),  # consecutive records that contradict `is_timed`
        ("is_timed", "?"),
        ("is_started", "?"),
        ("is_silent", "?"),
    ],
    align=True,
)

PACE = np.dtype(
    [
        ("row", "i8"),  # these three are of the key's last record
        ("position", "i8"),
        ("time", "f8"),
        ("born", "f8"),  # these four are by the stream's clock
        ("seen", "f8"),
        ("due", "f8"),
        ("gap", "f4"),  # the longest recent one
        ("longest_step", "f4"),  # these three are by the key's own times
        ("last_step", "f4"),
        ("spacing", "f4"),
        ("steps", "i4"),
        ("turns", "i4"),
        ("stage", "u1"),
        ("is_regular", "?"),
    ],
    align=True,
)


@in_place
def follow(
    clocks: Table,
    paces: Table,
    slots: Ints,
    positions: Ints,
    times: Floats,
    evicting: Ints,
    first: int,
    retire_after: float,
    spacing: Floats,
) -> int:
    """Follow rows from `first`, and fill in their keys' `spacing`. Return the row after which a key is due.

    That is the number of rows if none is.
    """
    clock, evicted = clocks[0], 0
    for row in range(first, len(slots)):
        clock.position, spacing[row] = positions[row], 0.0
        if slots[row] == NONE:
            clock.rows += 1
            continue
        pace, time, before = paces[slots[row]], times[row], clock.now
        clock.keys = max(clock.keys, slots[row] + 1)
        if clock.is_started and clock.is_timed != math.isnan(time):
            clock.other_rows = 0
        else:
            _choose_clock(clock, paces, time, retire_after)
        is_evicting = evicted < len(evicting) and evicting[evicted] == row
        evicted += is_evicting
        if is_evicting or pace.stage == UNHEARD:
            _admit(pace, clock.now)
        else:
            _hear(clock, pace, time)
        _expect(pace, clock.now, retire_after)
        pace.row, pace.position = clock.rows, positions[row]
        if not math.isnan(time):
            pace.time = clock.time = time
        spacing[row] = pace.spacing
        clock.rows += 1
        clock.due = min(clock.due, pace.due)
        if clock.now > before:
            clock.gap = max(_GAP_DECAY * clock.gap, clock.now - before)
            if clock.now > clock.due and clock.rows >= clock.next_sweep and _sweep(clock, paces):
                return row
    return len(slots)


@routine
def _choose_clock(clock: Any, paces: Table, time: float, retire_after: float) -> None:
    """Switch between the records' times and their order, and forget the gaps measured the other way."""
    clock.other_rows += 1
    if not clock.is_started or clock.other_rows == _ROWS_TO_CHANGE_CLOCKS:
        clock.is_started, clock.is_timed, clock.other_rows = True, not math.isnan(time), 0
        clock.gap, clock.time = 0.0, math.nan
        for slot in range(clock.keys):
            if paces[slot].stage <= LATE:
                paces[slot].stage, paces[slot].due = UNHEARD, clock.now + retire_after


@step
def _admit(pace: Any, now: float) -> None:
    pace.time = math.nan
    pace.longest_step = pace.last_step = pace.spacing = 0.0
    pace.born, pace.gap, pace.turns, pace.steps = now, 0.0, 0, 0


@step
def _hear(clock: Any, pace: Any, time: float) -> None:
    clock.now = max(clock.now, pace.seen + (_step(clock, pace, time) if clock.is_timed else 1.0))
    gap = clock.now - pace.seen
    if pace.stage >= GONE:  # a key that comes back counts as a new one
        pace.born, pace.turns = clock.now, 0
    elif gap > 0:
        if pace.row != clock.rows - 1:
            pace.turns, pace.gap = min(pace.turns + 1, 2**30), _GAP_DECAY * pace.gap
        # One outage must not make a regular key's next one look usual.
        pace.gap = max(pace.gap, min(gap, 2 * pace.gap) if pace.turns > REGULAR_TURNS else gap)


@step
def _expect(pace: Any, now: float, retire_after: float) -> None:
    """Set when the key is next due. Keys that do not take turns, as in a sorted file, are never regular."""
    is_even = pace.gap * pace.turns <= REGULAR_GAPS * (now - pace.born)
    pace.stage, pace.seen, pace.is_regular = REPORTING, now, pace.turns >= REGULAR_TURNS and is_even
    pace.due = now + LATE_GAPS * pace.gap + (0.0 if pace.is_regular else retire_after)


@step
def _step(clock: Any, pace: Any, time: float) -> float:
    """How far the key's own time has moved; 0 if that is unusual."""
    moved: float = time - pace.time
    if math.isnan(moved):
        return 0.0
    is_usual = abs(moved) <= USUAL_STEPS * pace.longest_step or 0 < moved <= USUAL_STEPS * pace.last_step
    if moved:
        pace.last_step = moved
        pace.longest_step = max(_STEP_DECAY * pace.longest_step, moved if is_usual else 0.0)
    if is_usual:
        pace.steps = min(pace.steps + 1, _SPACING_RECORDS)
        pace.spacing += (moved - pace.spacing) / pace.steps
        return moved
    if moved > 0:
        pace.longest_step = min(2 * pace.longest_step, moved)  # so that steps that recur become usual
        if time - clock.time > LATE_GAPS * clock.gap:
            clock.resumed_row = clock.rows
    return 0.0


@routine
def _sweep(clock: Any, paces: Table) -> bool:
    """Whether a key is due. Sweeps are spaced out, so that they cost O(1) a row."""
    clock.next_sweep, clock.due = clock.rows + clock.keys // _KEYS_SWEPT_A_ROW, math.inf
    for slot in range(clock.keys):
        clock.due = min(clock.due, paces[slot].due)
    return bool(clock.now > clock.due)
