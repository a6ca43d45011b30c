"""Each key's scores over the whole run, in fixed memory.

A line is a row of cells, and a cell keeps the highest score of its records. When a line is full,
neighbouring cells merge, and each takes twice as many records from then on.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streammahal.arrays import Floats, Ints
from streammahal.compiling.jit import in_place, routine, step

MOST_CELLS = 1024
_FEWEST_CELLS = 8

_CELL = np.dtype([("score", "f8"), ("time", "f8"), ("position", "i8")])
# All that a row touches until its cell is full. `highest` is the cell being filled.
_HEAD = np.dtype(
    [("highest", _CELL), *[(name, "i8") for name in ("code", "rows", "flags", "filled", "cells", "each")]]
)

Records = NDArray[np.void]


class Timeline(NamedTuple):
    """In the order of the stream."""

    position: Ints
    time: Floats
    score: Floats
    each: int
    """How many rows a point is the highest of."""


class Timelines:
    """A line for each slot of a model. It starts afresh when another key takes the slot."""

    def __init__(self) -> None:
        self._heads = np.zeros(0, _HEAD)
        self._cells = np.zeros((0, MOST_CELLS), _CELL)

    def fit(self, lines: int, most_bytes: int) -> None:
        """Make room for this many lines. The more there are, the fewer cells each has."""
        lines = max(1 << (lines - 1).bit_length(), len(self._heads))
        cells = max(min(most_bytes // (lines * _CELL.itemsize), self._cells.shape[1]) // 2 * 2, _FEWEST_CELLS)
        if (lines, cells) != self._cells.shape:
            _shorten_all(self._heads, self._cells, cells)
            old, used = self._cells, self._heads["cells"].max(initial=0)
            self._cells = np.zeros((lines, cells), _CELL)
            self._cells[: len(old), :used] = old[:, :used]
            self._heads = np.concatenate([self._heads, np.zeros(lines - len(self._heads), _HEAD)])

    def add(self, slots: Ints, codes: Ints, positions: Ints, times: Floats, scores: Floats) -> Ints:
        """For each row, how many of its key came before. A slot of -1 has no line."""
        ordinals = np.empty(len(slots), np.int64)
        _add(self._heads, self._cells, slots, codes, positions, times, scores, ordinals)
        return ordinals

    def flags(self, lines: int) -> Ints:
        """Flagged rows, by slot."""
        flags = self._heads["flags"][:lines]
        return np.pad(flags, (0, lines - len(flags)))

    def read(self, line: int, points: int = MOST_CELLS) -> Timeline | None:
        """At most this many points. None if the line has had no row."""
        if line >= len(self._heads) or not (head := self._heads[line])["rows"]:
            return None
        cells = self._cells[line, : head["cells"] + 1].copy()
        cells[-1] = head["highest"]
        cells = cells[: head["cells"] + (head["filled"] > 0)]
        merged = max(-(-len(cells) // points), 1)
        scores = np.append(cells["score"], np.zeros(-len(cells) % merged)).reshape(-1, merged)
        cells = cells[np.arange(0, len(cells), merged) + scores.argmax(axis=1)]
        return Timeline(cells["position"], cells["time"], cells["score"], int(head["each"]) * merged)


@step
def _put(cell: Any, score: float, time: float, position: int) -> None:
    cell.score, cell.time, cell.position = score, time, position


@routine
def _shorten(heads: Records, cells: Records, line: int, limit: int) -> None:
    """Merge neighbours until the line has room."""
    head: Any = heads[line]
    while head.cells >= limit:
        for index in range(0, head.cells, 2):
            left: Any = cells[line, index]
            right: Any = cells[line, min(index + 1, head.cells - 1)]
            higher = left if left.score >= right.score else right
            _put(cells[line, index // 2], higher.score, higher.time, higher.position)
        head.cells, head.each = (head.cells + 1) // 2, 2 * head.each


@in_place
def _shorten_all(heads: Records, cells: Records, limit: int) -> None:
    for line in range(len(heads)):
        _shorten(heads, cells, line, limit)


@in_place
def _add(
    heads: Records,
    cells: Records,
    slots: Ints,
    codes: Ints,
    positions: Ints,
    times: Floats,
    scores: Floats,
    ordinals: Ints,
) -> None:
    for row in range(len(slots)):
        line, score, ordinals[row] = slots[row], scores[row], 0
        if line < 0:
            continue
        head: Any = heads[line]
        if head.code != codes[row] or not head.rows:
            head.code, head.rows, head.flags, head.filled, head.cells, head.each = codes[row], 0, 0, 0, 0, 1
        ordinals[row] = head.rows
        head.rows += 1
        if np.isnan(score):
            continue
        head.flags += score > 1
        highest = head.highest
        if not head.filled or score > highest.score:
            _put(highest, score, times[row], positions[row])
        head.filled += 1
        if head.filled >= head.each:
            _put(cells[line, head.cells], highest.score, highest.time, highest.position)
            head.filled, head.cells = 0, head.cells + 1
            if head.cells == cells.shape[1]:
                _shorten(heads, cells, line, cells.shape[1])
