"""Telemetry messages as readings: Telegraf's JSON, line protocol, OTLP and Sparkplug's JSON."""

import json
import unicodedata
from codecs import BOM_UTF8
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import msgspec
import numpy as np
import polars as pl

from streammahal.arrays import Ints
from streammahal.core.limits import LARGEST
from streammahal.errors import did_you_mean
from streammahal.records import otlp
from streammahal.records.batch import Batch, Raw, offsets_if_any
from streammahal.records.line_protocol import is_line_protocol, read_lines
from streammahal.records.otlp import Reading
from streammahal.records.roles import Roles
from streammahal.records.settings import JOINER
from streammahal.records.text import listed
from streammahal.records.times import read_times
from streammahal.spelling import fold

TELEMETRY = ("(readings)",)
"""The features of a batch of telemetry. They are stored, so the stream is known for it after a restart."""

_SCHEMA = pl.Schema(
    {"message": pl.Int64, "time": pl.String, "tags": pl.String, "name": pl.String, "value": pl.Float64}
)
_OWN_NAMES = {"name", "fields", "tags", "timestamp", "metrics", "seq", "uuid"}
_OTHER_OPENINGS = list(b"{ \t\r\n" + BOM_UTF8[:1])  # a message that opens otherwise is line protocol
PATHS = ("fields", "metrics", "resourceMetrics")
_NONE_OF_THEM = "not Telegraf's JSON, line protocol or OTLP, as the stream's first message was"


class _Metric(msgspec.Struct):
    """One of Telegraf's, which has `fields`, or of Sparkplug's, which has a `value`."""

    name: str
    fields: dict[str, Any] | None = None
    tags: dict[str, Any] = {}
    value: Any = None
    timestamp: int | float | str | None = None


class TelemetryReader:
    def __init__(self, roles: Roles) -> None:
        self._settings, self._wanted, self._schema = roles.settings, roles.needs.texts, roles.schema
        self._split_tags = lru_cache(maxsize=100_000)(self._key_and_rest)

    def read(self, raw: Raw, positions: Ints, keys: pl.Series | None, reasons: dict[int, str]) -> Batch:
        readings = _read_messages(raw, reasons).drop_nulls("value").drop_nans("value")
        wanted = self._wanted
        parts = ("tags", "key", "problem", "rest", *(f"text {name}" for name in wanted))
        distinct = [(each, *self._split_tags(each)) for each in readings["tags"].unique()]
        split = pl.DataFrame(distinct, dict.fromkeys(parts, pl.String), orient="row")
        too_large = pl.when(pl.col("value").abs() > LARGEST).then(pl.col("name") + f" is beyond ±{LARGEST:g}")
        readings = readings.join(split, "tags", maintain_order="left").with_columns(
            pl.col("problem").fill_null(too_large)
        )
        for message, problem in readings.select("message", "problem").drop_nulls().iter_rows():
            reasons.setdefault(message, problem)
        readings = readings.filter(pl.col("problem").is_null())

        rows = readings["message"].to_numpy()
        times, offsets = read_times(readings["time"].fill_null(""), self._schema, self._settings.time_format)
        return Batch(
            TELEMETRY,
            readings["value"].to_numpy()[:, None],
            positions[rows],
            readings["key"] if self._settings.key else None if keys is None else keys[rows],
            times,
            utc_offsets=offsets_if_any(offsets),
            names=readings["name"],
            tags=readings["rest"],
            texts=pl.DataFrame({name: readings[f"text {name}"] for name in wanted}) if wanted else None,
            raw=raw.take(rows),
        )

    def _key_and_rest(self, spelt: str) -> tuple[str | None, ...]:
        """A reading's key or why it has none, its other tags, and then the tags that are needed as text."""
        settings = self._settings
        tags = {name: _as_text(value) for name, value in msgspec.json.decode(spelt).items()}
        by_fold = {fold(prefix + name): name for prefix in ("tags.", "") for name in tags}
        found = {asked: by_fold.get(fold(asked), "") for asked in (*settings.key, *self._wanted)}
        absent = [asked for asked in settings.key if not tags.get(found[asked])]
        problem = (
            f"no tag {absent[0]!r}.{did_you_mean(absent[0], tags)} Tags: {listed(tags)}." if absent else None
        )
        taken = {by_fold.get(fold(asked)) for asked in (*settings.key, *settings.exclude)}
        rest = {name: text for name, text in sorted(tags.items()) if name not in taken}
        return (
            JOINER.join(tags.get(found[asked], "") for asked in settings.key),
            problem,
            msgspec.json.encode(rest).decode(),
            *(tags.get(found[asked], "") for asked in self._wanted),
        )


