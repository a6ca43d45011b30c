"""A worker's lag, and why it is not scoring. Threads keep both true while the loop itself is stuck."""

import logging
import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress

from kafka import errors

from streammahal.kafka.cluster import Cluster, Outage, Topic
from streammahal.records.batch import Partition

log = logging.getLogger(__name__)

_SESSIONS_TO_STALL = 3
_REJECTED_IN_A_ROW = 10  # fewer may just be the last records of a quiet topic
_SECONDS_TO_MENTION = 3
_SECONDS_BETWEEN_CHECKS = 1
_SECONDS_BETWEEN_REPORTS = 30


class Health:
    """The loop tells it what happens. `lag` and `problem` may be called from any thread."""

    def __init__(self, session_timeout: float, clock: Callable[[], float] = time.monotonic) -> None:
        self._timeout, self._stall, self._clock = session_timeout, _SESSIONS_TO_STALL * session_timeout, clock
        self._failure: str | None = None
        # Each of these has a text, and the time since when it is true.
        self._activity: tuple[str, float] | None = None
        self._blocked_on: tuple[str, float] | None = None
        self._rejecting: tuple[str, float] | None = None
        self._has_mentioned, self._rejected = False, 0
        self._topic: Topic | None = None
        self._positions: dict[int, int] = {}
        self._ends: dict[int, int] = {}
        self._held_since: dict[tuple[int, int], float] = {}
        self._reported: str | None = None
        self._reported_at, self._report_lock = 0.0, threading.Lock()

    @contextmanager
    def watching(self, cluster: Cluster) -> Iterator[None]:
        """Either thread may block, one on Kafka and one on the log, so they are apart."""
        done = threading.Event()

        def keep_reporting() -> None:
            while not done.wait(_SECONDS_BETWEEN_CHECKS):
                self._report()

        def keep_measuring() -> None:
            with closing(cluster.for_another_thread()) as own:
                while not done.wait(_SECONDS_BETWEEN_CHECKS):
                    with suppress(errors.KafkaError, Outage):  # the loop meets the same, and says so
                        self._measure(own)

        for task in (keep_reporting, keep_measuring):
            threading.Thread(target=task, name="health", daemon=True).start()
        try:
            yield
        finally:
            done.set()

    def lag(self) -> dict[Partition, int]:
        """Offsets that are not scored yet, those behind an open transaction too."""
        topic, ends = self._topic, self._ends
        return {
            Partition(topic.name, number): max(0, ends.get(number, 0) - position)
            for number, position in self._positions.items()
            if topic
        }

    def problem(self) -> str | None:
        now, topic = self._clock(), self._topic
        if failure := self._failure:
            return failure
        for wait in (self._activity, self._blocked_on):
            if wait and now - wait[1] > self._stall:
                return f"Stalled for over {self._stall:g} s: {wait[0]}"
        for (number, offset), since in self._held_since.items():
            if topic and now - since > self._stall:
                return (
                    f"{topic.name}[{number}] is held at offset {offset} by a transaction that its producer "
                    f"has left open for over {self._stall:g} s. Nothing after it is scored until that ends."
                )
        rejecting = self._rejecting
        if rejecting and self._rejected >= _REJECTED_IN_A_ROW and now - rejecting[1] > self._timeout:
            return f"Every record is being rejected, so nothing is scored. The first reason: {rejecting[0]}"
        return None

    def is_held(self, number: int) -> bool:
        return any(held == number for held, _ in self._held_since)

    def note_positions(self, topic: Topic | None, positions: dict[int, int], ends: dict[int, int]) -> None:
        self._topic, self._positions, self._ends = topic, positions, ends

    def note_ends(self, ends: dict[int, int], stable_ends: dict[int, int]) -> None:
        """A stable end is where the oldest open transaction starts, if there is one."""
        self._ends, now = ends, self._clock()
        self._held_since = {
            (number, stable_ends[number]): self._held_since.get((number, stable_ends[number]), now)
            for number, position in self._positions.items()
            if stable_ends.get(number, math.inf) <= position < ends[number]
        }

    def note_records(self, count: int, reasons: list[str]) -> None:
        """Of `count` records, some were rejected for these reasons."""
        if count > len(reasons):
            self._rejecting, self._rejected = None, 0
        elif reasons:
            self._rejecting = self._rejecting or (reasons[0], self._clock())
            self._rejected += len(reasons)

    def note_activity(self, activity: str | None) -> float:
        """What the loop does in place of scoring, poll after poll. Gives for how long it has done so."""
        if activity is None:
            self._activity = None
            return 0.0
        if self._activity is None or self._activity[0] != activity:
            self._activity, self._has_mentioned = (activity, self._clock()), False
        waited = self._clock() - self._activity[1]
        if waited > _SECONDS_TO_MENTION and not self._has_mentioned:
            self._has_mentioned = True
            log.info("%s", activity)
        return waited

    def note_blocking(self, cause: str | None) -> None:
        """What to blame if the loop is not heard from again."""
        self._blocked_on = (cause, self._clock()) if cause else None

    def note_failure(self, reason: str) -> None:
        self._failure = reason
        self._report()

    def note_commit(self) -> bool:
        """Whether the worker is back at work after a failure."""
        has_recovered = bool(self._failure) and self._activity is None
        if has_recovered:
            self._failure = None
            self._report()
        return has_recovered

    def _measure(self, cluster: Cluster) -> None:
        if topic := self._topic:
            # In this order, a partition with no open transaction never looks held.
            ends = cluster.end_offsets(topic, with_open_transactions=True)
            self.note_ends(ends, cluster.end_offsets(topic))

    def _report(self) -> None:
        with self._report_lock:
            problem, now = self.problem(), self._clock()
            if problem and (problem != self._reported or now > self._reported_at + _SECONDS_BETWEEN_REPORTS):
                log.warning("%s", problem)
                self._reported_at = now
            elif self._reported and not problem:
                log.info("Working again.")
            self._reported = problem
