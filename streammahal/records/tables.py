"""Delimited text: its layout, found from the opening lines, and its rows."""

import csv
import math
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from streammahal.arrays import Floats
from streammahal.errors import InputError
from streammahal.records.batch import BadRecord, Raw
from streammahal.records.numbers import find_decimal_mark, parse_number
from streammahal.records.roles import Roles
from streammahal.records.rows import MAX_RECORD_BYTES, ByteRows, Fields
from streammahal.records.scanners.cells import UNMET
from streammahal.records.scanners.table import NO_DELIMITER, scan_table
from streammahal.records.text import NOT_UTF8

DELIMITERS = ";\t,| "
SAMPLE_LINES = 100
_SAMPLE_COLUMNS = 100

_STARTS_WITH_A_DIGIT = re.compile(r"\s*[-+\N{MINUS SIGN}]?[.,]?\d")
_DIGITS_AND_MARKS = re.compile(r"[-+.,[]*\d[-+\d\s.,:;|/TZeE\]]*")

csv.field_size_limit(max(csv.field_size_limit(), MAX_RECORD_BYTES))


@dataclass
class Layout:
    delimiter: str
    names: list[str]
    lines: int
    """How many lines lie above the data: any title, and the header."""
    mark: str | None


def find_layout(lines: Sequence[str], name: str, *, complete: bool) -> Layout | None:
    """The layout that the opening lines show, or None if more are needed and may come."""
    tables = [
        _Table(lines, each) for each in DELIMITERS if each in ";," or any(each in line for line in lines)
    ]
    table = max(tables, key=lambda table: table.merit)
    # A title with a number in it may pass for a row of cells parted by spaces.
    if not complete and (not table.numbers or (table.is_spaced and table.numbers < table.width)):
        return None
    if not table.numbers:
        table = max((each for each in tables if not each.is_spaced), key=lambda table: table.width)
        table.header = table.rows[0]
    mark = find_decimal_mark(
        (cell for cells, _ in table.body for cell in cells[:_SAMPLE_COLUMNS]), table.delimiter
    )
    if table.header is None:
        above = [
            cells
            for cells, end in table.rows
            if end < table.body[0][1] and len(cells) > 1 and not lines[end - 1].startswith(("#", "sep="))
        ]
        if above and not table.is_spaced and not any(map(_is_number, above[-1])):
            if not complete:
                return None
            raise InputError(
                f"{name}: the header has {len(above[-1])} names, but the rows have {table.width} cells. "
                "Each column needs a name, and a cell that holds the delimiter needs quotes."
            )
        start = max((end for _, end in table.rows if end < table.body[0][1]), default=0)
        return Layout(table.delimiter, [str(index) for index in range(table.filled)], start, mark)
    cells, end = table.header
    if any("\N{REPLACEMENT CHARACTER}" in cell for cell in cells):
        raise InputError(f"{name}: the header {NOT_UTF8}.")
    return Layout(table.delimiter, _names(cells[: max(table.filled, _filled(cells))]), end, mark)


