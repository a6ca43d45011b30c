"""Records as columns: the one form in which they travel from a source to the detector."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import msgspec
import numpy as np
import polars as pl

from streammahal.arrays import Bools, Bytes, Floats, Ints
from streammahal.records.schema import Schema

_COLUMNS = ("keys", "times", "labels", "utc_offsets", "names", "tags", "texts")


class Partition(NamedTuple):
    topic: str
    partition: int


class BadRecord(Exception):
    """Why a record is set aside."""


class Reject(NamedTuple):
    """A record that was set aside."""

    position: int
    reason: str
    raw: bytes


class Raw(NamedTuple):
    """Records as they came: row i was read from `data[starts[i]:ends[i]]`."""

    data: Bytes
    starts: Ints
    ends: Ints

    @classmethod
    def of(cls, data: bytes | Bytes, starts: Ints, ends: Ints) -> "Raw":
        buffer = np.frombuffer(data, np.uint8)
        buffer.flags.writeable = False  # one array type, so one compile
        return cls(buffer, np.asarray(starts, np.int64), np.asarray(ends, np.int64))

    @classmethod
    def of_messages(cls, messages: Sequence[bytes]) -> "Raw":
        edges = np.cumsum([0, *map(len, messages)])
        return cls.of(b"".join(messages), edges[:-1], edges[1:])

    def record(self, row: int) -> bytes:
        return self.data[self.starts[row] : self.ends[row]].tobytes()

    def take(self, rows: Ints) -> "Raw":
        return Raw(self.data, self.starts[rows], self.ends[rows])

    @classmethod
    def join(cls, parts: Sequence["Raw | RawFrame"]) -> "Raw":
        """With none of the bytes around each part's records."""
        pieces, size = [], 0
        for data, starts, ends in (each if isinstance(each, Raw) else each.as_json() for each in parts):
            last = ends.max(initial=0)
            first = starts.min(initial=last)
            pieces.append((data[first:last], starts + size - first, ends + size - first))
            size += last - first
        return cls(*map(np.concatenate, zip(*pieces, strict=True)))


class RawFrame(NamedTuple):
    """Records that came as rows of a frame. Only those that must be shown or stored are spelt, as JSON."""

    frame: pl.DataFrame

    def record(self, row: int) -> bytes:
        return msgspec.json.encode(self.frame.row(row, named=True), enc_hook=str)

    def take(self, rows: Ints) -> "RawFrame":
        return RawFrame(self.frame[rows])

    def as_json(self) -> Raw:
        return Raw.of_messages([self.record(row) for row in range(len(self.frame))])


class Windows(NamedTuple):
    """What each row of a shaped batch stands for."""

    seconds: float
    """From the row's time to its end; 0 for the readings of one moment."""
    records: Ints
    last_positions: Ints
    """Of the row's last record or, if it has none, of its key's."""
    is_partial: Bools
    """The input ended before the window did."""

    @classmethod
    def join(cls, parts: Sequence["Windows"]) -> "Windows":
        return cls(parts[0].seconds, *map(np.concatenate, zip(*(part[1:] for part in parts), strict=True)))


@dataclass(slots=True)
class Batch:
    """The usable records of one stretch of a stream, in order, and those set aside."""

    features: tuple[str, ...]
    """Names of the columns of `values`. A later batch may have more."""
    values: Floats
    """Rows by features; NaN where a record lacks a feature."""
    positions: Ints
    """Data rows from 0, or Kafka offsets. Rejected records leave gaps. Shaped rows are numbered anew."""
    keys: pl.Series | None = None
    """Text, never null."""
    times: Floats | None = None
    """Seconds since the epoch (or the plain number that the stream counts time in); NaN if unknown."""
    rejects: list[Reject] = field(default_factory=list)
    origin: Partition | None = None
    labels: pl.Series | None = None
    """The label column's text, where a reader was asked for one; null if empty."""
    utc_offsets: Floats | None = None
    """Seconds east of UTC, as each time has them; NaN for none, or for "Z". None if no time has any."""
    names: pl.Series | None = None
    """If each row is one reading, what it measures. The readings of one message share its position."""
    tags: pl.Series | None = None
    """The tags of each reading that are no part of its key, as a JSON object."""
    texts: pl.DataFrame | None = None
    """Columns that were asked for as text; empty where a record has none."""
    raw: Raw | RawFrame | None = None
    schema: Schema | None = None
    """As these records left it."""
    windows: Windows | None = None
    """Set once the batch is shaped."""
    quiet: float | None = None
    """A batch with no records may say for how many seconds there have been none; infinity at the end."""

    def __len__(self) -> int:
        return len(self.positions)

    @classmethod
    def empty(cls, origin: Partition | None = None, quiet: float | None = None) -> "Batch":
        return cls((), np.empty((0, 0)), np.empty(0, np.int64), origin=origin, quiet=quiet)

    def take(self, rows: Ints) -> "Batch":
        """These rows of a batch that is not shaped, with all of its rejects."""
        columns = {name: column[rows] for name in _COLUMNS if (column := getattr(self, name)) is not None}
        raw = self.raw and self.raw.take(rows)
        values = self.values.take(rows, axis=0)
        batch = replace(self, values=values, positions=self.positions[rows], raw=raw, **columns)
        batch.utc_offsets = None if batch.utc_offsets is None else offsets_if_any(batch.utc_offsets)
        return batch

    @classmethod
    def join(cls, batches: Sequence["Batch"]) -> "Batch":
        """Consecutive batches of one stream as one. The last has every column."""
        if len(batches) == 1:
            return batches[0]
        windows = [batch.windows for batch in batches if batch.windows]
        last, raws = batches[-1], [batch.raw for batch in batches if batch.raw]
        return replace(
            last,
            values=np.vstack([widen(batch.values, len(last.features)) for batch in batches]),
            positions=np.concatenate([batch.positions for batch in batches]),
            rejects=[reject for batch in batches for reject in batch.rejects],
            raw=_joined_raws(raws) if len(raws) == len(batches) else None,
            windows=Windows.join(windows) if windows else None,
            **{name: _joined(batches, name) for name in _COLUMNS},
        )


def _joined_raws(raws: Sequence[Raw | RawFrame]) -> Raw | RawFrame:
    frames = [each.frame for each in raws if isinstance(each, RawFrame)]
    if len(frames) == len(raws) and all(each.schema == frames[0].schema for each in frames):
        return RawFrame(pl.concat(frames))
    return Raw.join(raws)


def _joined(batches: Sequence[Batch], name: str) -> Any:
    parts = [getattr(batch, name) for batch in batches]
    present = [part for part in parts if part is not None]
    if not present or not isinstance(present[0], np.ndarray):
        return pl.concat(present) if present else None
    pairs = zip(batches, parts, strict=True)
    return np.concatenate([np.full(len(batch), np.nan) if part is None else part for batch, part in pairs])


def widen(values: Floats, width: int) -> Floats:
    """Add the features that came later, as missing."""
    if values.shape[1] == width:
        return values
    wider = np.full((len(values), width), np.nan)
    wider[:, : values.shape[1]] = values
    return wider


def offsets_if_any(offsets: Floats) -> Floats | None:
    """As `Batch.utc_offsets` has them."""
    return None if np.isnan(offsets).all() else offsets
