"""Accepting a lasting change.

A count rises by 1 for a flagged row and falls by 1/8 for any other. Meanwhile the flagged rows are gathered.
When the count reaches `relearn_after`, they are accepted, in one of two ways.

If some feature lies apart, |gathered mean - mean| > 2 (gathered sd + sd), they become a new mode. If none
does, the present normal is widened to hold them, and all that it has learned counts as little more than a
warm-up.
"""

import math

from streammahal.compiling.jit import routine, step
from streammahal.core.blocks import Block, Flags, Singles, Vector
from streammahal.core.revise import discount, restate
from streammahal.core.row import STUCK, Row
from streammahal.core.stages import modes as mode
from streammahal.core.stages.modes import Modes
from streammahal.core.state import Moments, Work

FALL = 1 / 8
"""So a fault that takes up a ninth of the time or less is never accepted."""
FIRST_ROWS, MOST_MISFITS = 5, 10
"""Rows unlike those gathered are passed over. After so many in a row, the gathering starts again."""
LEAST_GATHERED = 20


class NewNormal(Block):
    lasted: float
    rows: float
    misfits: int
    follows_on: bool
    """Whether the last row was gathered."""
    moves: float
    count: Singles
    mean: Vector
    scatter: Vector
    """Of value - season."""
    move: Vector
    is_stuck: Flags
    """In the last row gathered."""


@step
def _patience(new: NewNormal, row: Row, moments: Moments) -> float:
    """A young model does not hold out for more rows than it rests on."""
    return min(row.relearn_after, max(moments.rows - new.lasted, moments.warm_at))


@step
def follow(new: NewNormal, row: Row, moments: Moments) -> None:
    if row.worst_ratio <= 1:
        new.lasted, new.follows_on = max(new.lasted - FALL, 0.0), False
        return
    # The first half may hold the way from the old normal to the new one.
    is_halfway = new.lasted < _patience(new, row, moments) / 2 <= new.lasted + 1
    _gather(new, row, moments, new.lasted == 0 or is_halfway)
    new.lasted += 1


@step
def is_due(new: NewNormal, row: Row, moments: Moments) -> bool:
    if not new.follows_on:
        return False
    return new.lasted >= _patience(new, row, moments) and new.rows >= min(LEAST_GATHERED, new.lasted / 2)


@routine
def _gather(new: NewNormal, row: Row, moments: Moments, starts: bool) -> None:
    new.misfits = new.misfits + 1 if new.rows >= FIRST_ROWS and not _fits(new, row, moments) else 0
    if starts or new.misfits == MOST_MISFITS:
        new.rows, new.moves, new.misfits, new.follows_on = 0.0, 0.0, 0, False
        for j in range(row.size):
            new.count[j] = new.mean[j] = new.scatter[j] = new.move[j] = 0.0
    if not new.misfits:
        new.rows, new.moves = new.rows + 1, new.moves + new.follows_on
        for j in range(row.size):
            deviation = row.value[j] - row.season[j] - new.mean[j]
            if not math.isnan(deviation):
                new.count[j] += 1
                new.mean[j] += deviation / new.count[j]
                new.scatter[j] += deviation**2 * (1.0 - 1.0 / new.count[j])
                new.is_stuck[j] = row.z_sq[STUCK * row.width + j] > row.threshold_sq[STUCK]
            if new.follows_on and row.move[j] >= 0:
                new.move[j] += (row.move[j] - new.move[j]) / new.moves
    new.follows_on = not new.misfits


@step
def _fits(new: NewNormal, row: Row, moments: Moments) -> bool:
    fits = True
    for j in range(row.size):
        variance = new.scatter[j] / new.count[j] + (row.unit[j] * moments.sd[j]) ** 2
        fits &= not (moments.role[j] and (row.value[j] - row.season[j] - new.mean[j]) ** 2 > 36.0 * variance)
    return fits


@step
def _gathered(new: NewNormal, modes: Modes, moments: Moments, j: int) -> tuple[float, float]:
    """How far the gathered mean lies from the mean, and the gathered sd, on the moments' scale."""
    offset, unit = mode.mapping(modes, moments, modes.current, j)
    gap = (new.mean[j] - offset) / unit - moments.origin[j] - moments.mean[j]
    return gap, math.sqrt(new.scatter[j] / new.count[j]) / unit


@step
def _lies_apart(new: NewNormal, modes: Modes, moments: Moments, j: int) -> bool:
    gap, sd = _gathered(new, modes, moments, j)
    if sd > 0 and moments.sd[j] == 0:
        return False  # it has never varied, so it has no scale to map onto
    return abs(gap) > 2.0 * (sd + moments.sd[j]) + 1e-14 * abs(moments.origin[j]) or new.is_stuck[j]


@routine
def accept(new: NewNormal, modes: Modes, moments: Moments, work: Work) -> bool:
    """Returns whether the present normal was widened."""
    is_mode = False
    for j in range(new.size):
        if not moments.role[j]:
            new.count[j] = 0.0
        is_mode |= new.count[j] > 0 and _lies_apart(new, modes, moments, j)
    if is_mode:
        mode.begin(modes)
        for j in range(new.size):
            if new.count[j]:
                _place(new, modes, moments, work, j)
    else:
        _widen(new, modes, moments, work)
    new.lasted, new.follows_on = 0.0, False
    return not is_mode


@step
def _place(new: NewNormal, modes: Modes, moments: Moments, work: Work, j: int) -> None:
    """Every feature is centred anew, which keeps their relations. Only one that lies apart changes unit."""
    _, unit = mode.mapping(modes, moments, modes.current, j)
    gap, sd = _gathered(new, modes, moments, j)
    lies_apart, rested = _lies_apart(new, modes, moments, j), modes.rests[modes.current * modes.width + j]
    if moments.sd[j] == 0 and sd > 0:
        restate(moments, work, j, moments.origin[j] + moments.mean[j], sd * sd)
    elif moments.sd[j] == 0 and not lies_apart:
        return
    elif lies_apart and sd > 0 and new.rows >= LEAST_GATHERED:
        # A wanderer shows little of its spread in a short while, but all of its steps.
        factor = max(sd / moments.sd[j], new.move[j] / max(modes.usual_move[j], work.floor[j], 1e-300))
        unit *= 1.0 if 0.5 < factor < 1.5 else factor
    rests = sd == 0 and (lies_apart or (rested and abs(gap) <= moments.sd[j])) and new.count[j] > 1
    mode.place(modes, moments, j, new.mean[j], unit, rests or (sd == 0 and moments.sd[j] == 0))


@step
def _widen(new: NewNormal, modes: Modes, moments: Moments, work: Work) -> None:
    discount(moments, work, 2.0 * moments.warm_at)
    stands_out = False
    for last_pass in (False, True):
        # If no feature stands out on its own, it is their relations that changed, so all are restated.
        for j in range(0 if last_pass and stands_out else new.size):
            if new.count[j]:
                gap, sd = _gathered(new, modes, moments, j)
                if last_pass or gap * gap + sd * sd > 2.0 * moments.sd[j] ** 2:
                    variance = max(gap * gap + sd * sd, moments.sd[j] ** 2)
                    restate(moments, work, j, moments.origin[j] + moments.mean[j] + gap, variance)
                    stands_out = True
