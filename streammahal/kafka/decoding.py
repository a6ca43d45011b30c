"""Fetched records to a Batch."""

from dataclasses import replace

import numpy as np
import polars as pl

from streammahal.kafka.record_batches import OFFSET, TIMESTAMP, VALUE_END, VALUE_START, Records
from streammahal.kafka.registered import as_json, keys_of
from streammahal.kafka.registry import Registry
from streammahal.records.batch import Batch, Partition, Raw, Reject
from streammahal.records.decoder import Decoder


def decode(
    records: Records, origin: Partition, decoder: Decoder, registry: Registry | None, *, keyed: bool
) -> Batch:
    """Tombstones are skipped. With `keyed`, the batch has the messages' keys."""
    records = records.where(records.index[VALUE_START] >= 0)
    if registry and len(records):
        batch = _decode_registered(records, decoder, registry, keys_of(records, registry) if keyed else None)
    else:
        batch = _decode_text(records, decoder, records.keys() if keyed else None)
    batch.origin = origin
    batch.rejects = sorted(_as_sent(each, records, registry) for each in batch.rejects)
    _fill_times(batch, records)
    return batch


def _decode_text(records: Records, decoder: Decoder, keys: pl.Series | None) -> Batch:
    index = records.index
    return decoder.decode(records.data, index[VALUE_START], index[VALUE_END], index[OFFSET], keys)


def _decode_registered(
    records: Records, decoder: Decoder, registry: Registry, keys: pl.Series | None
) -> Batch:
    batches, first = [], 0
    for piece, _, rejects in as_json(records, VALUE_START, registry):
        is_readable = ~np.isin(piece.index[OFFSET], [each.position for each in rejects])
        own_keys = None if keys is None else keys.slice(first, len(piece)).filter(is_readable)
        batch = _decode_text(piece.where(is_readable), decoder, own_keys)
        batches.append(replace(batch, raw=None, rejects=batch.rejects + rejects))
        first += len(piece)
    batch = Batch.join(batches)
    rows = np.searchsorted(records.index[OFFSET], batch.positions)
    batch.raw = Raw(records.data, *records.index[VALUE_START : VALUE_END + 1, rows])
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