class _Table:
    """The opening lines as read with one delimiter. A row is its cells, and the lines up to its end."""

    def __init__(self, lines: Sequence[str], delimiter: str) -> None:
        self.delimiter, self.is_spaced = delimiter, delimiter == " "
        self.rows: list[tuple[list[str], int]] = []
        start = 0
        while start < len(lines):
            reader = _reader((f"{line}\n" for line in lines[start:]), delimiter)
            try:
                cells, start = next(reader), start + reader.line_num
            except csv.Error:
                cells, start = lines[start].split(delimiter), start + 1
            if _filled(cells):
                self.rows.append((_uncommented(cells, delimiter), start))
        numeric = [row for row in self.rows if any(map(_is_number, row[0]))]
        widths = Counter(len(cells) for cells, _ in numeric or self.rows[:1])
        self.width = max(widths, key=lambda width: widths[width] * width, default=0)
        self.body = [row for row in numeric if len(row[0]) == self.width]
        self.filled = max((_filled(cells) for cells, _ in self.body), default=0)
        self.numbers = sum(_is_number(cell) for cells, _ in self.body for cell in cells[:_SAMPLE_COLUMNS])
        self.header = self._find_header() if self.body else None

    @property
    def merit(self) -> tuple[int, ...]:
        """A wrong delimiter finds few numbers or, cutting at decimal commas, no header as wide as a row."""
        has_numbers = self.numbers >= max(len(self.rows) // 4, 1)
        is_parted = self.width > 1 and not self.is_spaced
        return has_numbers, self.header is not None, is_parted, self.numbers, self.width

    def _find_header(self) -> tuple[list[str], int] | None:
        """The first row with the most names over the columns that hold numbers and dates."""
        measured = [
            index
            for index in range(self.filled)
            if 2 * sum(bool(_STARTS_WITH_A_DIGIT.match(cells[index])) for cells, _ in self.body)
            >= len(self.body)
        ]
        fitting = [row for row in self.rows if len(row[0]) >= self.filled]
        fitting = [row for row in fitting if len(row[0]) == self.width] if self.is_spaced else fitting
        if _is_numbered(fitting[0][0]):
            return fitting[0]
        best, most = None, 0
        for row in fitting:
            cells = [row[0][index].strip() for index in measured]
            names = {cell for cell in cells if _is_name(cell)}
            # A bad row is no header: below the first row, a header holds no number at all.
            if len(names) > most and (row is fitting[0] or not any(map(_is_number, row[0]))):
                best, most = row, len(names)
        return best


class TableRows(ByteRows):
    """CSV and its relatives. The layout changes at a new header, or at the first fraction."""

    def __init__(self, raw: Raw, layout: Layout) -> None:
        super().__init__(raw)
        self._layout = layout
        self._planned: tuple[object, ...] = ()

    @property
    def header(self) -> list[str]:
        return self._layout.names

    @property
    def mark(self) -> str | None:
        return self._layout.mark

    def fields(self, row: int) -> Fields:
        layout, text = self._layout, self.raw.record(row).decode(errors="replace")
        needs_csv = '"' in text or layout.delimiter == " "
        try:
            cells = next(_reader([text], layout.delimiter)) if needs_csv else text.split(layout.delimiter)
        except csv.Error:
            raise BadRecord("a quote is not closed where its cell ends") from None
        if all(_is_name(cell) and not _STARTS_WITH_A_DIGIT.match(cell) for cell in cells if cell):
            names = _names(_uncommented(cells[: _filled(cells)], layout.delimiter))
            if _filled(cells) > 1 and (set(names) & set(layout.names)) - {"Unnamed: 0"}:
                layout.names = names
                raise BadRecord("a header, which names the cells below it")
        if len(cells) < len(layout.names) or _filled(cells) > len(layout.names):
            raise BadRecord(f"{len(cells)} cells, not {len(layout.names)}")
        return dict(zip(layout.names, cells, strict=False))

    def settle_mark(self, cells: Iterable[str]) -> None:
        self._layout.mark = find_decimal_mark(cells, self._layout.delimiter)

    def scan(self, row: int, roles: Roles, values: Floats) -> int:
        layout = self._layout
        plan = roles.table, layout.names, layout.mark
        if self._planned != plan:
            self._planned = plan
            self._roles = np.array([roles.table.get(name, UNMET) for name in layout.names], np.int64)
            self._marks = np.array([ord(layout.delimiter), ord(layout.mark) if layout.mark else NO_DELIMITER])
        return scan_table(row, *self._arrays(roles, values), self._roles, self._marks)


def _reader(lines: Any, delimiter: str) -> Any:
    """Spaces after a closing quote, which `csv` refuses, are common at the end of a line."""
    end = " +$" if delimiter == " " else '(?<=") +$'
    trimmed = (re.sub(end, "", line) if line.endswith((" ", " \n")) else line for line in lines)
    return csv.reader(trimmed, delimiter=delimiter, skipinitialspace=True, strict=True)


def _uncommented(cells: list[str], delimiter: str) -> list[str]:
    """NumPy, gnuplot and sysstat put a # before the header."""
    if delimiter == " ":
        return cells[cells[0] == "#" :]
    return [cells[0].removeprefix("# "), *cells[1:]]


def _filled(cells: Sequence[str]) -> int:
    """The width without the empty cells at the end."""
    return next((index + 1 for index in reversed(range(len(cells))) if cells[index].strip()), 0)


@lru_cache(maxsize=1024)
def _is_number(cell: str) -> bool:
    number = parse_number(cell, ".")
    if number is None and "," in cell:
        number = parse_number(cell, ",")
    return number is not None and math.isfinite(number)


def _is_name(cell: str) -> bool:
    """Neither a number, a missing value nor a date."""
    return parse_number(cell) is None and not _DIGITS_AND_MARKS.fullmatch(cell)


def _is_numbered(cells: Sequence[str]) -> bool:
    """pandas names the columns of a bare array 0, 1, 2."""
    names = [cell for cell in cells if cell]
    return len(names) > 2 and names == [str(index) for index in range(len(names))]


def _names(cells: Sequence[str]) -> list[str]:
    """Names as pandas gives them to blank and repeated ones."""
    names: dict[str, None] = {}
    for index, cell in enumerate(cells):
        name = " ".join(cell.split()) or f"Unnamed: {index}"
        names[f"{name} ({index + 1})" if name in names else name] = None
    return list(names)
