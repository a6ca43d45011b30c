"""Score against time in fixed memory. Records share a cell as the stream grows, and a cell keeps its peak."""

import time
from typing import NamedTuple

import numpy as np

from streammahal.arrays import Bools, Floats, Ints
from streammahal.core.jit import kernel, step
from streammahal.estimators.verdicts import Verdicts

CELLS = 1024
RECENT_SECONDS = 300
ALL = 0
"""The line that every record is on, besides its key's."""

_HIGHEST = 1e290  # leaves room for sums
_PEAK, _PEAK_AT, _SUM, _COUNT = range(4)
_FLAGS, _OPEN_CELL, _DOUBLINGS = range(3)


class Timeline(NamedTuple):
    """Scores are squared distances in units of the threshold."""

    at: Floats
    peak: Floats
    mean: Floats
    records: int


class Timelines:
    """Numbered lines, each over the whole run and, a cell a second, over the last few minutes."""

    def __init__(self, lines: int) -> None:
        self._whole = np.zeros((CELLS, lines, 4))
        self._recent = np.zeros((RECENT_SECONDS, lines, 4))
        self._seconds = np.full(RECENT_SECONDS, -np.inf)
        self._counts = np.zeros((lines, 3), np.int64)
        self._last_at = np.nan

    def add(self, lines: Ints, at: Floats, verdicts: Verdicts) -> None:
        """Put each row on its line, if that is not ALL, and on ALL."""
        second = int(time.monotonic())
        cell = second % RECENT_SECONDS
        if self._seconds[cell] != second:
            self._seconds[cell], self._recent[cell] = second, 0.0
        scores = verdicts.distance_sq, verdicts.threshold_sq, verdicts.is_warm, verdicts.is_outlier
        self._last_at = _add(self._whole, self._recent[cell], self._counts, lines, at, self._last_at, *scores)

    def clear(self, line: int) -> None:
        self._whole[: self._counts[line, _OPEN_CELL] + 1, line] = 0.0
        self._recent[:, line] = self._counts[line] = 0

    def flags(self) -> Ints:
        """Flagged records, by line."""
        return self._counts[:, _FLAGS].copy()

    def read(self, line: int, *, recent: bool = False, points: int = CELLS) -> Timeline:
        """At most `points` points, in order of time."""
        if recent:
            cells = self._recent[self._seconds > time.monotonic() - RECENT_SECONDS, line]
        else:
            cells = self._whole[: self._counts[line, _OPEN_CELL] + 1, line]
        cells = cells[cells[:, _COUNT] > 0]
        cells = cells[np.argsort(cells[:, _PEAK_AT], kind="stable")]
        while len(cells) > points:
            cells = cells[: _halve(cells)]
        peak, at, total, count = cells.T
        return Timeline(at, _four_digits(peak), _four_digits(total / count), int(count.sum()))


def _four_digits(scores: Floats) -> Floats:
    scale = 10.0 ** (3 - np.floor(np.log10(np.clip(scores, 1e-3, 1e3))))
    return np.round(scores * scale) / scale


@step
def _merge(cells: Floats, index: int, peak: float, at: float, total: float, count: float) -> None:
    if peak >= cells[index, _PEAK]:
        cells[index, _PEAK], cells[index, _PEAK_AT] = peak, at
    cells[index, _SUM] += total
    cells[index, _COUNT] += count


@kernel
def _halve(cells: Floats) -> int:
    """Merge neighbours in place, and say how many cells are left."""
    for index in range(1, len(cells)):
        peak, at, total, count = cells[index]
        for part in range(4):
            cells[index, part] = 0.0
        _merge(cells, index // 2, peak, at, total, count)
    return (len(cells) + 1) // 2


@step
def _put(whole: Floats, recent: Floats, counts: Ints, line: int, score: float, at: float) -> None:
    if whole[counts[line, _OPEN_CELL], line, _COUNT] >= 1 << counts[line, _DOUBLINGS]:
        counts[line, _OPEN_CELL] += 1
        if counts[line, _OPEN_CELL] == CELLS:
            counts[line, _OPEN_CELL] = _halve(whole[:, line])
            counts[line, _DOUBLINGS] += 1
    _merge(whole[counts[line, _OPEN_CELL]], line, score, at, score, 1.0)
    _merge(recent, line, score, at, score, 1.0)


@kernel
def _add(
    whole: Floats,
    recent: Floats,
    counts: Ints,
    lines: Ints,
    at: Floats,
    last_at: float,
    distance_sq: Floats,
    threshold_sq: Floats,
    is_warm: Bools,
    is_outlier: Bools,
) -> float:
    for row, line in enumerate(lines):
        counts[line, _FLAGS] += is_outlier[row]
        if not np.isnan(at[row]):  # a record with no time is drawn at the time of the one before
            last_at = at[row]
        score = distance_sq[row] / threshold_sq[row]
        if is_warm[row] and score >= 0:
            score = min(score, _HIGHEST)
            _put(whole, recent, counts, ALL, score, last_at)
            if line != ALL:
                _put(whole, recent, counts, line, score, last_at)
    return last_at
