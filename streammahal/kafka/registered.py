"""Keys and values that name a schema in the registry, as JSON."""

import json
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from streammahal.arrays import Bools
from streammahal.kafka.avro.reader import to_json
from streammahal.kafka.record_batches import KEY_START, OFFSET, Records
from streammahal.kafka.registry import IS_JSON, Registry
from streammahal.kafka.schema_ids import NO_ID, schema_ids
from streammahal.records.batch import BadRecord, Reject
from streammahal.records.settings import JOINER

PIECE_RECORDS = 20_000
_AS_SENT, _IN_PYTHON = -2, -3  # beside IS_JSON and the places in the Avro program


class Converted(NamedTuple):
    """Consecutive records, in which only the converted part, key or value, is left."""

    records: Records
    is_converted: Bools
    """The others are as they came: they name no schema, or are among the rejects."""
    rejects: list[Reject]


def as_json(records: Records, part: int, registry: Registry) -> Iterator[Converted]:
    """The keys (`part` is KEY_START) or values (VALUE_START), in pieces that are small enough to hold."""
    first = 0
    while first < len(records):
        rest = Records(records.data, records.index[:, first : first + PIECE_RECORDS].copy())
        yield (piece := _convert_some(rest, part, registry))
        first += len(piece.records)


def _convert_some(records: Records, part: int, registry: Registry) -> Converted:
    data, index, ids = records.data, records.index, schema_ids(records, part)
    codes, firsts, kinds = np.unique(ids.codes, return_index=True, return_inverse=True)
    readers = [
        _AS_SENT if code == NO_ID else registry.reader(ids.split(data, first)[0], is_key=part == KEY_START)
        for code, first in zip(codes.tolist(), firsts.tolist(), strict=True)
    ]
    entries = np.array([each if isinstance(each, int) else _IN_PYTHON for each in readers])[kinds]
    text, edges, reasons = to_json(registry.avro, entries, data, ids.payload_starts, index[part + 1])
    count = len(edges) - 1
    index, entries = index[:, :count], entries[:count]

    texts, size, spans = [text.data], len(text), np.array([edges[:-1], edges[1:]])
    for row in np.flatnonzero(entries == _IN_PYTHON).tolist():
        reader = readers[kinds[row]]
        payload = ids.split(data, row)[1] + data[ids.payload_starts[row] : index[part + 1, row]].tobytes()
        try:
            if not callable(reader):
                raise BadRecord(str(reader))
            texts.append(memoryview(reader(payload)))
            spans[:, row] = size, size + len(texts[-1])
            size += len(texts[-1])
        except BadRecord as reason:
            reasons[row] = str(reason)
    entries[list(reasons)] = _AS_SENT

    if (is_kept := (entries == _AS_SENT) | (entries == IS_JSON)).any():
        index[part] = np.where(entries == IS_JSON, ids.payload_starts[:count], index[part])
        texts, spans = [data.data, *texts], np.where(is_kept, index[part : part + 2], spans + len(data))
    index[part : part + 2] = spans
    joined = np.frombuffer(b"".join(texts) if len(texts) > 1 else text.data.toreadonly(), np.uint8)
    rejects = [Reject(int(index[OFFSET, row]), reason, b"") for row, reason in reasons.items()]
    return Converted(Records(joined, index), entries != _AS_SENT, rejects)


def keys_of(records: Records, registry: Registry) -> pl.Series:
    """A key that is no message of a registered schema is its bytes, which may start with a zero by chance."""
    pieces = [pl.Series([], dtype=pl.String)]
    for converted, is_converted, _ in as_json(records, KEY_START, registry):
        keys = converted.keys()
        if is_converted.any():
            distinct = keys.filter(is_converted).unique()
            names = keys.replace(distinct, pl.Series(map(_key_text, distinct), dtype=pl.String))
            keys = names.zip_with(pl.Series(is_converted), keys)
        pieces.append(keys)
    return pl.concat(pieces, rechunk=True)


@lru_cache(maxsize=100_000)
def _key_text(encoded: str) -> str:
    """The values in a key, joined as those of several key columns are."""
    with suppress(ValueError, RecursionError):
        text = JOINER.join(_leaves(json.loads(encoded, parse_int=str, parse_float=str)))
        return text.encode(errors="backslashreplace").decode().replace("\n", "\\x0a")
    return encoded


def _leaves(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _leaves(each)
    else:
        yield value if isinstance(value, str) else json.dumps(value)
