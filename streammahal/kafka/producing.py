"""Sending recorded messages to a topic."""

import threading
import time
from collections.abc import Iterable, Iterator

import numpy as np
import polars as pl

from streammahal.errors import InputError
from streammahal.kafka.cluster import Cluster, Topic, message_limit
from streammahal.kafka.internals import force_close
from streammahal.kafka.writer import Message, open_producer, send_and_wait
from streammahal.records.batch import Raw
from streammahal.records.decoder import Decoder
from streammahal.records.rows import Messages
from streammahal.records.settings import Needs, RecordSettings

_PATIENCE_SECONDS = 60
_MOST_AT_ONCE = 5000


def produce(
    cluster: Cluster,
    topic: Topic,
    chunks: Iterable[list[bytes]],
    key: tuple[str, ...],
    rate: float | None,
    stop: threading.Event,
) -> int:
    """Send until the end or `stop`, at `rate` records a second, and give the count that the broker took."""
    limit = message_limit(cluster.topic_configs([topic.name]).values())
    producer = open_producer(cluster, limit, _PATIENCE_SECONDS)
    at_once = int(min(max(rate / 50, 1), _MOST_AT_ONCE)) if rate else _MOST_AT_ONCE
    began, sent = time.monotonic(), 0
    try:
        for messages in _keyed(topic.name, chunks, key):
            for start in range(0, len(messages), at_once):
                if stop.wait(began + sent / rate - time.monotonic() if rate else 0):
                    return sent
                sent += len(send_and_wait(producer, messages[start : start + at_once], _PATIENCE_SECONDS))
    finally:
        force_close(producer)
    return sent


def _keyed(topic: str, chunks: Iterable[list[bytes]], key: tuple[str, ...]) -> Iterator[list[Message]]:
    """A key picks the partition. Records without one are a single ordered stream, and all go to the first."""
    decoder, has_keys = Decoder(RecordSettings(key=key), name=topic, needs=Needs(True, ())), False
    for values in chunks:
        keys: dict[int, bytes] = {}
        if key:
            # Without notices, which would call the other fields left out, though records are sent whole.
            batch = decoder.read(Messages(Raw.of_messages(values)), np.arange(len(values)))
            assert batch.keys is not None
            keys = dict(zip(batch.positions.tolist(), batch.keys.cast(pl.Binary), strict=True))
            has_keys = has_keys or bool(keys)
            if not has_keys and len(values) > 1 and batch.rejects:
                raise InputError(f"The first records cannot be keyed: {batch.rejects[0].reason}")
        yield [
            Message(topic, None if row in keys else 0, keys.get(row), value)
            for row, value in enumerate(values)
        ]
