"""Kafka's log format (record batches, version 2), indexed in place with no Python object per record."""

import heapq
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl
from crc32c import crc32c
from kafka.errors import CorruptRecordError
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from streammahal.arrays import Bools, Bytes, Ints
from streammahal.compiling.jit import kernel, step
from streammahal.errors import InputError
from streammahal.kafka.compression import decompress_into
from streammahal.records.batch import Reject

_HEADER = np.dtype(
    [
        ("base_offset", ">i8"),
        ("length", ">i4"),
        ("leader_epoch", ">i4"),
        ("magic", "i1"),
        ("crc", ">u4"),
        ("attributes", ">i2"),
        ("last_offset_delta", ">i4"),
        ("first_timestamp", ">i8"),
        ("max_timestamp", ">i8"),
        ("producer_id", ">i8"),
        ("producer_epoch", ">i2"),
        ("base_sequence", ">i4"),
        ("count", ">i4"),
    ]
)
_LENGTH_END, _MAGIC_AT, _CRC_END = 12, 16, 21
_CODEC, _LOG_APPEND_TIME, _TRANSACTIONAL, _CONTROL = 0x07, 0x08, 0x10, 0x20
_SMALLEST_RECORD = 7

# What is decoded at once. The rest of a fetch waits, so that memory does not depend on the compression ratio.
MOST_BYTES = 32 << 20
MOST_RECORDS = 250_000
# A batch is decoded whole, so one that holds more than this is set aside.
BATCH_BYTES, BATCH_RECORDS = 64 << 20, 1_000_000

# Rows of Records.index. A null key or value starts at -1. PRODUCER_ID is a transaction's producer id, or -1.
OFFSET, TIMESTAMP, PRODUCER_ID, KEY_START, KEY_END, VALUE_START, VALUE_END = range(7)


@dataclass(slots=True)
class Records:
    """Consecutive records of a partition: their bytes, and a column of `index` for each."""

    data: Bytes
    index: Ints
    skipped: tuple[Reject, ...] = ()
    """The batches between them that could not be read."""

    def __len__(self) -> int:
        return int(self.index.shape[1])

    @classmethod
    def join(cls, pieces: Sequence["Records"]) -> "Records":
        if len(pieces) == 1:
            return pieces[0]
        columns, shift = [], 0
        for piece in pieces:
            spans = piece.index[KEY_START:]
            columns.append(np.vstack([piece.index[:KEY_START], np.where(spans < 0, -1, spans + shift)]))
            shift += len(piece.data)
        data = np.frombuffer(b"".join(piece.data.data for piece in pieces), np.uint8)
        return cls(data, np.hstack(columns), tuple(each for piece in pieces for each in piece.skipped))

    @property
    def tombstones(self) -> int:
        return int(np.count_nonzero(self.index[VALUE_START] < 0))

    def where(self, keep: Bools) -> "Records":
        return self if keep.all() else Records(self.data, np.compress(keep, self.index, axis=1))

    def key(self, row: int) -> bytes | None:
        return self._span(*self.index[KEY_START : KEY_END + 1, row])

    def value(self, row: int) -> bytes | None:
        return self._span(*self.index[VALUE_START : VALUE_END + 1, row])

    def keys(self) -> pl.Series:
        """The keys as text. A byte that is no text is written `\\xff`, so binary keys stay distinct."""
        lines = _lines(self.data, self.index[KEY_START], self.index[KEY_END])
        text = pl.Series([str(lines.data, "utf-8", "backslashreplace")]).str.split("\n")[0].head(len(self))
        return pl.select(pl.when(pl.Series(self.index[KEY_START] >= 0)).then(text)).to_series()

    def _span(self, start: int, end: int) -> bytes | None:
        return None if start < 0 else self.data[start:end].tobytes()


