"""A topic as a source for the consumer loop. One poll is one transaction, and a failure starts over."""

import gc
import logging
import math
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import numpy as np
from kafka import errors

from streammahal.alerts.notifier import Notifier
from streammahal.errors import InputError, StreamMahalError
from streammahal.kafka.cluster import Cluster, Outage, is_lasting, is_same_topic
from streammahal.kafka.health import Health
from streammahal.kafka.job import Job
from streammahal.kafka.registry import Registry
from streammahal.kafka.security import https_context
from streammahal.kafka.session import Session
from streammahal.kafka.split_keys import SplitKeyCheck
from streammahal.kafka.startup import read_group
from streammahal.kafka.writer import Writer
from streammahal.records.batch import Batch, Partition
from streammahal.stream.outcome import Outcome
from streammahal.stream.pipeline import Pipeline

log = logging.getLogger(__name__)

_NO_FETCH = "Records are waiting, but no fetch brings them."
_NO_ANSWER = "Kafka does not answer."
_NO_READER = "Standard output is not being read. Read it, or send it to /dev/null."
_SECONDS_WITHOUT_FETCH = 30
_LONGEST_PAUSE = 5


class _Stopped(Exception):
    pass


class KafkaSource:
    """`health` and `tombstones` may be read from any thread."""

    def __init__(
        self, job: Job, cluster: Cluster, notifier: Notifier, pipelines: dict[Partition | None, Pipeline]
    ) -> None:
        """`pipelines` is kept equal to those of the partitions that this worker owns."""
        self._pipelines = pipelines
        self._job, self._cluster, self._notifier = job, cluster, notifier
        self.stop = threading.Event()
        """Ends a restore or a pause early."""
        url = job.consume.schema_registry
        self._registry = (
            Registry(url, job.consume.schema_registry_auth, https_context(cluster.settings)) if url else None
        )
        self._writer = Writer(cluster, job.names, job.consume)
        self._split_keys = SplitKeyCheck(job, cluster, self._registry)
        self._session: Session | None = None
        self._failures = self._usable = self._rejected = 0
        self._member_id, self._has_read_group = "", False
        self._polled: list[Batch] = []
        self.health = Health(job.consume.session_timeout)
        self.tombstones = 0
        # A cluster or topic that is missing at the start is more likely a slip than an outage.
        with cluster.explaining():
            self._topic = cluster.existing_topic(job.names.topic)
            if job.consume.guarantee == "exactly-once" and not cluster.can_fence:
                raise StreamMahalError(
                    f"Kafka at {cluster.address} is too old to stop a replaced worker from committing, so "
                    "outputs could repeat. Upgrade it to 2.5 or later, or use --guarantee at-least-once."
                )
        self._ends: dict[int, int] = {}
        with suppress(errors.KafkaError, Outage):  # during a failover; `_connect` asks again
            self._ends = cluster.end_offsets(self._topic)

    def poll(self) -> list[Batch] | None:
        batches = self._polled = []
        self.health.note_blocking(_NO_ANSWER)
        with self._surviving():
            session = self._session = self._session or self._connect()
            if self._job.consume.exit_at_end and session.has_reached(self._ends):
                return None
            fetched = session.fetch(self._on_wait)
            self.health.note_blocking(None)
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
        self.health.note_blocking(_NO_ANSWER)
        with self._surviving():
            if self._session:
                final = self._session.commit(outcomes, last=last)
                self._note_commit(self._session, final)
        self.health.note_blocking(_NO_READER)
        return final

    def finish(self) -> None:
        """After the loop: the last notifications, and a snapshot, so that the next owner replays nothing."""
        self.health.note_blocking(None)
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
        session, self._session = self._session, None
        self.health.note_positions(None, {}, {})
        self.health.note_activity(None)
        self._pipelines.clear()
        if session:
            self._member_id = session.close()
        self._writer.close()
        self._cluster.close()

    def _connect(self) -> Session:
        topic = self._cluster.existing_topic(self._topic.name)
        if not self._has_read_group:
            read_group(self._job, self._cluster, topic, self._on_wait)
            self._has_read_group = True
        is_recreated = not is_same_topic(topic.id, self._topic.id)
        if is_recreated or not self._ends:
            self._ends = self._cluster.end_offsets(topic)
        new_at = self._ends if self._job.consume.start == "latest" and not is_recreated else {}
        return Session(self._job, self._cluster, self._writer, self._notifier, new_at, self._member_id)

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
            self.health.note_failure(f"{reason} Trying again from the last commit.")
            self.close()
            gc.collect()  # the library leaves the socket of each failed connection in a reference cycle
            self.stop.wait(min(0.1 * 2 ** min(self._failures, 10), _LONGEST_PAUSE))
            self._failures += 1

    def _on_wait(self) -> None:
        if self.stop.is_set():
            raise _Stopped
        self.health.note_activity(
            "Restoring state, once any transaction of a worker that died has timed out."
        )

    def _note_progress(self, session: Session, *, has_moved: bool) -> None:
        is_behind = any(
            each.position < session.ends.get(number, 0) and not self.health.is_held(number)
            for number, each in session.owned.items()
        )
        if not session.is_stable:
            group = self._job.names.group
            self.health.note_activity(f"Joining group {group!r}, once any worker that died has timed out.")
        elif has_moved or not is_behind:
            self.health.note_activity(None)
        elif self.health.note_activity(_NO_FETCH) > _SECONDS_WITHOUT_FETCH:
            raise Outage(_NO_FETCH)

    def _note_commit(self, session: Session, final: list[Outcome]) -> None:
        reasons = [reject.reason for outcome in final for reject in outcome.batch.rejects]
        self._usable += sum(len(outcome.batch) for outcome in final)
        self._rejected += len(reasons)
        # The readings of one message share its position, and are rejected as one.
        decoded = (
            np.unique(each.positions) if reasons and each.names is not None else each for each in self._polled
        )
        self.health.note_records(
            sum(map(len, decoded)) + sum(len(each.rejects) for each in self._polled), reasons
        )
        self.health.note_positions(
            session.topic, {n: each.position for n, each in session.owned.items()}, session.ends
        )
        if self.health.note_commit():
            self._failures = 0