def is_telemetry(message: bytes) -> bool | None:
    """None if the message is malformed, and so says nothing of its stream."""
    if otlp.is_protobuf(message):
        return True
    if not _is_json(message):
        return is_line_protocol(message.decode(errors="replace")) or None
    try:
        record = json.loads(message.decode("utf-8-sig", "replace"))  # as leniently as a plain record is read
    except (ValueError, RecursionError):
        return None
    try:
        list(_from_json(record))
    except (ValueError, OverflowError):
        return False
    return True


def _read_messages(raw: Raw, reasons: dict[int, str]) -> pl.DataFrame:
    """The readings in order. Bad messages join `reasons`."""
    parsed: list[tuple[int, str | None, str, str, float | None]] = []
    is_text = raw.ends > raw.starts
    is_text[list(reasons)] = False
    for row in np.flatnonzero(is_text)[np.isin(raw.data[raw.starts[is_text]], _OTHER_OPENINGS)].tolist():
        message = raw.record(row)
        is_text[row] = False
        try:
            if otlp.is_protobuf(message):
                parsed += [(row, *reading) for reading in otlp.from_protobuf(message)]
            elif _is_json(message):
                record = msgspec.json.decode(message.removeprefix(BOM_UTF8))
                parsed += [(row, *reading) for reading in _from_json(record)]
            else:
                is_text[row] = True
        except (ValueError, RecursionError, OverflowError) as error:
            reasons[row] = str(error)
    readings = pl.DataFrame(parsed, _SCHEMA, orient="row")
    if not is_text.any():
        return readings
    lines, malformed = read_lines(raw, np.flatnonzero(is_text))
    reasons |= dict.fromkeys(malformed, _NONE_OF_THEM)
    return pl.concat([readings, lines]).sort("message", maintain_order=True)


def _from_json(record: dict[str, Any]) -> Iterator[Reading]:
    if "resourceMetrics" in record or "resource_metrics" in record:
        yield from otlp.from_json(record)
        return
    others = {name: value for name, value in record.items() if name not in _OWN_NAMES}
    # A record that holds more is a plain one, whose other fields must not be dropped.
    if others and not ("metrics" in record and all(isinstance(each, str) for each in others.values())):
        raise ValueError(_NONE_OF_THEM)
    try:
        metrics = msgspec.convert(record.get("metrics", [record]), list[_Metric])
    except msgspec.ValidationError:
        raise ValueError(_NONE_OF_THEM) from None
    for metric in metrics:
        if metric.fields is not None:
            tags = metric.tags
            values = {f"{metric.name}.{name}": value for name, value in metric.fields.items()}
        elif "metrics" in record:
            tags, values = others | metric.tags, {metric.name: metric.value}
        else:
            raise ValueError(_NONE_OF_THEM)
        time, spelt = metric.timestamp or record.get("timestamp"), msgspec.json.encode(tags).decode()
        for name, value in values.items():
            if isinstance(value, int | float):
                yield None if time is None else str(time), spelt, name, float(value)


def _is_json(message: bytes) -> bool:
    return message.removeprefix(BOM_UTF8).lstrip().startswith(b"{")


def _as_text(value: Any) -> str:
    if isinstance(value, str):
        return unicodedata.normalize("NFC", value)
    return "" if value is None else msgspec.json.encode(value).decode()
