"""Records that are yet to be read: what each format gives the decoder, and JSON as the first of them."""

import json
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from datetime import date, time, timedelta
from typing import Any

import numpy as np
import polars as pl

from streammahal.arrays import Bytes, Floats, Ints
from streammahal.records import times
from streammahal.records.batch import BadRecord, Raw, RawFrame
from streammahal.records.roles import Roles
from streammahal.records.scanners.cells import SPAN, TIME_PARTS, join_spans
from streammahal.records.scanners.json import MAX_DEPTH, MAX_PATH, scan_json

MAX_RECORD_BYTES = 1 << 20

Fields = dict[str, str]
"""One record: each value as it was written, and empty for null. Nested ones have dotted names."""

_TOO_DEEP = f"nested more than {MAX_DEPTH} deep"
# Numbers keep their spelling, for keys.
_JSON = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=lambda word: word.removeprefix("NaN"))


class Rows(ABC):
    raw: Raw | RawFrame
    share_read = 0.0
    """Of their file, where its position does not show that."""

    @property
    def header(self) -> Sequence[str] | None:
        """The names that every record has, if the format says so."""
        return None

    @property
    def mark(self) -> str | None:
        """The decimal mark; None while a table has shown no fraction."""
        return "."

    def begin(self, roles: Roles) -> None:  # noqa: B027
        """Make room for what a scan finds."""

    def settle_mark(self, cells: Iterable[str]) -> None:  # noqa: B027
        """Take the mark that these cells show."""

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def fields(self, row: int) -> Fields:
        """Or BadRecord."""

    @abstractmethod
    def scan(self, row: int, roles: Roles, values: Floats) -> int:
        """Read the plain records from `row` on, and give the first that is not."""

    @abstractmethod
    def texts(self, role: int, rows: Ints | slice) -> pl.Series:
        """What the scan found for a role of texts; empty where it found nothing."""

    @abstractmethod
    def plain_times(self) -> Floats:
        """Seconds and offsets of the times that the scan found, where they need no format; else NaN."""


class ByteRows(Rows):
    """Records in a buffer. A scanner notes where their texts lie."""

    raw: Raw

    def __init__(self, raw: Raw) -> None:
        self.raw, self._bounds = raw, np.array([raw.starts, raw.ends])

    def begin(self, roles: Roles) -> None:
        self._spans = np.zeros((TIME_PARTS + len(roles.texts), len(self), 2), np.int64)

    def __len__(self) -> int:
        return len(self.raw.starts)

    def texts(self, role: int, rows: Ints | slice) -> pl.Series:
        spans = self._spans[SPAN - role, rows]
        joined = str(join_spans(self.raw.data, spans[:, 0], spans[:, 1]).data, "utf-8", "replace")
        return pl.Series([joined]).str.split("\n")[0].head(len(spans))  # type: ignore[no-any-return]

    def plain_times(self) -> Floats:
        return times.scan(self.raw.data, self._spans[0])

    def _arrays(self, roles: Roles, values: Floats) -> tuple[Bytes, Ints, Ints, Floats, Ints]:
        return self.raw.data, self._bounds, roles.required, values, self._spans


class Messages(ByteRows):
    """JSON objects, unless they prove to be telemetry."""

    def fields(self, row: int) -> Fields:
        try:
            record = _JSON.decode(self.raw.record(row).decode("utf-8-sig", "replace"))
        except json.JSONDecodeError as error:
            raise BadRecord(f"not JSON: {error.msg.removesuffix(' at')} at character {error.pos}") from None
        except RecursionError:
            raise BadRecord(_TOO_DEEP) from None
        if not isinstance(record, dict):
            raise BadRecord("not a JSON object")
        return flatten(record)

    def scan(self, row: int, roles: Roles, values: Floats) -> int:
        return scan_json(row, *self._arrays(roles, values), *roles.table.by_path)


def flatten(container: dict[str, Any] | list[Any], prefix: str = "", depth: int = 1) -> Fields:
    if depth > MAX_DEPTH:
        raise BadRecord(_TOO_DEEP)
    fields = {}
    for name, value in container.items() if isinstance(container, dict) else enumerate(container):
        path = f"{prefix}{name}"
        if len(path) > MAX_PATH:
            raise BadRecord(f"a field's dotted name is longer than {MAX_PATH} characters")
        if isinstance(value, dict | list):
            fields.update(flatten(value, f"{path}.", depth + 1))
        else:
            fields[path] = value if isinstance(value, str) else as_text(value)
    return fields


def tidy(texts: pl.Series) -> pl.Series:
    """Texts that look the same are made equal. ASCII comes back as the same object."""
    if not texts.str.join().item().isascii():
        return texts.str.normalize("NFC").str.replace_all(
            "[\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}]", " "
        )
    return texts


def as_text(value: object) -> str:
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, timedelta):
        return str(value.total_seconds())
    return (
        ""
        if value is None or value != value
        else str(value).lower()
        if isinstance(value, bool)
        else str(value)
    )
