"""Files, pipes and frames as one stream of batches."""

import json
import logging
import math
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import nullcontext, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from streammahal.errors import InputError, SettingsError
from streammahal.records import formats
from streammahal.records.batch import BadRecord, Batch, Reject
from streammahal.records.containers import DAMAGE, files_in, unwrapped
from streammahal.records.decoder import Decoder
from streammahal.records.numbers import parse_number
from streammahal.records.read_ahead import ReadAhead
from streammahal.records.rows import Messages, Rows
from streammahal.records.settings import FileSettings, RecordSettings
from streammahal.records.text import listed, printable
from streammahal.storage import PathLike

log = logging.getLogger(__name__)

WAIT_SECONDS = 0.1
GIVE_UP_AFTER = 100_000  # bad records without one good one
MOST_SORTED_BYTES = 1 << 30
SERIES_ROWS = 20  # opening readings with one name, which show that a file has one series after another

Input = PathLike | Sequence[PathLike] | pl.DataFrame
"""Files and folders, in order. The path "-" is standard input."""

_JSON_NUMBER = re.compile(r"-?(0|[1-9]\d*)(\.\d+)?([eE][+-]?\d+)?", re.ASCII)
_ANY_COLUMNS, _ANY_FILE = RecordSettings(), FileSettings()


