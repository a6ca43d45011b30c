"""A topic as a source for the consumer loop. One poll is one transaction, and a failure starts over."""

import gc
import logging
import math
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from kafka import errors

from streammahal.alerts.notifier import Notifier
from streammahal.errors import InputError, StreamMahalError
from streammahal.kafka.cluster import Cluster, Outage, is_lasting
from streammahal.kafka.job import Job
from streammahal.kafka.registry import Registry
from streammahal.kafka.session import Session
from streammahal.kafka.split_keys import SplitKeyCheck
from streammahal.kafka.writer import Writer
from streammahal.records.batch import Batch, Partition
from streammahal.stream.pipeline import Outcome, Pipeline

log = logging.getLogger(__name__)

_NO_FETCH = "Records are waiting, but no fetch brings them."
_PATIENCE_SECONDS = 3
_STALL_SECONDS = 30
_LONGEST_PAUSE = 5
_SECONDS_BETWEEN_REPORTS = 30


class _Stopped(Exception):
    pass


class KafkaSource:
    """`lag`, `trouble` and `tombstones` may be read from any thread."""

    def __init__(
        self, job: Job, cluster: Cluster, notifier: Notifier, pipelines: dict[Partition | None, Pipeline]
    ) -> None:
        """`pipelines` is kept equal to those of the partitions that this worker owns."""
        self._pipelines = pipelines
        self._job, self._cluster, self._notifier = job, cluster, notifier
        self.stop = threading.Event()
        """Ends a restore or a pause early."""
        url = job.consume.schema_registry
        self._registry = Registry(url, job.consume.schema_registry_auth) if url else None
        self._writer = Writer(cluster, job.names, job.consume)
        self._split_keys = SplitKeyCheck(job, cluster, self._registry)
        self._session: Session | None = None
        self._failures = self._usable = self._rejected = 0
        self._reported_at = 0.0
        self._activity: str | None = None
        self._waiting_since, self._has_told = 0.0, False
        self.lag: dict[Partition, int] = {}
        self.trouble: str | None = None
        self.tombstones = 0
        # A cluster or topic that is missing at the start is more likely a slip than an outage.
        with cluster.explaining():
            self._topic = cluster.existing_topic(job.names.topic)
            self._ends = cluster.end_offsets(self._topic)

    def poll(self) -> list[Batch] | None:
        batches: list[Batch] = []
        with self._surviving():
            session = self._session = self._session or self._connect()
            if self._job.consume.exit_at_end and session.has_reached(self._ends):
                return None
            fetched = session.fetch(self._on_wait)
            self._pipelines.clear()
            self._pipelines.update({each.origin: each.pipeline for each in session.owned.values()})
            is_live = session.is_stable and not self._job.consume.exit_at_end
            for number, partition in session.owned.items():
                if number in fetched or session.is_stable:
                    is_idle = is_live and partition.position >= session.ends.get(number, math.inf)
                    batch = partition.next_batch(fetched.get(number), self._registry, is_idle=is_idle)
                    batches += [] if batch is None else [batch]
            self.tombstones += sum(each.records.tombstones for each in fetched.values())
            self._split_keys.watch(batches, session.topic, session.owned.keys())
            self._note_progress(session, has_moved=bool(fetched))
        return batches if self._session else []

    def commit(self, outcomes: list[Outcome], *, last: bool) -> list[Outcome]:
        final = []
        with self._surviving():
            if self._session:
                final = self._session.commit(outcomes, last=last)
                self._usable += sum(len(outcome.batch) for outcome in final)
                self._rejected += sum(len(outcome.batch.rejects) for outcome in final)
                if self._activity is None:
                    self._recovered()
        return final

    def finish(self) -> None:
        """After the loop: the last notifications, and a snapshot, so that the next owner replays nothing."""
        self._notifier.drain()
        if self.tombstones:
            log.info("Skipped %s tombstones.", f"{self.tombstones:,}")
        owned = list(self._session.owned.values()) if self._session else []
        with self._surviving():
            if self._session:
                self._session.commit([], force_snapshot=True)
        if any(partition.pipeline.shaper.has_open_windows for partition in owned):
            log.info("The last windows stay open in the group's state, for the records to come.")
        has_learned = self._usable or any(partition.unusable_from is None for partition in owned)
        if self._rejected and not has_learned and not self.stop.is_set():
            names = self._job.names
            raise InputError(f"{names.topic} has no usable record. The reasons are in {names.rejected}.")

    def close(self) -> None:
        session, self._session, self.lag, self._activity = self._session, None, {}, None
        self._pipelines.clear()
        if session:
            session.close()
        self._writer.close()
        self._cluster.close()

    def _connect(self) -> Session:
        topic = self._cluster.existing_topic(self._topic.name)
        is_recreated = topic.id != self._topic.id
        if is_recreated:
            self._ends = self._cluster.end_offsets(topic)
        new_at = self._ends if self._job.consume.start == "latest" and not is_recreated else {}
        return Session(self._job, self._cluster, self._writer, self._notifier, new_at)

    @contextmanager
    def _surviving(self) -> Iterator[None]:
        """Drop all that is not committed after a failure, so that the next poll restores it."""
        try:
            yield
        except _Stopped:
            self.close()
        except (errors.KafkaError, Outage) as error:
            reason = str(error) if isinstance(error, Outage) else self._cluster.explain(error)
            if is_lasting(error):
                raise StreamMahalError(reason) from error
            self._report(f"{reason} Trying again from the last commit.")
            self.close()
            gc.collect()  # the library leaves the socket of each failed connection in a reference cycle
            self.stop.wait(min(0.1 * 2 ** min(self._failures, 10), _LONGEST_PAUSE))
            self._failures += 1

    def _on_wait(self) -> None:
        if self.stop.is_set():
            raise _Stopped
        self._wait("Restoring state, once any transaction of a worker that died has timed out.")

    def _note_progress(self, session: Session, *, has_moved: bool) -> None:
        self.lag = {
            each.origin: max(0, session.ends.get(number, 0) - each.position)
            for number, each in session.owned.items()
        }
        if not session.is_stable:
            self._wait(f"Joining group {self._job.names.group!r}, once any worker that died has timed out.")
        elif has_moved or not any(self.lag.values()):
            self._activity = None
        elif self._wait(_NO_FETCH):
            raise Outage(_NO_FETCH)

    def _wait(self, activity: str) -> bool:
        """Say what takes long. Once it has taken too long, that is trouble, and the answer is True."""
        if activity != self._activity:
            self._activity, self._waiting_since, self._has_told = activity, time.monotonic(), False
        waited = time.monotonic() - self._waiting_since
        if waited > _STALL_SECONDS:
            self._report(f"Stalled: {activity}")
        elif waited > _PATIENCE_SECONDS and not self._has_told:
            self._has_told = True
            log.info("%s", activity)
        return waited > _STALL_SECONDS

    def _report(self, trouble: str) -> None:
        if trouble != self.trouble or time.monotonic() > self._reported_at + _SECONDS_BETWEEN_REPORTS:
            log.warning("%s", trouble)
            self._reported_at = time.monotonic()
        self.trouble = trouble

    def _recovered(self) -> None:
        if self.trouble:
            log.info("Working again.")
        self.trouble, self._failures = None, 0
