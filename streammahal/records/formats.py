"""Telling formats apart by their content, and cutting a stream of bytes into rows."""

import codecs
import json
import logging
import os
import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any

import numpy as np
import polars as pl

from streammahal.records import documents, otlp
from streammahal.records.batch import Raw
from streammahal.records.containers import on_disk
from streammahal.records.frames import FrameRows
from streammahal.records.line_protocol import is_line_protocol
from streammahal.records.read_ahead import ReadAhead
from streammahal.records.rows import MAX_RECORD_BYTES, Messages, Rows
from streammahal.records.scanners.table import NO_DELIMITER, find_records
from streammahal.records.settings import FileSettings
from streammahal.records.tables import SAMPLE_LINES, TableRows, find_layout

log = logging.getLogger(__name__)

CHUNK_BYTES = 1 << 22
BATCH_ROWS = 1 << 16
BATCH_CELLS = 1 << 19

_SAMPLE = re.compile(rb"(\n*[^\n]+\n){0,%d}" % SAMPLE_LINES)
# An array, or an indented object. A log line may open with a bracket too, and JSON Lines with a bad line.
_DOCUMENT = re.compile(rb'\s*(?![^\n]*\]\n+\{)(\[\s*([{\[\]]|-?[\d.]+\s*,)|\{\s*\n\s*")')
_MARKS = {"point": ".", "comma": ","}

# Polars knows no zone such as +05:30, and without this refuses a whole file that has one.
os.environ.setdefault("POLARS_IGNORE_TIMEZONE_PARSE_ERROR", "1")


def rows_of_frame(frame: pl.DataFrame) -> Iterator[Rows]:
    return map(FrameRows, frame.iter_slices(_rows_at_once(frame.schema)))


def rows_of_file(
    file: Any, name: str, settings: FileSettings, *, is_live: bool, as_table: bool
) -> Iterator[Rows]:
    """With `as_table`, InfluxDB's CSV is read like any other."""
    head = file.peek(4096)
    if head.startswith(b"PAR1\x15"):
        with on_disk(file) as path:
            table = pl.scan_parquet(path, glob=False, hive_partitioning=False)
            total, count = table.select(pl.len()).collect().item(), 0
            for rows in map(
                FrameRows, table.collect_batches(chunk_size=_rows_at_once(table.collect_schema()))
            ):
                count += len(rows)
                rows.share_read = count / max(total, 1)
                yield rows
    elif otlp.is_protobuf_file(head):
        yield from _messages(
            otlp.requests_in(file, name, sized=head.startswith(b"\0")), 1 if is_live else 2048
        )
    else:
        chunks = _gathered(file) if is_live else iter(lambda: file.read(CHUNK_BYTES), b"")
        if (encoding := settings.encoding or json.detect_encoding(head[:8])) != "utf-8":
            chunks = (text.encode() for text in codecs.iterdecode(chunks, encoding, "replace"))
        # CRLF gives a blank line, which is skipped, so a cut between the two is harmless.
        lines = (chunk.replace(b"\r", b"\n") for chunk in chunks)
        yield from _rows_of_text(lines, name, settings, is_live=is_live, as_table=as_table)


def _rows_at_once(schema: pl.Schema) -> int:
    return min(BATCH_ROWS, BATCH_CELLS // max(len(schema), 1) + 1)


def _messages(messages: Iterable[bytes], at_once: int) -> Iterator[Rows]:
    messages = iter(messages)
    while some := list(islice(messages, at_once)):
        yield Messages(Raw.of_messages(some))


def _gathered(pipe: Any) -> Iterator[bytes]:
    """All that has come. A writer in full flow gets a moment to send the lines that show the layout."""
    pieces, wait = ReadAhead(iter(lambda: pipe.read1(CHUNK_BYTES), b""), 64), 0.02
    while (piece := pieces.take(None)) is not None:
        for _ in range(4 if wait else 1):
            piece += pieces.take(wait) or []
        yield b"".join(piece)
        wait = 0.0


def _rows_of_text(
    chunks: Iterator[bytes], name: str, settings: FileSettings, *, is_live: bool, as_table: bool
) -> Iterable[Rows]:
    """Reads on until the opening lines show the format."""
    data = b""
    for chunk in chain(chunks, [None]):
        data += b"\n" if chunk is None else chunk
        sample = _SAMPLE.match(data)[0].split(b"\n")[:-1]  # type: ignore[index]
        filled = [line for line in sample if line.strip()]
        is_all = chunk is None or len(filled) >= SAMPLE_LINES or len(data) > documents.MAX_DOCUMENT_BYTES
        if not (is_all or (is_live and filled)):
            continue
        is_table = len(filled) == 1 and documents.holds_rows(filled[0])
        if is_table and not is_all:
            continue
        if is_table or _DOCUMENT.match(data):
            if is_live and chunk is not None:
                log.info(f"{name} is a JSON document, so it is read to its end first. JSON Lines are not.")
            return _messages(documents.json_messages(_whole(data, chunks, name), name), BATCH_ROWS)
        lines = [line[:MAX_RECORD_BYTES].decode(errors="replace") for line in sample]
        texts = [line.strip() for line in lines if line.strip() and not line.startswith("#")]
        messages = [line.startswith("{") or is_line_protocol(line) for line in texts]
        if not filled or (messages and (messages[0] or 2 * sum(messages) >= len(messages))):
            return map(Messages, _cut(data, chunks, NO_DELIMITER))
        if layout := find_layout(lines, name, complete=is_all):
            layout.mark = _MARKS[settings.decimal] if settings.decimal else layout.mark
            body = data[sum(len(line) + 1 for line in sample[: layout.lines]) :]
            tables = (TableRows(raw, layout) for raw in _cut(body, chunks, ord(layout.delimiter)))
            is_influx = documents.is_influx(layout.names) and not as_table
            return _messages(documents.influx_messages(tables, name), BATCH_ROWS) if is_influx else tables
    return ()


def _whole(start: bytes, chunks: Iterator[bytes], name: str) -> str:
    data = bytearray(start)
    for chunk in chunks:
        data += chunk
        documents.require_small(len(data), name)
    return data.decode(errors="replace")


def _cut(start: bytes, chunks: Iterator[bytes], delimiter: int) -> Iterator[Raw]:
    """The whole records that each chunk completes. Of an endless line, only the start is kept."""
    rest = b""
    for chunk in chain([start], chunks, [None]):
        if chunk is not None and len(rest) - rest.rfind(b"\n") - 1 > MAX_RECORD_BYTES:
            chunk = b"".join(chunk.partition(b"\n")[1:])
        data, used, count = np.frombuffer(rest + (b"\n" if chunk is None else chunk), np.uint8), 0, BATCH_ROWS
        while count == BATCH_ROWS:
            bounds = np.empty((2, BATCH_ROWS), np.int64)
            count, used = find_records(data, used, delimiter, chunk is None, bounds)
            if count:
                yield Raw.of(data, *bounds[:, :count])
        rest = data[used:].tobytes()
