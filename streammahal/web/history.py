"""What the pages keep of one ordered stream: a file, a pipe or a partition."""

from collections import deque
from collections.abc import Iterable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from streammahal.arrays import Bools, Floats
from streammahal.estimators.detector import Detector
from streammahal.estimators.keyed import KeyedDetector
from streammahal.estimators.keys import codes_of
from streammahal.estimators.learned import warmup_by_slot
from streammahal.records.batch import Partition
from streammahal.stream.outcome import Outcome
from streammahal.stream.pipeline import Pipeline
from streammahal.web.incident_log import IncidentLog, are_unresolved, strengths
from streammahal.web.incident_plots import Ellipses, IncidentPlot, Span, plot_of
from streammahal.web.recent_rows import Block, RecentRows, Rows
from streammahal.web.timelines import Timelines

# The streams of a run share these.
ROW_BYTES = 128 << 20
TIMELINE_BYTES = 48 << 20
ENDED_INCIDENTS = 1000
SAVED_PLOTS = 200

_MOST_PAUSES = 100
_MOST_WAITING = 10_000


class Pause(NamedTuple):
    """No record came for `seconds` of the wall clock, between these two rows."""

    seconds: float
    positions: tuple[int, int]
    times: tuple[float, float]


class History:
    def __init__(self, origin: Partition | None) -> None:
        self.origin = origin
        self.name = f"{origin.topic}[{origin.partition}]" if origin else ""
        self.streams = 1
        """How many share the memory."""
        self.incidents = IncidentLog(origin)
        self.timelines = Timelines()
        self.recent, self._ellipses = RecentRows(-1), Ellipses()
        self.first_row: int | None = None
        """The number in the stream of this run's first row."""
        self.pauses: deque[Pause] = deque(maxlen=_MOST_PAUSES)
        self.paused_for: float | None = None
        """A pause that the next row ends."""
        self._last: tuple[int, float] | None = None
        self._plots: dict[object, IncidentPlot] = {}
        self._saved_until = 0
        # As of the last survey. A partition that this worker has lost has no model.
        self.model: Detector | KeyedDetector | None = None
        self.warmup: Floats = np.zeros(0)
        self.are_reporting: Bools = np.zeros(0, np.bool_)
        """By slot. Other partitions may hold idle copies of a key's model, from `--model` or a move."""
        self._keys: list[object] = []

    @cached_property
    def names(self) -> pl.Series:
        """What the models go by, in the order of their slots: a key or, without keys, the partition."""
        return pl.Series("name", list(map(str, self._keys)), pl.String)

    @cached_property
    def slots(self) -> dict[str, int]:
        return {name: slot for slot, name in enumerate(self.names.to_list())}

    def survey(self, pipeline: Pipeline | None) -> None:
        """Copy what only the loop's thread may read."""
        self.model = model = pipeline.model if pipeline else None
        keys = [] if model is None else model.keys if isinstance(model, KeyedDetector) else [self.name]
        if keys != self._keys:
            self._keys = list(keys)
            for stale in ("names", "slots"):
                vars(self).pop(stale, None)
        self.warmup = np.zeros(0) if model is None else warmup_by_slot(model)
        self.are_reporting = pipeline.are_reporting() if pipeline else np.zeros(0, np.bool_)
        self._refresh_incidents(pipeline)

    def add(self, outcomes: list[Outcome], pipeline: Pipeline | None) -> Rows:
        """Keep the rows of consecutive outcomes, whose incidents must be in the log. Gives those rows."""
        if self.incidents.waiting > _MOST_WAITING:
            self._refresh_incidents(pipeline)
        rows, outcome = self._rows_of(outcomes), outcomes[0]
        self._note_pause(rows)
        if outcome.first_row != self.recent.end:  # another worker, or an earlier run, had the rows between
            self._save_plots(pipeline)
            self.recent, self._saved_until = RecentRows(outcome.first_row), outcome.first_row
            self.first_row = outcome.first_row if self.first_row is None else self.first_row
        recent, band_names = self.recent, tuple(map(str, outcome.verdicts.features))
        recent.add(Block(outcome.first_row, rows, outcome.batch.features, band_names))
        for each in outcomes:
            self._ellipses.add(each.first_row, each.verdicts)
        while recent.size > ROW_BYTES // self.streams and len(recent.blocks) > 1:
            if recent.blocks[0].stop > self._saved_until:
                self._save_plots(pipeline)
                self._saved_until = recent.blocks[(len(recent.blocks) - 1) // 2].stop
            recent.drop_oldest()
        return rows

    @property
    def time(self) -> float:
        """The stream's own time, by a few of its last rows, so that a wild one does not count."""
        times = self.recent.blocks[-1].rows.time[-5:] if self.recent.blocks else np.zeros(0)
        return float(np.sort(times)[len(times) // 2]) if len(times) else np.nan

    def is_earlier(self, rows: Any) -> Any:
        """Whether rows with these numbers came before this run."""
        return rows < (np.inf if self.first_row is None else self.first_row)

    def plot(self, span: Span) -> IncidentPlot:
        return plot_of(span, self.recent, self._ellipses, self._plots.get(span.identity))

    def _rows_of(self, outcomes: list[Outcome]) -> Rows:
        batches, verdicts = [each.batch for each in outcomes], [each.verdicts for each in outcomes]
        slots, positions = (
            _joined(each.slots for each in verdicts),
            _joined(each.positions for each in batches),
        )
        keys = [each.keys for each in batches if each.keys is not None]
        codes = codes_of(pl.concat(keys)) if keys else np.zeros(len(slots), np.int64)
        times = _joined(np.full(len(each), np.nan) if each.times is None else each.times for each in batches)
        muted = _joined(
            np.zeros(len(each.batch), np.bool_) if each.muted is None else each.muted for each in outcomes
        )
        scores = _joined(each.distance_sq for each in verdicts) / _joined(
            each.threshold_sq for each in verdicts
        )
        scores[~_joined(each.is_warm for each in verdicts)] = np.nan
        values, bands = _joined(each.values for each in batches), _joined(each.bands for each in verdicts)
        # One kind of array, so one compiled kernel.
        positions, times = (np.require(each, None, ["C", "W"]) for each in (positions, times))
        self.timelines.fit(int(slots.max(initial=0)) + 1, TIMELINE_BYTES // self.streams)
        ordinals = self.timelines.add(slots, codes, positions, times, scores)
        return Rows(codes, ordinals, positions, times, scores, muted, values, bands)

    def _note_pause(self, rows: Rows) -> None:
        if self.paused_for and self._last:
            position, time = self._last
            ends = (position, int(rows.position[0])), (time, float(rows.time[0]))
            self.pauses.append(Pause(self.paused_for, *ends))
        self.paused_for, self._last = None, (int(rows.position[-1]), float(rows.time[-1]))

    def _refresh_incidents(self, pipeline: Pipeline | None) -> None:
        still_open = pipeline.open_incidents(self.origin) if pipeline else self.incidents.open[:0]
        self.incidents.refresh(still_open, max(ENDED_INCIDENTS // self.streams, 10))

    def _save_plots(self, pipeline: Pipeline | None) -> None:
        """Copy the rows of the incidents that matter most, before they are dropped.

        The next save comes when half of the rows are gone, so that a later incident finds its past too.
        """
        self._refresh_incidents(pipeline)
        most, log = max(SAVED_PLOTS // self.streams, 10), self.incidents
        is_unresolved = np.r_[are_unresolved(log.open), are_unresolved(log.ended)]
        strength = np.r_[strengths(log.open), strengths(log.ended)]
        foremost = np.lexsort((-strength, ~is_unresolved))[:most]
        latest = np.arange(len(strength))[len(log.open) :][-most // 4 :]
        spans = [
            Span.of(log.open, index) if index < len(log.open) else Span.of(log.ended, index - len(log.open))
            for index in np.union1d(foremost, latest).tolist()
        ]
        self._plots = {span.identity: self.plot(span) for span in spans}


def _joined(arrays: Iterable[Any]) -> Any:
    """A lone array is not copied."""
    first, *rest = arrays
    return np.concatenate([first, *rest]) if rest else first
