"""Records' bytes to a Batch: a compiled scanner takes the plain records, and Python the rest."""

import json
import logging
from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterator, Sequence
from contextlib import suppress
from functools import reduce
from typing import Any

import msgspec
import numpy as np
import polars as pl

from streammahal.arrays import Bools, Bytes, Floats, Ints
from streammahal.records.batch import Batch, Raw, Reject, offsets_if_any, widen
from streammahal.records.cells import LABEL, TIME, gather_texts
from streammahal.records.columns import NOT_UTF8, BadRecord, Columns, Fields
from streammahal.records.readings import SAMPLE_RECORDS, chosen_readings, warn_if_pooled
from streammahal.records.scan_json import MAX_DEPTH, MAX_PATH, hash_path, scan_json
from streammahal.records.settings import JOINER, Needs, RecordSettings
from streammahal.records.text import listed
from streammahal.records.times import TimeReader

log = logging.getLogger(__name__)

MAX_RECORD_BYTES = 1 << 20
PREVIEW_RECORDS = 100
COUNTER_ROWS = 20
PASSED_OVER = 1000  # readings, with none chosen, that get a warning


class Decoder(ABC):
    """Decodes one ordered stream.

    To carry on where another decoder stopped, pass its model's features as `known`, and its `memory`.
    """

    def __init__(
        self,
        settings: RecordSettings,
        *,
        known: Sequence[Hashable] = (),
        memory: dict[str, int] | None = None,
        name: str = "the stream",
        label: str | None = None,
        needs: Needs | None = None,
    ) -> None:
        names = [str(each) for each in known]
        self.columns = Columns(settings, name, names, dict(memory or {}), label, needs or Needs())
        # A model trained on an array names its features by integers.
        self._known: dict[str, Any] = {str(each): each for each in known if not isinstance(each, str)}
        self._labelled = label is not None
        self._times = TimeReader(self.columns.name, settings.time_format)
        self._is_new = not known and not memory
        is_settled = bool(known) or self.columns.are_chosen
        self._opening = np.empty((COUNTER_ROWS if is_settled else 0, 0))
        self._passed_over: int | None = 0
        self._sample: list[Fields] | None = None if is_settled else []

    @property
    def memory(self) -> dict[str, int]:
        return dict(self.columns.memory)

    def decode(
        self, data: bytes | Bytes, starts: Ints, ends: Ints, positions: Ints, keys: pl.Series | None = None
    ) -> Batch:
        """Record i is `data[starts[i]:ends[i]]`. `keys`, if given, has a key or a null for each."""
        raw, positions, columns = Raw.of(data, starts, ends), np.asarray(positions, np.int64), self.columns
        reasons = unusable(raw, keys)
        values, spans, texts = self._read(raw.data, np.array([raw.starts, raw.ends]), reasons)

        features = tuple(map(self._known.get, columns.features, columns.features))
        batch = Batch(features, values, positions, keys, raw=raw)
        read = {name: gather_texts(texts, spans[:, role]) for name, role in columns.text_roles.items()}
        if columns.settings.key:
            batch.keys = _joined([read[name] for name in columns.settings.key], "key", reasons)
        if columns.settings.names_from:
            batch.names = _joined([read[name] for name in columns.settings.names_from], "name", reasons)
        if columns.needs.texts:
            batch.texts = pl.DataFrame({name: read[name] for name in columns.needs.texts})
        if columns.timed:
            batch.times, offsets, words = self._times.read(texts, spans[:, TIME])
            batch.utc_offsets = offsets_if_any(offsets)
            for row in words.tolist():
                reasons.setdefault(row, "the time is a word")
        if self._labelled:
            batch.labels = gather_texts(texts, spans[:, LABEL]).replace("", None)
        if reasons:
            batch.rejects = set_aside(reasons, raw, positions)
            batch = batch.take(np.delete(np.arange(len(batch)), list(reasons)))
        if len(batch):
            columns.announce()
            self._watch_for_counters(batch)
            self._watch_for_readings(batch)
        return self._chosen(batch)

    def finish(self) -> None:
        """At the end of the stream."""
        if self._sample:
            warn_if_pooled(self.columns, self._sample)
        self.columns.finish()

    @abstractmethod
    def fields(self, text: str) -> Fields:
        """One record's fields, or BadRecord."""

    @abstractmethod
    def _scan(
        self, data: Bytes, bounds: Ints, required: Ints, values: Floats, spans: Ints, pending: Bools
    ) -> None:
        """Read those pending records that are plain under the roles known now."""

    def _read(self, data: Bytes, bounds: Ints, reasons: dict[int, str]) -> tuple[Floats, Ints, Bytes]:
        """The values, and the spans of the texts with the bytes they lie in. Bad rows join `reasons`."""
        columns, view = self.columns, data.data
        pending = np.ones(bounds.shape[1], np.bool_)
        pending[list(reasons)] = False
        if self._is_new and pending.any():
            self._is_new = False
            columns.preview(self._previewed(view, bounds[:, pending][:, :PREVIEW_RECORDS]))
        values = np.full((len(pending), len(columns.features)), np.nan)
        spans = np.zeros((len(pending), columns.text_count, 2), np.int64)
        odd: list[tuple[int, dict[int, float], list[str]]] = []
        patience = 1
        while pending.any():
            self._scan(data, bounds, columns.required, values, spans, pending)
            before = len(columns.roles), columns.mark
            for done, row in enumerate(np.flatnonzero(pending).tolist(), 1):
                pending[row] = False
                try:
                    odd.append((row, *columns.read(self.fields(_text(view, bounds[0, row], bounds[1, row])))))
                except BadRecord as reason:
                    reasons[row] = str(reason)
                # New roles make more records plain. Scanning again ever more rarely keeps the work linear.
                if done >= patience and (len(columns.roles), columns.mark) != before:
                    break
            patience *= 2
            values = widen(values, len(columns.features))
            values[pending] = np.nan
        spans[list(reasons)] = 0
        extra = bytearray()
        for row, numbers, texts in odd:
            values[row] = [numbers.get(index, np.nan) for index in range(values.shape[1])]
            for role, text in enumerate(texts):
                start = len(data) + len(extra)
                extra += text.encode(errors="surrogatepass")
                spans[row, role] = start, len(data) + len(extra)
        return values, spans, np.frombuffer(b"".join([view, extra]), np.uint8) if extra else data

    def _previewed(self, view: memoryview, bounds: Ints) -> Iterator[Fields]:
        for start, end in bounds.T:
            with suppress(BadRecord):
                yield self.fields(_text(view, start, end))

    def _chosen(self, batch: Batch) -> Batch:
        """The readings that --features and --exclude leave. The first are named, as columns are."""
        if batch.names is None:
            return batch
        chosen = chosen_readings(batch, self.columns.settings)
        if self._passed_over is not None and chosen.names is not None and len(chosen):
            log.info(f"{self.columns.name}: readings {listed(chosen.names.unique(maintain_order=True))}")
            self._passed_over = None
        elif self._passed_over is not None:
            if self._passed_over < PASSED_OVER <= self._passed_over + len(batch):
                names = listed(batch.names.unique(maintain_order=True))
                log.warning(f"{self.columns.name}: --features and --exclude leave none of {names}.")
            self._passed_over += len(batch)
        return chosen

    def _watch_for_readings(self, batch: Batch) -> None:
        if self._sample is not None and batch.raw:
            bounds = np.array([batch.raw.starts, batch.raw.ends])[:, : SAMPLE_RECORDS - len(self._sample)]
            self._sample += self._previewed(batch.raw.data.data, bounds)
            if len(self._sample) == SAMPLE_RECORDS:
                warn_if_pooled(self.columns, self._sample)
                self._sample = None

    def _watch_for_counters(self, batch: Batch) -> None:
        """A row number with an odd name looks like a running total, so only the user can leave it out."""
        if len(self._opening) >= COUNTER_ROWS:
            return
        rows = [widen(self._opening, len(batch.features)), batch.values[:COUNTER_ROWS]]
        self._opening = np.vstack(rows)[:COUNTER_ROWS]
        if len(self._opening) == COUNTER_ROWS:
            counting = np.flatnonzero((np.diff(self._opening, axis=0) == 1).all(axis=0))
            if names := listed(batch.features[index] for index in counting):
                log.warning(
                    f"{self.columns.name}: counting up by one: {names}. If that only numbers the records, "
                    "leave it out with --exclude."
                )


