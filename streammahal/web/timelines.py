"""Score against time in fixed memory. Records share a cell as the stream grows, and a cell keeps its peak."""

import time
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streammahal.arrays import Bools, Floats, Ints
from streammahal.compiling.jit import in_place, kernel, routine, step
from streammahal.estimators.verdicts import Verdicts

CELLS = 1024
RECENT_SECONDS = 300
ALL = 0
"""The line that every record is on, besides its key's."""

_DETAILED_LINES = 32  # later ones have an eighth of the cells, which keeps a large fleet in the cache
_HIGHEST = 1e290  # leaves room for sums

_CELL = np.dtype([(name, "f8") for name in ("peak", "at", "total", "count")])
# All that a row touches. `pending` goes into the cells when it fills one, or the batch ends.
_HEAD = np.dtype([("pending", _CELL), *[(name, "i8") for name in ("room", "cell", "doublings", "flags")]])

Records = NDArray[np.void]


class Timeline(NamedTuple):
    """Scores are squared distances in units of the threshold."""

    at: Floats
    peak: Floats
    mean: Floats
    records: int


class Timelines:
    """Numbered lines, each over the whole run and, a cell a second, over the last few minutes."""

    def __init__(self, lines: int) -> None:
        self._heads = np.zeros(lines, _HEAD)
        self._whole = np.zeros((CELLS, lines), _CELL)
        self._recent = np.zeros((RECENT_SECONDS, lines), _CELL)
        self._seconds = np.full(RECENT_SECONDS, -np.inf)
        self._last_at = np.nan
        self._heads["room"] = 1

    def add(self, lines: Ints, at: Floats, verdicts: Verdicts) -> None:
        """Put each row on its line, if that is not ALL, and on ALL."""
        second = int(time.monotonic())
        cell = second % RECENT_SECONDS
        if self._seconds[cell] != second:
            self._seconds[cell], self._recent[cell] = second, 0
        if np.isnan(self._last_at):
            self._last_at = np.fmin.reduce(at, initial=np.nan)
        scores = verdicts.distance_sq, verdicts.threshold_sq, verdicts.is_warm
        self._last_at = _add(self._heads, self._whole, self._recent[cell], lines, at, self._last_at, *scores)
        np.add.at(self._heads["flags"], lines[verdicts.flagged], 1)

    def clear(self, line: int) -> None:
        if self._heads[line]["cell"]:  # memory that was never used stays untouched
            self._whole[: self._heads[line]["cell"] + 1, line] = self._recent[:, line] = 0
        self._heads[line] = 0
        self._heads[line]["room"] = 1

    def flags(self) -> list[int]:
        """Flagged records, by line."""
        return list(self._heads["flags"].tolist())

    def read(self, line: int, *, recent: bool = False, points: int = CELLS) -> Timeline:
        """At most `points` points, in order of time."""
        if recent:
            cells = self._recent[self._seconds > time.monotonic() - RECENT_SECONDS, line]
        else:
            cells = self._whole[: self._heads[line]["cell"] + 1, line]
        cells = cells[cells["count"] > 0]
        cells = cells[np.argsort(cells["at"], kind="stable")]
        while len(cells) > points:
            cells = cells[: _halve(cells)]
        peak, mean = _four_digits(cells["peak"]), _four_digits(cells["total"] / cells["count"])
        return Timeline(cells["at"], peak, mean, int(cells["count"].sum()))


def _four_digits(scores: Floats) -> Floats:
    scale = 10.0 ** (3 - np.floor(np.log10(np.clip(scores, 1e-3, 1e3))))
    rounded: Floats = np.round(scores * scale) / scale
    return rounded


@step
def _merge(cell: Any, peak: float, at: float, total: float, count: float) -> None:
    cell.at = at if peak >= cell.peak else cell.at
    cell.peak = max(peak, cell.peak)
    cell.total += total
    cell.count += count


@step
def _move(source: Any, target: Any) -> None:
    _merge(target, source.peak, source.at, source.total, source.count)
    source.peak = source.total = source.count = 0.0


@kernel
def _halve(cells: Records) -> int:
    """Merge neighbours in place, and say how many cells are left."""
    for index in range(1, len(cells)):
        _move(cells[index], cells[index // 2])
    return (len(cells) + 1) // 2


@routine
def _settle(heads: Records, whole: Records, recent: Records, line: int) -> None:
    head: Any = heads[line]
    pending = head.pending
    _merge(recent[line], pending.peak, pending.at, pending.total, pending.count)
    _move(pending, whole[head.cell, line])
    if not head.room:
        head.cell += 1
        if head.cell == (CELLS if line <= _DETAILED_LINES else CELLS // 8):
            head.cell = _halve(whole[: head.cell, line])
            head.doublings += 1
        head.room = 1 << head.doublings


@step
def _fills(head: Any, score: float, at: float) -> bool:
    _merge(head.pending, score, at, score, 1.0)
    head.room -= 1
    return not head.room


@in_place
def _add(
    heads: Records,
    whole: Records,
    recent: Records,
    lines: Ints,
    at: Floats,
    last_at: float,
    distance_sq: Floats,
    threshold_sq: Floats,
    is_warm: Bools,
) -> float:
    for row, line in enumerate(lines):
        if not np.isnan(at[row]):  # a record with no time is drawn at the time of the one before
            last_at = at[row]
        score = distance_sq[row] / threshold_sq[row]
        if is_warm[row] and score >= 0:
            score = min(score, _HIGHEST)
            if _fills(heads[ALL], score, last_at):
                _settle(heads, whole, recent, ALL)
            if line != ALL and _fills(heads[line], score, last_at):
                _settle(heads, whole, recent, line)
    for line in range(len(heads)):
        if heads[line]["pending"]["count"]:
            _settle(heads, whole, recent, line)
    return last_at
