"""What the page, the report and the metrics know of a run, kept in bounded memory."""

import threading
import time
from collections import deque

import numpy as np

from streammahal.records.batch import Partition
from streammahal.stream.loop import Pipelines
from streammahal.stream.outcome import Outcome
from streammahal.stream.settings import Mute
from streammahal.stream.sinks import Tally
from streammahal.web.arrivals import Arrivals
from streammahal.web.history import TIMELINE_BYTES, History
from streammahal.web.probes import Probes
from streammahal.web.recent_rows import Rows
from streammahal.web.set_aside import SetAside
from streammahal.web.timelines import Timelines

STALLED_SECONDS = 120
_SURVEY_SECONDS = 0.4
_SURVEY_SHARE = 0.04  # of the loop's time, at most
_MOST_WAITING_BYTES, _OUTCOME_BYTES = 640 << 10, 2 << 10


class Monitor:
    """The loop's Observer. Other threads read it while they hold `lock`.

    `tally` must be one of the loop's sinks. A `live` monitor surveys the models as the run goes on.
    """

    def __init__(
        self,
        title: str,
        pipelines: Pipelines,
        tally: Tally,
        probes: Probes | None = None,
        *,
        live: bool = False,
    ) -> None:
        self.title, self.pipelines, self.tally, self.probes = title, pipelines, tally, probes or Probes()
        self.lock = threading.Lock()
        self.histories: dict[Partition | None, History] = {}
        self.overall = Timelines()
        """One line for the rows of all keys."""
        self.overall.fit(1, TIMELINE_BYTES)
        self.set_aside, self.arrivals = SetAside(), Arrivals()
        self.finished = False
        self.row_seconds = 0.0
        """The length of a window, if the rows are windows."""
        self.cut_short = 0
        """Windows that the end of the input cut short. The tally counts them as muted."""
        # As of the last survey.
        self.rate = 0.0
        self.models = self.warming = self.open_incidents = 0
        self.mutes: list[Mute] = []
        self.left_out: list[str] = []
        self.row_word = "record"
        self._waiting: list[Outcome] = []
        self._waiting_bytes = 0
        self._live, self._arrived, self._rows = live, 0, 0
        self._polled_at = self._survey_at = time.monotonic()
        self._counts = deque([(self._polled_at, 0)], maxlen=12)
        self._survey()

    def observe(self, outcomes: list[Outcome]) -> None:
        with self.lock:
            self._note(outcomes)
            if not outcomes or self._waiting_bytes >= _MOST_WAITING_BYTES:
                self._keep_waiting()
            self._polled_at = time.monotonic()
            if self._live and self._polled_at >= self._survey_at:
                self._survey()
                took = time.monotonic() - self._polled_at
                self._survey_at = self._polled_at + max(_SURVEY_SECONDS, took / _SURVEY_SHARE)

    def finish(self) -> None:
        with self.lock:
            if not self.finished:
                self._survey()
            self.finished, self.rate = True, 0.0

    def problem(self) -> str | None:
        """Why the run is unhealthy, if it is. Safe from any thread."""
        idle = time.monotonic() - self._polled_at
        stalled = idle > STALLED_SECONDS and not self.finished
        return self.probes.problem() or (f"stalled: no input was read for {idle:.0f} s" if stalled else None)

    def _note(self, outcomes: list[Outcome]) -> None:
        if arrived := sum(outcome.records for outcome in outcomes):
            self._arrived += arrived
            if pause := self.arrivals.note():
                self._keep_waiting()
                for history in self.histories.values():
                    history.paused_for = pause
        # The pipelines are ahead by the whole poll, so all of its endings are logged before any row is kept.
        for outcome in outcomes:
            batch = outcome.batch
            self._history(batch.origin).incidents.add(outcome.incidents)
            if batch.rejects:
                self.set_aside.add(batch)
            if batch.windows:
                self.row_seconds = batch.windows.seconds
                self.cut_short += int(np.count_nonzero(batch.windows.is_partial))
            if len(batch):
                self._waiting.append(outcome)
                self._waiting_bytes += batch.values.nbytes + _OUTCOME_BYTES

    def _keep_waiting(self) -> None:
        """Keeping a few rows costs as much as keeping a thousand, so small outcomes wait for each other."""
        waiting, self._waiting, self._waiting_bytes = self._waiting, [], 0
        for run in _runs(waiting):
            origin = run[0].batch.origin
            rows = self.histories[origin].add(run, self.pipelines.get(origin))
            self._add_to_overall(rows, has_offsets=origin is not None)

    def _add_to_overall(self, rows: Rows, *, has_offsets: bool) -> None:
        """Offsets of different partitions have no common order, so the rows are counted instead."""
        count = len(rows.code)
        zeros = np.zeros(count, np.int64)
        positions = np.arange(self._rows, self._rows + count) if has_offsets else rows.position
        self.overall.add(zeros, zeros, positions, rows.time, rows.score)
        self._rows += count

    def _history(self, origin: Partition | None) -> History:
        if origin not in self.histories:
            for each in (origin, *self.pipelines):
                self.histories.setdefault(each, History(each))
            for history in self.histories.values():
                history.streams = len(self.histories)
        return self.histories[origin]

    def _survey(self) -> None:
        self._keep_waiting()
        for origin in [*self.pipelines, *self.histories.keys() - self.pipelines.keys()]:
            self._history(origin).survey(self.pipelines.get(origin))
        histories, pipelines = self.histories.values(), self.pipelines.values()
        self.models = sum(len(each.warmup) for each in histories)
        self.warming = sum(int(np.count_nonzero(each.warmup < 1)) for each in histories)
        self.open_incidents = sum(len(each.incidents.open) for each in histories)
        self.mutes = list(dict.fromkeys(mute for each in pipelines for mute in each.active_mutes()))
        self.left_out = list(self.tally.left_out.keys)
        has_windows = any(each.shaper.settings.window for each in pipelines)
        self.row_word = "window" if has_windows else self.tally.row_word
        self._counts.append((time.monotonic(), self._arrived))
        (then, before), (now, _) = self._counts[0], self._counts[-1]
        self.rate = (self._arrived - before) / (now - then or 1.0)


def _runs(outcomes: list[Outcome]) -> list[list[Outcome]]:
    """Each run has consecutive rows of one stream, with the same features."""
    runs: list[list[Outcome]] = []
    latest: dict[Partition | None, list[Outcome]] = {}
    for outcome in outcomes:
        run = latest.get(outcome.batch.origin)
        if not (run and _carries_on(run[-1], outcome)):
            runs.append(run := [])
            latest[outcome.batch.origin] = run
        run.append(outcome)
    return runs


def _carries_on(earlier: Outcome, later: Outcome) -> bool:
    return (
        later.first_row == earlier.first_row + len(earlier.batch)
        and later.batch.features == earlier.batch.features
        and later.verdicts.features == earlier.verdicts.features
    )
