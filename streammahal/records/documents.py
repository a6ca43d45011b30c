"""Exports that must be read whole, as messages: JSON documents, and InfluxDB's CSV."""

import json
import math
import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime
from itertools import zip_longest
from typing import Any

from streammahal.errors import InputError
from streammahal.records.batch import BadRecord
from streammahal.records.numbers import parse_number
from streammahal.records.rows import Rows
from streammahal.records.telemetry import is_telemetry
from streammahal.records.text import listed, printable

MAX_DOCUMENT_BYTES = 256 << 20
LONG_LIST = 20

_INDEX = re.compile(r"[\d.]+$|\d{4}-\d\d-\d\d")
_INFLUX_OWN = re.compile(r"Unnamed: \d+|result|table|_start|_stop|_time|_value|_field")


def holds_rows(line: bytes) -> bool:
    """Whether a line of JSON, if no other follows, is a table rather than one record."""
    try:
        return not is_telemetry(line) and bool(_table_in(json.loads(line)))
    except InputError:
        return True
    except (ValueError, RecursionError, LookupError, TypeError):
        return False


def json_messages(text: str, name: str) -> list[bytes]:
    """Of one JSON value that holds rows, or of several that each are a record or a list of them."""
    values, place = [], 0
    try:
        while gap := re.compile(r"\s*(?=\S)").match(text, place):
            value, place = json.JSONDecoder().raw_decode(text, gap.end())
            values.append(value)
        values = (
            [values]
            if len(values) > 1 and all(isinstance(each, list) and _flat(each) for each in values)
            else values
        )
        records = [
            record for value in values for record in (_listed(value) if isinstance(value, list) else [value])
        ]
        if len(values) == 1 and not is_telemetry(text.encode()):
            records = _table_in(values[0]) or records
    except (ValueError, RecursionError, LookupError, TypeError) as error:
        raise InputError(f"{name} cannot be read as a JSON table: {error}") from None
    for field, value in records[0].items() if records and isinstance(records[0], dict) else ():
        if (
            len(records) < LONG_LIST
            and isinstance(value, list)
            and len(value) >= LONG_LIST > len(_flat(value))
        ):
            raise InputError(
                f"{name}: each of its records has a list of rows in {field!r}. Make one object a row, as "
                f"with jq -c '.[].{field}[]'."
            )
    return [json.dumps(record, separators=(",", ":")).encode() for record in records]


def is_influx(header: Iterable[str]) -> bool:
    return {"_time", "_field", "_value"}.issubset(header)


def influx_messages(tables: Iterable[Rows], name: str) -> list[bytes]:
    """Each of its tables has one series, and its own header. A row that makes no sense stays as it is."""
    readings, size = [], 0
    for rows, row in ((table, row) for table in tables for row in range(len(table))):
        record = rows.raw.record(row)
        require_small(size := size + len(record), name)
        try:
            cells = {column: text.strip() for column, text in rows.fields(row).items()}
            tags = {tag: text for tag, text in cells.items() if not _INFLUX_OWN.fullmatch(tag)}
            reading = _reading(cells["_time"], cells["_field"], tags, cells["_value"])
            readings.append(
                (datetime.fromisoformat(cells["_time"]).timestamp(), json.dumps(reading).encode())
            )
        except (BadRecord, ValueError, KeyError):
            readings += [(math.inf, record)] * (not re.search(rb'^"?#|\b_time\b', record))
    return [message for _, message in sorted(readings, key=lambda each: each[0])]


def require_small(size: int, name: str) -> None:
    if size > MAX_DOCUMENT_BYTES:
        raise InputError(
            f"{name} must be read whole, and is over {MAX_DOCUMENT_BYTES >> 20} MiB. "
            "Split it; or make JSON Lines of JSON, as with jq -c '.[]'."
        )


def _reading(time: object, name: str, tags: dict[str, str], value: object) -> dict[str, Any]:
    number = parse_number(str(value))
    number = (
        None if number is None or math.isnan(number) else min(max(number, -1e308), 1e308)
    )  # JSON has neither
    return {"timestamp": time, "metrics": [{"name": name, "tags": tags, "value": number}]}


def _table_in(value: Any) -> list[Any]:
    """A short list beside numbers is part of a record."""
    rows = _rows_in(value)
    has_numbers = isinstance(value, dict) and any(isinstance(each, int | float) for each in value.values())
    return [] if has_numbers and len(rows) < LONG_LIST else rows


def _rows_in(value: Any) -> list[Any]:
    """The records of the longest table in a JSON value; none if it has no table."""
    if isinstance(value, list):
        with suppress(LookupError, TypeError, ValueError, AttributeError):
            return _series(value)
        inner = _rows_in(value[0]) if len(value) == 1 else []
        return inner or (_listed(value) if len(value) > 1 and not _flat(value) else [])
    if not isinstance(value, dict):
        return []
    parts = list(value.values())
    if isinstance(value.get("columns"), list) and (rows := value.get("data") or value.get("values")):
        records = [dict(zip(map(str, value["columns"]), row, strict=False)) for row in rows]
        return _indexed(value["index"], records) if "index" in value else records
    if parts and all(isinstance(part, dict) and len(_flat(part.values())) == len(part) > 0 for part in parts):
        # pandas writes a table by column or by row, with its index as the inner or the outer names.
        if len(parts[0]) > 1 and all(map(_INDEX.match, parts[0])):
            return _indexed(
                parts[0], [{name: value[name].get(label) for name in value} for label in parts[0]]
            )
        if len(parts) > 1 and all(map(_INDEX.match, value)):
            return _indexed(value, parts)
    columns = {
        name: part for name, part in value.items() if isinstance(part, list) and len(_flat(part)) >= LONG_LIST
    }
    if len(columns) > 1:
        return [dict(zip(columns, row, strict=True)) for row in zip_longest(*columns.values())]
    tables = dict(zip(value, map(_rows_in, parts), strict=True))
    if len(long := [name for name, rows in tables.items() if len(rows) >= LONG_LIST]) > 1:
        raise InputError(
            f"it has several tables: {listed(long)}. Choose one, as with jq .{printable(long[0])}"
        )
    return max(tables.values(), key=len, default=[])


def _series(results: list[Any]) -> list[Any]:
    """Prometheus's series, as readings in the order of time."""
    readings = [
        _reading(float(time), each["metric"].get("__name__", "value"), _without_name(each["metric"]), number)
        for each in results
        for time, number in each.get("values") or [each["value"]]
    ]
    return sorted(readings, key=lambda each: each["timestamp"])


def _without_name(labels: dict[str, str]) -> dict[str, str]:
    return {label: text for label, text in labels.items() if label != "__name__"}


def _indexed(labels: Iterable[Any], records: list[dict[str, Any]]) -> list[Any]:
    """An index of dates or epochs is the time."""
    pairs = zip(map(str, labels), records, strict=False)
    return [{"time": label} | record if len(label) >= 10 else record for label, record in pairs]


def _listed(items: list[Any]) -> list[Any]:
    """Arrays of objects are put end to end. Other arrays have columns named 0, 1, 2."""
    if all(isinstance(each, list) and not _flat(each) for each in items):
        items = [item for each in items for item in each]
    return [
        each if isinstance(each, dict) else dict(enumerate(each if isinstance(each, list) else [each]))
        for each in items
    ]


def _flat(items: Iterable[Any]) -> list[Any]:
    return [each for each in items if not isinstance(each, dict | list)]
