"""A few normals for one key: on and off, recipes, another unit.

A mode is an offset and a unit for each feature. They map a row onto the one scale that the moments have:

    u = (value - season - offset) / unit

A feature may also rest in a mode, as a speed does at 0. At that value it is left out of the distance.
Other modes are tried only for a row that is flagged or leaves a rest, so a usual row pays nothing for them.
"""

import math
from typing import Annotated

from streammahal.compiling.jit import by_feature, routine, step
from streammahal.core.blocks import Block, Flags, Series, Singles, Vector
from streammahal.core.moments import noise_sq
from streammahal.core.row import Row
from streammahal.core.state import Moments, Work

MODES = 4
CLEARLY_BETTER = 9.0
"""The fall in squared distance for which a row changes mode. A rest counts for as much."""
MOVE_RATE = 0.01


class Modes(Block):
    current: int
    others: int
    """Modes besides the first."""
    last_used: Annotated[Series, MODES]
    offset: Annotated[Vector, MODES]
    """For a feature at rest, its value."""
    unit: Annotated[Singles, MODES]
    """0 stands for 1."""
    rests: Annotated[Flags, MODES]
    last: Vector
    has_last: Flags
    usual_move: Vector
    """The mean size of a step from one value to the next, on the moments' scale."""


@step
def mapping(modes: Modes, moments: Moments, mode: int, j: int) -> tuple[float, float]:
    """The offset and the unit."""
    at = mode * modes.width + j
    unit = float(modes.unit[at]) if modes.unit[at] else 1.0
    return modes.offset[at] - (unit * (moments.origin[j] + moments.mean[j]) if modes.rests[at] else 0.0), unit


@by_feature
def to_common_scale(modes: Modes, moments: Moments, row: Row, work: Work) -> None:
    """Map the row by `row.mode`, into `work.row`."""
    mode, has_switched, left = row.mode, row.mode != modes.current, 0
    for j in range(row.width):
        offset, unit = mapping(modes, moments, mode, j)
        value, at, per_unit = row.value[j] - row.season[j], mode * row.width + j, 1.0 / unit
        is_resting = row.is_resting[j] = modes.rests[at] & (value == modes.offset[at])
        row.offset[j], row.unit[j], row.per_unit[j] = offset, unit, per_unit
        work.row[j] = math.nan if is_resting else (value - offset) * per_unit
        left += modes.rests[at] & (abs(value - modes.offset[at]) > 0)
        has_move = modes.has_last[j] & (not has_switched)
        row.move[j] = abs(row.value[j] - modes.last[j]) * per_unit if has_move else math.nan
        row.usual_move[j] = modes.usual_move[j]
    row.has_switched, row.has_left_rest = has_switched, left > 0


@routine
def best_fit(modes: Modes, moments: Moments, row: Row, limit_sq: float) -> int:
    """The mode that the row is in. Correlations are ignored, since modes lie far apart."""
    best, least = modes.current, _misfit(modes, moments, row, modes.current) - CLEARLY_BETTER
    for mode in range(modes.others + 1):
        misfit = _misfit(modes, moments, row, mode)
        if misfit <= min(least, limit_sq) and mode != modes.current:
            best, least = mode, misfit
    return best


@routine
def _misfit(modes: Modes, moments: Moments, row: Row, mode: int) -> float:
    misfit = 0.0
    for j in range(row.size):
        value, at = row.value[j] - row.season[j], mode * row.width + j
        if math.isnan(value) or not moments.role[j]:
            continue
        if modes.rests[at]:
            misfit += -CLEARLY_BETTER if value == modes.offset[at] else math.inf
        else:
            offset, unit = mapping(modes, moments, mode, j)
            deviation = (value - offset) / unit - moments.origin[j] - moments.mean[j]
            misfit += deviation**2 / (moments.sd[j] ** 2 + noise_sq(moments.origin[j]))
    return misfit


@by_feature
def follow(modes: Modes, row: Row, rows: float, learns: bool) -> None:
    mode, gain = row.mode, MOVE_RATE if rows > 1 / MOVE_RATE else 1.0 / rows
    modes.current, modes.last_used[mode] = mode, rows
    for j in range(row.width):
        if not math.isnan(row.value[j]):
            modes.last[j], modes.has_last[j] = row.value[j], True
        if learns and row.move[j] >= 0 and not modes.rests[mode * row.width + j]:
            usual = modes.usual_move[j]
            modes.usual_move[j] += gain * (min(row.move[j], 10.0 * usual) - usual) if usual else row.move[j]


@routine
def begin(modes: Modes) -> None:
    """Make a copy of the present mode the present one. If all are taken, the one unused for longest goes."""
    old, new = modes.current, min(modes.others + 1, MODES - 1)
    for mode in range(MODES if modes.others == MODES - 1 else 0):
        if mode != old and (new == old or modes.last_used[mode] < modes.last_used[new]):
            new = mode
    for j in range(modes.size):
        source, target = old * modes.width + j, new * modes.width + j
        modes.offset[target], modes.unit[target] = modes.offset[source], modes.unit[source]
        modes.rests[target] = modes.rests[source]
    modes.current, modes.others, modes.last_used[new] = new, max(modes.others, new), modes.last_used[old]


@step
def place(modes: Modes, moments: Moments, j: int, centre: float, unit: float, rests: bool) -> None:
    """Let `centre` map onto the mean in the present mode."""
    at = modes.current * modes.width + j
    modes.unit[at], modes.rests[at] = max(min(unit, 1e30), 1e-30), rests
    modes.offset[at] = centre if rests else centre - modes.unit[at] * (moments.origin[j] + moments.mean[j])