class JsonDecoder(Decoder):
    """JSON objects. Nested fields and the items of arrays are named by dotted paths."""

    def __init__(self, settings: RecordSettings, **options: Any) -> None:
        super().__init__(settings, **options)
        self._hashed = 0
        self._roles: dict[int, int] = {}
        self._table = np.empty((2, 0), np.int64)

    def decode_objects(self, objects: Sequence[Any], positions: Ints, keys: pl.Series | None = None) -> Batch:
        """Records that are already Python objects, read exactly as their JSON would be."""
        return self.decode_messages(
            [msgspec.json.encode(each, enc_hook=str) for each in objects], positions, keys
        )

    def decode_frame(
        self, frame: pl.DataFrame, positions: Ints, keys: pl.Series | None = None, raw: Raw | None = None
    ) -> Batch:
        """A row is a record, and may be nested. `raw` has the rows as they were sent, for the rejects."""
        batch = self.decode_messages(frame.write_ndjson().encode().splitlines(), positions, keys)
        if raw is not None:
            rows = np.searchsorted(positions, batch.positions)
            batch.raw = Raw(raw.data, raw.starts[rows], raw.ends[rows])
            reasons = {int(np.searchsorted(positions, each.position)): each.reason for each in batch.rejects}
            batch.rejects = set_aside(reasons, raw, positions)
        return batch

    def decode_messages(
        self, messages: Sequence[bytes], positions: Ints, keys: pl.Series | None = None
    ) -> Batch:
        edges = np.cumsum([0, *map(len, messages)])
        return self.decode(b"".join(messages), edges[:-1], edges[1:], positions, keys)

    def fields(self, text: str) -> Fields:
        try:
            record = _JSON.decode(text.removeprefix("\N{BYTE ORDER MARK}"))
        except json.JSONDecodeError as error:
            raise BadRecord(f"not JSON: {error.msg.removesuffix(' at')} at character {error.pos}") from None
        except RecursionError:
            raise BadRecord(_TOO_DEEP) from None
        if not isinstance(record, tuple):
            raise BadRecord("not a JSON object")
        fields: Fields = {}
        _flatten(record, "", fields, 1)
        return fields

    def _scan(
        self, data: Bytes, bounds: Ints, required: Ints, values: Floats, spans: Ints, pending: Bools
    ) -> None:
        if self._hashed < len(self.columns.roles):
            for name, role in list(self.columns.roles.items())[self._hashed :]:
                for spelling in {json.dumps(name), json.dumps(name, ensure_ascii=False)}:
                    self._roles[hash_path(spelling[1:-1].encode(errors="surrogatepass"))] = role
            self._hashed = len(self.columns.roles)
            self._table = np.array(sorted(self._roles.items()), np.int64).T.copy()
        scan_json(data, bounds, required, values, spans, pending, self._table[0], self._table[1])


