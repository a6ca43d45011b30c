"""Fetched records to a Batch."""

import numpy as np

from streammahal.kafka.record_batches import OFFSET, TIMESTAMP, VALUE_END, VALUE_START, Records
from streammahal.kafka.registry import Registry
from streammahal.records.batch import Batch, Partition, Raw, Reject
from streammahal.records.decoder import JsonDecoder


def decode(
    records: Records, origin: Partition, decoder: JsonDecoder, registry: Registry | None, *, keyed: bool
) -> Batch:
    """Tombstones are skipped. With `keyed`, the batch has the messages' keys."""
    records = originals = records.where(records.index[VALUE_START] >= 0)
    unreadable: list[Reject] = []
    if registry:
        records, unreadable = registry.to_json(records)
    index, keys = records.index, records.keys() if keyed else None
    batch = decoder.decode(records.data, index[VALUE_START], index[VALUE_END], index[OFFSET], keys)
    batch.origin = origin
    batch.rejects = sorted([_as_sent(each, originals, registry) for each in batch.rejects] + unreadable)
    if registry:
        rows = np.searchsorted(originals.index[OFFSET], batch.positions)
        batch.raw = Raw(originals.data, *originals.index[VALUE_START : VALUE_END + 1, rows])
    _fill_times(batch, records)
    return batch


def _as_sent(reject: Reject, originals: Records, registry: Registry | None) -> Reject:
    raw = originals.value(int(np.searchsorted(originals.index[OFFSET], reject.position))) or b""
    if registry is None and raw.startswith(b"\0"):
        return Reject(reject.position, "not JSON; for Avro or Protobuf, give --schema-registry", raw)
    return Reject(reject.position, reject.reason, raw)


def _fill_times(batch: Batch, records: Records) -> None:
    """A record with no time of its own has Kafka's timestamp."""
    if batch.times is None or np.isnan(batch.times).any():
        stamps = records.index[TIMESTAMP]
        if len(stamps) != len(batch) or batch.names is not None:
            stamps = stamps[np.searchsorted(records.index[OFFSET], batch.positions)]
        seconds = np.where(stamps < 0, np.nan, stamps / 1000)
        batch.times = (
            seconds if batch.times is None else np.where(np.isnan(batch.times), seconds, batch.times)
        )
