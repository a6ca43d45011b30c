"""What the page, the report and the metrics know of a run, kept in bounded memory."""

import heapq
import threading
import time
from collections import deque
from dataclasses import dataclass

import numpy as np

from streammahal.arrays import Floats
from streammahal.estimators.keyed import KeyedDetector
from streammahal.estimators.keys import codes_of
from streammahal.records.batch import Batch, Partition
from streammahal.stream.loop import Pipelines
from streammahal.stream.pipeline import Outcome, Pipeline
from streammahal.stream.settings import Mute
from streammahal.stream.sinks import Tally
from streammahal.web.cases import Case, Cases
from streammahal.web.following import Following
from streammahal.web.probes import Probes
from streammahal.web.timelines import ALL

STALLED_SECONDS = 120
_SURVEY_SECONDS = 0.5
_SURVEY_SHARE = 0.01  # of the loop's time, at most
_KEYS_FOUND = 20


@dataclass
class Totals:
    records: int = 0
    flagged: int = 0
    rejected: int = 0
    incidents: int = 0
    evictions: int = 0
    left_out: int = 0
    muted: int = 0
    # As of the last survey.
    rate: float = 0.0
    open_incidents: int = 0
    models: int = 0
    warming: int = 0


class Monitor:
    """A Sink. The loop's thread calls its methods; other threads read it while they hold `lock`."""

    def __init__(
        self,
        title: str,
        pipelines: Pipelines,
        tally: Tally,
        probes: Probes | None = None,
        *,
        live: bool = False,
    ) -> None:
        self.title, self.tally, self.probes = title, tally, probes or Probes()
        self.lock = threading.Lock()
        self.totals = Totals()
        self.following = Following()
        self.cases = Cases(live=live, report=True)
        self.pipelines, self._origins = pipelines, set(pipelines)
        self.warmup: dict[str, float | None] = {}
        """Progress of each followed key at the last survey; None if it had no model any more."""
        self.mutes: list[Mute] = []
        """Those in force at the last survey."""
        self.sought = ""
        """Part of a key's name, for the next survey to look for among all keys."""
        self.timed = self.finished = False
        self._live = live
        self._found = ""
        self._polled_at = self._survey_at = time.monotonic()
        self._counts = deque([(self._polled_at, 0)], maxlen=10)

    def write(self, outcome: Outcome) -> None:
        batch, verdicts, totals = outcome.batch, outcome.verdicts, self.totals
        with self.lock:
            if not totals.records:
                self.timed = batch.times is not None and not np.isnan(batch.times).all()
            totals.records += len(batch)
            totals.flagged += len(verdicts.flagged)
            totals.rejected += len(batch.rejects)
            totals.evictions += len(verdicts.evicted) - len(outcome.left_out)
            totals.left_out += len(outcome.left_out)
            totals.muted += outcome.muted_count
            totals.incidents += outcome.incidents.opened
            cases = self.cases.add(outcome.incidents) if outcome.incidents else []
            self._follow(cases)
            if len(batch):
                self._trace(outcome)
            for case in cases:
                self.cases.draw(case)

    def observe(self, outcomes: list[Outcome]) -> None:
        for outcome in outcomes:
            self.write(outcome)
        self._polled_at = time.monotonic()
        if self._live and self._polled_at >= self._survey_at:
            self._survey()
            took = time.monotonic() - self._polled_at
            self._survey_at = self._polled_at + max(_SURVEY_SECONDS, took / _SURVEY_SHARE)

    def finish(self) -> None:
        self._survey()
        with self.lock:
            for case in self.cases.by_id.values():
                if case.incident.is_open:
                    self.cases.draw(case)
            self.finished, self.totals.rate = True, 0.0

    def problem(self) -> str | None:
        """Why the run is unhealthy, if it is. Safe from any thread."""
        idle = time.monotonic() - self._polled_at
        stalled = idle > STALLED_SECONDS and not self.finished
        return self.probes.problem() or (f"stalled: no input was read for {idle:.0f} s" if stalled else None)

    def _trace(self, outcome: Outcome) -> None:
        batch = outcome.batch
        if batch.keys is not None:
            codes = codes_of(batch.keys)
            lines = self.following.lines_of(batch.keys, codes)
        else:
            codes = np.zeros(len(batch), np.int64)
            lines = np.full(
                len(batch), self.following.line(name_of(None, batch.origin)) if batch.origin else ALL
            )
        self.following.timelines.add(lines, self._places(batch), outcome.verdicts)
        self.cases.history.add(batch, outcome.verdicts, codes)

    def _places(self, batch: Batch) -> Floats:
        """Where the rows lie on the time axis."""
        if not self.timed:
            return batch.positions.astype(np.float64)
        return (
            np.full(len(batch), np.nan) if batch.times is None else np.require(batch.times, None, ["C", "W"])
        )

    def _follow(self, cases: list[Case]) -> None:
        for case in cases:
            if case.incident.key is not None:
                self.following.line(case.incident.key)

    def _survey(self) -> None:
        """Read the models, which only the loop's thread may do."""
        with self.lock:
            self._drop_revoked()
            self._seek()
            self.warmup = dict.fromkeys(self.following.lines)
            active = (mute for pipeline in self.pipelines.values() for mute in pipeline.active_mutes())
            self.mutes = list(dict.fromkeys(active))
            counts = [self._survey_stream(*each) for each in self.pipelines.items()]
            totals, summed = self.totals, np.reshape(counts, (-1, 3)).sum(axis=0, dtype=int)
            totals.models, totals.warming, totals.open_incidents = summed.tolist()
            self._counts.append((time.monotonic(), totals.records))
            (then, before), (now, _) = self._counts[0], self._counts[-1]
            totals.rate = (totals.records - before) / (now - then or 1.0)

    def _drop_revoked(self) -> None:
        for origin in self._origins - self.pipelines.keys():
            self.cases.forget_open(origin)
        self._origins = set(self.pipelines)

    def _seek(self) -> None:
        if self.sought != self._found:
            self._found, part = self.sought, self.sought.lower()
            fleets = [each.model for each in self.pipelines.values() if isinstance(each.model, KeyedDetector)]
            found = (key for fleet in fleets for key in map(str, fleet.keys) if part in key.lower())
            for key in heapq.nsmallest(_KEYS_FOUND, found, key=len):
                self.following.line(key)

    def _survey_stream(self, origin: Partition | None, pipeline: Pipeline) -> tuple[int, int, int]:
        """How many models, models in warm-up and open incidents a stream has."""
        model, still_open = pipeline.model, pipeline.open_incidents(origin)
        self._follow(self.cases.refresh(still_open))
        if not isinstance(model, KeyedDetector):
            self.warmup[name_of(None, origin)] = model.warmup_progress
            return 1, not model.is_warm, len(still_open)
        warming = len(model) - model.warm_count
        held = (key for key in self.following.lines if key in model)
        self.warmup |= {key: model.warmup_progress(key) if warming else 1.0 for key in held}
        return len(model), warming, len(still_open)


def name_of(key: str | None, origin: Partition | None) -> str:
    """What a model goes by: its key or, where there are no keys, its partition."""
    return key if key is not None else f"{origin.topic}[{origin.partition}]" if origin else ""