class BatchReader:
    """One partition's share of a fetch, read as a `read_committed` consumer would."""

    def __init__(self, data: bytes, offset: int, aborted: Iterable[tuple[int, int]] = ()) -> None:
        """`aborted` has the first offset and the producer of each aborted transaction."""
        self.offset = offset
        """The first offset that has not been read."""
        self.leader_epoch = -1
        self._data = np.frombuffer(data, np.uint8)
        self._bounds = _batch_bounds(self._data)
        self._headers = _checked_headers(self._data, self._bounds)
        self._wanted = _committed(self._headers, sorted(aborted))
        self._next = 0

    def __bool__(self) -> bool:
        return self._next < len(self._headers)

    def read(self) -> Records:
        """The records of the next batches."""
        counts = np.cumsum(self._headers["count"][self._next :], dtype=np.int64)
        stop = self._next + max(1, int(np.count_nonzero(counts <= MOST_RECORDS)))
        batches = self._next + np.flatnonzero(self._wanted[self._next : stop])
        data, starts, ends = self._data, self._bounds[batches] + _HEADER.itemsize, self._bounds[batches + 1]
        codecs = self._headers["attributes"][batches] & _CODEC
        skipped: tuple[Reject, ...] = ()
        if codecs.any() or (len(batches) and self._headers["count"][batches[0]] > BATCH_RECORDS):
            data, starts, ends, is_read = _inflate(data, starts, ends, self._headers[batches])
            if len(is_read) < len(batches):
                stop, batches = int(batches[len(is_read)]), batches[: len(is_read)]
            skipped = tuple(map(_set_aside, self._headers[batches[~is_read]]))
            batches, starts, ends = batches[is_read], starts[is_read], ends[is_read]
        records = _index(data, starts, ends, self._headers[batches])
        records = records.where(records.index[OFFSET] >= self.offset)  # a fetch can start inside a batch
        records.skipped = skipped
        last = self._headers[stop - 1]
        self.offset = max(self.offset, int(last["base_offset"]) + int(last["last_offset_delta"]) + 1)
        self.leader_epoch, self._next = int(last["leader_epoch"]), stop
        return records


def _checked_headers(data: Bytes, bounds: Ints) -> NDArray[np.void]:
    starts, sizes = bounds[:-1], np.diff(bounds)
    if not len(starts):
        return np.empty(0, _HEADER)
    if sizes.min() > _MAGIC_AT and (data[starts + _MAGIC_AT] < 2).any():
        raise InputError(
            "The topic holds records in a format from before Kafka 0.11, which is not supported."
        )
    if sizes.min() < _HEADER.itemsize:
        raise CorruptRecordError("a batch is shorter than its header")
    headers = sliding_window_view(data, _HEADER.itemsize)[starts].view(_HEADER)[:, 0]
    view, spans = data.data, zip((starts + _CRC_END).tolist(), bounds[1:].tolist(), strict=True)
    wrong = headers["crc"] != [crc32c(view[start:end]) for start, end in spans]
    if wrong.any():
        raise CorruptRecordError(f"the batch at offset {headers['base_offset'][wrong][0]} fails its checksum")
    return headers


def _committed(headers: NDArray[np.void], aborted: list[tuple[int, int]]) -> Bools:
    """Which batches hold data that was not aborted. A transaction lasts until its producer's next marker."""
    wanted: Bools = headers["attributes"] & _CONTROL == 0
    if aborted:
        batches = np.flatnonzero(headers["attributes"] & _TRANSACTIONAL)
        aborting = set()
        columns = headers[["base_offset", "last_offset_delta", "producer_id"]][batches].tolist()
        for batch, (base, last_delta, producer) in zip(batches, columns, strict=True):
            while aborted and aborted[0][0] <= base + last_delta:
                aborting.add(heapq.heappop(aborted)[1])
            if not wanted[batch]:
                aborting.discard(producer)
            elif producer in aborting:
                wanted[batch] = False
    return wanted


def _inflate(
    data: Bytes, starts: Ints, ends: Ints, headers: NDArray[np.void]
) -> tuple[Bytes, Ints, Ints, Bools]:
    """Decompress batches until there are MOST_BYTES, and say which of them could be."""
    room = np.empty(MOST_BYTES + BATCH_BYTES, np.uint8)  # only the pages that are written take memory
    bounds, is_read = [0], []
    columns = starts, ends, headers["attributes"] & _CODEC, headers["count"]
    for start, end, codec, count in zip(*(column.tolist() for column in columns), strict=True):
        share = room[bounds[-1] : bounds[-1] + BATCH_BYTES]
        size = decompress_into(codec, data[start:end], share) if count <= BATCH_RECORDS else None
        bounds.append(bounds[-1] + (size or 0))
        is_read.append(size is not None)
        if bounds[-1] >= MOST_BYTES:
            break
    room.resize(bounds[-1], refcheck=False)
    room.flags.writeable = False  # as fetched bytes are, so that kernels compile once
    return room, np.array(bounds[:-1]), np.array(bounds[1:]), np.array(is_read)


