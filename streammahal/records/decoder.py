"""Records to a Batch under a Schema: a scan takes the plain ones, and `Inference` the rest."""

from collections.abc import Hashable, Sequence
from functools import reduce
from typing import Any

import numpy as np
import polars as pl

from streammahal.arrays import Bytes, Floats, Ints
from streammahal.errors import InputError
from streammahal.records.batch import BadRecord, Batch, Raw, Reject, offsets_if_any, widen
from streammahal.records.inference import Inference
from streammahal.records.names import is_among
from streammahal.records.notices import Notices
from streammahal.records.roles import Roles
from streammahal.records.rows import MAX_RECORD_BYTES, ByteRows, Fields, Messages, Rows, tidy
from streammahal.records.scanners.cells import MISSING, SPAN
from streammahal.records.scanners.table import find_records
from streammahal.records.schema import OPENING_RECORDS, Schema
from streammahal.records.settings import JOINER, Needs, RecordSettings
from streammahal.records.tables import Layout, TableRows
from streammahal.records.telemetry import PATHS, TELEMETRY, TelemetryReader, is_telemetry
from streammahal.records.text import NOT_UTF8, printable
from streammahal.records.times import EXCEL, NUMBER, from_excel, read_times

_NO_TIME = [*MISSING, "nat"]


