"""An incident in the plane of its two leading features, drawn from the last few batches."""

from collections import deque
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from streammahal.alerts.incident import Incident, short_name
from streammahal.arrays import Bools, Floats, Ints
from streammahal.compiling.jit import kernel
from streammahal.estimators.verdicts import Verdicts
from streammahal.records.batch import Batch, Partition

NORMAL_POINTS = 100
FLAGGED_POINTS = 40
_MOST_BATCHES = 512
_MOST_NUMBERS = 2_000_000
_VERDICT_NUMBERS = 8  # what a row costs besides its values


@dataclass(frozen=True)
class Portrait:
    """The model as it was at the peak. A model of one feature gives one dimension."""

    features: list[str]
    mean: Floats
    covariance: Floats
    threshold_sq: float
    peak: Floats
    normal: Floats
    """The key's last unflagged records before the peak."""
    flagged: Floats
    """The incident's last flagged records."""


class _Stretch(NamedTuple):
    batch: Batch
    verdicts: Verdicts
    codes: Ints

    @property
    def size(self) -> int:
        return len(self.batch) * (len(self.batch.features) + _VERDICT_NUMBERS)


class History:
    """References to recent batches. Nothing is copied until an incident is drawn."""

    def __init__(self) -> None:
        self._stretches: deque[_Stretch] = deque()
        self._size = 0

    def add(self, batch: Batch, verdicts: Verdicts, codes: Ints) -> None:
        """`codes` tell the rows' keys apart."""
        while self._size > _MOST_NUMBERS or len(self._stretches) == _MOST_BATCHES:
            self._size -= self._stretches.popleft().size
        self._stretches.append(_Stretch(batch, verdicts, codes))
        self._size += self._stretches[-1].size

    def portrait(self, incident: Incident, origin: Partition | None) -> Portrait | None:
        """None if the incident's peak is no longer held."""
        newest_first = [stretch for stretch in reversed(self._stretches) if stretch.batch.origin == origin]
        peak = _find_flag(newest_first, incident.peak_at)
        if peak is None:
            return None
        (_, verdicts, codes), row = peak
        flag = verdicts.explained.searchsorted(row)
        columns = verdicts.pair[flag]
        width = int((columns >= 0).sum())
        names = [str(verdicts.features[column]) for column in columns[:width]]
        covariance = verdicts.pair_covariance[flag, :width, :width].copy()
        normal = _points(newest_first, names, codes[row], False, 0, incident.peak_at, NORMAL_POINTS)
        flagged = _points(newest_first, names, codes[row], True, incident.start, incident.end, FLAGGED_POINTS)
        return Portrait(
            features=[short_name(name) for name in names],
            mean=verdicts.pair_mean[flag, :width].copy(),
            covariance=covariance,
            threshold_sq=float(verdicts.threshold_sq[row]),
            peak=verdicts.observed[flag, columns[:width]],
            normal=normal,
            flagged=flagged,
        )


def _find_flag(stretches: list[_Stretch], position: int) -> tuple[_Stretch, int] | None:
    for stretch in stretches:
        positions = stretch.batch.positions
        if positions[0] <= position <= positions[-1]:
            row = int(positions.searchsorted(position))
            return (stretch, row) if stretch.verdicts.is_outlier[row] else None
    return None


def _points(
    newest_first: list[_Stretch], names: list[str], code: int, flagged: bool, first: int, last: int, most: int
) -> Floats:
    """The last `most` flagged, or unflagged, records of a key between two positions."""
    found = [np.empty((0, len(names)))]
    for batch, verdicts, codes in newest_first:
        if not most or batch.positions[-1] < first:
            break
        rows = _last_rows(batch.positions, codes, verdicts.is_outlier, code, flagged, first, last, most)
        if len(rows) and all(name in batch.features for name in names):
            found.append(batch.values[rows][:, [batch.features.index(name) for name in names]])
            most -= len(rows)
    points = np.concatenate(found)
    return points[np.isfinite(points).all(axis=1)]


@kernel
def _last_rows(
    positions: Ints,
    codes: Ints,
    is_outlier: Bools,
    code: int,
    flagged: bool,
    first: int,
    last: int,
    most: int,
) -> Ints:
    rows = np.empty(most, np.int64)
    found = 0
    for row in range(np.searchsorted(positions, last + 1) - 1, np.searchsorted(positions, first) - 1, -1):
        if codes[row] == code and is_outlier[row] == flagged:
            rows[found] = row
            found += 1
            if found == most:
                break
    return rows[:found]
