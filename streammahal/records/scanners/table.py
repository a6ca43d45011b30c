"""The scanner of delimited text: where records end, and the cells of the plain ones."""

import math

import numpy as np
from numba import types

from streammahal.arrays import Bytes, Floats, Ints
from streammahal.compiling.jit import in_place, step
from streammahal.records.scanners.cells import NEWLINE, QUOTE, SPACE, TAB, is_usable, take_cell, trim
from streammahal.records.scanners.numbers import byte_at, read_number

# Past this, a quote is taken for a stray one, which then spoils its own line only.
MAX_QUOTED_BREAKS = 200
NO_DELIMITER = -2

_memchr = types.ExternalFunction("memchr", types.intp(types.intp, types.intc, types.intp))


@step
def _is_blank(data: Bytes, i: int, end: int, delimiter: int) -> bool:
    quote = SPACE if delimiter == NO_DELIMITER else QUOTE
    while byte_at(data, i, end) in (SPACE, TAB, delimiter, quote):
        i += 1
    return i == end


@step
def _find(data: Bytes, byte: int, start: int, stop: int) -> int:
    found = _memchr(np.intp(data.ctypes.data) + start, byte, stop - start)
    return int(found - np.intp(data.ctypes.data)) if found else -1


@step
def _quoted_end(data: Bytes, i: int, line_end: int, delimiter: int) -> int:
    """Where the record at `i` ends; `line_end` if its quotes make no sense; -1 if one is still open."""
    breaks, quoted, may_open = 0, False, True
    while i < len(data):
        byte, following = byte_at(data, i, len(data)), byte_at(data, i + 1, len(data))
        if byte == NEWLINE:
            breaks += 1
            if not quoted or breaks > MAX_QUOTED_BREAKS:
                return line_end if quoted else i
        elif not quoted:
            quoted = may_open and byte == QUOTE
            may_open = byte == delimiter or (may_open and byte == SPACE)
        elif byte == QUOTE:
            if following not in (QUOTE, delimiter, NEWLINE, SPACE, -1):
                return line_end
            quoted = following == QUOTE
            i += quoted
        i += 1
    return -1


@in_place
def find_records(data: Bytes, start: int, delimiter: int, final: bool, bounds: Ints) -> tuple[int, int]:
    """Fill `bounds` with the complete records from `start` that are not blank: how many, and up to where."""
    count = 0
    while count < bounds.shape[1] and 0 <= start < len(data):
        end = line_end = _find(data, NEWLINE, start, len(data))
        if line_end >= 0 and delimiter != NO_DELIMITER and _find(data, QUOTE, start, line_end) >= 0:
            end = _quoted_end(data, start, line_end, delimiter)
        if end < 0 and (line_end < 0 or not final):
            break
        end = max(end, line_end)
        if not _is_blank(data, start, end, delimiter):
            bounds[0, count], bounds[1, count] = start, end
            count += 1
        start = end + 1
    return count, start


@step
def _take_next(
    data: Bytes, i: int, end: int, role: int, delimiter: int, mark: int, values: Floats, spans: Ints
) -> int:
    """Take the cell at `i`; where it stops, or -1 if it is not plain."""
    if role >= 0:
        values[role], stop = read_number(data, i, end, mark if mark != delimiter else NO_DELIMITER)
        if not math.isnan(values[role]) and byte_at(data, stop, end) in (delimiter, -1):
            return stop
    i, _ = trim(data, i, end)
    quoted = byte_at(data, i, end) == QUOTE
    start = stop = i + quoted
    closer = QUOTE if quoted else delimiter
    while byte_at(data, stop, end) not in (closer, NEWLINE, -1):
        stop += 1
    if quoted and (byte_at(data, stop, end) != QUOTE or byte_at(data, stop + 1, end) not in (delimiter, -1)):
        return -1
    return stop + quoted if take_cell(data, start, stop, role, mark, values, spans) else -1


@in_place
def scan_table(
    row: int, data: Bytes, bounds: Ints, required: Ints, values: Floats, spans: Ints, roles: Ints, marks: Ints
) -> int:
    """Read the records from `row` on, and give the first that is not plain.

    `roles` has one for each column, and `marks` is the delimiter and the decimal mark.
    """
    delimiter, mark = marks[0], marks[1]
    while row < len(values):
        i, end = max(bounds[0, row], 0), min(bounds[1, row], len(data))
        own_values, own_spans = values[row], spans[:, row]
        for role in roles:
            stop = _take_next(data, i, end, role, delimiter, mark, own_values, own_spans)
            if stop < 0 or i > end:
                return row
            i = stop + 1
        while byte_at(data, i, end) == delimiter:
            i += 1
        if i < end or not is_usable(own_values, own_spans, required):
            break
        row += 1
    return row
