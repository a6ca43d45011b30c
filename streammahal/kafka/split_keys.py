"""Noticing keys that are spread over partitions, where each gets several models that see a part of it."""

import logging
import time
from collections.abc import Collection

import polars as pl

from streammahal.kafka.cluster import Cluster, Topic
from streammahal.kafka.decoding import decode
from streammahal.kafka.job import Job
from streammahal.kafka.registry import Registry
from streammahal.kafka.stored import read_tail
from streammahal.records.batch import Batch, Partition
from streammahal.records.decoder import Decoder

log = logging.getLogger(__name__)

_SAMPLE = 64
_TAIL = 2000
_SECONDS_BETWEEN_PEEKS = 600
_MOST_KEYS = 20_000


class SplitKeyCheck:
    """Samples are enough: where a producer ignores the key, most keys are split."""

    def __init__(self, job: Job, cluster: Cluster, registry: Registry | None) -> None:
        self._job, self._cluster, self._registry = job, cluster, registry
        self._homes: dict[int, int] = {}
        self._has_warned, self._peek_at = False, 0.0

    def watch(self, batches: list[Batch], topic: Topic, owned: Collection[int]) -> None:
        if self._has_warned or not self._job.is_keyed or not batches:
            return
        if len(self._homes) > _MOST_KEYS:
            self._homes.clear()
        if len(owned) == 1 < topic.size and time.monotonic() > self._peek_at:
            self._peek_at = time.monotonic() + _SECONDS_BETWEEN_PEEKS
            self._peek(topic, (min(owned) + 1) % topic.size)
        for batch in batches:
            if batch.keys is not None and batch.origin:
                self._see(batch.keys.head(_SAMPLE), batch.origin)

    def _peek(self, topic: Topic, number: int) -> None:
        """A worker with a single partition has nothing to compare it with, but for a look at the next."""
        if records := read_tail(self._cluster, topic, number, _TAIL):
            origin = Partition(topic.name, number)
            decoder = Decoder(self._job.records, name=topic.name, needs=self._job.needs)
            keys = decode(records, origin, decoder, self._registry, keyed=self._job.consume.message_key).keys
            if keys is not None:
                self._see(keys, origin)

    def _see(self, keys: pl.Series, origin: Partition) -> None:
        for key in keys:
            home = self._homes.setdefault(hash(key), origin.partition)
            if home != origin.partition and not self._has_warned:
                self._has_warned = True
                log.warning(
                    f"{origin.topic}: key {key[:100]!r} shows up on partitions {home} and {origin.partition} "
                    "and has a separate model on each. Have the producer use it as the message key."
                )
