"""Telemetry messages as readings: Telegraf's JSON, line protocol, OTLP and Sparkplug's JSON."""

import json
import unicodedata
from codecs import BOM_UTF8
from functools import lru_cache
from itertools import chain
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
from streammahal.records.otlp import Readings
from streammahal.records.roles import Roles
from streammahal.records.rows import tidy
from streammahal.records.settings import JOINER
from streammahal.records.text import listed
from streammahal.records.times import read_times
from streammahal.spelling import fold

TELEMETRY = ("(readings)",)
"""The features of a batch of telemetry. They are stored, so the stream is known for it after a restart."""

_NUMBERS = (float, int, bool)
_OWN_NAMES = {"name", "fields", "tags", "timestamp", "metrics", "seq", "uuid"}
_OTHER_OPENINGS = list(b"{ \t\r\n" + BOM_UTF8[:1])  # a message that opens otherwise is line protocol
PATHS = ("fields", "metrics", "resourceMetrics")
_NONE_OF_THEM = "not Telegraf's JSON, line protocol or OTLP, as the stream's first message was"


class _Metric(msgspec.Struct, gc=False):
    """One of Telegraf's, which has `fields`, or of Sparkplug's, which has a `value`."""

    name: str
    fields: dict[str, Any] | None = None
    tags: dict[str, Any] = {}
    value: Any = None
    timestamp: int | float | str | None = None


class _Metrics(msgspec.Struct):
    metrics: list[_Metric]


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
            names=tidy(readings["name"]),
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
    if "resourceMetrics" in record or ({"fields", "tags"} <= record.keys() <= _OWN_NAMES):
        return True
    try:
        return any(each is not None for *_, values in _from_json(record) for each in values.values())
    except ValueError:
        return False


def _read_messages(raw: Raw, reasons: dict[int, str]) -> pl.DataFrame:
    """The readings in order. Bad messages join `reasons`."""
    groups: list[Readings] = []
    owners: list[int] = []
    is_text = raw.ends > raw.starts
    is_text[list(reasons)] = False
    for row in np.flatnonzero(is_text)[np.isin(raw.data[raw.starts[is_text]], _OTHER_OPENINGS)].tolist():
        message = raw.record(row)
        is_text[row] = False
        try:
            if message.startswith(b"\n") and otlp.is_protobuf(message):
                groups += otlp.from_protobuf(message)
            elif message.startswith(b"{") or _is_json(message):
                groups += _from_json(msgspec.json.decode(message.removeprefix(BOM_UTF8)))
            else:
                is_text[row] = True
        except (ValueError, RecursionError) as error:
            reasons[row] = str(error)
        owners += [row] * (len(groups) - len(owners))
    times, tags, starts, values = zip(*groups, strict=True) if groups else ((),) * 4
    shared = pl.DataFrame(
        [
            owners,
            [None if each is None else str(each) for each in times],
            list(map(msgspec.json.encode, tags)),
            starts,
        ],
        {"message": pl.Int64, "time": pl.String, "tags": pl.Binary, "name": pl.String},
        orient="col",
    )[np.repeat(np.arange(len(groups)), list(map(len, values)))]
    numbers = [each if type(each) in _NUMBERS else None for some in values for each in some.values()]
    readings = shared.with_columns(
        pl.col("tags").cast(pl.String),
        pl.col("name") + pl.Series(list(chain.from_iterable(values)), dtype=pl.String),
        value=pl.Series(numbers, dtype=pl.Float64, strict=False),
    )
    if not is_text.any():
        return readings
    lines, malformed = read_lines(raw, np.flatnonzero(is_text))
    reasons |= dict.fromkeys(malformed, _NONE_OF_THEM)
    return pl.concat([readings, lines]).sort("message", maintain_order=True)


def _from_json(record: dict[str, Any]) -> list[Readings]:
    if "resourceMetrics" in record:
        return otlp.from_json(record)
    others = {name: record[name] for name in sorted(record.keys() - _OWN_NAMES)}
    is_batch, time = "metrics" in record, record.get("timestamp")
    # A record that holds more is a plain one, whose other fields must not be dropped.
    if others and not (is_batch and all(isinstance(each, str) for each in others.values())):
        raise ValueError(_NONE_OF_THEM)
    try:
        metrics = (
            msgspec.convert(record, _Metrics).metrics if is_batch else [msgspec.convert(record, _Metric)]
        )
    except msgspec.ValidationError:
        raise ValueError(_NONE_OF_THEM) from None
    if not is_batch and metrics[0].fields is None:
        raise ValueError(_NONE_OF_THEM)
    return [
        (each.timestamp or time, others | each.tags, each.name, {"": each.value})
        if each.fields is None
        else (each.timestamp or time, each.tags, f"{each.name}.", each.fields)
        for each in metrics
    ]


def _is_json(message: bytes) -> bool:
    return message.removeprefix(BOM_UTF8).lstrip().startswith(b"{")


def _as_text(value: Any) -> str:
    if isinstance(value, str):
        return unicodedata.normalize("NFC", value)
    return "" if value is None else msgspec.json.encode(value).decode()
