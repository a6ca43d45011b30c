"""The rows that show an incident: those of its key around its start, its peak and its end."""

from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import polars as pl

from streammahal.alerts.episodes import OPEN
from streammahal.alerts.events import Incidents
from streammahal.arrays import Bools, Floats, Ints
from streammahal.estimators.keys import codes_of
from streammahal.estimators.verdicts import Verdicts
from streammahal.web.recent_rows import Excerpt, RecentRows

MARGIN = 300
"""Rows on either side of each of the three."""
_FEATURES_OF_A_SILENCE = 3
_FLAGS_WITH_ELLIPSES = 16_384


@lru_cache(maxsize=1024)
def code_of(key: str | None) -> int:
    return 0 if key is None else int(codes_of(pl.Series([key], dtype=pl.String))[0])


class Span(NamedTuple):
    """An incident, by the numbers of its rows in the stream."""

    key: str | None
    first: int
    opening: int
    last: int
    peak: float
    has_ended: bool
    features: list[str]

    @classmethod
    def of(cls, incidents: Incidents, index: int) -> "Span":
        episode = incidents.episodes[index]
        first, opening, last = (int(episode[name]) for name in ("first_row", "opening_row", "last_row"))
        leading = [j for j in episode["feature"].tolist() if j >= 0]
        names = [incidents.features[j] for j in leading] or incidents.features[:_FEATURES_OF_A_SILENCE]
        peak, has_ended = float(episode["peak"]), bool(episode["ending"] != OPEN)
        return cls(incidents.keys[index], first, opening, last, peak, has_ended, list(map(str, names)))

    @property
    def identity(self) -> tuple[str | None, int, int]:
        return self.key, self.first, self.opening

    def peak_index(self, numbers: Ints, scores: Floats) -> int | None:
        found = np.flatnonzero((scores == self.peak) & (numbers >= self.opening) & (numbers <= self.last))
        return int(found[0]) if len(found) else None

    def are_near(self, numbers: Ints, scores: Floats, margin: int = MARGIN) -> Bools:
        """Which of the key's rows lie within `margin` of the start, the peak, or the end so far."""
        is_near = np.zeros(len(numbers), np.bool_)
        start, end = numbers.searchsorted(self.first), numbers.searchsorted(self.last, "right") - 1
        latest = None if self.has_ended else len(numbers) - 1
        for index in (int(start), int(end), latest, self.peak_index(numbers, scores)):
            if index is not None:
                is_near[max(index - margin, 0) : index + margin + 1] = True
        return is_near


class Ellipse(NamedTuple):
    """The threshold on a flagged row's two leading features, as it stood then."""

    mean: Floats
    covariance: Floats
    threshold_sq: float


class Ellipses:
    """Those of a stream's latest flags."""

    def __init__(self) -> None:
        self._numbers, self._shapes, self._count = np.full(0, -1), np.zeros((0, 7)), 0

    def add(self, first_row: int, verdicts: Verdicts) -> None:
        rows = verdicts.explained[-_FLAGS_WITH_ELLIPSES:]
        if not len(rows):
            return
        if not self._count:
            self._numbers = np.full(_FLAGS_WITH_ELLIPSES, -1)
            self._shapes = np.empty((_FLAGS_WITH_ELLIPSES, 7))
        at, latest = (self._count + np.arange(len(rows))) % _FLAGS_WITH_ELLIPSES, slice(-len(rows), None)
        self._numbers[at], self._count = first_row + rows, self._count + len(rows)
        self._shapes[at, :2], self._shapes[at, 6] = verdicts.pair_mean[latest], verdicts.threshold_sq[rows]
        self._shapes[at, 2:6] = verdicts.pair_covariance[latest].reshape(-1, 4)

    def of(self, number: int) -> Ellipse | None:
        for shape in self._shapes[self._numbers == number]:
            return Ellipse(shape[:2], shape[2:6].reshape(2, 2), float(shape[6]))
        return None


@dataclass(frozen=True)
class IncidentPlot:
    excerpt: Excerpt
    until: int
    """The stream's rows before this one have been looked at."""
    peak_row: int | None
    ellipse: Ellipse | None
    is_complete: bool


def plot_of(span: Span, recent: RecentRows, ellipses: Ellipses, saved: IncidentPlot | None) -> IncidentPlot:
    """What was saved earlier, and the rows that have come since."""
    if saved and saved.is_complete:
        return saved
    # An open incident may go on, so the rows after its last flag are needed however many they are.
    first, stop = saved.until if saved else 0, span.last + 1 if span.has_ended else recent.end
    code = code_of(span.key)
    numbers = np.concatenate(
        [
            recent.before(code, span.first if first < span.first else 0, MARGIN),
            recent.between(code, max(span.first, first), stop),
            recent.since(code, max(stop, first), MARGIN),
        ]
    )
    numbers = numbers[numbers >= first]
    excerpt = recent.excerpt(numbers[span.are_near(numbers, recent.scores(numbers))], span.features)
    if saved:
        excerpt = excerpt.after(saved.excerpt)
        excerpt = excerpt.take(span.are_near(excerpt.numbers, excerpt.rows.score))
    peak = span.peak_index(excerpt.numbers, excerpt.rows.score)
    peak_row = None if peak is None else int(excerpt.numbers[peak])
    ellipse = saved.ellipse if saved and saved.peak_row == peak_row else None
    if ellipse is None and peak_row is not None:
        ellipse = ellipses.of(peak_row)
    is_complete = span.has_ended and np.count_nonzero(excerpt.numbers > span.last) >= MARGIN
    return IncidentPlot(excerpt, recent.end, peak_row, ellipse, bool(is_complete))
