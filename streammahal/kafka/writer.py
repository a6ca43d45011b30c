"""The commit: outputs, state and offsets, in one transaction."""

import threading
import time
import uuid
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from typing import Any, NamedTuple

from kafka import (
    KafkaProducer,
    OffsetAndMetadata,
    TopicPartition,
    errors,
)

from streammahal.kafka.cluster import MOST_REQUEST_BYTES, REQUEST_SECONDS, Cluster, Outage, Topic
from streammahal.kafka.internals import force_close, send_more
from streammahal.kafka.member import Member
from streammahal.kafka.network import open_client
from streammahal.kafka.settings import ConsumeSettings, Names
from streammahal.kafka.state_log import Checkpoint
from streammahal.kafka.stored import GroupOffset

# A transaction gets the time that it would need at these rates, far below what is usual.
_SLOW_MESSAGES, _SLOW_BYTES = 3000, 10 << 20
_SMALL_MESSAGE = MOST_REQUEST_BYTES // 2  # its size needs no check
_SECONDS_TO_REPEAT = 5
_SECONDS_TO_START = 3, 2, 2, 2, 4, 8, 16  # for each transactional id that is tried
_LONGEST_TRANSACTION = 900  # what brokers allow by default

_SMALL_CLUSTER_ADVICE = (
    " If the cluster has fewer than three brokers, lower its transaction.state.log.* replication settings, "
    "or use --guarantee at-least-once."
)


class Message(NamedTuple):
    topic: str
    partition: int | None
    key: bytes | None
    value: bytes | None


def open_producer(cluster: Cluster, batch_bytes: int, seconds: float, **config: object) -> KafkaProducer:
    """A producer for `send_and_wait`, which gives a message up after `seconds`."""
    return open_client(
        KafkaProducer,
        **cluster.config,
        **config,
        acks="all",
        batch_size=batch_bytes,
        max_request_size=MOST_REQUEST_BYTES,
        linger_ms=20,
        delivery_timeout_ms=int(1000 * (seconds + REQUEST_SECONDS)),
        max_block_ms=1000 * REQUEST_SECONDS,
        allow_auto_create_topics=False,
        metrics_enabled=False,
    )


def send_and_wait(producer: KafkaProducer, messages: Iterable[Message], seconds: float) -> list[int]:
    """Send, and give the offsets. Each send is checked, since a commit may not notice one that failed."""
    sends = _send(producer, messages)
    if sends:
        producer.flush(seconds)
    return [send.get(seconds).offset for send in sends]


def _send(producer: KafkaProducer, messages: Iterable[Message]) -> list[Any]:
    sends, last = [], TopicPartition("", -1)
    for topic, partition, key, value in messages:
        if (
            partition is not None
            and (topic, partition) == last
            and len(key or b"") + len(value or b"") < _SMALL_MESSAGE
        ):
            sends.append(send_more(producer, last, key, value))
            continue
        try:
            sends.append(producer.send(topic, value, key, partition=partition))
        except ValueError as error:  # a broker has not heard of a new partition yet
            raise Outage(f"{error}.") from None
        last = TopicPartition("", -1) if sends[-1].failed() else TopicPartition(topic, partition)
    return sends


def send_once(cluster: Cluster, messages: Iterable[Message], **config: object) -> list[int]:
    """`send_and_wait` with a producer of its own."""
    producer = open_producer(cluster, 1 << 14, REQUEST_SECONDS, **config)
    try:
        return send_and_wait(producer, messages, REQUEST_SECONDS)
    finally:
        force_close(producer)


