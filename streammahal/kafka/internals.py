"""A consumer of whole batches, and some repairs to kafka-python's clients. They use its private names."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

from kafka import KafkaConsumer, KafkaProducer, TopicPartition, errors

from streammahal.kafka.network import open_client
from streammahal.kafka.record_batches import MOST_BYTES, BatchReader, Records


class Fetched(NamedTuple):
    records: Records
    next_offset: int
    """Past the markers and aborted records that follow, too."""


def open_consumer(**config: Any) -> KafkaConsumer:
    """A consumer whose `poll` gives one Fetched. The library still keeps membership and positions."""
    consumer = open_client(
        KafkaConsumer,
        isolation_level="read_committed",
        enable_auto_commit=False,
        allow_auto_create_topics=False,
        auto_offset_reset="none",  # the other policies skip records silently
        max_poll_records=1,
        fetch_max_bytes=MOST_BYTES // 8,
        max_partition_fetch_bytes=MOST_BYTES // 2,
        fetch_max_wait_ms=100,
        metrics_enabled=False,
        **config,
    )
    consumer._fetcher.PartitionRecords = _WholeBatches
    return consumer


def has_fetched(consumer: KafkaConsumer) -> bool:
    """Whether an answer to a fetch waits for `poll`."""
    return bool(consumer._fetcher._completed_fetches or consumer._fetcher._next_partition_records)


def widen_fetches(consumer: KafkaConsumer) -> None:
    """Fetches start small, since on a slow link a large one would time out again and again."""
    config = consumer._fetcher.config
    config["fetch_max_bytes"] = min(2 * config["fetch_max_bytes"], MOST_BYTES)


def finish_joining(consumer: KafkaConsumer) -> None:
    """A join set off by new metadata is forgotten if it outlasts a poll: the consumer idles for ever."""
    consumer._coordinator.request_rejoin()


def resume_membership(consumer: KafkaConsumer, member_id: str) -> None:
    """Join as the member that we were. If it could not leave, the group would wait for it to time out."""
    consumer._coordinator.reset_generation(member_id)


def send_more(
    producer: KafkaProducer, partition: TopicPartition, key: bytes | None, value: bytes | None
) -> Any:
    """`send` at half the cost, without its checks, to a partition that has just had a `send`. Flush after."""
    return producer._accumulator.append(partition, None, key, value, [])[0]


def force_close(producer: KafkaProducer) -> None:
    """Drop what is unsent. `close` alone raises in that case, and leaves its thread sending."""
    producer._sender.force_close()
    with suppress(errors.KafkaError):
        producer.close(timeout=1)


class _WholeBatches:
    """Stands in for `Fetcher.PartitionRecords`, which builds several objects for each record."""

    def __init__(
        self,
        offset: int,
        partition: TopicPartition,
        records: Any,
        *,
        aborted_transactions: list[Any] | None,
        on_drain: Callable[["_WholeBatches"], None],
        **_: Any,
    ) -> None:
        aborted = [(each.first_offset, each.producer_id) for each in aborted_transactions or ()]
        self._reader: BatchReader | None = BatchReader(records._buffer, offset, aborted)
        self._on_drain = on_drain
        self.topic_partition = partition
        self.bytes_read = records.size_in_bytes()
        self.next_fetch_offset = offset
        self.leader_epoch = -1

    def __bool__(self) -> bool:
        return bool(self._reader)

    def take(self, _count: int) -> list[Fetched]:
        assert self._reader
        records = self._reader.read()
        self.next_fetch_offset, self.leader_epoch = self._reader.offset, self._reader.leader_epoch
        if not self._reader:
            self.drain()
        return [Fetched(records, self.next_fetch_offset)]

    def drain(self) -> None:
        self._reader = None
        self._on_drain(self)
