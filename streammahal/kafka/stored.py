"""What a group has stored: its offsets, and the records of its state topic."""

import time
from collections.abc import Callable, Iterator
from typing import NamedTuple

from kafka import OffsetAndMetadata, errors

from streammahal.kafka.cluster import Cluster, Topic
from streammahal.kafka.internals import Fetched, open_consumer
from streammahal.kafka.record_batches import PRODUCER_ID, Records

_SIGNATURE = "streammahal"
LONGEST_WAIT = 30
"""Seconds without progress after which a restore starts over, on new connections."""
MAY_HANG = "a transaction is open. If this lasts, look for it with `kafka-transactions.sh find-hanging`"


class GroupOffset(NamedTuple):
    """A group's committed offset. Ours say where the snapshot starts, so a restore skips older history."""

    offset: int
    state_topic_id: str | None = None
    snapshot_at: int = 0
    next_command: int = 0
    """For whoever sent a command, and waits for it to be applied."""

    @property
    def is_foreign(self) -> bool:
        """Another program, such as an operator's tool, set the offset."""
        return self.state_topic_id is None

    @classmethod
    def read(cls, committed: OffsetAndMetadata) -> "GroupOffset":
        match (committed.metadata or "").split():
            case [signature, topic_id, *numbers] if signature == _SIGNATURE and "".join(numbers).isdecimal():
                return cls(committed.offset, topic_id, *map(int, numbers[:2]))
        return cls(committed.offset)

    def to_commit(self) -> OffsetAndMetadata:
        words = _SIGNATURE, self.state_topic_id, self.snapshot_at, self.next_command
        return OffsetAndMetadata(self.offset, " ".join(map(str, words)), -1)


class Stored(NamedTuple):
    """A partition of the state topic, by key."""

    records: dict[bytes, bytes]
    writers: dict[bytes, int]
    """The producer id of each record's transaction, or -1."""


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
    cluster: Cluster,
    topic: Topic,
    group_offsets: dict[int, GroupOffset | None],
    on_wait: Callable[[], None] = lambda: None,
) -> dict[int, Stored]:
    """The live records of the partitions in `group_offsets`."""
    stored = {number: Stored({}, {}) for number in group_offsets}
    ends = cluster.end_offsets(topic, with_open_transactions=True)
    starts = dict.fromkeys(group_offsets, 0)
    for number, group_offset in group_offsets.items():
        if (
            group_offset
            and group_offset.state_topic_id == topic.id
            and group_offset.snapshot_at < ends[number]
        ):
            starts[number] = group_offset.snapshot_at
    for number, (records, _) in read_records(cluster, topic, starts, on_wait):
        live, writers = stored[number]
        for row, writer in enumerate(records.index[PRODUCER_ID].tolist()):
            key, value = records.key(row) or b"", records.value(row)
            if value is None:
                live.pop(key, None)
                writers.pop(key, None)
            else:
                live[key], writers[key] = value, writer
    return stored


def read_records(
    cluster: Cluster, topic: Topic, starts: dict[int, int], on_wait: Callable[[], None]
) -> Iterator[tuple[int, Fetched]]:
    """These partitions from these offsets to their ends, once all transactions open on them have ended."""
    firsts, ends = cluster.first_offsets(topic), cluster.end_offsets(topic, with_open_transactions=True)
    positions = {topic.partitions[number]: max(firsts[number], start) for number, start in starts.items()}
    unread = {each for each, position in positions.items() if position < ends[each.partition]}
    if not unread:
        return
    with open_consumer(**cluster.config) as consumer:
        consumer.assign(unread)
        for partition in unread:
            consumer.seek(partition, positions[partition])
        deadline = time.monotonic() + LONGEST_WAIT
        while unread:
            for partition, (fetched,) in consumer.poll(200).items():
                yield partition.partition, fetched
                deadline = time.monotonic() + LONGEST_WAIT
                if fetched.next_offset >= ends[partition.partition]:
                    unread.discard(partition)
            if time.monotonic() > deadline:
                raise errors.KafkaTimeoutError(f"{topic.name} cannot be read to its end; {MAY_HANG}")
            on_wait()
