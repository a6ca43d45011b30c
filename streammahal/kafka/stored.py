"""What a group has stored: its offsets, and the records of its state topic."""

import time
from collections.abc import Callable
from typing import NamedTuple

from kafka import OffsetAndMetadata, errors

from streammahal.kafka.cluster import Cluster, Topic
from streammahal.kafka.internals import open_consumer
from streammahal.kafka.log import Records

_SIGNATURE = "streammahal"
LONGEST_WAIT = 30
"""Seconds without progress after which a restore starts over, on new connections."""
MAY_HANG = "a transaction is open. If this lasts, look for it with `kafka-transactions.sh find-hanging`"


class Mark(NamedTuple):
    """A group's committed offset. Ours say where the snapshot starts, so a restore skips older history."""

    offset: int
    state_topic_id: str | None = None
    snapshot_at: int = 0

    @property
    def is_foreign(self) -> bool:
        """Another program, such as an operator's tool, set the offset."""
        return self.state_topic_id is None

    @classmethod
    def read(cls, committed: OffsetAndMetadata) -> "Mark":
        match (committed.metadata or "").split():
            case [signature, topic_id, snapshot_at] if signature == _SIGNATURE and snapshot_at.isdecimal():
                return cls(committed.offset, topic_id, int(snapshot_at))
        return cls(committed.offset)

    def to_commit(self) -> OffsetAndMetadata:
        return OffsetAndMetadata(self.offset, f"{_SIGNATURE} {self.state_topic_id} {self.snapshot_at}", -1)


def read_tail(cluster: Cluster, topic: Topic, number: int, count: int) -> Records | None:
    """Up to `count` of a partition's last records, without waiting long for them."""
    first, end = cluster.first_offsets(topic)[number], cluster.end_offsets(topic)[number]
    if first == end:
        return None
    with open_consumer(**cluster.config) as consumer:
        consumer.assign([topic.partitions[number]])
        consumer.seek(topic.partitions[number], max(first, end - count))
        return next((piece.records for (piece,) in consumer.poll(500).values()), None)


def read_state(
    cluster: Cluster, topic: Topic, marks: dict[int, Mark | None], on_wait: Callable[[], None] = lambda: None
) -> dict[int, dict[bytes, bytes]]:
    """The live records of the partitions in `marks`, once all transactions open on them have ended."""
    stored: dict[int, dict[bytes, bytes]] = {number: {} for number in marks}
    positions, ends = cluster.first_offsets(topic), cluster.end_offsets(topic, with_open_transactions=True)
    for number, mark in marks.items():
        if mark and mark.state_topic_id == topic.id and mark.snapshot_at < ends[number]:
            positions[number] = max(positions[number], mark.snapshot_at)
    unread = {each for each in topic.partitions if each.partition in marks}
    unread = {each for each in unread if positions[each.partition] < ends[each.partition]}
    if not unread:
        return stored
    with open_consumer(**cluster.config) as consumer:
        consumer.assign(unread)
        for partition in unread:
            consumer.seek(partition, positions[partition.partition])
        deadline = time.monotonic() + LONGEST_WAIT
        while unread:
            for partition, ((records, next_offset),) in consumer.poll(200).items():
                deadline, live = time.monotonic() + LONGEST_WAIT, stored[partition.partition]
                for row in range(len(records)):
                    key, value = records.key(row) or b"", records.value(row)
                    if value is None:
                        live.pop(key, None)
                    else:
                        live[key] = value
                if next_offset >= ends[partition.partition]:
                    unread.discard(partition)
            if time.monotonic() > deadline:
                raise errors.KafkaTimeoutError(f"{topic.name} cannot be read to its end; {MAY_HANG}")
            on_wait()
    return stored
