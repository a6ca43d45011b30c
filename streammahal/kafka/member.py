"""A worker's place in its consumer group, and the fetching of its partitions."""

import time
from collections import defaultdict
from contextlib import suppress

from kafka import ConsumerGroupMetadata, TopicPartition, errors
from kafka.structs import MemberState

from streammahal.kafka.assignor import SettingsAssignor
from streammahal.kafka.cluster import Cluster, Topic
from streammahal.kafka.internals import (
    Fetched,
    finish_joining,
    has_fetched,
    open_consumer,
    resume_membership,
    widen_fetches,
)
from streammahal.kafka.job import Job
from streammahal.kafka.record_batches import MOST_BYTES, MOST_RECORDS, Records
from streammahal.kafka.stored import GroupOffset

_CYCLE = 0.1  # seconds between commits of a worker that keeps up
_WAIT = 0.1
_PLENTY = 0.05  # a fetch this full shows a backlog
_BRISK = 2  # seconds between fetches on a link that can carry larger ones


class Member:
    """It has no rebalance listener: the library misses some losses, whereas generations show them all."""

    def __init__(self, cluster: Cluster, job: Job, topic: Topic, former_id: str) -> None:
        self._topic, session_timeout = topic.name, job.consume.session_timeout
        self.assignor = SettingsAssignor(job.settings, job.started_at)
        self._last_cut = self._last_fetch = 0.0
        self.membership: ConsumerGroupMetadata | None = None
        """The generation in which the partitions in hand are ours. A commit is valid in this one alone."""
        self.consumer = open_consumer(
            **cluster.config,
            group_id=job.names.group,
            partition_assignment_strategy=[self.assignor],
            session_timeout_ms=int(1000 * session_timeout),
            heartbeat_interval_ms=int(1000 * min(session_timeout / 4, 1)),
            max_poll_interval_ms=600_000,
        )
        resume_membership(self.consumer, former_id)
        self.consumer.subscribe([topic.name])
        # Loads the topic's metadata. A leader that lacks it assigns nothing, and the group joins twice.
        with suppress(errors.KafkaError):
            self.consumer.beginning_offsets(topic.partitions[:1])

    @property
    def is_stable(self) -> bool:
        return bool(self.consumer.group_metadata() == self.membership)

    def join(self) -> tuple[set[int], bool] | None:
        """Our partitions, and whether nobody else can have had those that were ours. None while joining."""
        self._poll(_WAIT)
        before, now = self.membership, self.consumer.group_metadata()
        if now.state != MemberState.STABLE:
            finish_joining(self.consumer)
            return None
        self.membership = now
        unbroken = (
            before and before.member_id == now.member_id and now.generation_id - before.generation_id <= 1
        )
        return {each.partition for each in self.consumer.assignment()}, bool(unbroken)

    def committed(self, number: int) -> GroupOffset | None:
        """The committed offset. Raises KafkaTimeoutError while a transaction that may change it is open."""
        committed = self.consumer.committed(
            TopicPartition(self._topic, number), metadata=True, timeout_ms=1000
        )
        return committed and GroupOffset.read(committed)

    def seek(self, positions: dict[int, int]) -> None:
        for number, offset in positions.items():
            self.consumer.seek(TopicPartition(self._topic, number), offset)

    def gather(self) -> dict[int, Fetched]:
        """What has come when a commit is due. Nothing if the group changed: `join` and `seek` then."""
        time.sleep(max(0, self._last_cut + _CYCLE - time.monotonic()))
        pieces: dict[int, list[Fetched]] = defaultdict(list)
        # An answer that waits is as old as the last commit. Unless it is plenty, take the next one too.
        fullness = self._collect(pieces, 0, 0) if has_fetched(self.consumer) else 0
        if fullness < _PLENTY and self.is_stable:
            fullness = self._collect(pieces, _WAIT / 2 if pieces else _WAIT, fullness)
        if not (pieces and self.is_stable):
            return {}
        now = time.monotonic()
        if fullness < _PLENTY:
            self._last_cut = now
        elif now - self._last_fetch < _BRISK:
            widen_fetches(self.consumer)
        self._last_fetch = now
        return {
            number: Fetched(Records.join([piece.records for piece in each]), each[-1].next_offset)
            for number, each in pieces.items()
        }

    def close(self) -> str:
        """Gives the id that it had, which the group may not have heard to be leaving."""
        member_id: str = self.consumer.group_metadata().member_id
        with suppress(errors.KafkaError):
            self.consumer.close(timeout_ms=2000)
        return member_id

    def _collect(self, pieces: dict[int, list[Fetched]], wait: float, fullness: float) -> float:
        """Wait for a fetch and take its pieces. At a fullness of 1, a commit has all that it should."""
        while polled := self._poll(wait):
            for partition, (piece,) in polled.items():
                pieces[partition.partition].append(piece)
                fullness += max(len(piece.records.data) / MOST_BYTES, len(piece.records) / MOST_RECORDS)
            if fullness >= 1 or not has_fetched(self.consumer):
                break
            wait = 0
        return fullness

    def _poll(self, seconds: float) -> dict[TopicPartition, list[Fetched]]:
        try:
            return dict(self.consumer.poll(1000 * seconds))
        except (errors.NoOffsetForPartitionError, errors.OffsetOutOfRangeError):
            # A poll that ends a rebalance goes on to fetch, before the new partitions have had their `seek`.
            if self.is_stable:
                raise
            return {}