class FileReader:
    """Reads and decodes on a thread, ahead of `poll`. `options` are those of `Decoder`."""

    def __init__(
        self, source: Input, settings: RecordSettings, file_settings: FileSettings, **options: Any
    ) -> None:
        try:
            "".encode(file_settings.encoding or "utf-8")
        except LookupError:
            raise SettingsError(
                f"--encoding: no text encoding is called {file_settings.encoding!r}."
            ) from None
        self._files: Sequence[Path | pl.DataFrame]
        if isinstance(source, pl.DataFrame):
            self.name, self._files = "the dataframe", [source]
        else:
            paths = [Path(source)] if isinstance(source, str | os.PathLike) else list(map(Path, source))
            self.name = listed(map(_name_of, paths), 3)
            self._files = [file for path in paths for file in files_in(path)]
        self.done = 0.0
        """The share of the input that has been read."""
        self.is_reversed = False
        """Whether a file was read from its end."""
        self._settings, self._file_settings = settings, file_settings
        self._new_decoder = partial(Decoder, settings, **options, name=self.name)
        self.decoder, self._known = self._new_decoder(), options.get("known", ())
        self._has_windows = bool(options.get("needs") and options["needs"].counts_records)
        self._ahead: ReadAhead[Batch] | None = None

    def poll(self) -> list[Batch] | None:
        """The records that have arrived; nothing after a short wait; None at the end."""
        self._ahead = self._ahead or ReadAhead(self.batches(), 2)
        return self._ahead.take(WAIT_SECONDS, 1)

    def close(self) -> None:
        if self._ahead:
            self._ahead.close()

    def batches(self) -> Iterator[Batch]:
        """The same, on the caller's thread."""
        self._rows, good, unmet = 0, 0, set(self._known)
        first_reject: Reject | None = None
        for batch in (batch for file in self._files for batch in self._in_order(file)):
            good, first_reject = good + len(batch), first_reject or next(iter(batch.rejects), None)
            if unmet and not np.isnan(batch.values[:, [name in unmet for name in batch.features]]).all():
                unmet.clear()
            yield self.decoder.notices.tell(batch)
            if not good and self._rows >= GIVE_UP_AFTER:
                break
        if not self._rows:
            raise InputError(f"{self.name} holds no records.")
        if first_reject and not good:
            position, reason, raw = first_reject
            shown = raw[:60].decode(errors="replace")
            raise InputError(
                f"{self.name}: no usable record in {self._rows:,}. "
                f"Row {position}, {shown!r}: {printable(reason)}"
            )
        if not good:
            raise InputError(
                f"{self.name} has no reading that is a number and that --features and --exclude leave."
            )
        self.decoder.finish()
        if unmet:
            raise InputError(
                f"{self.name} has none of the model's features: {listed(map(str, self._known))}."
            )

    def rows(self) -> Iterator[Rows]:
        """Undecoded."""
        return (rows for file in self._files for rows in self._rows_of(file))

    def _rows_of(self, file: Path | pl.DataFrame) -> Iterator[Rows]:
        if isinstance(file, pl.DataFrame):
            yield from formats.rows_of_frame(file)
            return
        settings, name, is_live = self._settings, _name_of(file), _is_live(file)
        as_table = "_value" in (settings.values_from, *settings.features) or "_field" in settings.key
        rows_of = partial(
            formats.rows_of_file, settings=self._file_settings, is_live=is_live, as_table=as_table
        )
        place, size = self._files.index(file), 0 if is_live else file.stat().st_size
        stream = open(0, "rb", closefd=False) if str(file) == "-" else open(str(file), "rb")  # noqa: SIM115, PTH123
        # Closing a pipe would wait for the thread that is reading it.
        with nullcontext() if is_live else stream:
            try:
                for part, name in unwrapped(stream, _name_of(file)):
                    for rows in rows_of(part, name):
                        share = rows.share_read or (stream.tell() / size if size else 0.0)
                        self.done = (place + share) / len(self._files)
                        yield rows
            except (*DAMAGE, pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
                raise InputError(f"{name} is damaged or cut short: {str(error).splitlines()[0]}") from None

    def _decoded(self, file: Path | pl.DataFrame) -> Iterator[Batch]:
        # Reading, unpacking and cutting get a thread too: decoding alone is as much work as scoring.
        is_file = isinstance(file, Path) and not _is_live(file)
        for count, rows in enumerate(ReadAhead(self._rows_of(file), 1) if is_file else self._rows_of(file)):
            if rows.header and not count:
                self.decoder.expect(rows.header)
            start, self._rows = self._rows, self._rows + len(rows)
            yield self.decoder.read(rows, np.arange(start, self._rows))

    def _in_order(self, file: Path | pl.DataFrame) -> Iterator[Batch]:
        """What can be read twice is searched for the order of day and month, and put in the order of time."""
        before, start, batches = self.decoder.schema.copy(), self._rows, self._decoded(file)
        if (first := next(batches, None)) is None:
            return
        if isinstance(file, Path) and _is_live(file):
            yield first
            yield from batches
            return
        if (
            re.match(r"\d\d?[-/]\d\d?[-/]", self.decoder.notices.unreadable_time or "")
            and not before.day_order
        ):
            while not self.decoder.schema.day_order and next(batches, None) is not None:
                pass
            before.day_order = self.decoder.schema.day_order
            self.decoder, self._rows = self._new_decoder(schema=before), start
            first = next(batches := self._decoded(file))
        steps = np.diff([] if first.times is None else first.times)
        is_reversed = (steps < 0).sum() > max(9 * (steps > 0).sum(), 1)
        if not (is_reversed or self._is_by_series(first)):
            yield first
            yield from batches
            return
        whole = self._held(first, batches)
        order = np.arange(len(whole))[:: -1 if is_reversed else 1]
        if is_reversed:
            log.info(f"{self.name} has its newest record first, so it is read and counted from its end.")
            self.is_reversed = True
            last = start + self._rows - 1
            whole.positions = last - whole.positions
            whole.rejects = [each._replace(position=last - each.position) for each in reversed(whole.rejects)]
        has_series = self._has_windows or (whole.names is not None and whole.names.n_unique() > 1)
        if has_series and whole.times is not None:
            order = order[np.argsort(whole.times[order], kind="stable")]
        for rows in np.array_split(order, len(order) // formats.BATCH_ROWS + 1):
            yield whole.take(rows)
            whole.rejects = []

    def _is_by_series(self, opening: Batch) -> bool:
        """Whether a file has one series after another, where rows are to be made of them by their time."""
        names, keys = None if opening.tags is not None else opening.names, opening.keys
        if names is not None and len(names) > SERIES_ROWS and names.head(SERIES_ROWS).n_unique() == 1:
            return True
        if not self._has_windows or keys is None:
            return False
        return 1 < keys.n_unique() == len(keys.rle()) < len(keys) / SERIES_ROWS

    def _held(self, first: Batch, rest: Iterator[Batch]) -> Batch:
        batches, size = [first], 0
        for batch in rest:
            batches.append(batch)
            if (size := size + 4 * batch.values.nbytes + 100 * len(batch)) > MOST_SORTED_BYTES:
                raise InputError(
                    f"{self.name} is not in the order of time, and is too large to sort here. Sort it first."
                )
        return Batch.join(batches)


def _name_of(path: Path) -> str:
    return "standard input" if str(path) == "-" else printable(str(path))


def _is_live(path: Path) -> bool:
    return str(path) == "-" or not path.is_file()


def read_table(
    path: Input,
    settings: RecordSettings = _ANY_COLUMNS,
    file_settings: FileSettings = _ANY_FILE,
    *,
    label: str | None = None,
) -> Batch:
    """A whole file as one batch. The column `label` is no feature, and comes as `Batch.labels`."""
    reader = FileReader(path, settings, file_settings, label=label)
    batches = [replace(batch, raw=None) for batch in reader.batches()]
    if batches[-1].names is not None:
        raise InputError(f"{reader.name} holds one reading a record. This needs a table.")
    return Batch.join(batches)


def read_messages(path: Input, file_settings: FileSettings = _ANY_FILE) -> Iterator[list[bytes]]:
    """Each record of a file as a message that gives the same verdict. A bad record stays bad."""
    for rows in FileReader(path, _ANY_COLUMNS, file_settings).rows():
        yield [_as_message(rows, row) for row in range(len(rows))]


def _as_message(rows: Rows, row: int) -> bytes:
    if not isinstance(rows, Messages):
        with suppress(BadRecord):
            fields = rows.fields(row)
            if rows.mark is None:
                rows.settle_mark(fields.values())
            pairs = (
                f"{json.dumps(name)}:{_json_value(text.strip(' '), rows.mark)}"
                for name, text in fields.items()
            )
            return f"{{{','.join(pairs)}}}".encode()
    return rows.raw.record(row)


def _json_value(text: str, mark: str | None) -> str:
    if "," in text or (mark == "," and "." in text):
        number = parse_number(text, mark)
        if number is not None and math.isfinite(number):
            return repr(number)
    return text if _JSON_NUMBER.fullmatch(text) else json.dumps(text or None)
