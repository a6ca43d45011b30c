"""Where a message names its schema: in a header, or else in the first bytes of its key or value.

Either has a 0 and four bytes of a number, or a 1 and sixteen bytes of a GUID.
"""

from typing import NamedTuple

import numpy as np

from streammahal.arrays import Bytes, Ints
from streammahal.compiling.jit import in_place, step
from streammahal.kafka.record_batches import KEY_START, VALUE_END, VALUE_START, Records, varint

NO_ID = -1
_HEADERS = {KEY_START: b"__key_schema_id", VALUE_START: b"__value_schema_id"}
_NUMBER_BYTES, _GUID_BYTES = 5, 17


class SchemaIds(NamedTuple):
    """One entry for each message."""

    codes: Ints
    """The number, or a hash of the GUID, or NO_ID."""
    starts: Ints
    ends: Ints
    """Of the id. In a header, Protobuf's path to its message type follows within these."""
    payload_starts: Ints

    def split(self, data: Bytes, row: int) -> tuple[bytes, bytes]:
        """A message's id, and what follows it in its header."""
        named = data[self.starts[row] : self.ends[row]].tobytes()
        length = _GUID_BYTES if named[0] else _NUMBER_BYTES
        return named[:length], named[length:]


def schema_ids(records: Records, part: int) -> SchemaIds:
    """`part` is KEY_START or VALUE_START. The records have values."""
    found = np.empty((len(SchemaIds._fields), len(records)), np.int64)
    _find(records.data, records.index, part, np.frombuffer(_HEADERS[part], np.uint8), found)
    return SchemaIds(*found)


@in_place
def _find(data: Bytes, index: Ints, part: int, header: Bytes, found: Ints) -> None:
    for row in range(index.shape[1]):
        payload = index[part, row]
        start, end = _header(data, index[VALUE_END, row], header)
        length = _id_length(data, start, end) if payload >= 0 else 0
        if not length:
            start, length = payload, _id_length(data, payload, index[part + 1, row])
            end = payload = payload + length
        code = 0
        for at in range(start + 1, start + length):
            code = code * (256 if length == _NUMBER_BYTES else 1_000_003) + int(np.int64(data[at]))
        found[0, row] = code if length else NO_ID
        found[1, row], found[2, row], found[3, row] = start, end, payload


@step
def _id_length(data: Bytes, start: int, end: int) -> int:
    if end - start >= _NUMBER_BYTES and data[start] == 0:
        return _NUMBER_BYTES
    return _GUID_BYTES if end - start >= _GUID_BYTES and data[start] == 1 else 0


@step
def _header(data: Bytes, at: int, name: Bytes) -> tuple[int, int]:
    """The value of the last header with this name. A record's headers follow its value."""
    start = end = 0
    count, at = varint(data, at, len(data))
    for _ in range(count):
        length, name_at = varint(data, at, len(data))
        if not 0 <= length <= len(data) - name_at:
            break
        size, at = varint(data, name_at + length, len(data))
        size = max(size, 0)
        if size > len(data) - at:
            break
        is_it = length == len(name)
        for place in range(length if is_it else 0):
            is_it &= data[name_at + place] == name[place]
        if is_it:
            start, end = at, at + size
        at += size
    return start, end