class Writer:
    """After any error, `close` it and restore all state: the commit may or may not have happened."""

    def __init__(self, cluster: Cluster, names: Names, settings: ConsumeSettings) -> None:
        self._cluster, self._group = cluster, names.group
        self._transactional = settings.guarantee == "exactly-once"
        # The same id across reconnections, so that a new producer ends the transaction that an old one left.
        self._transactional_id = self._new_id()
        self._usual_seconds = self._seconds = max(settings.session_timeout, 5)
        self._ran_out = 0.0
        self._producer: KafkaProducer | None = None
        self._snapshots_at: dict[int, int] = {}

    def open(self, topic: Topic, state_topic: Topic, batch_bytes: int) -> None:
        self._topic, self._state_topic, self._batch_bytes = topic, state_topic, batch_bytes
        self._producer_for(self._usual_seconds)

    def commit(
        self,
        outputs: list[Message],
        checkpoints: dict[int, Checkpoint],
        positions: dict[int, GroupOffset],
        member: Member,
    ) -> None:
        name = self._state_topic.name
        state = [
            Message(name, n, *record) for n, each in checkpoints.items() for record in each.records.items()
        ]
        tombstones = [Message(name, n, key, None) for n, each in checkpoints.items() for key in each.obsolete]
        messages = outputs + state + tombstones
        size = sum(len(each.value or b"") for each in messages)
        needed = len(messages) / _SLOW_MESSAGES + size / _SLOW_BYTES
        producer = self._producer_for(max(needed, 2 * self._ran_out))
        # Giving up in the middle of a failover would gain nothing, and cost a restore.
        began, wait = time.monotonic(), max(self._seconds, REQUEST_SECONDS)

        def prepare(producer: KafkaProducer, seconds: float) -> None:
            producer.begin_transaction()
            offsets = send_and_wait(producer, messages, seconds)[len(outputs) :]
            group_offsets = self._group_offsets(checkpoints, positions, offsets)
            # The broker refuses these offsets, and so all the rest, from a worker that was replaced.
            _within(seconds, lambda: producer.send_offsets_to_transaction(group_offsets, member.membership))

        try:
            if self._transactional:
                try:
                    prepare(producer, max(needed, _SECONDS_TO_REPEAT))
                except errors.KafkaTimeoutError:
                    # Brokers wait 30 s for one that hangs. No commit was asked for, so a repeat is safe.
                    self.close()
                    producer = self._producer_for(self._seconds)
                    prepare(producer, wait)
                _within(wait, producer.commit_transaction)
            else:
                # In this order, a crash at any point repeats outputs and loses nothing.
                send_and_wait(producer, outputs, wait)
                offsets = send_and_wait(producer, state, wait)
                send_and_wait(producer, tombstones, wait)
                member.consumer.commit(self._group_offsets(checkpoints, positions, offsets))
        except errors.KafkaError:
            self._ran_out = self._seconds if time.monotonic() - began >= self._seconds else 0
            raise
        self._ran_out = 0

    def close(self) -> None:
        producer, self._producer = self._producer, None
        if producer is not None:
            force_close(producer)

    def _new_id(self) -> str:
        return f"{self._group}-{uuid.uuid4()}"

    def _group_offsets(
        self, checkpoints: dict[int, Checkpoint], positions: dict[int, GroupOffset], offsets: list[int]
    ) -> dict[TopicPartition, OffsetAndMetadata]:
        """The group's new offsets. `offsets` says where the checkpoints' records were written, in order."""
        group_offsets, first = {}, 0
        for number, checkpoint in checkpoints.items():
            if checkpoint.is_snapshot:
                self._snapshots_at[number] = offsets[first]
            first += len(checkpoint.records)
            group_offset = positions[number]._replace(
                state_topic_id=self._state_topic.id, snapshot_at=self._snapshots_at[number]
            )
            group_offsets[TopicPartition(self._topic.name, number)] = group_offset.to_commit()
        return group_offsets

    def _producer_for(self, needed: float) -> KafkaProducer:
        """A dead worker's transaction holds readers up until it times out, so only a large one gets long."""
        seconds = self._usual_seconds
        while seconds < needed:
            seconds *= 2
        seconds = min(seconds, _LONGEST_TRANSACTION)
        if self._producer is None or seconds != self._seconds:
            self.close()
            self._seconds = seconds
            if self._transactional:
                self._start_transactional()
            else:
                in_order = {"enable_idempotence": False, "max_in_flight_requests_per_connection": 1}
                self._producer = open_producer(self._cluster, self._batch_bytes, seconds, **in_order)
        return self._producer

    def _start_transactional(self) -> None:
        """While a broker hangs, Kafka can hold one id up for 30 s and serve another at once.

        A transaction that is open under the id that we leave ends as that of a dead worker does.
        """
        for patience in _SECONDS_TO_START:
            config = {
                "transactional_id": self._transactional_id,
                "transaction_timeout_ms": int(1000 * self._seconds),
            }
            self._producer = open_producer(self._cluster, self._batch_bytes, self._seconds, **config)
            try:
                return _within(patience, self._producer.init_transactions)
            except errors.KafkaTimeoutError:
                self.close()
                self._transactional_id = self._new_id()
        advice = _SMALL_CLUSTER_ADVICE if self._topic.replication < 3 else ""
        raise Outage(f"Kafka starts no transaction.{advice}")


def _within(seconds: float, call: Callable[[], None]) -> None:
    """The library's transaction calls have no timeout."""
    result: Future[None] = Future()

    def run() -> None:
        try:
            call()
            result.set_result(None)
        except Exception as error:
            result.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    try:
        result.result(seconds)
    except TimeoutError:
        raise errors.KafkaTimeoutError(f"a commit had no answer in {seconds:g} s") from None