# Numbers keep their spelling, for keys; objects become tuples of pairs. Python writes NaN for "missing".
_JSON = json.JSONDecoder(
    parse_float=str,
    parse_int=str,
    parse_constant=lambda word: "" if word == "NaN" else word,
    object_pairs_hook=tuple,
)
_TOO_DEEP = f"nested more than {MAX_DEPTH} deep"
_LITERALS = {None: "", True: "true", False: "false"}


def _flatten(container: tuple[Any, ...] | list[Any], prefix: str, fields: Fields, depth: int) -> None:
    if depth > MAX_DEPTH:
        raise BadRecord(_TOO_DEEP)
    for name, value in container if isinstance(container, tuple) else enumerate(container):
        path = f"{prefix}{name}"
        if len(path) > MAX_PATH:
            raise BadRecord(f"a field's dotted name is longer than {MAX_PATH} characters")
        if isinstance(value, tuple | list):
            _flatten(value, f"{path}.", fields, depth + 1)
        else:
            fields[path] = value if isinstance(value, str) else _LITERALS[value]


def unusable(raw: Raw, keys: pl.Series | None) -> dict[int, str]:
    """The records that are set aside unread, and why."""
    too_long = np.flatnonzero(raw.ends - raw.starts > MAX_RECORD_BYTES).tolist()
    reasons = dict.fromkeys(too_long, f"longer than {MAX_RECORD_BYTES >> 20} MiB")
    if keys is not None and keys.has_nulls():
        reasons |= dict.fromkeys(keys.is_null().arg_true(), "the message has no key")
    return reasons


def set_aside(reasons: dict[int, str], raw: Raw, positions: Ints) -> list[Reject]:
    return [
        Reject(int(positions[row]), reason, raw.record(row)[:MAX_RECORD_BYTES])
        for row, reason in sorted(reasons.items())
    ]


def _joined(parts: list[pl.Series], what: str, reasons: dict[int, str]) -> pl.Series:
    joined = reduce(lambda left, right: left + JOINER + right, parts)
    for row in joined.str.contains("\N{REPLACEMENT CHARACTER}", literal=True).arg_true():
        reasons.setdefault(row, f"the {what} {NOT_UTF8}")
    return joined


def _text(view: memoryview, start: int, end: int) -> str:
    return str(view[start:end], "utf-8", "replace")