class Decoder:
    """Decodes one ordered stream. To carry one on, pass its `schema`, and its model's features as `known`."""

    def __init__(
        self,
        settings: RecordSettings,
        *,
        known: Sequence[Hashable] = (),
        schema: Schema | None = None,
        name: str = "the stream",
        label: str | None = None,
        needs: Needs | None = None,
    ) -> None:
        self.schema = schema.copy() if schema else Schema()
        self.schema.features = list(dict.fromkeys([*self.schema.features, *map(str, known)]))
        asked = (*settings.features, *((needs and needs.numbers) or ()))
        self._is_telemetry: bool | None = None
        is_begun = self.schema.features or self.schema.opening < OPENING_RECORDS
        if is_begun or settings.names_from or label or any(is_among(each, PATHS) for each in asked):
            self._is_telemetry = tuple(known) == TELEMETRY
        self._roles = Roles(self.schema, settings, needs or Needs(), label)
        self._inference, self._telemetry = Inference(self._roles), TelemetryReader(self._roles)
        self.notices = Notices(self._roles, printable(name))
        self._settings, self._label = settings, label
        # A model trained on an array names its features by integers.
        self._known: dict[str, Any] = {str(each): each for each in known if not isinstance(each, str)}

    def decode(
        self, data: bytes | Bytes, starts: Ints, ends: Ints, positions: Ints, keys: pl.Series | None = None
    ) -> Batch:
        """Message i is `data[starts[i]:ends[i]]`. `keys`, if given, has a key or a null for each."""
        return self.notices.tell(self.read(Messages(Raw.of(data, starts, ends)), positions, keys))

    def decode_messages(
        self, messages: Sequence[bytes], positions: Ints, keys: pl.Series | None = None
    ) -> Batch:
        return self.decode(*Raw.of_messages(messages), positions, keys)

    def expect(self, header: Sequence[str]) -> None:
        """Check the settings against a table's header, and look for the time anew if it has another."""
        roles, schema = self._roles, self.schema
        names = roles.meet_header(header)
        for name in roles.unmet:
            raise InputError(self.notices.no_such_column(name))
        if not (names.issuperset(schema.time) or self._settings.time):
            schema.left_out = {name: kind for name, kind in schema.left_out.items() if kind != "a time"}
            schema.time, schema.time_format, schema.first_times, schema.opening = (
                (),
                None,
                {},
                OPENING_RECORDS,
            )
            for name in list(roles.own_names.values()):
                roles.refresh(name)

    def read(self, rows: Rows, positions: Ints, keys: pl.Series | None = None) -> Batch:
        """Like `decode`, for any format, and with the notices held back."""
        positions = np.asarray(positions, np.int64)
        reasons: dict[int, str] = {}
        if isinstance(rows, ByteRows):
            too_long = np.flatnonzero(rows.raw.ends - rows.raw.starts > MAX_RECORD_BYTES).tolist()
            reasons |= dict.fromkeys(too_long, f"longer than {MAX_RECORD_BYTES >> 20} MiB")
        if keys is not None and keys.has_nulls():
            reasons |= dict.fromkeys(keys.is_null().arg_true(), "the message has no key")
        if isinstance(rows, Messages) and self._holds_telemetry(rows, reasons):
            batch = self._telemetry.read(rows.raw, positions, keys, reasons)
        elif self._is_telemetry:
            raise InputError(f"{self.notices.name}: a table cannot follow telemetry in one stream.")
        else:
            batch = self._read_records(rows, positions, keys, reasons)
            self._is_telemetry = False if len(batch) else self._is_telemetry
        batch.rejects = [
            Reject(int(positions[row]), reason, rows.raw.record(row)[:MAX_RECORD_BYTES])
            for row, reason in sorted(reasons.items())
        ]
        return self._chosen(batch)

    def finish(self) -> None:
        """At the end of the stream."""
        self.notices.finish()
        for name in () if self._is_telemetry else self._roles.unmet:
            if name not in self._settings.exclude:
                raise InputError(self.notices.no_such_column(name))

    def _holds_telemetry(self, rows: Messages, reasons: dict[int, str]) -> bool:
        """The first well-formed message decides. Those before it are set aside as JSON would be."""
        for row in range(len(rows)):
            if self._is_telemetry is None and row not in reasons:
                self._is_telemetry = is_telemetry(rows.raw.record(row))
            if self._is_telemetry is not None:
                break
            try:
                rows.fields(row)
            except BadRecord as reason:
                reasons.setdefault(row, str(reason))
        return bool(self._is_telemetry)

    def _read_records(
        self, rows: Rows, positions: Ints, keys: pl.Series | None, reasons: dict[int, str]
    ) -> Batch:
        roles, schema, settings = self._roles, self.schema, self._settings
        values, odd, odd_times = self._read_values(rows, positions, reasons)
        schema.records += len(rows)
        features = tuple(map(self._known.get, schema.features, schema.features))
        batch = Batch(features, values, positions, keys, raw=rows.raw)
        texts = {}
        for name, role in roles.texts.items():
            scanned = rows.texts(role, slice(None))
            texts[name] = _patched(scanned, {row: fields[name] for row, fields in odd.items()})
        if settings.key:
            batch.keys = _joined([texts[name] for name in settings.key], "key", reasons)
        if settings.names_from:
            batch.names = _joined([texts[name] for name in settings.names_from], "name", reasons)
        if roles.needs.texts:
            batch.texts = pl.DataFrame({name: tidy(texts[name]) for name in roles.needs.texts})
        if self._label:
            batch.labels = tidy(texts[self._label]).replace("", None)
        if schema.time:
            batch.times, offsets = self._read_times(rows, odd_times, reasons)
            batch.utc_offsets = offsets_if_any(offsets)
        batch.schema = schema.copy()
        kept = ~np.isnan(values[:, 0]) if settings.names_from else np.ones(len(batch), np.bool_)
        kept[list(reasons)] = False
        return batch if kept.all() else batch.take(np.flatnonzero(kept))

    def _read_values(
        self, rows: Rows, positions: Ints, reasons: dict[int, str]
    ) -> tuple[Floats, dict[int, Fields], dict[int, str]]:
        """The values, and the texts and times of the rows that were not plain. Bad rows join `reasons`."""
        schema, roles, odd, times = self.schema, self._roles, {}, {}
        values, row = np.full((len(rows), len(schema.features)), np.nan), 0
        rows.begin(roles)
        while row < len(rows):
            if not schema.opening and (row := rows.scan(row, roles, values)) == len(rows):
                break
            try:
                if row not in reasons:
                    fields, numbers = self._inference.read(rows, row)
                    values = widen(values, len(schema.features))
                    values[row] = [numbers.get(index, np.nan) for index in range(values.shape[1])]
                    odd[row] = {name: fields.get(name, "") for name in roles.texts}
                    parts = [fields.get(name, "").strip(" ") for name in schema.time]
                    times[row] = (
                        schema.time_template.format(*(each or "?" for each in parts)) if any(parts) else ""
                    )
                    self.notices.see(fields, positions[row])
            except BadRecord as reason:
                reasons[row] = str(reason)
            row += 1
        return values, odd, times

    def _read_times(self, rows: Rows, odd: dict[int, str], reasons: dict[int, str]) -> Floats:
        schema, given = self.schema, self._settings.time_format
        spelling = given or schema.time_format or NUMBER
        is_plain = len(schema.time) == 1 and spelling in (NUMBER, EXCEL)
        times = rows.plain_times() if is_plain else np.full((2, len(rows)), np.nan)
        times[:, list(odd)], times[:, list(reasons)] = np.nan, 0.0
        if len(unread := np.flatnonzero(np.isnan(times[0]))):
            parts = [rows.texts(SPAN - part, unread) for part in range(len(schema.time))]
            texts = parts[0] if len(parts) == 1 else _put_together(parts, schema.time_template)
            odd = {int(np.searchsorted(unread, row)): text for row, text in odd.items() if row not in reasons}
            texts = tidy(_patched(texts, odd))
            times[:, unread] = read_times(texts, schema, given)
            failed = np.isnan(times[0, unread]) & ~texts.str.to_lowercase().is_in(_NO_TIME).to_numpy()
            words = failed & ~texts.str.contains(r"\d").to_numpy()  # such as a row of totals
            reasons |= dict.fromkeys(unread[words].tolist(), "the time is a word")
            if (failed := failed & ~words).any():
                self.notices.unreadable_time = texts[int(failed.argmax())]
        if spelling == EXCEL:
            times[0] = from_excel(times[0])
        return times

    def _chosen(self, batch: Batch) -> Batch:
        """The readings that --features and --exclude leave."""
        features, exclude = self._settings.features, self._settings.exclude
        if batch.names is None or not (features or exclude):
            return batch
        names = batch.names.unique(maintain_order=True)
        chosen = [name for name in names if is_among(name, features or ["*"]) and not is_among(name, exclude)]
        self.notices.pass_over(names, len(batch))
        return batch.take(np.flatnonzero(batch.names.is_in(chosen)))