def _set_aside(header: np.void) -> Reject:
    first = int(header["base_offset"])
    reason = (
        f"the batch of offsets {first} to {first + int(header['last_offset_delta'])} does not decompress to "
        f"at most {BATCH_BYTES >> 20} MiB and {BATCH_RECORDS:,} records"
    )
    return Reject(first, reason, b"")


def _index(data: Bytes, starts: Ints, ends: Ints, headers: NDArray[np.void]) -> Records:
    counts = headers["count"].astype(np.int64)
    if ((counts < 0) | (counts * _SMALLEST_RECORD > ends - starts)).any():
        raise CorruptRecordError("a batch counts more records than it can hold")
    index = np.empty((VALUE_END + 1, counts.sum()), np.int64)
    damaged = _walk(data, starts, ends, counts, index)
    if damaged >= 0:
        raise CorruptRecordError(f"the batch at offset {headers['base_offset'][damaged]} is malformed")
    stamped = headers["attributes"] & _LOG_APPEND_TIME != 0
    index[OFFSET] += np.repeat(headers["base_offset"], counts)
    index[TIMESTAMP] *= np.repeat(~stamped, counts)
    index[TIMESTAMP] += np.repeat(
        np.where(stamped, headers["max_timestamp"], headers["first_timestamp"]), counts
    )
    is_transactional = headers["attributes"] & _TRANSACTIONAL != 0
    index[PRODUCER_ID] = np.repeat(np.where(is_transactional, headers["producer_id"], -1), counts)
    return Records(data, index)


@kernel
def _batch_bounds(data: Bytes) -> Ints:
    """Where each whole batch starts, and where the last ends. A broker may cut the one after it short."""
    bounds = np.zeros(len(data) // _LENGTH_END + 1, np.int64)
    count = at = 0
    while at + _LENGTH_END <= len(data):
        length = 0
        for byte in range(at + _LENGTH_END - 4, at + _LENGTH_END):
            length = length << 8 | data[byte]
        at += _LENGTH_END + length
        if at > len(data):
            break
        count += 1
        bounds[count] = at
    return bounds[: count + 1]


@step
def varint(data: Bytes, at: int, end: int) -> tuple[int, int]:
    """A zigzag number and the position after it, which is past `end` if the number is malformed."""
    bits = np.uint64(0)
    shift = 0
    while at < end and shift < 64:
        bits |= np.uint64(data[at] & 0x7F) << np.uint64(shift)
        if data[at] < 0x80:
            return np.int64(bits >> np.uint64(1)) ^ -np.int64(bits & np.uint64(1)), at + 1  # type: ignore[return-value]
        at += 1
        shift += 7
    return 0, end + 1


@kernel
def _walk(data: Bytes, starts: Ints, ends: Ints, counts: Ints, index: Ints) -> int:
    """Fill the index, with offsets and times relative to their batch. Gives a malformed batch, or -1."""
    row = 0
    for batch in range(len(starts)):
        at = starts[batch]
        for _ in range(counts[batch]):
            length, at = varint(data, at, ends[batch])
            if length < 0 or length > ends[batch] - at:
                return batch
            end = at + length
            timestamp, at = varint(data, at + 1, end)  # after a byte of attributes
            offset, at = varint(data, at, end)
            index[TIMESTAMP, row], index[OFFSET, row] = timestamp, offset
            for span in (KEY_START, VALUE_START):
                length, at = varint(data, at, end)
                if max(length, 0) > end - at:
                    return batch
                index[span, row] = at if length >= 0 else -1
                at += max(length, 0)
                index[span + 1, row] = at if length >= 0 else -1
            at = end  # past the headers
            row += 1
        if at != ends[batch]:
            return batch
    return -1


@kernel
def _lines(data: Bytes, starts: Ints, ends: Ints) -> Bytes:
    """Each span and a line feed. One inside a span becomes the four characters `\\x0a`."""
    size = len(starts)
    for row in range(len(starts)):
        size += 4 * (ends[row] - starts[row])
    lines = np.empty(size, np.uint8)
    size = 0
    for row in range(len(starts)):
        for at in range(starts[row], ends[row]):
            if data[at] == 10:
                lines[size], lines[size + 1], lines[size + 2], lines[size + 3] = 92, 120, 48, 97
                size += 4
            else:
                lines[size] = data[at]
                size += 1
        lines[size] = 10
        size += 1
    return lines[:size]
