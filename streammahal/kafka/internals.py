"""All use of kafka-python's private names: a consumer of whole batches, and some repairs."""

import logging
import ssl
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer, TopicPartition, errors
from kafka.net.compat import KafkaNetClient
from kafka.net.transport import KafkaSSLTransport, KafkaTCPTransport
from kafka.protocol.frame import KafkaBytes

from streammahal.kafka.record_batches import MOST_BYTES, BatchReader, Records

LOGIN_ERRORS = errors.SaslAuthenticationFailedError | errors.UnsupportedSaslMechanismError


_LARGE = 256 << 10


class Fetched(NamedTuple):
    records: Records
    next_offset: int
    """Past the markers and aborted records that follow, too."""


def open_consumer(**config: Any) -> KafkaConsumer:
    """A consumer whose `poll` gives one Fetched. The library still keeps membership and positions."""
    consumer = KafkaConsumer(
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


def open_admin(**config: Any) -> KafkaAdminClient:
    """When the library cannot connect, it only logs why, retries a wrong password, and leaks a thread."""
    network = KafkaNetClient(**config, receive_message_max_bytes=100 << 20)
    causes: list[Exception] = []

    def note(record: logging.LogRecord) -> bool:
        for each in record.args or ():
            if isinstance(each, errors.KafkaConnectionError | errors.KafkaProtocolError | LOGIN_ERRORS):
                causes.append(each)
            if isinstance(each, LOGIN_ERRORS):
                network._manager.close()
        return True

    library_log = logging.getLogger("kafka.net.manager")
    library_log.addFilter(note)
    try:
        return KafkaAdminClient(**config, kafka_client=lambda **_: network)
    except errors.KafkaError as error:
        network.close()
        raise causes[-1] if causes else errors.KafkaConnectionError("no answer") from error
    finally:
        library_log.removeFilter(note)


def finish_joining(consumer: KafkaConsumer) -> None:
    """A join set off by new metadata is forgotten if it outlasts a poll: the consumer idles for ever."""
    consumer._coordinator.request_rejoin()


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


def _receive(transport: KafkaTCPTransport) -> tuple[bytes, Exception | None]:
    """The library reads 4 KB at a time, and drops a last answer (a refused login) if the broker hangs up."""
    try:
        data = transport._sock.recv(_LARGE)
    except (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError):
        return b"", None
    except OSError as error:
        return b"", errors.KafkaConnectionError(error)
    return data, None if data else errors.KafkaConnectionError("socket disconnected")


def _read(frame: KafkaBytes, count: int | None = None) -> bytes | memoryview:
    """The library copies each field of a response twice. Only fetched records are large enough to matter."""
    start = frame._idx
    frame._idx = len(frame) if count is None else min(start + count, len(frame))
    field = memoryview(frame)[start : frame._idx]
    return field.toreadonly() if len(field) > _LARGE else field.tobytes()


KafkaTCPTransport._sock_recv = KafkaSSLTransport._sock_recv = _receive
KafkaBytes.read = _read
