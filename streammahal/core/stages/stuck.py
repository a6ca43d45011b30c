"""A reading that stops moving: its run of repeats, against the longest that the feature has had.

    z = run / (4 + longest)

A reading that has never repeated is flagged after about 20 rows, and a coarse or slow one much later.
Zero is a rest, not a stuck reading.
"""

from streammahal.compiling.jit import by_feature, step
from streammahal.core.blocks import Block, Singles
from streammahal.core.row import STUCK, Row
from streammahal.core.stages.variance import one_over

REPEAT = 0.001
"""A move under this share of the usual one is a repeat."""
FEWEST_MOVES = 50.0
MEMORY = 20_000.0
"""Moves."""
MOST_GROWTH = 5.0
"""One long fault must not hide the next, so a run counts as at most this many times the usual."""


class Stuck(Block):
    run: Singles
    moves: Singles
    longest: Singles


@step
def _repeats(row: Row, j: int) -> bool:
    return (row.move[j] <= REPEAT * row.usual_move[j]) & (row.value[j] != 0)


@step
def _usual(stuck: Stuck, j: int) -> float:
    return 4.0 + stuck.longest[j]


@by_feature
def measure(stuck: Stuck, row: Row) -> None:
    for j in range(row.width):
        is_judged = row.is_judged[j] & (stuck.moves[j] >= FEWEST_MOVES) & _repeats(row, j)
        z = (stuck.run[j] + 1.0) * one_over(_usual(stuck, j))
        row.z_sq[STUCK * row.width + j] = z * z if is_judged else 0.0


@by_feature
def follow(stuck: Stuck, row: Row, learns: bool) -> None:
    for j in range(row.width):
        run, longest, moves = stuck.run[j], stuck.longest[j], stuck.moves[j]
        repeats = _repeats(row, j) & (not row.is_resting[j])
        ends = (not repeats) & ((row.move[j] >= 0) | row.has_switched)
        teaches = ends & learns & (row.move[j] > 0)
        counted = min(run, MOST_GROWTH * _usual(stuck, j)) if moves >= FEWEST_MOVES else run
        stuck.longest[j] = max(counted, (1.0 - 1.0 / MEMORY) * longest + 1e-20) if teaches else longest
        stuck.moves[j] = min(moves + teaches, FEWEST_MOVES)
        stuck.run[j] = 0.0 if ends else run + repeats