def load_scanners() -> None:
    """Load the compiled code now, as it is otherwise loaded at the first record."""
    raw, roles = Raw.of_messages([]), Roles(Schema(), RecordSettings(), Needs(), None)
    find_records(raw.data, 0, 0, False, np.empty((2, 0), np.int64))
    for rows in (Messages(raw), TableRows(raw, Layout(",", [], 0, None))):
        rows.begin(roles)
        rows.scan(0, roles, np.empty((0, 0)))
        rows.texts(SPAN, raw.starts)
        rows.plain_times()


def _put_together(parts: list[pl.Series], template: str) -> pl.Series:
    """A time that lacks a part has "?" for it, and so cannot be read."""
    whole = pl.format(template, *(pl.lit(each.replace("", "?")) for each in parts))
    is_absent = pl.all_horizontal(pl.lit(each == "") for each in parts)
    return pl.select(pl.when(is_absent).then(pl.lit("")).otherwise(whole)).to_series()


def _patched(texts: pl.Series, patches: dict[int, str]) -> pl.Series:
    if not patches:
        return texts
    cleaned = [each.replace("\n", " ").strip(" ").encode(errors="surrogatepass") for each in patches.values()]
    return texts.scatter(list(patches), [each.decode(errors="replace") for each in cleaned])


def _joined(parts: list[pl.Series], what: str, reasons: dict[int, str]) -> pl.Series:
    joined = reduce(lambda left, right: left + JOINER + right, parts)
    if (tidied := tidy(joined)) is not joined:
        for row in tidied.str.contains("\N{REPLACEMENT CHARACTER}", literal=True).arg_true():
            reasons.setdefault(row, f"the {what} {NOT_UTF8}")
    return tidied
